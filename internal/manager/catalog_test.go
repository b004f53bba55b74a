package manager_test

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/manager/catalogsource"
	"operon.dev/operon/internal/manager/config"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/testenv"
)

const mainCatalog = managertest.CatalogName

func (n tenant) source(name string, spec v1alpha1.CatalogSourceSpec) *v1alpha1.CatalogSource {
	n.T.Helper()
	if spec.SourceType == "" {
		spec.SourceType = v1alpha1.SourceTypeGrpc
	}
	source := &v1alpha1.CatalogSource{Name: name, Spec: spec}
	n.Create(source)
	return source
}

// fails waits until a catalog fails, with a reason and message that hold each text.
func (n tenant) fails(name string, texts ...string) {
	n.T.Helper()
	managertest.Await(n.Namespace, name, func(source *v1alpha1.CatalogSource) bool {
		s := source.Status
		return s.GRPCConnectionState != nil && s.GRPCConnectionState.LastObservedState == catalogsource.Failing && holdsAll(string(s.Reason)+" "+s.Message, texts...)
	})
}

// configure adds to the manager's configuration for good, with settings that only this test's registries meet.
func (n tenant) configure(settings config.Config) {
	n.T.Helper()
	object, err := settings.Object(manifests.Namespace, n.Name)
	n.Must(err)
	n.Create(object.Unstructured)
}

// pushTo puts a bundle and a catalog of it into a repository, as seen under another name, and returns the catalog's tag.
func (n tenant) pushTo(options image.Options, repository, seenAs string, b *bundle.Bundle) string {
	n.T.Helper()
	c := n.Catalog("elsewhere").List(b, seenAs+"/bundle:v1")
	bundleImage, err := b.Image()
	n.Must(err)
	catalogImage, err := c.Image()
	n.Must(err)
	for name, img := range map[string]image.Artifact{"/bundle:v1": bundleImage, "/index:v1": catalogImage} {
		_, err := image.NewClient(options).Push(n.T.Context(), repository+name, img)
		n.Must(err)
	}
	return seenAs + "/index:v1"
}

func polled(interval string) *v1alpha1.UpdateStrategy {
	return &v1alpha1.UpdateStrategy{RegistryPoll: &v1alpha1.RegistryPoll{RawInterval: interval}}
}

func TestPollingFollowsATag(t *testing.T) {
	n := newTenant(t)
	c := n.Catalog(mainCatalog).Add(n.bundle("red", "1.0.0"))
	c.Push()
	n.source(mainCatalog, v1alpha1.CatalogSourceSpec{Image: c.Tag(), UpdateStrategy: polled("1s")})
	n.source("typo", v1alpha1.CatalogSourceSpec{Image: c.Tag(), UpdateStrategy: polled("45mError.code")})
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
	moved := c.Add(n.bundle("red", "1.1.0", bundletest.Replaces("1.0.0"))).Push()
	n.runs("red", "red.v1.1.0")
	managertest.Await(n.Namespace, mainCatalog, func(source *v1alpha1.CatalogSource) bool {
		return source.Status.GRPCConnectionState.Address == moved && source.Status.LatestImageRegistryPoll != nil && source.Status.Reason == ""
	})
	if s := n.AwaitCatalog("typo", catalogsource.Ready).Status; s.Reason != v1alpha1.CatalogSourceIntervalInvalidError || !holdsAll(s.Message, "15m") {
		t.Errorf("status with a wrong interval: %+v", s)
	}

	// A poll that fails takes nothing away.
	junk, err := image.FromFiles(map[string][]byte{"x": nil}, nil)
	n.Must(err)
	n.Push(c.Tag(), junk)
	managertest.Await(n.Namespace, mainCatalog, func(source *v1alpha1.CatalogSource) bool {
		return source.Status.GRPCConnectionState.LastObservedState == catalogsource.Ready && holdsAll(source.Status.Message, "as it was last read", "no label")
	})
	n.healthy("red")
	n.Delete(&v1alpha1.CatalogSource{Namespace: n.Name, Name: mainCatalog})
}

func TestAnEmptyUpdateStrategyIsHarmless(t *testing.T) {
	n := newTenant(t)
	raw := content.NewCatalogSource()
	raw.SetName(mainCatalog)
	raw.Object["spec"] = map[string]any{"sourceType": "grpc", "image": n.Catalog(mainCatalog).Add(n.bundle("red", "1.0.0")).Push(), "updateStrategy": map[string]any{}}
	n.Create(raw)
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
}

func TestABrokenCatalogAffectsOnlyItsUsers(t *testing.T) {
	n := newTenant(t)
	n.source("odd", v1alpha1.CatalogSourceSpec{SourceType: "git"})
	n.source("empty", v1alpha1.CatalogSourceSpec{})
	n.source("unmapped", v1alpha1.CatalogSourceSpec{SourceType: v1alpha1.SourceTypeConfigmap, ConfigMap: "absent"})
	late := n.Catalog("late").Add(n.bundle("blue", "1.0.0"))
	n.source("late", v1alpha1.CatalogSourceSpec{Image: late.Tag()})
	n.fails("odd", "SpecInvalidError", `"git"`)
	n.fails("empty", "SpecInvalidError", "spec.image")
	n.fails("unmapped", "ConfigMapError", "absent")
	n.fails("late", "RegistryServerError", late.Tag(), "not found")

	n.Publish(n.bundle("red", "1.0.0"))
	n.Subscribe("red")
	n.Subscribe("blue", from(n.Name, "late"))
	n.Subscribe("grey", from(n.Name, "none"))
	n.runs("red", "red.v1.0.0")
	n.healthy("red")
	n.reports("grey", v1alpha1.SubscriptionCatalogSourcesUnhealthy, "targeted catalogsource "+n.Name+"/none missing")
	n.reports("blue", v1alpha1.SubscriptionCatalogSourcesUnhealthy, "UnhealthyCatalogSourceFound targeted catalogsource "+n.Name+"/late unhealthy")
	n.reports("blue", v1alpha1.SubscriptionResolutionFailed, "error using catalogsource", late.Tag())
	late.Push()
	n.runs("blue", "blue.v1.0.0")
	n.healthy("blue")

	// An operator outlives its catalog.
	n.Delete(n.AwaitCatalog(mainCatalog, catalogsource.Ready))
	n.reports("red", v1alpha1.SubscriptionCatalogSourcesUnhealthy, "missing")
	n.runs("red", "red.v1.0.0")
}

func TestARegistryThatHangsHoldsUpNobody(t *testing.T) {
	n := newTenant(t)
	stuck := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		}
	}))
	t.Cleanup(stuck.Close)
	host := stuck.Listener.Addr().String()
	n.source(mainCatalog, v1alpha1.CatalogSourceSpec{Image: host + "/index"})
	n.AwaitCatalog(mainCatalog, catalogsource.Connecting)

	n.Catalog(mainCatalog).List(n.bundle("slow", "1.0.0"), host+"/bundle").Add(n.bundle("red", "1.0.0")).Serve()
	n.Subscribe("slow")
	n.reports("slow", v1alpha1.SubscriptionBundleUnpacking, "UnpackingInProgress")
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
}

func TestGlobalCatalogs(t *testing.T) {
	n := newTenant(t)
	pkg := n.Name
	global := n.In(t, manifests.Namespace).Catalog(n.Name).Add(n.bundle(pkg, "1.0.0"))
	source := global.Serve()
	defer n.Delete(source)
	n.Subscribe(pkg, from(manifests.Namespace, n.Name))
	n.runs(pkg, pkg+".v1.0.0")
	global.Add(n.bundle(pkg, "1.1.0", bundletest.Replaces("1.0.0"))).Serve()
	n.runs(pkg, pkg+".v1.1.0")

	other := tenant{n.Env.Namespace(t)}
	n.Publish(n.bundle("red", "1.0.0"))
	other.Subscribe("red", from(n.Name, mainCatalog))
	other.reports("red", v1alpha1.SubscriptionResolutionFailed, "no operators found from catalog")

	managertest.Edit(other.Namespace, managertest.GroupName, func(g *operatorsv1.OperatorGroup) {
		metav1.SetMetaDataAnnotation(&g.ObjectMeta, "olm.operatorframework.io/exclude-global-namespace-resolution", "true")
	})
	other.reports("red", v1alpha1.SubscriptionCatalogSourcesUnhealthy, v1alpha1.NoCatalogSourcesFound)
	other.Publish(n.bundle("app", "1.0.0", bundletest.RequiresPackage(pkg, ">0.0.0")))
	other.Subscribe("app")
	other.reports("app", v1alpha1.SubscriptionResolutionFailed, "no catalog offers one")
}

func TestConfigMapCatalogs(t *testing.T) {
	n := newTenant(t)
	legacy := func(bundles ...*bundle.Bundle) map[string]string {
		var csvs []any
		for _, b := range bundles {
			csvs = append(csvs, b.RawCSV.Object)
		}
		text, err := yaml.Marshal(csvs)
		n.Must(err)
		return map[string]string{
			"clusterServiceVersions": string(text),
			"packages":               fmt.Sprintf("[{packageName: red, channels: [{name: stable, currentCSV: %s}]}]", bundles[len(bundles)-1].Name()),
		}
	}
	red := n.chain("red", "1.0.0", "2.0.0", "3.0.0")
	n.Create(&corev1.ConfigMap{Name: "content", Data: legacy(red[0])})
	source := n.source(mainCatalog, v1alpha1.CatalogSourceSpec{SourceType: v1alpha1.SourceTypeInternal, ConfigMap: "content"})
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")

	edited := managertest.Edit(n.Namespace, "content", func(c *corev1.ConfigMap) { c.Data = legacy(red[:2]...) })
	n.runs("red", "red.v2.0.0")
	if len(edited.OwnerReferences) != 1 || edited.OwnerReferences[0].UID != source.UID {
		t.Errorf("owners: %v", edited.OwnerReferences)
	}
	managertest.Await(n.Namespace, mainCatalog, func(source *v1alpha1.CatalogSource) bool {
		return source.Status.ConfigMapResource.IsAMatch(&edited.ObjectMeta)
	})

	n.Delete(edited)
	var text bytes.Buffer
	n.Must(n.Catalog(mainCatalog).Add(red...).Write(&text, catalog.JSON))
	n.Create(&corev1.ConfigMap{Name: "content", Data: map[string]string{content.ConfigMapKey: text.String()}})
	n.runs("red", "red.v3.0.0")
}

func TestAServerAsACatalog(t *testing.T) {
	n := newTenant(t)
	c := n.Catalog(mainCatalog).Add(n.bundle("red", "1.0.0")).List(n.bundle("inline", "1.0.0"), "")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	n.Must(err)
	go func() { _ = registry.Serve(t.Context(), listener, c.Catalog) }()
	n.source(mainCatalog, v1alpha1.CatalogSourceSpec{Address: listener.Addr().String()})
	n.Subscribe("red")
	n.Subscribe("inline")
	n.runs("red", "red.v1.0.0")
	n.runs("inline", "inline.v1.0.0")
}

func TestASqliteImageAsACatalog(t *testing.T) {
	database, err := os.ReadFile(testenv.Corpus(t, "reference", "sqlite", "index.db"))
	n := newTenant(t)
	n.Must(err)
	img, err := image.FromFiles(map[string][]byte{"database/index.db": database}, map[string]string{catalog.DatabaseLabel: "/database/index.db"})
	n.Must(err)
	n.source("old", v1alpha1.CatalogSourceSpec{Image: n.Push(n.Catalog("old").Tag(), img)})
	if ready := meta.FindStatusCondition(n.AwaitCatalog("old", catalogsource.Ready).Status.Conditions, catalogsource.ReadyCondition); ready.Message != "packages: 5" {
		t.Error(ready.Message)
	}
}

func TestExtractContentAndImageTemplate(t *testing.T) {
	n := newTenant(t)
	var text bytes.Buffer
	n.Must(n.Catalog(mainCatalog).Add(n.bundle("red", "1.0.0")).Write(&text, catalog.YAML))
	img, err := image.FromFiles(map[string][]byte{"odd/place/index.yaml": text.Bytes()}, nil)
	n.Must(err)
	server, err := discovery.NewDiscoveryClientForConfigOrDie(n.Embedded.Config).ServerVersion()
	n.Must(err)
	kube := version.MustParseGeneric(server.GitVersion)
	repository := n.Registry + "/" + n.Name
	tag := fmt.Sprintf("%s:v%d.%d", repository, kube.Major(), kube.Minor())
	n.Push(tag, img)

	n.Create(&v1alpha1.CatalogSource{
		Name: mainCatalog, Annotations: map[string]string{"olm.catalogImageTemplate": repository + ":v{kube_major_version}.{moon}"},
		Spec: v1alpha1.CatalogSourceSpec{SourceType: v1alpha1.SourceTypeGrpc, Image: repository + ":old", GrpcPodConfig: &v1alpha1.GrpcPodConfig{
			ExtractContent: &v1alpha1.ExtractContentConfig{CatalogDir: "/odd/place"}, SecurityContextConfig: v1alpha1.Restricted,
		}},
	})
	managertest.Await(n.Namespace, mainCatalog, func(source *v1alpha1.CatalogSource) bool {
		c := meta.FindStatusCondition(source.Status.Conditions, "TemplatesHaveResolved")
		return c != nil && c.Reason == "UnableToResolve" && holdsAll(c.Message, "{moon}")
	})
	managertest.Edit(n.Namespace, mainCatalog, func(source *v1alpha1.CatalogSource) {
		source.Annotations["olm.catalogImageTemplate"] = repository + ":v{kube_major_version}.{kube_minor_version}"
	})
	if source := n.AwaitCatalog(mainCatalog, catalogsource.Ready); source.Spec.Image != tag || !meta.IsStatusConditionTrue(source.Status.Conditions, "ResolvedImage") {
		t.Errorf("image %s, conditions %v", source.Spec.Image, source.Status.Conditions)
	}
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
}

type login struct{}

func (login) Resolve(authn.Resource) (authn.Authenticator, error) {
	return &authn.Basic{Username: "user", Password: "secret"}, nil
}

func pullSecret(namespace, name, host string) *corev1.Secret {
	data, _ := json.Marshal(map[string]any{"auths": map[string]any{host: map[string]string{"username": "user", "password": "secret"}}})
	return &corev1.Secret{
		Namespace: namespace, Name: name,
		Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: data},
	}
}

func TestPrivateContentStaysWithThoseWhoMayPullIt(t *testing.T) {
	n := newTenant(t)
	host := imagetest.Start(t, imagetest.BasicAuth("user", "secret")).Host
	red := n.bundle("red", "1.0.0")
	n.source(mainCatalog, v1alpha1.CatalogSourceSpec{Image: n.pushTo(image.Options{Keychain: login{}}, host, host, red), Secrets: []string{"login"}})
	n.fails(mainCatalog, "access denied", "Secret "+n.Name+"/login does not exist")
	n.Create(pullSecret(n.Name, "login", host))
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")

	// The manager now holds both, and another namespace knows their digests.
	other := tenant{n.Env.Namespace(t)}
	other.source("same", v1alpha1.CatalogSourceSpec{Image: n.AwaitCatalog(mainCatalog, catalogsource.Ready).Status.GRPCConnectionState.Address})
	other.fails("same", "access denied")
	other.Catalog(mainCatalog).List(red, n.plans()[0].Status.BundleLookups[0].Path).Serve()
	other.Subscribe("red")
	other.reports("red", v1alpha1.SubscriptionBundleUnpackFailed, "access denied")

	n.Create(pullSecret(manifests.Namespace, n.Name, host))
	n.configure(config.Config{PullSecrets: []string{n.Name}})
	other.AwaitCatalog("same", catalogsource.Ready)
	other.runs("red", "red.v1.0.0")
}

func TestAPrivateAuthority(t *testing.T) {
	n := newTenant(t)
	private := imagetest.StartTLS(t)
	n.source(mainCatalog, v1alpha1.CatalogSourceSpec{Image: n.pushTo(image.Options{SkipTLSVerify: true}, private.Host, private.Host, n.bundle("red", "1.0.0"))})
	n.fails(mainCatalog, "not trusted", "the manager's configuration")
	n.configure(config.Config{CertificateAuthorities: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Server.Certificate().Raw}))})
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
}

func TestAMirrorStandsInForARegistryThatIsOff(t *testing.T) {
	n := newTenant(t)
	off := imagetest.Start(t)
	off.Server.Close()
	mirror := n.Registry + "/" + n.Name
	n.configure(config.Config{Mirrors: []image.Mirror{{Source: off.Host + "/team", Mirrors: []string{mirror}}}})
	n.source(mainCatalog, v1alpha1.CatalogSourceSpec{Image: n.pushTo(image.Options{}, mirror, off.Host+"/team", n.bundle("red", "1.0.0"))})
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
}

// The registry's name is known only to the proxy, which is all that the manager connects to.
func TestAProxyAndPlainHTTP(t *testing.T) {
	n := newTenant(t)
	const host = "registry.behind-the-proxy.test:5000"
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: n.Registry})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			http.Error(w, "no TLS here", http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	n.configure(config.Config{Proxy: proxy.URL})
	defer n.Delete(&v1alpha1.CatalogSource{Namespace: n.Name, Name: mainCatalog})
	n.source(mainCatalog, v1alpha1.CatalogSourceSpec{Image: n.pushTo(image.Options{}, n.Registry+"/"+n.Name, host+"/"+n.Name, n.bundle("red", "1.0.0"))})
	n.fails(mainCatalog, host)

	allow, err := config.AllowInsecure(manifests.Namespace, host)
	n.Must(err)
	n.Create(allow.Unstructured)
	n.Subscribe("red")
	n.runs("red", "red.v1.0.0")
}
