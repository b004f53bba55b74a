package gotest

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"net/http"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
)

// offerCluster writes a kubeconfig for a cluster that starts on its first request. Most suites never send one,
// as envtest starts an API server of its own.
func offerCluster(ctx context.Context, h home.Home, kubeconfig string) error {
	token := rand.Text()
	start := sync.OnceValues(func() (http.Handler, error) {
		info, err := cluster.Up(ctx, h, cluster.Options{Ephemeral: true})
		if err != nil {
			return nil, err
		}
		config, err := info.RESTConfig()
		if err != nil {
			return nil, err
		}
		admin, adminErr := cluster.Proxy(config)
		others, err := cluster.Proxy(rest.AnonymousClientConfig(config))
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1 {
				r.Header.Del("Authorization")
				admin.ServeHTTP(w, r)
			} else {
				others.ServeHTTP(w, r)
			}
		}), errors.Join(adminErr, err)
	})
	relay, err := cluster.Relay(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if started, err := start(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			started.ServeHTTP(w, r)
		}
	}))
	if err != nil {
		return err
	}
	return cluster.WriteKubeconfig(kubeconfig, "operon-test", "", relay, &api.AuthInfo{Token: token})
}
