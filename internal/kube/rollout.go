package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// SimulatedAnnotation marks a pod that the embedded cluster only pretends to run.
	SimulatedAnnotation = "operon.dev/simulated"

	revisionAnnotation = "deployment.kubernetes.io/revision"
	crashLogLines      = 30
)

// Rollout is how the newest version of a Deployment is doing.
type Rollout struct {
	// Pods are those of the newest version that are not being deleted.
	Pods []corev1.Pod
	// WaitingFor is empty once only the newest version runs and it is available.
	WaitingFor string
	// Problem, if not nil, is why waiting longer is unlikely to help.
	Problem error
}

// RolloutKinds returns the kinds whose changes move a rollout on.
func RolloutKinds() []client.ObjectList {
	return []client.ObjectList{&appsv1.DeploymentList{}, &corev1.PodList{}}
}

// AwaitRollout waits for a Deployment's newest version, and fails as soon as there is a cause to name.
func (c *Cluster) AwaitRollout(ctx context.Context, key client.ObjectKey) error {
	return c.Until(ctx, key.Namespace, RolloutKinds(), func(ctx context.Context) (string, error) {
		rollout, err := c.Rollout(ctx, key)
		if err != nil {
			return "", err
		}
		return rollout.WaitingFor, rollout.Problem
	})
}

// Rollout looks at a Deployment, its newest pods and their logs.
func (c *Cluster) Rollout(ctx context.Context, key client.ObjectKey) (Rollout, error) {
	var deployment appsv1.Deployment
	if found, err := c.Find(ctx, key, &deployment); !found {
		return Rollout{WaitingFor: "Deployment " + key.String() + " to be created"}, err
	}
	rollout := Rollout{WaitingFor: "Deployment " + key.String() + " to become available"}
	if deployment.Status.ObservedGeneration < deployment.Generation {
		return rollout, nil
	}
	replicaSet, err := c.newestReplicaSet(ctx, &deployment)
	if replicaSet == nil {
		return rollout, err
	}
	for _, condition := range replicaSet.Status.Conditions {
		if condition.Type != appsv1.ReplicaSetReplicaFailure {
			continue
		}
		// The account may be a moment behind its Deployment.
		if strings.Contains(condition.Message, "error looking up service account") {
			rollout.WaitingFor = fmt.Sprintf("service account %s, which Deployment %s lacks", replicaSet.Spec.Template.Spec.ServiceAccountName, key)
		} else {
			rollout.Problem = fmt.Errorf("the cluster refuses the pods of Deployment %s: %s", key, condition.Message)
		}
	}
	var pods corev1.PodList
	if err := c.listSelected(ctx, &pods, key.Namespace, replicaSet.Spec.Selector); err != nil {
		return rollout, err
	}
	rollout.Pods = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	for i := 0; i < len(rollout.Pods) && rollout.Problem == nil; i++ {
		pod := &rollout.Pods[i]
		if rollout.Problem = c.PodProblem(ctx, pod); !PodReady(pod) {
			rollout.WaitingFor = "pod " + pod.Namespace + "/" + pod.Name + " to become ready" + schedulingNote(pod)
		}
	}
	wanted := *deployment.Spec.Replicas
	if deployment.Status.Replicas == deployment.Status.UpdatedReplicas &&
		(wanted == 0 || slices.ContainsFunc(rollout.Pods, func(pod corev1.Pod) bool { return PodReady(&pod) })) {
		rollout.WaitingFor = ""
	}
	return rollout, nil
}

// Simulated tells whether nothing really runs in a pod.
func Simulated(pod *corev1.Pod) bool { return pod.Annotations[SimulatedAnnotation] == "true" }

func (c *Cluster) newestReplicaSet(ctx context.Context, deployment *appsv1.Deployment) (*appsv1.ReplicaSet, error) {
	var replicaSets appsv1.ReplicaSetList
	if err := c.listSelected(ctx, &replicaSets, deployment.Namespace, deployment.Spec.Selector); err != nil {
		return nil, err
	}
	for _, replicaSet := range replicaSets.Items {
		if metav1.IsControlledBy(&replicaSet, deployment) && replicaSet.Annotations[revisionAnnotation] == deployment.Annotations[revisionAnnotation] {
			return &replicaSet, nil
		}
	}
	return nil, nil
}

func (c *Cluster) listSelected(ctx context.Context, list client.ObjectList, namespace string, selector *metav1.LabelSelector) error {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return err
	}
	return c.List(ctx, list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: parsed})
}

// startFailures are the reasons for which a kubelet cannot start a container.
var startFailures = []string{
	"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull",
	"CreateContainerConfigError", "CreateContainerError", "RunContainerError",
}

// PodProblem returns why a pod cannot start or has failed, if that is known yet.
func (c *Cluster) PodProblem(ctx context.Context, pod *corev1.Pod) error {
	if denied := c.deniedRequests(ctx, pod); denied != nil {
		return denied
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		subject := fmt.Sprintf("container %s of pod %s/%s", container.Name, pod.Namespace, pod.Name)
		waiting, exit, previous := container.State.Waiting, container.State.Terminated, false
		if waiting != nil && slices.Contains(startFailures, waiting.Reason) {
			return fmt.Errorf("%s cannot start: %s: %s", subject, waiting.Reason, waiting.Message)
		}
		if exit == nil && waiting != nil {
			exit, previous = container.LastTerminationState.Terminated, true
		}
		if exit == nil || (exit.ExitCode == 0 && waiting == nil) {
			continue
		}
		log := c.Log(ctx, pod, corev1.PodLogOptions{Container: container.Name, Previous: previous, TailLines: new(int64(crashLogLines))})
		return fmt.Errorf("%s exited with status %d (%s). Its log ends:\n%s", subject, exit.ExitCode, exit.Reason, indent(log+exit.Message))
	}
	return nil
}

// Log returns a container's log, or "" if there is none yet or the user may not read it.
func (c *Cluster) Log(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) string {
	log, err := c.Core.Pods(pod.Namespace).GetLogs(pod.Name, &options).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return string(log)
}

// PodReady tells whether a pod takes requests.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// schedulingNote is no Problem, since an autoscaler may be adding a node.
func schedulingNote(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return " (" + condition.Message + ")"
		}
	}
	return ""
}

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ")
}
