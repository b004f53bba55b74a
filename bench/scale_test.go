package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/testenv"
)

// BenchmarkManagerAtScale subscribes to many AllNamespaces operators at once, each with one CRD, a 20 kB icon and a
// simulated pod, on an embedded cluster with many namespaces. The manager is a process of its own. Use -benchtime 1x.
func BenchmarkManagerAtScale(b *testing.B) {
	for _, size := range []struct{ operators, namespaces int }{{20, 500}, {200, 5000}} {
		b.Run(fmt.Sprintf("operators=%d/namespaces=%d", size.operators, size.namespaces), func(b *testing.B) {
			for b.Loop() {
				runAtScale(b, size.operators, size.namespaces)
			}
		})
	}
}

func runAtScale(b *testing.B, operators, namespaces int) {
	n := managertest.Start(b).In(b, manifests.OperatorsNamespace)
	n.Must(n.StopManager())
	n.Delete(manifests.NewAPIService())
	manager := exec.Command(testenv.Program(b, "operon-runtime"), "manager", "--leader-elect=false")
	manager.Env = []string{"KUBECONFIG=" + n.Embedded.Kubeconfig, "TMPDIR=" + b.TempDir()}
	n.Must(manager.Start())
	defer func() { _, _ = manager.Process.Kill(), manager.Wait() }()

	create := func(count int, object func(int) client.Object) {
		n.Must(owned.Parallel(count, func(i int) error { return n.Client.Create(b.Context(), object(i)) }))
	}
	create(namespaces, func(i int) client.Object {
		return &corev1.Namespace{Name: fmt.Sprint("tenant-", i)}
	})
	icon := bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) {
		csv.Spec.Icon = []v1alpha1.Icon{{MediaType: "image/png", Data: strings.Repeat("A", 20_000)}}
	})
	c := n.Catalog(managertest.CatalogName)
	for i := range operators {
		pkg := fmt.Sprint("operator-", i)
		c.Add(bundletest.New(b, pkg, "1.0.0", icon, bundletest.CRD(pkg+".example.com", "Thing", "v1"), bundletest.Permissions(bundletest.Rule(pkg+".example.com", "things", "*"))))
	}
	c.Serve()

	start := time.Now()
	create(operators, func(i int) client.Object {
		pkg := fmt.Sprint("operator-", i)
		return &v1alpha1.Subscription{
			Namespace: n.Name, Name: pkg,
			Spec: &v1alpha1.SubscriptionSpec{Package: pkg, CatalogSource: c.Name, CatalogSourceNamespace: n.Name},
		}
	})
	for i := range operators {
		n.AwaitCSV(fmt.Sprintf("operator-%d.v1.0.0", i), v1alpha1.CSVPhaseSucceeded)
	}
	b.ReportMetric(time.Since(start).Seconds(), "s-to-succeeded")

	csvs := &metav1.PartialObjectMetadataList{}
	csvs.SetGroupVersionKind(install.CSVKind)
	n.Must(n.Client.List(b.Context(), csvs))
	b.ReportMetric(float64(len(csvs.Items)), "csv-objects")
	b.ReportMetric(statusMegabytes(manager.Process.Pid, "VmRSS"), "resident-MB")

	n.Must(manager.Process.Signal(os.Interrupt))
	n.Must(manager.Wait())
	b.ReportMetric((manager.ProcessState.UserTime() + manager.ProcessState.SystemTime()).Seconds(), "manager-cpu-s")
}
