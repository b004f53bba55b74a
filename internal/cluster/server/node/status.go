package node

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"operon.dev/operon/internal/cluster"
	"operon.dev/operon/internal/kube"
)

const (
	// simulatedReason is what kubectl shows as the status of a simulated pod.
	simulatedReason  = "Simulated"
	simulatedMessage = "Nothing runs: the embedded cluster runs only images that Operon built on this machine, and simulates the rest."
)

// report writes the pod's status if it has changed.
func (n *Node) report(ctx context.Context, p *pod, object *corev1.Pod) error {
	updated := object.DeepCopy()
	p.describe(updated)
	n.mu.Lock()
	stopping := n.stopping
	n.mu.Unlock()
	// Pods that end with the cluster have not failed, and must not be replaced.
	if stopping || isFinished(object) {
		return nil
	}
	if !equality.Semantic.DeepEqual(object, updated) {
		if _, err := n.client.CoreV1().Pods(object.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	p.reported.Store(true)
	return nil
}

// describe sets the object's status and marks.
func (p *pod) describe(object *corev1.Pod) {
	ended := p.ended()
	status := &object.Status
	status.ObservedGeneration, status.StartTime = object.Generation, &p.started
	status.HostIP, status.HostIPs = loopback.String(), []corev1.HostIP{{IP: loopback.String()}}
	status.PodIP, status.PodIPs = p.ip.String(), []corev1.PodIP{{IP: p.ip.String()}}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil

	initialized, ready, begun, failed := true, !ended, true, false
	var simulated []string
	for _, c := range p.containers {
		s := c.snapshot()
		if c.init {
			status.InitContainerStatuses = append(status.InitContainerStatuses, s)
			initialized = initialized && (succeeded(s) || c.isSidecar() && (*s.Started || ended))
		} else {
			status.ContainerStatuses = append(status.ContainerStatuses, s)
			begun = begun && (s.State.Waiting == nil || s.LastTerminationState.Terminated != nil)
		}
		ready = ready && s.Ready
		failed = failed || !c.isSidecar() && !succeeded(s)
		if c.program == nil {
			simulated = append(simulated, s.Name)
		}
	}
	switch {
	case ended && failed:
		status.Phase = corev1.PodFailed
	case ended:
		status.Phase = corev1.PodSucceeded
	case begun:
		status.Phase = corev1.PodRunning
	default:
		status.Phase = corev1.PodPending
	}

	gatesOpen := !slices.ContainsFunc(object.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		_, condition := podutil.GetPodCondition(status, gate.ConditionType)
		return condition == nil || condition.Status != corev1.ConditionTrue
	})
	notReady := "ContainersNotReady"
	if ended {
		notReady = "PodCompleted"
	}
	setCondition(status, corev1.PodScheduled, true, "")
	setCondition(status, corev1.PodInitialized, initialized, "ContainersNotInitialized")
	setCondition(status, corev1.ContainersReady, ready, notReady)
	setCondition(status, corev1.PodReady, ready && gatesOpen, notReady)

	delete(object.Annotations, kube.SimulatedAnnotation)
	delete(object.Annotations, cluster.SimulatedContainersAnnotation)
	status.Reason, status.Message = "", ""
	if p.simulated() {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, kube.SimulatedAnnotation, "true")
		status.Reason, status.Message = simulatedReason, simulatedMessage
	} else if len(simulated) > 0 {
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, cluster.SimulatedContainersAnnotation, strings.Join(simulated, ","))
		status.Message = "These containers are simulated, and do not run: " + strings.Join(simulated, ", ") + "."
	}
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, whyNot string) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, ObservedGeneration: status.ObservedGeneration}
	if !holds {
		condition.Status, condition.Reason = corev1.ConditionFalse, whyNot
	}
	podutil.UpdatePodCondition(status, &condition)
}

func succeeded(status corev1.ContainerStatus) bool {
	return status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
}
