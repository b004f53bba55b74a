package bench_test

import (
	"errors"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"operon.dev/operon/internal/testenv"
)

// besideSDK times each tool on its command lines, as many at once as there are cores. With mayFail, exit status 1 is a verdict.
func besideSDK(b *testing.B, mayFail bool, commands func(tool string) [][]string) {
	for _, tool := range []string{"operon", "operator-sdk"} {
		b.Run(tool, func(b *testing.B) {
			find := testenv.Tool
			if tool == "operon" {
				find = testenv.Program
			}
			program, dir := find(b, tool), b.TempDir()
			var cpu atomic.Int64
			for b.Loop() {
				var group errgroup.Group
				group.SetLimit(runtime.NumCPU())
				for _, args := range commands(tool) {
					group.Go(func() error {
						cmd := exec.Command(program, args...)
						cmd.Dir = dir
						err := cmd.Run()
						if exit := (*exec.ExitError)(nil); err != nil && (!mayFail || !errors.As(err, &exit) || exit.ExitCode() != 1) {
							return err
						}
						cpu.Add(int64(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()))
						return nil
					})
				}
				if err := group.Wait(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(time.Duration(cpu.Load()).Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}

// BenchmarkBundleValidateAll gives operator-sdk a process for each bundle, as it takes only one.
func BenchmarkBundleValidateAll(b *testing.B) {
	root := testenv.Corpus(b, "bundles")
	dirs, _ := filepath.Glob(filepath.Join(root, "*", "*"))
	besideSDK(b, true, func(tool string) (commands [][]string) {
		if tool == "operon" {
			return [][]string{{"bundle", "validate", root}}
		}
		for _, dir := range dirs {
			commands = append(commands, []string{"bundle", "validate", dir})
		}
		return commands
	})
}

func onSmallAndLargeBundles(b *testing.B, args func(pkg, dir string) []string) {
	for _, each := range []struct{ size, pkg, version string }{{"small", "cryostat-operator", "2.2.0"}, {"large", "argocd-operator", "0.18.0"}} {
		b.Run(each.size, func(b *testing.B) {
			command := args(each.pkg, testenv.Corpus(b, "recent", each.pkg, each.version))
			besideSDK(b, false, func(string) [][]string { return [][]string{command} })
		})
	}
}

func BenchmarkBundleValidateOne(b *testing.B) {
	onSmallAndLargeBundles(b, func(_, dir string) []string { return []string{"bundle", "validate", dir} })
}

// BenchmarkBundleGenerate takes a bundle's own manifests as the input.
func BenchmarkBundleGenerate(b *testing.B) {
	onSmallAndLargeBundles(b, func(pkg, dir string) []string {
		return []string{"generate", "bundle", "--package", pkg, "--version", "9.0.0", "--input-dir", filepath.Join(dir, "manifests")}
	})
}
