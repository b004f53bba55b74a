package bench_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/resolve"
	"operon.dev/operon/internal/testenv"
)

// BenchmarkResolveAnyInstall resolves every install that the reference catalog offers: each package, each of its
// channels, and each entry of those as startingCSV. It reports the slowest, by its quickest time over the iterations.
func BenchmarkResolveAnyInstall(b *testing.B) {
	c, err := catalog.ReadPath(testenv.Corpus(b, "reference", "catalog"))
	if err != nil {
		b.Fatal(err)
	}
	var requests []resolve.Request
	for _, p := range c.Packages {
		requests = append(requests, resolve.Request{Package: p.Name})
		for _, channel := range p.Channels {
			requests = append(requests, resolve.Request{Package: p.Name, Channel: channel.Name})
			for _, entry := range channel.Entries {
				requests = append(requests, resolve.Request{Package: p.Name, Channel: channel.Name, Start: entry.Name})
			}
		}
	}
	took := slices.Repeat([]time.Duration{time.Hour}, len(requests))
	for b.Loop() {
		source := &resolve.Source{Name: "reference", Index: resolve.NewIndex(c)}
		for i, request := range requests {
			request.Name, request.Source = "subscription", source
			start := time.Now()
			outcome := resolve.Resolve(resolve.Problem{Sources: []*resolve.Source{source}, Requests: []resolve.Request{request}})[0]
			took[i] = min(took[i], time.Since(start))
			if len(outcome.Plan) == 0 && !errors.As(outcome.Err, new(*resolve.Unsatisfiable)) {
				b.Fatalf("%+v: no plan, and the error %v", request, outcome.Err)
			}
		}
	}
	b.ReportMetric(float64(len(requests)), "installs")
	b.ReportMetric(slices.Max(took).Seconds()*1000, "slowest-ms")
}
