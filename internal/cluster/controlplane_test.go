package cluster_test

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/testenv"
)

func TestServerTellsItsTrueVersion(t *testing.T) {
	f := newFixture(t)
	info, err := f.client.Discovery().ServerVersion()
	f.must(err)
	f.contains(info.GitVersion, "v"+info.Major+"."+info.Minor+".")
	if info.Major != "1" {
		t.Errorf("the version is %#v", info)
	}
}

func TestServerAndRegistryNeedCredentials(t *testing.T) {
	f := newFixture(t)
	if _, err := kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(f.Config)).Discovery().ServerVersion(); !apierrors.IsUnauthorized(err) {
		t.Errorf("the API server answers a stranger with %v", err)
	}
	response, err := http.Get("http://" + f.Registry + "/v2/_catalog")
	f.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusUnauthorized {
		t.Errorf("the registry answers a stranger with %s", response.Status)
	}
}

func TestPodSecurityIsEnforced(t *testing.T) {
	f := newFixture(t)
	patch := []byte(`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	f.made(f.client.CoreV1().Namespaces().Patch(f.Context(), f.namespace, "application/merge-patch+json", patch, metav1.PatchOptions{}))
	f.eventually("an unrestricted pod is refused", func() bool {
		_, err := f.client.CoreV1().Pods(f.namespace).Create(f.Context(), podOf("example.com/app"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsForbidden(err)
	})
}

const thingCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

func TestOwnersOfANewKindAreCheckedAndCollected(t *testing.T) {
	f := newFixture(t)
	group, client := f.namespace+".example.com", dynamic.NewForConfigOrDie(f.Config)
	var crd, thing unstructured.Unstructured
	f.must(yaml.Unmarshal(fmt.Appendf(nil, thingCRD, group), &crd))
	f.must(yaml.Unmarshal([]byte("{apiVersion: "+group+"/v1, kind: Thing, metadata: {name: owner}}"), &thing))
	f.made(client.Resource(crd.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")).Create(f.Context(), &crd, create))
	things := client.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: "things"}).Namespace(f.namespace)
	var owner *unstructured.Unstructured
	testenv.Eventually(t, func() (err error) {
		owner, err = things.Create(f.Context(), &thing, create)
		return err
	})

	editor := rest.CopyConfig(f.Config)
	editor.Impersonate.UserName = "editor"
	f.made(f.client.RbacV1().RoleBindings(f.namespace).Create(f.Context(), &rbacv1.RoleBinding{
		Name:     "editor",
		Subjects: []rbacv1.Subject{{Kind: "User", Name: "editor"}},
		RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "edit"}, // It has rules only once they are aggregated.
	}, create))
	asEditor := kubernetes.NewForConfigOrDie(editor).CoreV1().ConfigMaps(f.namespace)
	testenv.Eventually(t, func() error {
		_, err := asEditor.List(f.Context(), metav1.ListOptions{})
		return err
	})
	child := &corev1.ConfigMap{Name: "child", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}}
	testenv.Eventually(t, func() error {
		_, err := f.client.Discovery().ServerResourcesForGroupVersion(group + "/v1")
		return err
	})
	_, err := asEditor.Create(f.Context(), child, create)
	f.contains(fmt.Sprint(err), "refers to a resource you can't set finalizers on")

	f.made(f.client.CoreV1().ConfigMaps(f.namespace).Create(f.Context(), child, create))
	f.must(things.Delete(f.Context(), "owner", metav1.DeleteOptions{}))
	f.eventually("the child is collected", func() bool {
		_, err := asEditor.Get(f.Context(), "child", get)
		return apierrors.IsNotFound(err)
	})
}

func TestNamespaceIsDeletedWithItsPods(t *testing.T) {
	f := newFixture(t)
	f.createPod(podOf("example.com/app"))
	f.awaitPod("app", isReady)
	f.must(f.client.CoreV1().Namespaces().Delete(f.Context(), f.namespace, metav1.DeleteOptions{}))
	f.eventually("the namespace is gone", func() bool {
		_, err := f.client.CoreV1().Namespaces().Get(f.Context(), f.namespace, get)
		return apierrors.IsNotFound(err)
	})
}
