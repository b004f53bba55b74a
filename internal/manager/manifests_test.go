package manager_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/manager/managertest"
	"operon.dev/operon/internal/manager/manifests"
)

func TestTheManagersPodPassesRestrictedPodSecurity(t *testing.T) {
	n := newTenant(t)
	managertest.Edit(n.Namespace, n.Name, func(namespace *corev1.Namespace) {
		namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted"
	})
	objects, err := manifests.Workload(manifests.Options{Image: "registry.example/runtime", Namespace: n.Name, Replicas: manifests.ReplicasFor(3)})
	n.Must(err)
	_, err = n.Client.ApplyAll(t.Context(), objects, true)
	n.Must(err)

	var deployment appsv1.Deployment
	for _, object := range objects {
		if object.GetKind() == "Deployment" {
			n.Must(object.As(&deployment))
		}
	}
	if text := deployment.String(); *deployment.Spec.Replicas != 2 || strings.Contains(text, "RunAsUser:*") {
		t.Errorf("the Deployment: %s", text)
	}
	pod := &corev1.Pod{Namespace: n.Name, Name: "manager", Spec: deployment.Spec.Template.Spec}
	pod.Spec.ServiceAccountName = "default"
	n.Must(n.Client.Create(t.Context(), pod, client.DryRunAll))
}
