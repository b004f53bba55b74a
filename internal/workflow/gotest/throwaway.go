package gotest

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
)

// offerCluster writes a kubeconfig for a cluster that, unless it is wanted now, starts on its first request.
// Most suites never send one, as envtest starts an API server of its own.
func offerCluster(ctx context.Context, h home.Home, kubeconfig string, now bool) error {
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
	if now {
		if _, err := start(); err != nil {
			return err
		}
	}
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

var existingClusterSetting = regexp.MustCompile(`UseExistingCluster.*`)

// mayUseExistingCluster tells whether a suite may point envtest at KUBECONFIG. It then has 5 seconds for the first answer,
// in which a busy machine does not start a cluster.
func mayUseExistingCluster(p *project.Project) (found bool) {
	_ = filepath.WalkDir(p.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			source, _ := os.ReadFile(path) // go test reports what cannot be read.
			for _, line := range existingClusterSetting.FindAll(source, -1) {
				found = found || !bytes.Contains(line, []byte("false"))
			}
		}
		return nil
	})
	return found
}
