package server

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"operon.dev/operon/internal/cluster/server/controllers"
	"operon.dev/operon/internal/cluster/server/node"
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

// startKubernetes starts the API server, the controllers and the node, and returns once they are usable.
func startKubernetes(ctx context.Context, fail context.CancelCauseFunc, o *options.ServerRunOptions, authority []byte, n *node.Node) error {
	admitForControllers(o)
	config, err := startAPIServer(ctx, fail, o, n.Dial)
	if err != nil {
		return err
	}
	forever := context.WithoutCancel(ctx)
	set, err := controllers.New(forever, controllers.Options{Config: config, Authority: authority, TokenKeyFile: o.ServiceAccountSigningKeyFile})
	if err != nil {
		return fmt.Errorf("start the controllers: %w", err)
	}
	if err := n.Start(forever, set); err != nil {
		return err
	}
	// A pod can be created once its namespace has a service account.
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := set.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, nil
	})
}
