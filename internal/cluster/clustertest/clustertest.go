// Package clustertest starts embedded clusters for tests. Each has its own home, and none touches the user's kubeconfig.
package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/testenv"
)

// Cluster is a running embedded cluster. It ends with the test process at the latest.
type Cluster struct {
	Home home.Home
	// Config connects as the administrator, with no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a kubeconfig whose only context is Context.
	Kubeconfig, Context string
	// Registry is the registry's host and port. An image client for Home is logged in to it.
	Registry string
}

// New starts a cluster in a new home. The caller stops it.
func New() (*Cluster, error) {
	program, err := testenv.Build("operon-cluster")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "operon-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Home: home.At(dir)}
	info, err := cluster.Up(context.Background(), c.Home, cluster.Options{Program: program, Ephemeral: true})
	if err == nil {
		c.Kubeconfig, c.Context, c.Registry = info.Kubeconfig, info.Context, info.Registry
		c.Config, err = info.RESTConfig()
	}
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Stop ends the cluster and removes its home.
func (c *Cluster) Stop() error {
	return errors.Join(cluster.Down(context.Background(), c.Home), os.RemoveAll(c.Home.Data))
}

// Start starts a cluster that ends with the test.
func Start(t testing.TB) *Cluster {
	t.Helper()
	c, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	return c
}

var (
	shared      *Cluster
	startShared = sync.OnceValue(func() (err error) {
		shared, err = New()
		return err
	})
)

// Shared returns the one cluster of a test package, and starts it on first use. The package's TestMain calls Main.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	if err := startShared(); err != nil {
		t.Fatal(err)
	}
	return shared
}

// Main runs a package's tests, stops the shared cluster if one of them started it, and exits.
func Main(m *testing.M) {
	status := m.Run()
	if shared != nil {
		if err := shared.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}

// Namespace makes a namespace for one test, and returns its name once pods can be created in it.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	core := corev1client.NewForConfigOrDie(c.Config)
	prefix := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' {
			return r
		}
		return -1
	}, strings.ToLower(t.Name()))
	namespace := &corev1.Namespace{GenerateName: prefix[:min(len(prefix), 30)] + "-"}
	namespace, err := core.Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, func() error {
		_, err := core.ServiceAccounts(namespace.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return namespace.Name
}
