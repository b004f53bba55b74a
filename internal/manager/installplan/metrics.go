package installplan

import (
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var warningsTotal = prometheus.NewCounter(prometheus.CounterOpts{
	Name: "installplan_warnings_total", Help: "Warnings that the API server gave while InstallPlans were applied.",
})

func init() { metrics.Registry.MustRegister(warningsTotal) }
