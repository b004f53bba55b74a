package subscription

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	register = promauto.With(metrics.Registry)

	subscriptionCount = register.NewGauge(prometheus.GaugeOpts{Name: "subscription_count", Help: "Number of subscriptions."})
	subscriptionSyncs = register.NewCounterVec(prometheus.CounterOpts{
		Name: "subscription_sync_total", Help: "Times that a subscription was reconciled.",
	}, []string{"name", "installed", "channel", "package", "approval"})
	resolutionSeconds = register.NewSummaryVec(prometheus.SummaryOpts{
		Name: "olm_resolution_duration_seconds", Help: "How long it took to resolve a namespace.",
		Objectives: map[float64]float64{0.9: 0.01, 0.95: 0.005, 0.99: 0.001},
	}, []string{"outcome"})
)

// series are the labels of subscription_sync_total. They hold no namespace, so several Subscriptions may share them.
type series [5]string

var shown = struct {
	sync.Mutex
	byNamespace map[string][]series
	users       map[series]int
}{byNamespace: map[string][]series{}, users: map[series]int{}}

func recordMetrics(p *pass, took time.Duration) {
	shown.Lock()
	defer shown.Unlock()
	var current []series
	for _, v := range p.views {
		s := series{v.Name, v.Status.InstalledCSV, v.Spec.Channel, v.Spec.Package, string(v.GetInstallPlanApproval())}
		subscriptionSyncs.WithLabelValues(s[:]...).Inc()
		shown.users[s]++
		current = append(current, s)
	}
	for _, s := range shown.byNamespace[p.Namespace] {
		if shown.users[s]--; shown.users[s] == 0 {
			delete(shown.users, s)
			subscriptionSyncs.DeleteLabelValues(s[:]...)
		}
	}
	subscriptionCount.Add(float64(len(current) - len(shown.byNamespace[p.Namespace])))
	if shown.byNamespace[p.Namespace] = current; len(current) == 0 {
		delete(shown.byNamespace, p.Namespace)
		return
	}
	outcome := "succeeded"
	if slices.ContainsFunc(p.views, func(v *view) bool { return v.Err != nil }) {
		outcome = "failed"
	}
	resolutionSeconds.WithLabelValues(outcome).Observe(took.Seconds())
}
