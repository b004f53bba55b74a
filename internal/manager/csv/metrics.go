package csv

import (
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var upgrades = prometheus.NewCounter(prometheus.CounterOpts{Name: "csv_upgrade_count", Help: "CSVs that a successor has replaced."})

func init() { metrics.Registry.MustRegister(upgrades) }
