//go:build realcluster

package bench_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/servable"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

const (
	catalogNamespace  = "olm"
	operatorNamespace = "operators"
)

// BenchmarkManager measures a lifecycle manager on a fresh real cluster whose node is this machine, so run one
// sub-benchmark at a time, with -benchtime=1x; -short makes it small. Both get the same images. A floor is the time that
// the same objects take when they are applied directly.
func BenchmarkManager(b *testing.B) {
	b.Run("operon", func(b *testing.B) { measureManager(b, (*harness.User).InstallManager) })
	b.Run("olm", func(b *testing.B) {
		installer := testenv.Tool(b, "install-olm")
		measureManager(b, func(u *harness.User) { u.Run("env", "REGISTRY="+u.Registry(), installer) })
	})
}

func measureManager(b *testing.B, installManager func(*harness.User)) {
	repeats, operators, namespaces, idle := 3, 20, 500, 20*time.Second
	if testing.Short() {
		repeats, operators, namespaces, idle = 1, 3, 10, 5*time.Second
	}
	r := newRig(b)
	singles, crowd := r.bundles("single", repeats), r.bundles("crowd", operators)
	reference := r.pushCatalog("reference", catalogtest.Read(b, testenv.Corpus(b, "reference", "catalog")))
	var small []string
	for _, single := range singles {
		small = append(small, r.pushCatalog(single.Package, r.catalogOf(single)))
	}
	all := r.pushCatalog("all", r.catalogOf(slices.Concat(singles, crowd)...))

	var samples [3][]time.Duration
	for _, single := range r.bundles("floor", repeats) {
		start := r.applyDirectly(single)
		samples[0] = append(samples[0], r.await("created", single).Sub(start))
		samples[1] = append(samples[1], r.await("available", single).Sub(start))
	}
	r.report("floor-deployment", samples[0]...)
	r.report("floor-available", samples[1]...)
	floorCrowd := r.bundles("floor-crowd", operators)
	start := r.applyDirectly(floorCrowd...)
	r.report("floor-crowd", r.await("available", floorCrowd...).Sub(start))
	r.removeDirect()

	installManager(r.User)
	r.followOLMKinds()
	r.awaitCalm()
	samples = [3][]time.Duration{}
	for i, ref := range small {
		written, ready := r.serve("small-"+strconv.Itoa(i), ref)
		samples[0], samples[1] = append(samples[0], ready), append(samples[1], written)
		r.unserve("small-" + strconv.Itoa(i))
	}
	r.report("catalog", samples[0]...)
	r.report("floor-catalog", samples[1]...)

	r.serve("all", all)
	samples = [3][]time.Duration{}
	for i, single := range singles {
		start := r.subscribe(single)
		succeeded := r.await("succeeded", single)
		samples[0] = append(samples[0], r.await("created", single).Sub(start))
		samples[1] = append(samples[1], succeeded.Sub(start))
		samples[2] = append(samples[2], succeeded.Sub(r.await("available", single)))
		if i == 0 {
			r.awaitCalm()
			r.metric("MB-one-operator", r.memory())
		}
		r.Operon("uninstall", single.Package, "-n", operatorNamespace, "--delete-crds")
	}
	r.report("deployment", samples[0]...)
	r.report("succeeded", samples[1]...)
	r.report("available-to-succeeded", samples[2]...)

	_, ready := r.serve("reference", reference)
	r.report("reference-catalog", ready)
	r.unserve("reference")

	start = r.subscribe(crowd...)
	r.report("crowd", r.await("succeeded", crowd...).Sub(start))
	r.addNamespaces(namespaces)
	r.awaitCalm()
	before := r.writes()
	time.Sleep(idle)
	r.metric("idle-writes", r.writes()-before)
	r.metric("MB-crowd", r.memory())
	b.ReportMetric(0, "ns/op")
}

// rig is the cluster under test, with a record of when things happened in it.
type rig struct {
	*harness.User
	*timeline
	images *image.Client
	// opm is under every catalog, as in published ones.
	opm    image.Artifact
	direct []client.Object
}

func newRig(b *testing.B) *rig {
	if !harness.Real() {
		b.Fatal("this benchmark needs a real cluster")
	}
	u := harness.NewUser(b)
	r := &rig{User: u, timeline: newTimeline(b, u.Cluster()), images: image.NewClient(image.Options{UseHTTP: true})}
	busybox, err := r.images.Get(b.Context(), u.Registry()+"/busybox:latest")
	r.Must(err)
	var programs []image.File
	for _, name := range []string{"opm", "grpc_health_probe"} {
		programs = append(programs, image.File{Path: "bin/" + name, Mode: 0o755, Source: testenv.Tool(b, name)})
	}
	r.opm, err = image.Extend(u.Home, busybox, programs, func(c *v1.Config) { c.User, c.Env = "1001", []string{"PATH=/bin"} })
	r.Must(err)
	return r
}

func (r *rig) metric(unit string, value float64) { r.b.ReportMetric(value, unit) }

// report gives the median.
func (r *rig) report(name string, samples ...time.Duration) {
	r.metric("s-"+name, slices.Sorted(slices.Values(samples))[len(samples)/2].Seconds())
}

// bundles returns operators for all namespaces, each with one CRD, an icon of 20 kB and a busybox pod.
func (r *rig) bundles(prefix string, count int) (bundles []*bundle.Bundle) {
	random := rand.NewChaCha8([32]byte{})
	for i := range count {
		pkg, icon := prefix+"-"+strconv.Itoa(i), make([]byte, 15_000)
		_, _ = random.Read(icon)
		bundles = append(bundles, bundletest.New(r.b, pkg, "1.0.0", bundletest.CRD(pkg+".example", "Thing", "v1"),
			bundletest.Image(r.Registry()+"/busybox:latest", "sh", "-c", "trap exit TERM; sleep 86400 & wait"),
			bundletest.ClusterPermissions(bundletest.Rule(pkg+".example", "things", "get", "list", "watch")),
			bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) {
				csv.Spec.Icon = []v1alpha1.Icon{{MediaType: "image/png", Data: base64.StdEncoding.EncodeToString(icon)}}
			})))
	}
	return bundles
}

func (r *rig) push(name string, artifact image.Artifact, err error) string {
	r.Must(err)
	pinned, err := r.images.Push(r.b.Context(), r.Registry()+"/bench/"+name+":latest", artifact)
	r.Must(err)
	return pinned
}

func (r *rig) catalogOf(bundles ...*bundle.Bundle) *catalog.Catalog {
	c := catalog.New()
	for _, b := range bundles {
		img, err := b.Image()
		addition, err := catalog.Describe(b, r.push(b.Package+"-bundle", img, err))
		r.Must(err)
		_, err = c.Add(addition)
		r.Must(err)
	}
	return c
}

func (r *rig) pushCatalog(name string, c *catalog.Catalog) string {
	artifact, err := servable.Build(r.b.Context(), c, servable.Options{Home: r.Home, Base: r.opm})
	return r.push(name+"-catalog", artifact, err)
}

// each does a write for several things at once, and returns when it began.
func each[T any](r *rig, things []T, write func(T) error) time.Time {
	var group errgroup.Group
	group.SetLimit(20)
	start := time.Now()
	for _, thing := range things {
		group.Go(func() error { return write(thing) })
	}
	r.Must(group.Wait())
	return start
}

// applyDirectly creates what a manager would, but for the CSV.
func (r *rig) applyDirectly(bundles ...*bundle.Bundle) time.Time {
	var sets [][]manifest.Object
	for _, b := range bundles {
		objects, err := install.Objects(b, install.Target{Namespace: metav1.NamespaceDefault})
		r.Must(err)
		objects = slices.DeleteFunc(objects, func(o manifest.Object) bool { return o.GetKind() == bundle.CSVKind })
		for _, object := range objects {
			r.direct = append(r.direct, object.Unstructured)
		}
		sets = append(sets, objects)
	}
	return each(r, sets, func(objects []manifest.Object) error {
		for _, object := range objects {
			if err := r.cluster.Create(r.b.Context(), object.DeepCopy()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *rig) removeDirect() {
	_, err := r.cluster.DeleteAll(r.b.Context(), r.direct, false)
	r.Must(err)
	r.awaitNoPods(client.InNamespace(metav1.NamespaceDefault))
}

func (r *rig) awaitNoPods(options ...client.ListOption) {
	testenv.Eventually(r.b, func() error {
		var pods corev1.PodList
		if r.Must(r.cluster.List(r.b.Context(), &pods, options...)); len(pods.Items) > 0 {
			return fmt.Errorf("pod %s is left", pods.Items[0].Name)
		}
		return nil
	})
}

func catalogSource(name, ref string) *v1alpha1.CatalogSource {
	return &v1alpha1.CatalogSource{
		Namespace: catalogNamespace, Name: name,
		Spec: v1alpha1.CatalogSourceSpec{
			SourceType: v1alpha1.SourceTypeGrpc, Image: ref, GrpcPodConfig: &v1alpha1.GrpcPodConfig{SecurityContextConfig: v1alpha1.Restricted},
		},
	}
}

// serve creates a CatalogSource, and returns how long that request took and how long it took to be READY.
func (r *rig) serve(name, ref string) (written, ready time.Duration) {
	start := time.Now()
	r.Must(r.cluster.Create(r.b.Context(), catalogSource(name, ref)))
	written = time.Since(start)
	return written, r.when("ready " + name).Sub(start)
}

func (r *rig) unserve(name string) {
	r.Must(r.cluster.Delete(r.b.Context(), catalogSource(name, "")))
	r.awaitNoPods(client.InNamespace(catalogNamespace), client.MatchingLabels{"olm.catalogSource": name})
}

func (r *rig) subscribe(bundles ...*bundle.Bundle) time.Time {
	return each(r, bundles, func(b *bundle.Bundle) error {
		return r.cluster.Create(r.b.Context(), &v1alpha1.Subscription{
			Namespace: operatorNamespace, Name: b.Package,
			Spec: &v1alpha1.SubscriptionSpec{Package: b.Package, Channel: b.DefaultChannel, CatalogSource: "all", CatalogSourceNamespace: catalogNamespace},
		})
	})
}

func (r *rig) addNamespaces(count int) {
	each(r, make([]struct{}, count), func(struct{}) error {
		return r.cluster.Create(r.b.Context(), &corev1.Namespace{GenerateName: "tenant-"})
	})
}

// memory returns the resident megabytes of the running pods in the manager's namespace, catalogs' pods included.
func (r *rig) memory() (megabytes float64) {
	manager, err := admin.FindManager(r.b.Context(), r.cluster)
	r.Must(err)
	var pods corev1.PodList
	r.Must(r.cluster.List(r.b.Context(), &pods, client.InNamespace(manager.Namespace), client.MatchingFields{"status.phase": string(corev1.PodRunning)}))
	for _, pod := range pods.Items {
		ids := harness.Processes(&pod)
		if len(ids) == 0 {
			r.b.Fatalf("pod %s has no process on this machine", pod.Name)
		}
		for _, id := range ids {
			megabytes += statusMegabytes(id, "VmRSS")
		}
	}
	return megabytes
}
