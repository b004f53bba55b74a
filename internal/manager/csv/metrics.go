package csv

import (
	"context"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	upgrades = prometheus.NewCounter(prometheus.CounterOpts{Name: "csv_upgrade_count", Help: "CSVs that a successor has replaced."})

	csvCount  = prometheus.NewDesc("csv_count", "Number of CSVs, copies aside.", nil, nil)
	planCount = prometheus.NewDesc("install_plan_count", "Number of InstallPlans.", nil, nil)
	succeeded = prometheus.NewDesc("csv_succeeded", "Whether a CSV has succeeded.", []string{"namespace", "name", "version"}, nil)
	abnormal  = prometheus.NewDesc("csv_abnormal", "A CSV that has not succeeded.", []string{"namespace", "name", "version", "phase", "reason"}, nil)
)

func init() { metrics.Registry.MustRegister(upgrades) }

// census reads its series from the cache at each scrape, so that they come and go with their objects.
type census struct{ cache client.Reader }

// Start shows the series for as long as this replica leads.
func (c census) Start(ctx context.Context) error {
	// Only a test runs two managers in one process, and then the first one's series stand.
	if metrics.Registry.Register(c) == nil {
		defer metrics.Registry.Unregister(c)
	}
	<-ctx.Done()
	return nil
}

func (census) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{csvCount, planCount, succeeded, abnormal} {
		descriptions <- description
	}
}

func (c census) Collect(series chan<- prometheus.Metric) {
	gauge := func(description *prometheus.Desc, value int, labels ...string) {
		series <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(value), labels...)
	}
	var plans v1alpha1.InstallPlanList
	if c.cache.List(context.Background(), &plans, client.UnsafeDisableDeepCopy) == nil {
		gauge(planCount, len(plans.Items))
	}
	var csvs v1alpha1.ClusterServiceVersionList
	if c.cache.List(context.Background(), &csvs, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	gauge(csvCount, len(csvs.Items))
	for i := range csvs.Items {
		csv := &csvs.Items[i]
		labels := []string{csv.Namespace, csv.Name, csv.Spec.Version.String()}
		if csv.Status.Phase == v1alpha1.CSVPhaseSucceeded {
			gauge(succeeded, 1, labels...)
		} else {
			gauge(succeeded, 0, labels...)
			gauge(abnormal, 1, append(labels, string(csv.Status.Phase), string(csv.Status.Reason))...)
		}
	}
}
