package e2e_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

// pushAnsibleBase puts the image that .ci/ansible-base has made in the cluster's registry.
func pushAnsibleBase(u *harness.User) string {
	u.T.Helper()
	base, err := tarball.ImageFromPath(os.Getenv("OPERON_TEST_ANSIBLE_BASE"), nil)
	if err != nil {
		u.T.Fatalf("OPERON_TEST_ANSIBLE_BASE must name the output of .ci/ansible-base: %v", err)
	}
	ref := u.Registry() + "/ansible-base:latest"
	_, err = image.NewClient(image.Options{Home: u.Home, UseHTTP: true}).Push(u.T.Context(), ref, base)
	u.Must(err)
	return ref
}

func TestAnyClusterAnsibleExample(t *testing.T) {
	testenv.Tool(t, "ansible-playbook")
	t.Parallel()
	u := harness.SharedUser(t)
	u.CopyExample("bulletin")
	u.Operon("check", "--strict")
	const sampleFile = "config/samples/web_v1_bulletin.yaml"
	var flags []string
	if harness.Real() {
		flags = []string{"--base", pushAnsibleBase(u)}
		u.Edit(sampleFile, "spec:\n", "spec:\n  image: "+u.Registry()+"/busybox:latest\n")
	}
	u.Up(flags...).Succeeds("Last reconciliation succeeded")

	ctx, cluster := t.Context(), u.Cluster()
	samples, err := manifest.Parse(sampleFile, []byte(u.Read(sampleFile)))
	u.Must(err)
	sample, named := samples[0], metav1.ObjectMeta{Namespace: "default", Name: "bulletin-sample"}
	sample.SetNamespace(named.Namespace)
	page, server, service := &corev1.ConfigMap{ObjectMeta: named}, &appsv1.Deployment{ObjectMeta: named}, &corev1.Service{ObjectMeta: named}
	serves := func(text string, replicas int32) {
		t.Helper()
		testenv.Eventually(t, func() error {
			key := client.ObjectKeyFromObject(sample)
			if err := cmp.Or(cluster.Get(ctx, key, page), cluster.Get(ctx, key, server), cluster.Get(ctx, key, service)); err != nil {
				return err
			}
			served := []byte(page.Data["index.html"])
			if harness.Real() {
				if served, err = corev1client.NewForConfigOrDie(cluster.Config).Services(key.Namespace).ProxyGet("http", key.Name, "http", "/", nil).DoRaw(ctx); err != nil {
					return err
				}
			}
			if string(served) != text || *server.Spec.Replicas != replicas || server.Status.ReadyReplicas != replicas {
				return fmt.Errorf("%d of %d pods serve %q", server.Status.ReadyReplicas, *server.Spec.Replicas, served)
			}
			return nil
		})
	}
	patch := func(object client.Object, text string) {
		u.Must(cluster.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(text))))
	}
	serves("Hello", 1)
	awaitText(u, sample, "url: http://bulletin-sample.default.svc")

	t.Log("a change of the spec")
	patch(sample.Unstructured, `{"spec":{"message":"sum {{ 2 + 3 }}","replicas":2}}`)
	serves("sum {{ 2 + 3 }}", 2)
	awaitText(u, sample, "observedGeneration: 2", "Awaiting next reconciliation")

	t.Log("drift")
	patch(server, `{"spec":{"replicas":0}}`)
	u.Must(cluster.Delete(ctx, service))
	serves("sum {{ 2 + 3 }}", 2)

	t.Log("an upgrade")
	u.Edit(sampleFile, "message: Hello\n  replicas: 1", "message: sum {{ 2 + 3 }}\n  replicas: 2")
	u.Edit("roles/bulletin/templates/server.yaml.j2", "{{ message | escape", "{{ message | upper | escape")
	u.Up(flags...).Succeeds("Last reconciliation succeeded")
	serves("SUM {{ 2 + 3 }}", 2)

	t.Log("deletion")
	u.Must(cluster.Delete(ctx, sample.Unstructured))
	for _, object := range []client.Object{page, server, service} {
		testenv.Eventually(t, func() error {
			if err := cluster.Get(ctx, client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
				return errors.Join(err, fmt.Errorf("the %T is still there", object))
			}
			return nil
		})
	}
	u.Down().Succeeds()
}
