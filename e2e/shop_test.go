package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/servable"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

// shop is a cluster's admin with a catalog of their own. Its name is that of the catalog, of the namespace in which
// its commands act, and the start of its API group. Its packages' names must be its own too.
type shop struct {
	*harness.User
	name, group string
	cluster     *kube.Cluster
	images      *image.Client
	registry    string
	catalog     *catalog.Catalog
	// catalogNamespace is the global one, unless a test changes it.
	catalogNamespace string
	// overOLM puts a server in the catalog's image, and gives each account a permission, as OLM makes no others.
	overOLM bool
}

func openShop(t *testing.T, name string) *shop {
	t.Helper()
	u := harness.SharedUser(t)
	u.InstallManager()
	return shopOf(u, name)
}

func shopOf(u *harness.User, name string) *shop {
	return &shop{
		User: u, name: name, group: name + ".example", cluster: u.Cluster(), registry: u.Registry(), catalog: catalog.New(), catalogNamespace: "olm",
		images: image.NewClient(image.Options{Home: u.Home, UseHTTP: true}),
	}
}

// bundle returns one whose operator sleeps or, on the embedded cluster, is simulated.
func (s *shop) bundle(pkg, version string, options ...bundletest.Option) *bundle.Bundle {
	if harness.Real() {
		options = append([]bundletest.Option{bundletest.Image(s.registry+"/busybox:latest", "sh", "-c", "trap exit TERM; sleep 3600 & wait # "+version)}, options...)
	}
	if s.overOLM {
		options = append(options, bundletest.Permissions(bundletest.Rule("", "configmaps", "get")))
	}
	return bundletest.New(s.T, pkg, version, options...)
}

func (s *shop) push(name string, artifact image.Artifact, err error) string {
	s.T.Helper()
	s.Must(err)
	pinned, err := s.images.Push(s.T.Context(), s.registry+"/"+s.name+"/"+name, artifact)
	s.Must(err)
	return pinned
}

func (s *shop) pushBundle(b *bundle.Bundle) string {
	s.T.Helper()
	img, err := b.Image()
	return s.push(b.Package+"-bundle:v"+b.Version().String(), img, err)
}

func (s *shop) list(b *bundle.Bundle, imageRef string) {
	s.T.Helper()
	addition, err := catalog.Describe(b, imageRef)
	s.Must(err)
	_, err = s.catalog.Add(addition)
	s.Must(err)
}

// publish adds bundles to the catalog, and waits until the cluster has that.
func (s *shop) publish(bundles ...*bundle.Bundle) {
	s.T.Helper()
	for _, b := range bundles {
		s.list(b, s.pushBundle(b))
	}
	var artifact image.Artifact
	var err error
	if artifact, err = s.catalog.Image(); s.overOLM {
		s.T.Setenv("PATH", testenv.Root()+"/bin:"+os.Getenv("PATH"))
		artifact, err = servable.Build(s.T.Context(), s.catalog, servable.Options{Home: s.Home})
	}
	source := &v1alpha1.CatalogSource{
		Namespace: s.catalogNamespace, Name: s.name,
		Spec: v1alpha1.CatalogSourceSpec{
			SourceType: v1alpha1.SourceTypeGrpc, Image: s.push("catalog:latest", artifact, err),
			GrpcPodConfig: &v1alpha1.GrpcPodConfig{SecurityContextConfig: v1alpha1.Restricted},
		},
	}
	s.apply(install.Built(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.CatalogSourceKind), source))
	s.Must(admin.AwaitCatalog(s.T.Context(), s.cluster, client.ObjectKeyFromObject(source)))
}

func (s *shop) apply(objects ...manifest.Object) {
	s.T.Helper()
	_, err := s.cluster.ApplyAll(s.T.Context(), objects, false)
	s.Must(err)
}

func (s *shop) makeNamespace(name string) {
	s.T.Helper()
	s.apply(install.Built(corev1.SchemeGroupVersion.WithKind("Namespace"), &corev1.Namespace{Name: name}))
}

// operon starts a command in the shop's namespace.
func (s *shop) operon(args ...string) *harness.Process {
	s.T.Helper()
	return s.Start("operon", append(args, "-n", s.name)...)
}

// awaitStatus waits until 'operon status' gives a package a version and a state.
func (s *shop) awaitStatus(pkg, version string, state admin.State) (status admin.Status) {
	s.T.Helper()
	testenv.Eventually(s.T, func() error {
		var all []admin.Status
		s.Must(json.Unmarshal([]byte(s.operon("status", "-o", "json").Succeeds().Stdout()), &all))
		for _, status = range all {
			if status.Package == pkg && status.Version == version && status.State == state {
				return nil
			}
		}
		return fmt.Errorf("%s is not %s at %q: %+v", pkg, state, version, all)
	})
	return status
}

func (s *shop) has(object client.Object, namespace, name string) bool {
	s.T.Helper()
	found, err := s.cluster.Find(s.T.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object)
	s.Must(err)
	return found
}

// widgets returns a CRD with versions such as "v1:size,color", of which it stores the first. All fields are integers.
func (s *shop) widgets(versions ...string) *apiextensionsv1.CustomResourceDefinition {
	crd := bundletest.NewCRD(s.group, "Widget", versions...)
	for i := range crd.Spec.Versions {
		version := &crd.Spec.Versions[i]
		name, list, _ := strings.Cut(version.Name, ":")
		fields := map[string]apiextensionsv1.JSONSchemaProps{}
		for field := range strings.SplitSeq(list, ",") {
			fields[field] = apiextensionsv1.JSONSchemaProps{Type: "integer"}
		}
		version.Name, version.Schema.OpenAPIV3Schema = name, &apiextensionsv1.JSONSchemaProps{
			Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"spec": {Type: "object", Properties: fields}},
		}
	}
	return crd
}

func (s *shop) widget(version, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": s.group + "/" + version, "kind": "Widget", "metadata": map[string]any{"namespace": s.name, "name": name},
	}}
}

// putWidget creates a Widget, once the API server takes it as it is.
func (s *shop) putWidget(version, name string, spec map[string]any) {
	s.T.Helper()
	testenv.Eventually(s.T, func() error {
		widget := s.widget(version, name)
		widget.Object["spec"] = spec
		return s.Cluster().Create(s.T.Context(), widget, client.FieldValidation(metav1.FieldValidationStrict))
	})
}

// awaitWidget waits until a Widget's spec, read in a version, prints as wanted.
func (s *shop) awaitWidget(version, name, want string) {
	s.T.Helper()
	testenv.Eventually(s.T, func() error {
		widget := s.widget(version, name)
		err := s.Cluster().Get(s.T.Context(), client.ObjectKeyFromObject(widget), widget)
		if got := fmt.Sprint(widget.Object["spec"]); err == nil && got != want {
			return fmt.Errorf("as %s, the spec of Widget %s is %s, not %s", version, name, got, want)
		}
		return err
	})
}
