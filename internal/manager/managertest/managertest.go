// Package managertest runs the lifecycle manager inside a test, against an embedded cluster and a registry.
//
//	func TestMain(m *testing.M) { managertest.Main(m) }
//
//	ns := managertest.Shared(t).Namespace(t)
//	ns.Publish(bundletest.New(t, "red", "1.0.0"))
//	ns.Subscribe("red")
//	ns.AwaitCSV("red.v1.0.0", v1alpha1.CSVPhaseSucceeded)
package managertest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-containerregistry/pkg/registry"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"operon.dev/operon/internal/cluster/clustertest"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager"
	"operon.dev/operon/internal/manager/manifests"
)

// logVariable, if set, sends the manager's log to standard error.
const logVariable = "OPERON_TEST_MANAGER_LOG"

// Env is a cluster with a running manager.
type Env struct {
	Embedded *clustertest.Cluster
	// Client is the administrator's, and has no cache.
	Client *kube.Cluster
	// Registry is the host and port of a registry that needs no login.
	Registry string
	// Options are those of the next StartManager.
	Options manager.Options
	// Wrap, if set, sees the requests of the next StartManager's manager.
	Wrap transport.WrapperFunc

	registry *httptest.Server
	stop     func() error
}

var logger = sync.OnceValue(func() logr.Logger {
	l := logr.Discard()
	if os.Getenv(logVariable) != "" {
		l = logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	}
	ctrllog.SetLogger(l)
	klog.SetLogger(l)
	return l
})

func newEnv() (_ *Env, err error) {
	e := &Env{Options: manager.Options{Logger: logger()}}
	if e.Embedded, err = clustertest.New(); err != nil {
		return nil, err
	}
	e.registry = httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	e.Registry = e.registry.Listener.Addr().String()
	if err := e.install(); err != nil {
		return nil, errors.Join(err, e.close())
	}
	e.StartManager()
	return e, nil
}

func (e *Env) install() (err error) {
	if e.Client, err = kube.New(e.Embedded.Config); err != nil {
		return err
	}
	objects, err := manifests.Foundation(manifests.Options{})
	if err != nil {
		return err
	}
	route, err := e.packageRoute()
	if err != nil {
		return err
	}
	_, err = e.Client.ApplyAll(context.Background(), append(objects, route...), false)
	return err
}

func (e *Env) close() error {
	defer e.registry.Close()
	return errors.Join(e.StopManager(), e.Embedded.Stop())
}

// StartManager starts the manager, with empty caches, after StopManager.
func (e *Env) StartManager() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	config := rest.CopyConfig(e.Embedded.Config)
	config.Wrap(e.Wrap)
	go func(options manager.Options) {
		err := manager.Run(ctx, config, options)
		if ctx.Err() == nil {
			fmt.Fprintln(os.Stderr, "the manager stopped:", err)
		}
		done <- err
	}(e.Options)
	e.stop = func() error {
		cancel()
		return <-done
	}
}

// StopManager stops the manager and waits for it. It is for an Env of one's own, or a test that is not parallel.
func (e *Env) StopManager() error {
	stop := e.stop
	if e.stop = nil; stop == nil {
		return nil
	}
	return stop()
}

// Start returns an Env for one test.
func Start(t testing.TB) *Env {
	t.Helper()
	e, err := newEnv()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.close(); err != nil {
			t.Error(err)
		}
	})
	return e
}

var (
	shared      *Env
	startShared = sync.OnceValue(func() (err error) {
		shared, err = newEnv()
		return err
	})
)

// Shared returns the one Env of a test package, and starts it on first use. The package's TestMain calls Main.
func Shared(t testing.TB) *Env {
	t.Helper()
	if err := startShared(); err != nil {
		t.Fatal(err)
	}
	return shared
}

// Main runs a package's tests, stops the shared Env if one of them started it, and exits.
func Main(m *testing.M) {
	// These tests mostly wait, so more of them run at once than there are cores. The command line has the last word.
	_ = flag.Set("test.parallel", "6")
	status := m.Run()
	if shared != nil {
		if err := shared.close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 1
		}
	}
	os.Exit(status)
}
