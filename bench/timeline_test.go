//go:build realcluster

package bench_test

import (
	"log"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/kube"
)

const (
	slowestStep = 4 * time.Minute
	// calmTime without a write ends the wait for a cluster to settle, and calmLimit ends it in any case.
	calmTime  = 3 * time.Second
	calmLimit = 90 * time.Second
)

// timeline notes from watches when each event was first seen, so that measuring puts no load on the cluster.
type timeline struct {
	b       *testing.B
	cluster *kube.Cluster
	seen    sync.Map
}

func newTimeline(b *testing.B, cluster *kube.Cluster) *timeline {
	t := &timeline{b: b, cluster: cluster}
	follow(t, &appsv1.DeploymentList{}, "", func(d *appsv1.Deployment) {
		if t.note("created " + d.Name); d.Status.AvailableReplicas > 0 {
			t.note("available " + d.Name)
		}
	})
	return t
}

func (t *timeline) followOLMKinds() {
	follow(t, &v1alpha1.ClusterServiceVersionList{}, operatorNamespace, func(csv *v1alpha1.ClusterServiceVersion) {
		if csv.Status.Phase == v1alpha1.CSVPhaseSucceeded {
			t.note("succeeded " + csv.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name)
		}
	})
	follow(t, &v1alpha1.CatalogSourceList{}, catalogNamespace, func(source *v1alpha1.CatalogSource) {
		if state := source.Status.GRPCConnectionState; state != nil && state.LastObservedState == "READY" {
			t.note("ready " + source.Name)
		}
	})
}

func follow[T client.Object](t *timeline, list client.ObjectList, namespace string, see func(T)) {
	watcher, err := kube.Follow(t.b.Context(), t.cluster, list, namespace, "")
	if err != nil {
		t.b.Fatal(err)
	}
	go func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(T); ok {
				see(object)
			} else if t.b.Context().Err() == nil {
				log.Printf("the watch of %T has ended: %v", list, event.Object)
			}
		}
	}()
}

func (t *timeline) note(event string) { t.seen.LoadOrStore(event, time.Now()) }

// when waits for an event, and returns its time.
func (t *timeline) when(event string) time.Time {
	for deadline := time.Now().Add(slowestStep); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if at, ok := t.seen.Load(event); ok {
			return at.(time.Time)
		}
	}
	t.b.Fatalf("%q did not happen", event)
	return time.Time{}
}

// await returns when the last of some operators was created, available or succeeded.
func (t *timeline) await(event string, bundles ...*bundle.Bundle) (last time.Time) {
	for _, b := range bundles {
		if at := t.when(event + " " + b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs[0].Name); at.After(last) {
			last = at
		}
	}
	return last
}

var (
	writeCounter = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)
	// Leases and the node's status are heartbeats, and reviews store nothing.
	notWrites = regexp.MustCompile(`^(leases|nodes|\w+reviews)$`)
)

// writes returns how many the API server has been asked for, by anyone.
func (t *timeline) writes() (sum float64) {
	metrics, err := t.cluster.Core.RESTClient().Get().AbsPath("/metrics").DoRaw(t.b.Context())
	if err != nil {
		t.b.Fatal(err)
	}
	for _, counter := range writeCounter.FindAllSubmatch(metrics, -1) {
		if count, _ := strconv.ParseFloat(string(counter[2]), 64); !notWrites.Match(counter[1]) {
			sum += count
		}
	}
	return sum
}

func (t *timeline) awaitCalm() {
	for before, deadline := t.writes(), time.Now().Add(calmLimit); time.Now().Before(deadline); {
		time.Sleep(calmTime)
		now := t.writes()
		if now == before {
			return
		}
		before = now
	}
	t.b.Logf("the cluster was still being written to after %s", calmLimit)
}
