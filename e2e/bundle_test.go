package e2e_test

import (
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/encoding"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/testenv"
)

// namespaceForPods makes a namespace, and waits until pods may be created in it.
func namespaceForPods(u *harness.User) string {
	namespace := &corev1.Namespace{GenerateName: "bundle-"}
	u.Must(u.Cluster().Create(u.T.Context(), namespace))
	testenv.Eventually(u.T, func() error {
		return u.Cluster().Get(u.T.Context(), client.ObjectKey{Namespace: namespace.Name, Name: "default"}, &corev1.ServiceAccount{})
	})
	return namespace.Name
}

func scorecardLeftNothing(u *harness.User, namespace string) {
	var configMaps corev1.ConfigMapList
	var pods corev1.PodList
	for _, list := range []client.ObjectList{&configMaps, &pods} {
		u.Must(u.Cluster().List(u.T.Context(), list, client.InNamespace(namespace), client.MatchingLabels{"app": "scorecard-test"}))
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			u.T.Errorf("pod %s is left", pod.Name)
		}
	}
	if len(configMaps.Items) > 0 {
		u.T.Errorf("ConfigMap %s is left", configMaps.Items[0].Name)
	}
}

func TestScorecardDoesNotPassASimulatedTest(t *testing.T) {
	t.Parallel()
	u := harness.SharedUser(t)
	namespace := namespaceForPods(u)
	u.Write("config.yaml", "{kind: Configuration, stages: [{tests: [{image: registry.example/custom:1}]}]}")
	u.Start("operon", "scorecard", bundletest.Dir(t, bundletest.New(t, "red", "1.0.0")), "-c", "config.yaml", "-n", namespace, "-w", testenv.Patience.String()).
		Fails("is simulated, so the test did not run")
	scorecardLeftNothing(u, namespace)
}

func TestBundleIsExtractedIntoAConfigMap(t *testing.T) {
	t.Parallel()
	u := harness.SharedUser(t)
	configMap := &corev1.ConfigMap{Name: "unpacked", Namespace: namespaceForPods(u)}
	u.Must(u.Cluster().Create(t.Context(), configMap))
	extract := []string{"catalog", "alpha", "bundle", "extract", "-z", "-c", configMap.Name, "-n", configMap.Namespace, "-m", bundletest.Dir(t, bundletest.New(t, "red", "1.0.0"))}
	u.Start("operon", append(extract, "--datalimit", "10")...).Fails("the limit is 10")
	u.Operon(extract...)
	u.Must(u.Cluster().Get(t.Context(), client.ObjectKeyFromObject(configMap), configMap))
	csv, err := encoding.GzipBase64Decode(configMap.BinaryData["red.clusterserviceversion.yaml"])
	if err != nil || !strings.Contains(string(csv), "name: red.v1.0.0") || configMap.Annotations["olm.contentEncoding"] != "gzip+base64" {
		t.Errorf("got %s, %v with annotations %v", csv, err, configMap.Annotations)
	}
	for i, name := range []string{"a:b.yaml", "a-b.yaml"} {
		u.Write(extract[len(extract)-1]+"/manifests/"+name, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+"ab"[i:]+"}}")
	}
	u.Start("operon", extract...).Fails("would both be stored as a-b.yaml")
}
