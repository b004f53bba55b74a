package ansible

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	// It only counts up, but dashboards know it as a gauge.
	runResults = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "ansible_operator_reconcile_result", Help: "Runs, by their result."}, []string{"GVK", "result"})
	runTimes   = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "ansible_operator_reconciles", Help: "How long runs take, in seconds.", Buckets: prometheus.ExponentialBuckets(0.5, 2, 12),
	}, []string{"GVK"})

	publishMetrics = sync.OnceFunc(func() { metrics.Registry.MustRegister(runResults, runTimes) })
)

func countRun(kind schema.GroupVersionKind, took time.Duration, err error) {
	result := "succeeded"
	if err != nil {
		result = "failed"
	}
	runResults.WithLabelValues(kind.String(), result).Inc()
	runTimes.WithLabelValues(kind.String()).Observe(took.Seconds())
}
