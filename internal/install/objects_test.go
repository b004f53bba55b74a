package install_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manifest"
)

const group = "example.com"

func red(t *testing.T, version string, options ...bundletest.Option) *bundle.Bundle {
	return bundletest.New(t, "red", version, options...)
}

func objects(t *testing.T, b *bundle.Bundle, target install.Target) []manifest.Object {
	t.Helper()
	target.Namespace = "here"
	all, err := install.Objects(b, target)
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func find(t *testing.T, all []manifest.Object, kind string, into any) {
	t.Helper()
	at := slices.IndexFunc(all, func(o manifest.Object) bool { return o.GetKind() == kind })
	if at < 0 {
		t.Fatalf("no %s", kind)
	}
	if err := all[at].As(into); err != nil {
		t.Fatal(err)
	}
}

func fromYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestRolesReachTheWatchedNamespaces(t *testing.T) {
	b := red(t, "1.0.0", bundletest.Permissions(bundletest.Rule("", "pods", "get")))
	for want, watched := range map[string][]string{
		"[Role here ClusterRole ]":  nil,
		"[Role here]":               {"here"},
		"[Role here Role a Role b]": {"a", "b", "here"},
	} {
		var roles []string
		for _, object := range objects(t, b, install.Target{TargetNamespaces: watched}) {
			if strings.HasSuffix(object.GetKind(), "Role") {
				roles = append(roles, object.GetKind(), object.GetNamespace())
			}
		}
		if fmt.Sprint(roles) != want {
			t.Errorf("watching %v: %v, want %s", watched, roles, want)
		}
	}
}

func TestABundleCannotSetTheManagersOwnMarks(t *testing.T) {
	b := red(t, "1.0.0", bundletest.Annotation(install.PausedAnnotation, "true"), bundletest.YAML(`
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: olm
  finalizers: [example.com/held]
  labels: {olm.owner: blue.v1.0.0, operon.dev/manager-config: "true", team: a}
  annotations: {operon.dev/receipt-for: here/blue.v1.0.0}`))
	all := objects(t, b, install.Target{})
	var configMap corev1.ConfigMap
	find(t, all, "ConfigMap", &configMap)
	want := metav1.ObjectMeta{Namespace: "here", Name: "settings", Labels: map[string]string{
		"team": "a", "olm.managed": "true", "olm.owner": "red.v1.0.0", "olm.owner.kind": "ClusterServiceVersion", "olm.owner.namespace": "here", "operators.coreos.com/red.here": "",
	}}
	if diff := cmp.Diff(want, configMap.ObjectMeta, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	if install.Paused(install.CSV(b, install.Target{})) {
		t.Error("the bundle paused itself")
	}
}

func TestLongNamesFitLabels(t *testing.T) {
	b := bundletest.New(t, strings.Repeat("long-", 13)+"name", "1.0.0", bundletest.ClusterPermissions(bundletest.Rule("", "pods", "get")))
	for _, object := range objects(t, b, install.Target{})[1:] {
		if errs := validation.ValidateLabels(object.GetLabels(), field.NewPath("labels")); len(errs) > 0 {
			t.Errorf("%s: %v", object, errs)
		}
		if owner, _ := install.OwnerOf(object, bundle.CSVKind); owner.Name != b.Name() {
			t.Errorf("%s belongs to %s", object, owner)
		}
	}
}

func TestAMissingAPIVersionIsSuppliedAsOLMDoes(t *testing.T) {
	var service corev1.Service
	find(t, objects(t, red(t, "1.0.0", bundletest.YAML("{kind: Service, metadata: {name: hooks}}")), install.Target{}), "Service", &service)
	if service.APIVersion != "v1" {
		t.Errorf("the Service has apiVersion %q", service.APIVersion)
	}
	_, err := install.Objects(red(t, "1.0.0", bundletest.YAML("{kind: PodMonitor, metadata: {name: pods}}")), install.Target{})
	if !strings.Contains(fmt.Sprint(err), "PodMonitor pods: it has no apiVersion") {
		t.Errorf("got error %v", err)
	}
}

func TestAPlaceholderForAConversionsCAIsDropped(t *testing.T) {
	crd := bundletest.NewCRD(group, "Thing", "v1")
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
		ClientConfig: &apiextensionsv1.WebhookClientConfig{CABundle: []byte("\n"), Service: &apiextensionsv1.ServiceReference{Namespace: "system", Name: "webhook"}},
	}}
	var installed install.CRD
	find(t, objects(t, red(t, "1.0.0", bundletest.Owns(crd)), install.Target{}), bundle.CRDKind, &installed)
	if config := installed.Spec.Conversion.Webhook.ClientConfig; config.CABundle != nil || config.Service.Name != "webhook" {
		t.Errorf("the conversion goes to %+v", config)
	}
}

func TestConfig(t *testing.T) {
	const (
		node = "nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]}"
		anti = "podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 2}]}"
		pod  = "podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 3}]}"
		name = "{name: OPERATOR_CONDITION_NAME, value: red.v1.0.0}"
	)
	for title, c := range map[string]struct{ before, config, after string }{
		"variables are replaced in place, and init containers left alone": {
			"{initContainers: [{name: i}], containers: [{env: [{name: A}, {name: B}]}]}", "env: [{name: C}, {name: A, value: new}]",
			"{initContainers: [{name: i}], containers: [{env: [{name: A, value: new}, {name: B}, " + name + ", {name: C}]}]}"},
		"a variable that is repeated to no effect is dropped": {
			"containers: [{env: [{name: A}, {name: B}, {name: A}]}]", "{}", "containers: [{env: [{name: A}, {name: B}, " + name + "]}]"},
		"tolerations and sources are added once": {
			"{tolerations: [{key: a}], containers: [{envFrom: [{prefix: a}]}]}", "{tolerations: [{key: a}, {key: b}], envFrom: [{prefix: a}, {prefix: b}]}",
			"{tolerations: [{key: a}, {key: b}], containers: [{envFrom: [{prefix: a}, {prefix: b}], env: [" + name + "]}]}"},
		"volumes and mounts are replaced by name": {
			"{volumes: [{name: a}], containers: [{volumeMounts: [{name: a, mountPath: /old}]}]}", "{volumes: [{name: a, emptyDir: {}}, {name: b}], volumeMounts: [{name: a, mountPath: /x}, {name: a, mountPath: /y}]}",
			"{volumes: [{name: a, emptyDir: {}}, {name: b}], containers: [{volumeMounts: [{name: a, mountPath: /x}, {name: a, mountPath: /y}], env: [" + name + "]}]}"},
		"resources and the node selector are replaced whole": {
			"{nodeSelector: {a: a}, containers: [{resources: {limits: {cpu: 1}}}]}", "{nodeSelector: {b: b}, resources: {requests: {cpu: 2}}}",
			"{nodeSelector: {b: b}, containers: [{resources: {requests: {cpu: 2}}, env: [" + name + "]}]}"},
		"an affinity joins the others":  {"affinity: {" + node + "}", "affinity: {" + pod + "}", "affinity: {" + node + ", " + pod + "}"},
		"an empty one clears only that": {"affinity: {" + node + ", " + anti + "}", "affinity: {podAntiAffinity: {}}", "affinity: {" + node + "}"},
		"no affinity clears all":        {"affinity: {" + node + "}", "affinity: {}", "{}"},
	} {
		t.Run(title, func(t *testing.T) {
			b := red(t, "1.0.0", bundletest.Deployment(func(spec *appsv1.DeploymentSpec) { spec.Template.Spec = fromYAML[corev1.PodSpec](t, c.before) }))
			var deployment appsv1.Deployment
			find(t, objects(t, b, install.Target{Config: fromYAML[install.Config](t, c.config)}), "Deployment", &deployment)
			if diff := cmp.Diff(fromYAML[corev1.PodSpec](t, c.after), deployment.Spec.Template.Spec); diff != "" {
				t.Error(diff)
			}
		})
	}

	var deployment appsv1.Deployment
	config := install.Config{Annotations: map[string]string{"team": "admin's", "added": "yes"}}
	find(t, objects(t, red(t, "1.0.0", bundletest.Annotation("team", "author's")), install.Target{Config: config}), "Deployment", &deployment)
	if pods := deployment.Spec.Template.Annotations; pods["team"] != "author's" || pods["added"] != "yes" || deployment.Annotations["added"] != "yes" {
		t.Errorf("annotations: %v on the Deployment, %v on its pods", deployment.Annotations, pods)
	}
}

func TestACertificateDisplacesAMountAtItsPath(t *testing.T) {
	b := red(t, "1.0.0", bundletest.Webhook(v1alpha1.ValidatingAdmissionWebhook, group, "Red"), bundletest.Deployment(func(spec *appsv1.DeploymentSpec) {
		spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "cert", MountPath: "/tmp/k8s-webhook-server/serving-certs/"}}
	}))
	var deployment appsv1.Deployment
	find(t, objects(t, b, install.Target{}), "Deployment", &deployment)
	want := []corev1.VolumeMount{{Name: "apiservice-cert", MountPath: "/apiserver.local.config/certificates"}, {Name: "webhook-cert", MountPath: "/tmp/k8s-webhook-server/serving-certs"}}
	if diff := cmp.Diff(want, deployment.Spec.Template.Spec.Containers[0].VolumeMounts); diff != "" {
		t.Error(diff)
	}
}
