package servecmd

import (
	"context"
	"flag"
	"time"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog/registry"
)

// ProbeName is the program that OLM, before it had gRPC probes, runs in a catalog's pod to see if it is ready.
const ProbeName = "grpc_health_probe"

// NewProbe returns that program as a command. Its flags have one dash, so it parses them itself.
func NewProbe() *cobra.Command {
	return &cobra.Command{
		Use: ProbeName + " -addr=HOST:PORT", Short: "Check that a catalog server is ready", DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error { return probe(cmd.Context(), args) },
	}
}

func probe(ctx context.Context, args []string) error {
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
