package bench_test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/testenv"
)

var soakTime = flag.Duration("soak", 20*time.Minute, "how long BenchmarkSoak goes on")

// BenchmarkSoak installs, upgrades, rolls back and removes an operator in one new namespace after another. It fails if
// an object, process or open file is left over, and reports memory as the median of the second and the last quarter.
func BenchmarkSoak(b *testing.B) {
	u := harness.NewUser(b)
	u.Operon("cluster", "up")
	u.InstallManager()
	for _, version := range []string{"1.0.0", "2.0.0"} {
		bundletest.Write(b, bundletest.New(b, "soak", version, bundletest.CRD("soak.example", "Thing", "v1"),
			bundletest.ClusterPermissions(bundletest.Rule("soak.example", "things", "get", "list"))), u.Path(version))
	}
	c, rounds := u.Cluster(), 0
	round := func() {
		rounds++
		namespace := &corev1.Namespace{Name: fmt.Sprint("soak-", rounds)}
		for _, command := range []string{"run bundle ./1.0.0", "run bundle-upgrade ./2.0.0", "rollback soak", "cleanup soak --delete-all"} {
			u.Operon(append(strings.Fields(command), "-n", namespace.Name)...)
		}
		u.Must(c.Delete(b.Context(), namespace))
		u.Must(c.AwaitGone(b.Context(), namespace))
	}
	var pods corev1.PodList
	u.Must(c.List(b.Context(), &pods, client.MatchingLabels(manifests.Labels())))
	info, err := cluster.Status(u.Home)
	u.Must(err)
	processes := map[string]int{"manager": harness.Processes(&pods.Items[0])[0], "cluster": info.PID}

	round()
	time.Sleep(10 * time.Second) // Until the last deletions have been followed up.
	before, filesBefore := census(u), countFiles(u.Home.Data)
	memory, open := map[string][]float64{}, map[string][]float64{}
	for end := time.Now().Add(*soakTime); time.Now().Before(end); {
		round()
		for name, pid := range processes {
			descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
			u.Must(err)
			memory[name], open[name] = append(memory[name], statusMegabytes(pid, "RssAnon")), append(open[name], float64(len(descriptors)))
		}
	}
	testenv.Eventually(b, func() error {
		if diff := cmp.Diff(before, census(u)); diff != "" {
			return fmt.Errorf("after %d rounds, the numbers of objects and processes differ: %s", rounds, diff)
		}
		return nil
	})
	quarter := func(samples []float64, which int) float64 {
		part := slices.Sorted(slices.Values(samples[len(samples)*(which-1)/4 : len(samples)*which/4]))
		return part[len(part)/2]
	}
	for name := range processes {
		b.ReportMetric(quarter(memory[name], 2), name+"-early-MB")
		b.ReportMetric(quarter(memory[name], 4), name+"-late-MB")
		if early, late := quarter(open[name], 2), quarter(open[name], 4); late > early+10 {
			b.Errorf("the %s has gone from %v open files to %v", name, early, late)
		}
	}
	b.ReportMetric(float64(rounds), "rounds")
	b.ReportMetric(float64(countFiles(u.Home.Data)-filesBefore), "new-files")
	b.ReportMetric(0, "ns/op")
}

// census counts the cluster's objects by resource, events aside, and the processes that its pods have.
func census(u *harness.User) map[string]int {
	c, counts := u.Cluster(), map[string]int{}
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(c.Config).ServerPreferredResources()
	u.Must(err)
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		for _, resource := range list.APIResources {
			objects := &metav1.PartialObjectMetadataList{}
			objects.SetGroupVersionKind(schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind))
			if u.Must(c.List(u.T.Context(), objects)); resource.Name != "events" {
				counts[resource.Name] += len(objects.Items)
			}
		}
	}
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range environments {
		if environment, _ := os.ReadFile(file); strings.Contains(string(environment), u.Home.Data) {
			counts["processes"]++
		}
	}
	return counts
}

func countFiles(dir string) (count int) {
	_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error { count++; return nil })
	return count
}
