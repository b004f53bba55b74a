package bench_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/catalog/registry/api"
	"operon.dev/operon/internal/testenv"
)

// opmCommand returns a command line of opm for one of the two tools.
type opmCommand func(args ...string) *exec.Cmd

func besideOpm(b *testing.B, run func(*testing.B, opmCommand)) {
	for _, tool := range []string{"operon", "opm"} {
		b.Run(tool, func(b *testing.B) {
			var program string
			var before []string
			if tool == "operon" {
				program, before = testenv.Program(b, tool), []string{"catalog"}
			} else {
				program = testenv.Tool(b, tool)
			}
			env := append(os.Environ(), "TMPDIR="+b.TempDir())
			run(b, func(args ...string) *exec.Cmd {
				cmd := exec.Command(program, append(before, args...)...)
				cmd.Env = env
				return cmd
			})
		})
	}
}

func onReferenceCatalogs(b *testing.B, run func(b *testing.B, dir string)) {
	for _, name := range []string{"catalog", "catalog-meta", "catalog-yaml"} {
		b.Run(name, func(b *testing.B) { run(b, testenv.Corpus(b, "reference", name)) })
	}
}

func BenchmarkCatalogValidate(b *testing.B) {
	onReferenceCatalogs(b, func(b *testing.B, dir string) { timeCatalogCommand(b, "validate", dir) })
}

func BenchmarkCatalogRender(b *testing.B) {
	onReferenceCatalogs(b, func(b *testing.B, dir string) { timeCatalogCommand(b, "render", dir) })
}

func BenchmarkCatalogServe(b *testing.B) {
	onReferenceCatalogs(b, func(b *testing.B, dir string) {
		b.Run("no-cache", func(b *testing.B) { timeFirstAnswer(b, dir, false) })
		b.Run("cache", func(b *testing.B) { timeFirstAnswer(b, dir, true) })
	})
}

func BenchmarkCatalogListBundles(b *testing.B) {
	onReferenceCatalogs(b, func(b *testing.B, dir string) {
		besideOpm(b, func(b *testing.B, opm opmCommand) {
			server := startCatalogServer(b, opm, dir)
			defer server.stop()
			before := cpuTime(server.pid)
			for b.Loop() {
				drain(b, server.client.ListBundles, &api.ListBundlesRequest{})
			}
			b.ReportMetric((cpuTime(server.pid)-before).Seconds()/float64(b.N), "cpu-s/op")
		})
	})
}

// BenchmarkTenfoldCatalog takes minutes and, for opm, several gigabytes.
func BenchmarkTenfoldCatalog(b *testing.B) {
	dir := b.TempDir()
	if err := multiplied(catalogtest.Read(b, testenv.Corpus(b, "reference", "catalog")), 10).WriteDir(b.Context(), dir, catalog.JSON); err != nil {
		b.Fatal(err)
	}
	b.Run("validate", func(b *testing.B) { timeCatalogCommand(b, "validate", dir) })
	b.Run("render", func(b *testing.B) { timeCatalogCommand(b, "render", dir) })
	b.Run("serve", func(b *testing.B) { timeFirstAnswer(b, dir, false) })
}

// multiplied returns a catalog that has each package several times, under other names.
func multiplied(c *catalog.Catalog, copies int) *catalog.Catalog {
	all := c.Clone()
	for i := 1; i < copies; i++ {
		for _, p := range c.Clone().Packages {
			p.Name += "-" + strconv.Itoa(i)
			for _, ch := range p.Channels {
				ch.Package = p.Name
			}
			for _, bundle := range p.Bundles {
				bundle.Package = p.Name
				for j, property := range bundle.Properties {
					if property.Type == catalog.TypePackage {
						bundle.Properties[j] = catalog.NewProperty(property.Type, catalog.PackageVersion{PackageName: p.Name, Version: bundle.Version().String()})
					}
				}
			}
			all.Put(p)
		}
	}
	return all
}

func timeCatalogCommand(b *testing.B, args ...string) {
	besideOpm(b, func(b *testing.B, opm opmCommand) {
		var peak float64
		var cpu time.Duration
		for b.Loop() {
			cmd := opm(args...)
			var stderr bytes.Buffer
			cmd.Stderr = &stderr
			if err := cmd.Start(); err != nil {
				b.Fatal(err)
			}
			ctx, stopWatching := context.WithCancel(b.Context())
			watched := watchPeakMemory(ctx, cmd.Process.Pid)
			err := cmd.Wait()
			if stopWatching(); err != nil {
				b.Fatalf("%v: %s", err, &stderr)
			}
			peak, cpu = max(peak, <-watched), cpu+cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
		}
		b.ReportMetric(peak, "peak-MB")
		b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
	})
}

func timeFirstAnswer(b *testing.B, dir string, cached bool) {
	besideOpm(b, func(b *testing.B, opm opmCommand) {
		var flags []string
		if cached {
			flags = []string{"--cache-dir", filepath.Join(b.TempDir(), "cache")}
			if out, err := opm(append([]string{"serve", dir, "--cache-only"}, flags...)...).CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, out)
			}
		}
		var resident, private float64
		var cpu time.Duration
		for b.Loop() {
			server := startCatalogServer(b, opm, dir, flags...)
			b.StopTimer()
			cpu += cpuTime(server.pid)
			drain(b, server.client.ListBundles, &api.ListBundlesRequest{})
			resident, private = max(resident, statusMegabytes(server.pid, "VmRSS")), max(private, statusMegabytes(server.pid, "RssAnon"))
			server.stop()
			b.StartTimer()
		}
		b.ReportMetric(resident, "resident-MB")
		b.ReportMetric(private, "anonymous-MB")
		b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
	})
}

type catalogServer struct {
	client api.RegistryClient
	pid    int
	stop   func()
}

// startCatalogServer returns once the server has listed its packages.
func startCatalogServer(b *testing.B, opm opmCommand, dir string, flags ...string) catalogServer {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	address := free.Addr().String()
	_ = free.Close()
	_, port, _ := net.SplitHostPort(address)
	cmd := opm(append([]string{"serve", dir, "--port", port, "--pprof-addr=", "--termination-log", filepath.Join(b.TempDir(), "log")}, flags...)...)
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	stop := func() { _ = cmd.Process.Signal(os.Interrupt); <-exited }
	b.Cleanup(stop)
	for {
		if probe, err := net.Dial("tcp", address); err == nil {
			_ = probe.Close()
			break
		}
		select {
		case <-exited:
			b.Fatalf("%s: %s", cmd, cmd.ProcessState)
		case <-time.After(2 * time.Millisecond):
		}
	}
	conn, err := registry.Dial(address)
	if err != nil {
		b.Fatal(err)
	}
	client := api.NewRegistryClient(conn)
	drain(b, client.ListPackages, &api.ListPackageRequest{})
	return catalogServer{client, cmd.Process.Pid, func() { _ = conn.Close(); stop() }}
}

func drain[In, Out any](b *testing.B, call func(context.Context, *In, ...grpc.CallOption) (grpc.ServerStreamingClient[Out], error), request *In) {
	stream, err := call(b.Context(), request)
	for err == nil {
		_, err = stream.Recv()
	}
	if !errors.Is(err, io.EOF) {
		b.Fatal(err)
	}
}
