package servecmd

import (
	"context"
	"flag"
	"time"

	"operon.dev/operon/internal/catalog/registry"
)

// ProbeName is the program that OLM, before it had gRPC probes, runs in a catalog's pod to see if it is ready.
const ProbeName = "grpc_health_probe"

// Probe is that program, with the flags that pod specs give it.
func Probe(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet(ProbeName, flag.ContinueOnError)
	address := flags.String("addr", ":50051", "HOST:PORT of the server")
	service := flags.String("service", "", "name of the service to check")
	connect := flags.Duration("connect-timeout", time.Second, "time allowed for connecting")
	answer := flags.Duration("rpc-timeout", time.Second, "time allowed for the answer")
	if err := flags.Parse(args); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, *connect+*answer)
	defer cancel()
	conn, err := registry.Dial(*address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return registry.Probe(ctx, conn, *service)
}
