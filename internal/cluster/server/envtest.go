package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/cluster/server/node"
)

// RunAPIServer is the kube-apiserver program, for envtest. It runs until ctx ends, and the process must exit afterwards.
func RunAPIServer(ctx context.Context, args []string) error {
	o, err := apiServerOptions(args)
	if errors.Is(err, pflag.ErrHelp) {
		return nil
	} else if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	started := collectLessGarbage()
	if os.Getenv(cluster.ControllersVariable) == "true" {
		// envtest keeps its authority to itself, but clients can trust the serving certificate directly.
		var serving []byte
		if serving, err = os.ReadFile(filepath.Join(o.SecureServing.ServerCert.CertDirectory, "apiserver.crt")); err == nil {
			err = startKubernetes(ctx, fail, o, serving, node.New(kubernetesVersion, nil))
		}
	} else {
		_, err = startAPIServer(ctx, fail, o, nil)
	}
	if err != nil {
		fail(err)
	}
	started()
	<-ctx.Done()
	return failure(ctx)
}
