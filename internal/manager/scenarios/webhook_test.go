package scenarios

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/certs"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/testenv"
)

const (
	validating, mutating, converting = v1alpha1.ValidatingAdmissionWebhook, v1alpha1.MutatingAdmissionWebhook, v1alpha1.ConversionWebhook
	certificateSecret                = operator + "-service-cert"
)

// capacious is what testdata/operator converts the version sized to.
var capacious = version{"v2", "capacity: {type: string}, colour: {type: string}"}

func (n space) webhook(kind v1alpha1.WebhookAdmissionType) bundletest.Option {
	return bundletest.Webhook(kind, n.apiGroup(), "Red")
}

func (n space) servesAPI(versions ...string) bundletest.Option {
	return bundletest.CSV(func(c *csv) {
		for _, version := range versions {
			c.Spec.APIServiceDefinitions.Owned = append(c.Spec.APIServiceDefinitions.Owned, v1alpha1.APIServiceDescription{
				Group: "api." + n.apiGroup(), Version: version, Kind: "Thing", Name: "things", DeploymentName: operator, ContainerPort: 9443,
			})
		}
	})
}

var server struct {
	sync.Mutex
	image string
}

// answers makes the operator a real process.
func (n space) answers() bundletest.Option {
	n.T.Helper()
	server.Lock()
	defer server.Unlock()
	if server.image == "" {
		built, err := gobuild.Build(n.T.Context(), gobuild.Options{Home: n.Embedded.Home, Dir: "testdata/operator", Runnable: true})
		n.Must(err)
		server.image, err = image.NewClient(image.Options{Home: n.Embedded.Home}).Push(n.T.Context(), n.Embedded.Registry+"/operator:v1", built)
		n.Must(err)
	}
	return bundletest.Deployment(func(spec *appsv1.DeploymentSpec) {
		container := &spec.Template.Spec.Containers[0]
		container.Image, container.Ports = server.image, []corev1.ContainerPort{{ContainerPort: 9443}}
		container.ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(9443)}}
	})
}

func (n space) tryAbsurd() error {
	return n.Client.Create(n.T.Context(), n.resource("v1", "absurd", map[string]any{"size": "absurd"}), client.DryRunAll)
}

func (n space) validator(name string) *admissionv1.ValidatingWebhookConfiguration {
	n.T.Helper()
	return get[admissionv1.ValidatingWebhookConfiguration](n, n.only(name, install.ValidatingWebhookKind))
}

func TestAdmissionWorksThroughRotationAndUpgrades(t *testing.T) {
	n := ownNamespace(t)
	installed := n.install(n.red("1.0.0", n.ownsRed(), n.answers(), n.webhook(validating), n.webhook(mutating)))
	n.fails("that size is absurd", n.tryAbsurd)
	equal(t, "mutated", n.createResource("v1", "mine", map[string]any{"size": "large"}).Object["spec"], "map[seen:true size:large]")
	equal(t, "days to rotation", math.Round(time.Until(installed.Status.CertsRotateAt.Time).Hours()/24), "700")
	issued, validator := get[corev1.Secret](n, certificateSecret), n.validator(v1)
	returns[admissionv1.ValidatingWebhookConfiguration](n, validator.Name)
	returns[corev1.Service](n, operator+"-service")

	n.upgrade(n.red("2.0.0", after1, n.ownsRed(), n.answers(), n.webhook(validating)))
	equal(t, "certificate reused", bytes.Equal(get[corev1.Secret](n, certificateSecret).Data["tls.crt"], issued.Data["tls.crt"]), "true")
	equal(t, "webhook", n.validator(v2).Name, validator.Name)
	n.nothingLeft(v1)

	soon := time.Now().Add(time.Hour)
	authority, err := certs.NewAuthority("old", soon)
	n.Must(err)
	expiring, err := authority.IssueServer(install.CertificateHosts(operator, n.Name), soon)
	n.Must(err)
	edit(n, certificateSecret, func(s *corev1.Secret) {
		s.Data = map[string][]byte{"tls.crt": expiring.Cert, "tls.key": expiring.Key, install.AuthorityKey: authority.Cert}
	})
	n.event("NeedsCertRotation")
	n.succeeded(v2)
	rotated, trusted := get[corev1.Secret](n, certificateSecret), n.validator(v2).Webhooks[0].ClientConfig.CABundle
	equal(t, "both authorities are trusted", bytes.Equal(trusted, rotated.Data[install.AuthorityKey]) && bytes.HasSuffix(trusted, authority.Cert) && len(trusted) > len(authority.Cert), "true")
	equal(t, "pods restarted for it", get[appsv1.Deployment](n, operator).Spec.Template.Annotations[install.CAHashAnnotation], rotated.Annotations[install.CAHashAnnotation])
	n.fails("that size is absurd", n.tryAbsurd)

	n.upgrade(n.red("3.0.0", after2, n.ownsRed()))
	n.nothingLeft(v2)
	absent[corev1.Secret](n, certificateSecret)
	testenv.Eventually(t, n.tryAbsurd)
}

func TestWebhooksAreScopedToTheirGroup(t *testing.T) {
	n := ownNamespace(t)
	other := space{n.Env.Namespace(t)}
	red := n.red("1.0.0", n.webhook(validating))
	n.install(red)
	other.install(red)
	selects := func(n space, want string) {
		t.Helper()
		n.eventually("selector", func() any { return metav1.FormatLabelSelector(n.validator(v1).Webhooks[0].NamespaceSelector) }, want)
	}
	selects(n, n.groupLabel()+"=")
	selects(other, other.groupLabel()+"=")
	other.uninstall(v1)
	other.nothingLeft(v1)

	edit(n, n.Name, func(namespace *corev1.Namespace) { namespace.Labels["team"] = n.Name })
	n.retarget(operatorsv1.OperatorGroupSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": n.Name}}})
	selects(n, "team="+n.Name)
	n.retarget(everywhere)
	selects(n, "<none>")
}

func TestUnsafeWebhooksAreRefused(t *testing.T) {
	n := withGroup(t, everywhere)
	n.Create(&corev1.ServiceAccount{ObjectMeta: named(operator)})
	on := func(group, resource string) []bundletest.Option {
		return []bundletest.Option{n.webhook(validating), bundletest.CSV(func(c *csv) {
			c.Spec.WebhookDefinitions[0].Rules[0].APIGroups, c.Spec.WebhookDefinitions[0].Rules[0].Resources = []string{group}, []string{resource}
		})}
	}
	for cause, options := range map[string][]bundletest.Option{
		"repeated WebhookDescription name": {n.webhook(validating), n.webhook(validating)},
		"cannot include all groups":        on("*", "reds"),
		"cannot include the OLM group":     on(v1alpha1.GroupName, "subscriptions"),
		"MutatingWebhookConfiguration":     on(admissionv1.GroupName, "validatingwebhookconfigurations"),
		"does not own CRD":                 {n.webhook(converting)},
		"only the install mode":            {n.ownsRed(), n.webhook(converting), bundletest.InstallModes(v1alpha1.InstallModeTypeAllNamespaces, v1alpha1.InstallModeTypeOwnNamespace)},
	} {
		n.apply(n.red("1.0.0", options...))
		refused := n.reason(v1, v1alpha1.CSVReasonInvalidWebhookDescription, cause)
		equal(t, "objects", n.owned(v1, allKinds...), "[]")
		n.Delete(refused)
	}
}

// withConversion installs a version that stores v1, and one resource, and returns a successor that stores v2.
func (n space) withConversion(more ...bundletest.Option) *bundle.Bundle {
	n.T.Helper()
	n.install(n.red("1.0.0", n.defines(sized)))
	n.createResource("v1", "old", map[string]any{"size": "large"})
	return n.red("2.0.0", append([]bundletest.Option{after1, n.defines(capacious, sized), n.answers(), n.webhook(converting)}, more...)...)
}

func (n space) conversion() any { return get[install.CRD](n, n.crdName()).Spec.Conversion.Strategy }

func TestConversionThroughUpgradeAndRollback(t *testing.T) {
	n := withGroup(t, everywhere)
	next := n.withConversion()
	// The CRD would break the version that asks to stay, so it waits too.
	n.veto(v1, metav1.ConditionFalse)
	n.Publish(next)
	n.troubled(v2, "operator is not upgradeable")
	equal(t, "conversion", n.conversion(), "None")
	n.veto(v1, metav1.ConditionTrue)
	n.succeeded(v2)
	message := n.AwaitPlan("red", v2, v1alpha1.InstallPlanPhaseComplete).Status.Message
	equal(t, message, strings.HasPrefix(message, "deferred: ") && strings.Contains(message, "as v2 until the new conversion webhook runs"), "true")
	equal(t, "converted", n.specOf("v2", "old"), "map[capacity:large]")
	resource := n.createResource("v2", "new", map[string]any{"capacity": "small", "colour": "red"})

	n.rollBack("1.0.0")
	n.troubled(v1, "Red "+n.Name+"/new: risk of data loss updating its CRD: converted to v1 it would lose spec.colour")
	equal(t, "storage", install.StorageVersion(get[install.CRD](n, n.crdName())), "v2")
	n.Must(n.Client.Patch(t.Context(), resource, owned.MergePatch(map[string]any{"spec": map[string]any{"colour": nil}})))
	n.succeeded(v1)
	n.nothingLeft(v2)
	equal(t, "afterwards", []any{n.conversion(), n.storedVersions(), n.specOf("v1", "old"), n.specOf("v1", "new")}, "[None [v1] map[size:large] map[size:small]]")
}

func TestRollbackFromAConversionThatNeverRan(t *testing.T) {
	n := withGroup(t, everywhere)
	n.Publish(n.withConversion(neverStarts))
	n.AwaitCSV(v2, v1alpha1.CSVPhaseFailed)
	n.rollBack("1.0.0")
	gone[csv](n, v2)
	n.succeeded(v1)
	equal(t, "afterwards", []any{n.conversion(), n.storedVersions(), n.specOf("v1", "old")}, "[None [v1] map[size:large]]")
}

func TestConversionIsNotSwitchedOffWhileResourcesNeedIt(t *testing.T) {
	n := withGroup(t, everywhere)
	next := n.withConversion()
	n.upgrade(next)
	n.specOf("v2", "old")
	n.Publish(n.red("3.0.0", after2, n.defines(capacious, sized)))
	n.troubled(v3, "with the conversion webhook off, as v2 it would lose spec.size")

	// A second install is turned away, and does not take the conversion with it.
	other := n.another()
	other.addGroup(everywhere)
	before := get[install.CRD](n, n.crdName())
	other.Publish(next)
	other.Subscribe("red")
	other.reason(v2, v1alpha1.CSVReasonInterOperatorGroupOwnerConflict, "")
	equal(t, "generation of the CRD", get[install.CRD](n, n.crdName()).Generation, fmt.Sprint(before.Generation))
	other.uninstall(v2)

	n.uninstall(v2)
	await(n, n.crdName(), func(crd *install.CRD) bool { return crd.Annotations[owned.ConversionKeptAnnotation] != "" })
	equal(t, "conversion", n.conversion(), "Webhook")

	n.Subscribe("red", managertest.Annotated(install.VersionAnnotation, "2.0.0"))
	n.succeeded(v2)
	equal(t, "after a reinstall", n.specOf("v2", "old"), "map[capacity:large]")
	n.Delete(n.readResource("v2", "old"))
	n.uninstall(v2)
	n.eventually("conversion", n.conversion, "None")
}

func TestAPIServices(t *testing.T) {
	n := ownNamespace(t)
	service := func(version string) *metav1.PartialObjectMetadata {
		object := owned.NewRef(install.APIServiceKind, "", version+".api."+n.apiGroup()).Metadata()
		n.Must(client.IgnoreNotFound(n.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object)))
		return object
	}
	register := func(version, labels string) {
		n.kubectlApply(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %[1]s.api.%[2]s, labels: {%[3]s}},
  spec: {group: api.%[2]s, version: %[1]s, groupPriorityMinimum: 1, versionPriority: 1}}`, version, n.apiGroup(), labels))
	}
	register("v9", "olm.owner: gone, olm.owner.kind: ClusterServiceVersion, olm.owner.namespace: "+n.Name)
	n.eventually("the orphan", func() any { return service("v9").UID }, "")

	// One that is somebody else's is taken over only once its labels say so.
	register("v1", "")
	n.Publish(n.red("1.0.0", n.answers(), n.servesAPI("v1", "v2")))
	n.Subscribe("red")
	n.reason(v1, v1alpha1.CSVReasonOwnerConflict, "belongs to no operator")
	register("v1", "olm.owner: "+v1+", olm.owner.kind: ClusterServiceVersion, olm.owner.namespace: "+n.Name)
	n.succeeded(v1)
	first := service("v1")
	equal(t, "owner of the role", get[rbacv1.ClusterRole](n, "things-v2-view").OwnerReferences[0].UID, string(service("v2").UID))
	equal(t, "delegation", len(n.owned(v1, install.ClusterRoleBindingKind)), "1")

	other := space{n.Env.Namespace(t)}
	other.Publish(n.red("1.0.0", n.answers(), n.servesAPI("v1")))
	other.Subscribe("red")
	other.reason(v1, v1alpha1.CSVReasonOwnerConflict, n.Key(v1).String())

	n.upgrade(n.red("2.0.0", after1, n.answers(), n.servesAPI("v1")))
	equal(t, "kept and dropped", []any{service("v1").UID, service("v2").UID}, "["+string(first.UID)+" ]")
	gone[rbacv1.ClusterRole](n, "things-v2-view")

	n.uninstall(v2)
	n.nothingLeft(v2)
	other.succeeded(v1)
	other.uninstall(v1)
	other.nothingLeft(v1)
}
