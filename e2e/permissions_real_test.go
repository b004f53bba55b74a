//go:build realcluster

package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/rbac/infer"
	"operon.dev/operon/internal/testenv"
)

// arbitraryUID is of the kind that OpenShift gives a pod.
const arbitraryUID = 1000670000

func TestRealClusterEveryCallFormAsAPod(t *testing.T) {
	t.Parallel()
	u, ctx := harness.SharedUser(t), t.Context()
	const namespace = "every-call-pod"
	inferred := inferEveryCall(u)
	image := strings.TrimSpace(u.Operon("build", everyCallDir(), "--tag", u.Registry()+"/everycall:1", "--push", "--use-http"))
	newAccount(u, namespace, inferred.Rules(infer.Cluster), inferred.Rules(infer.OwnNamespace))
	cluster := u.Cluster()
	u.Must(cluster.Create(ctx, &corev1.ConfigMap{Name: "start", Namespace: namespace}))
	u.Must(cluster.Create(ctx, &corev1.Pod{
		Name: "operator", Namespace: namespace, Labels: map[string]string{"control-plane": "controller-manager"},
		Spec: corev1.PodSpec{
			ServiceAccountName: "operator", RestartPolicy: corev1.RestartPolicyNever,
			Containers: []corev1.Container{{Name: "manager", Image: image, Args: []string{"0"}, Env: []corev1.EnvVar{{Name: "POD_NAMESPACE", Value: namespace}}}},
		},
	}))
	// Events are written in the background, and last.
	testenv.Eventually(t, func() error {
		log := undeniedLog(u, namespace)
		var events corev1.EventList
		u.Must(cluster.List(ctx, &events, client.InNamespace(namespace), client.MatchingFields{"involvedObject.name": "start"}))
		repeated := 0
		for _, event := range events.Items {
			if event.Count > 1 || event.Series != nil {
				repeated++
			}
		}
		if repeated < 2 || !strings.Contains(log, "made every call") {
			return fmt.Errorf("%d of 2 events are repeated, and the log is:\n%s", repeated, log)
		}
		return nil
	})
}

func TestRealClusterExampleAsAPod(t *testing.T) {
	t.Parallel()
	u, ctx := harness.SharedUser(t), t.Context()
	const namespace = "example-pod"
	copyUnmarkedExample(u, "pod.example.com")
	u.Edit("PROJECT", "projectName: memcached", "projectName: "+namespace)
	u.Must(os.Rename(u.Path("config/manifests/bases/memcached.clusterserviceversion.yaml"), u.Path("config/manifests/bases/"+namespace+".clusterserviceversion.yaml")))
	u.Edit("config/manager/manager.yaml", "runAsNonRoot: true", fmt.Sprintf("runAsUser: %d", arbitraryUID))
	const sampleFile = "config/samples/cache_v1alpha1_memcached.yaml"
	u.Edit(sampleFile, "spec:\n  size: 2", "  namespace: "+namespace+"\nspec:\n  size: 0\n  image: localhost/none")
	u.InstallManager()
	t.Cleanup(func() { u.Down("--namespace", namespace, "--delete-crds").Succeeds() })
	u.Up("--namespace", namespace).Succeeds("is reconciled", "Ready=True")

	cluster := u.Cluster()
	samples, err := manifest.Parse(sampleFile, []byte(u.Read(sampleFile)))
	u.Must(err)
	sample := samples[0].Unstructured
	u.Must(cluster.Patch(ctx, sample, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"image": "localhost/other"}}`))))
	awaitText(u, samples[0], "observedGeneration: 2")
	u.Must(cluster.Delete(ctx, sample))
	u.Must(cluster.AwaitGone(ctx, sample))
	if log := undeniedLog(u, namespace); !strings.Contains(log, "acquired lease") {
		t.Errorf("the operator has not led:\n%s", log)
	}
}

var operatorPods = client.MatchingLabels{"control-plane": "controller-manager"}

// undeniedLog returns the log of a namespace's operator, and ends the test if that tells of a denied request.
func undeniedLog(u *harness.User, namespace string) (log string) {
	u.T.Helper()
	cluster := u.Cluster()
	var pods corev1.PodList
	u.Must(cluster.List(u.T.Context(), &pods, client.InNamespace(namespace), operatorPods))
	for _, pod := range pods.Items {
		log += cluster.Log(u.T.Context(), &pod, corev1.PodLogOptions{})
		if kube.Simulated(&pod) || pod.Status.Phase == corev1.PodFailed || strings.Contains(strings.ToLower(log), "forbidden") {
			u.T.Fatalf("pod %s is %s, with the log:\n%s", pod.Name, pod.Status.Phase, log)
		}
	}
	return log
}
