// Operon-cluster is the embedded Kubernetes that operon starts. Under the names etcd and kube-apiserver it is
// those programs, which is all that envtest needs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"go.etcd.io/etcd/server/v3/etcdmain"

	"operon.dev/operon/internal/cluster/server"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	name := filepath.Base(os.Args[0])
	if name == "etcd" {
		etcdmain.Main(os.Args)
		return nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if name == "kube-apiserver" {
		return server.RunAPIServer(ctx, os.Args[1:])
	}

	var options server.Options
	flags := flag.NewFlagSet("operon-cluster serve", flag.ExitOnError)
	flags.StringVar(&options.Home.Data, "data", "", "Operon's data directory")
	flags.StringVar(&options.Home.Cache, "cache", "", "Operon's cache directory")
	flags.BoolVar(&options.Ephemeral, "ephemeral", false, "end when standard input closes, and do not wait for the disk")
	if len(os.Args) < 2 || os.Args[1] != "serve" || flags.Parse(os.Args[2:]) != nil || options.Home.Data == "" {
		return errors.New("operon starts this program: run 'operon cluster up'")
	}
	if options.Ephemeral {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	return server.Run(ctx, options)
}
