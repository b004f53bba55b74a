package server

import (
	"context"
	"fmt"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"operon.dev/operon/internal/cluster/server/controllers"
)

// startAPIServer returns once the API server is ready, and calls fail if it ends later.
// It runs until the process ends, so that pods can still reach it as they stop.
func startAPIServer(ctx context.Context, fail context.CancelCauseFunc, o *options.ServerRunOptions, dial utilnet.DialFunc) (*rest.Config, error) {
	forever := context.WithoutCancel(ctx)
	api, err := newAPIServer(forever, o, dial)
	if err != nil {
		return nil, fmt.Errorf("start the API server: %w", err)
	}
	go func() { fail(fmt.Errorf("API server: %w", api.run(forever))) }()
	return api.self, api.waitUntilReady(ctx)
}

// startKubernetes starts the API server and the controllers, and returns once they are usable.
func startKubernetes(ctx context.Context, fail context.CancelCauseFunc, o *options.ServerRunOptions, authority []byte) (stopPods func(), err error) {
	admitForControllers(o)
	config, err := startAPIServer(ctx, fail, o, nil)
	if err != nil {
		return nil, err
	}
	forever := context.WithoutCancel(ctx)
	set, err := controllers.New(forever, controllers.Options{Config: config, Authority: authority, TokenKeyFile: o.ServiceAccountSigningKeyFile})
	if err != nil {
		return nil, fmt.Errorf("start the controllers: %w", err)
	}
	return func() {}, set.Start(forever)
}
