// Package servecmd holds the commands that a catalog's pod runs. The command
// line and the runtime share them, so that both answer to 'opm serve'.
package servecmd

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"

	"github.com/spf13/cobra"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry"
)

// Load returns the catalog that the command's arguments name.
type Load func(cmd *cobra.Command, args []string) (*catalog.Catalog, error)

type options struct {
	host, cacheDir, terminationLog string
	port                           uint16
	cacheOnly                      bool
}

// unusedFlags are opm's. Pod specs pass them, so they are accepted.
var unusedFlags = []string{"cache-dir", "cache-enforce-integrity", "debug", "pprof-addr", "pprof-capture-profiles"}

// New returns the serve command. With a nil load, it reads a file-based catalog from disk.
func New(load Load) *cobra.Command {
	if load == nil {
		load = func(_ *cobra.Command, args []string) (*catalog.Catalog, error) { return catalog.Snapshot(args[0]) }
	}
	var o options
	cmd := &cobra.Command{
		Use:   "serve CATALOG",
		Short: "Serve a catalog to OLM over gRPC",
		Long: `Serve a catalog over OLM's gRPC protocol, api.Registry, with health and reflection.

The catalog is read and validated once, and the port opens after that. The protocol has neither
TLS nor logins. No cache is needed or kept; opm's cache and profiling flags have no effect.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := o.run(cmd, args, load)
			// The kubelet makes this file, and shows what it holds as the reason for the pod's end.
			if _, absent := os.Stat(o.terminationLog); err != nil && (absent == nil || cmd.Flags().Changed("termination-log")) {
				err = errors.Join(err, os.WriteFile(o.terminationLog, []byte(err.Error()+"\n"), 0o644))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.Uint16VarP(&o.port, "port", "p", registry.Port, "port to listen on; 0 takes a free one")
	flags.StringVar(&o.host, "host", "", "address to listen on (default: all)")
	flags.StringVarP(&o.terminationLog, "termination-log", "t", "/dev/termination-log", "file that is told why the server failed")
	flags.BoolVar(&o.cacheOnly, "cache-only", false, "validate, make an empty --cache-dir and exit, as a catalog's Dockerfile expects")
	flags.StringVar(&o.cacheDir, "cache-dir", "", "")
	flags.String("pprof-addr", "", "")
	for _, name := range unusedFlags {
		if flags.Lookup(name) == nil {
			flags.Bool(name, false, "")
		}
		_ = flags.MarkHidden(name)
	}
	return cmd
}

func (o *options) run(cmd *cobra.Command, args []string, load Load) error {
	for _, name := range unusedFlags {
		if cmd.Flags().Changed(name) {
			cmd.PrintErrf("--%s has no effect: this server has no cache, debug log or profiler\n", name)
		}
	}
	c, err := load(cmd, args)
	if err != nil {
		return err
	}
	if err := c.Validate(); err != nil {
		return err
	}
	if o.cacheOnly {
		return os.MkdirAll(cmp.Or(o.cacheDir, "."), 0o755)
	}
	listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", net.JoinHostPort(o.host, strconv.Itoa(int(o.port))))
	if err != nil {
		return fmt.Errorf("%w; choose another --port or --host", err)
	}
	cmd.PrintErrf("Serving %d packages on %s\n", len(c.Packages), listener.Addr())
	// A server lives long and allocates little, so what loading left would otherwise stay.
	go func() {
		runtime.GC()
		debug.FreeOSMemory()
	}()
	return registry.Serve(cmd.Context(), listener, c)
}
