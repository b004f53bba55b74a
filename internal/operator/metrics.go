package operator

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"operon.dev/operon/internal/version"
)

func publishBuildInfo(runtime string) {
	metrics.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: strings.ReplaceAll(runtime, "-", "_") + "_build_info", Help: "The version of the runtime.",
		ConstLabels: prometheus.Labels{"version": version.Operon()},
	}, func() float64 { return 1 }))
}

var createdAt = prometheus.NewDesc("resource_created_at_seconds", "When a resource was created.",
	[]string{"name", "namespace", "group", "version", "kind"}, nil)

// creationTimes reads a loop's resources when it is scraped, and so holds nothing in between.
type creationTimes struct{ *Loop }

// Describe says nothing, which lets every loop have a collector for the same metric.
func (creationTimes) Describe(chan<- *prometheus.Desc) {}

func (c creationTimes) Collect(out chan<- prometheus.Metric) {
	var all []prometheus.Metric
	c.mu.Lock()
	for key, t := range c.resources {
		all = append(all, prometheus.MustNewConstMetric(createdAt, prometheus.GaugeValue, float64(t.latest.CreationTimestamp.Unix()),
			key.Name, key.Namespace, c.Group, c.Version, c.Kind))
	}
	c.mu.Unlock()
	for _, metric := range all {
		out <- metric
	}
}
