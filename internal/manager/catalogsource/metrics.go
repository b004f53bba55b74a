package catalogsource

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"operon.dev/operon/internal/manager/content"
)

var (
	register = promauto.With(metrics.Registry)

	catalogCount = register.NewGauge(prometheus.GaugeOpts{Name: "catalog_source_count", Help: "Number of catalog sources."})
	catalogReady = register.NewGaugeVec(prometheus.GaugeOpts{
		Name: "catalogsource_ready", Help: "Whether a catalog source is READY.",
	}, []string{"namespace", "name"})
	catalogSnapshots = register.NewCounterVec(prometheus.CounterOpts{
		Name: "catalog_source_snapshots_total", Help: "Times that new content was read from a catalog source.",
	}, []string{"namespace", "name"})

	counted sync.Map
)

func recordMetrics(before, after *content.Source) {
	key := after.Key()
	if _, known := counted.Swap(key, true); !known {
		catalogCount.Inc()
	}
	ready := 0.0
	if after.Content != nil {
		ready = 1
	}
	catalogReady.WithLabelValues(key.Namespace, key.Name).Set(ready)
	if after.Content != before.Content {
		catalogSnapshots.WithLabelValues(key.Namespace, key.Name).Inc()
	}
}

func forgetMetrics(key types.NamespacedName) {
	if _, known := counted.LoadAndDelete(key); known {
		catalogCount.Dec()
	}
	catalogReady.DeleteLabelValues(key.Namespace, key.Name)
	catalogSnapshots.DeleteLabelValues(key.Namespace, key.Name)
}
