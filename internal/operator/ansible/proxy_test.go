package ansible

import (
	"context"
	"fmt"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"operon.dev/operon/internal/cluster/clustertest"
	"operon.dev/operon/internal/operator"
	"operon.dev/operon/internal/operator/ansible/proxy"
)

func TestProxy(t *testing.T) {
	s, ctx := newSpace(t), t.Context()
	owner := operator.OwnerOf(s.create("ConfigMap", "owner", ""))
	p, err := proxy.Start(clustertest.Shared(t).Config, 0)
	s.must(err)
	defer p.Close()
	beforeWrite := make(chan func(), 1)
	pass, err := p.Admit(&proxy.Run{
		Owner: plainOwner{owner}, Saw: func(proxy.Access, schema.GroupVersionResource, metav1.Object) {},
		Watch: func(context.Context, schema.GroupVersionResource, string) bool {
			if len(beforeWrite) > 0 {
				(<-beforeWrite)()
			}
			return false
		},
	})
	s.must(err)
	config, err := clientcmd.BuildConfigFromFlags("", pass.Kubeconfig)
	s.must(err)
	// As kubectl and Helm send built-in kinds.
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1
	through := kubernetes.NewForConfigOrDie(config)
	maps, leases := through.CoreV1().ConfigMaps(s.name), through.CoordinationV1().Leases(s.name)
	apply := func(name string) (*corev1.ConfigMap, error) {
		body := fmt.Appendf(nil, "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n", name)
		return maps.Patch(ctx, name, types.ApplyYAMLPatchType, body, metav1.PatchOptions{FieldManager: "test"})
	}
	put := func(name string) (metav1.Object, error) {
		return maps.Update(ctx, &corev1.ConfigMap{Name: name}, metav1.UpdateOptions{})
	}
	expect := func(what string, owned bool) func(metav1.Object, error) {
		return func(object metav1.Object, err error) {
			t.Helper()
			if err != nil || owner.Owns(object) != owned {
				t.Errorf("%s: owned should be %t: %v, %v", what, owned, object, err)
			}
		}
	}

	expect("posted", true)(maps.Create(ctx, &corev1.ConfigMap{GenerateName: "posted-"}, metav1.CreateOptions{}))
	expect("created by a PUT", true)(leases.Update(ctx, &coordinationv1.Lease{Name: "put"}, metav1.UpdateOptions{}))
	expect("created by applying", true)(apply("applied"))
	expect("applied again", true)(apply("applied"))
	expect("replaced", true)(put("applied"))
	expect("let go", false)(maps.Patch(ctx, "applied", types.MergePatchType, []byte(`{"metadata":{"ownerReferences":null}}`), metav1.PatchOptions{}))
	expect("a namespace", true)(through.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{Name: s.name + "-made"}, metav1.CreateOptions{}))
	expect("a review", false)(through.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "pods"}},
	}, metav1.CreateOptions{}))

	s.create("ConfigMap", "existing", "")
	expect("there before, and applied", false)(apply("existing"))
	expect("there before, and replaced", false)(put("existing"))
	raced := s.object("ConfigMap", "raced", "")
	beforeWrite <- func() { _ = s.cluster.Create(ctx, raced) }
	if _, err := apply("raced"); !apierrors.IsConflict(err) {
		t.Errorf("applying an object that another has just created: %v", err)
	}
	expect("created by another just before", false)(apply("raced"))

	refused := func(what string, config *rest.Config) {
		t.Helper()
		if _, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(s.name).List(ctx, metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
			t.Errorf("%s: %v", what, err)
		}
	}
	stranger := rest.AnonymousClientConfig(config)
	refused("without a token", stranger)
	stranger.BearerToken = "another"
	refused("with another token", stranger)
	pass.Revoke()
	refused("after the run", config)
}
