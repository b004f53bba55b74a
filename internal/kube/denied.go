package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/rbac"
)

const denialLogLines = 300

// DeniedError is a pod's requests that the API server refused and would still refuse.
type DeniedError struct {
	Pod     string
	Denials []rbac.Denial
}

func (e *DeniedError) Error() string {
	lines := []string{fmt.Sprintf("pod %s lacks a permission:", e.Pod)}
	for _, denial := range e.Denials {
		lines = append(lines, "  "+denial.String())
	}
	return strings.Join(lines, "\n")
}

// Markers returns the kubebuilder markers that would allow the requests.
func (e *DeniedError) Markers() []string {
	var markers []string
	for _, denial := range e.Denials {
		markers = append(markers, denial.Markers()...)
	}
	return markers
}

// deniedRequests reads refusals from a pod's log, which is the only place where any cluster shows them to a user.
func (c *Cluster) deniedRequests(ctx context.Context, pod *corev1.Pod) *DeniedError {
	var denials []rbac.Denial
	seen := map[string]bool{}
	for _, container := range pod.Status.ContainerStatuses {
		if container.State.Running == nil && container.State.Terminated == nil && container.RestartCount == 0 {
			continue
		}
		log := c.Log(ctx, pod, corev1.PodLogOptions{Container: container.Name, TailLines: new(int64(denialLogLines))})
		for line := range strings.Lines(log) {
			denial, ok := rbac.ParseDenial(line)
			if !ok || seen[denial.String()] {
				continue
			}
			seen[denial.String()] = true
			if len(denial.Rules) == 0 || slices.ContainsFunc(rbac.Split(denial.Rules...), func(rule rbacv1.PolicyRule) bool {
				return !c.allowed(ctx, pod, denial.Namespace, rule)
			}) {
				denials = append(denials, denial)
			}
		}
	}
	if denials == nil {
		return nil
	}
	return &DeniedError{Pod: pod.Namespace + "/" + pod.Name, Denials: denials}
}

// allowed asks whether the pod holds a single permission by now, as a role may arrive a moment after its pod.
func (c *Cluster) allowed(ctx context.Context, pod *corev1.Pod, namespace string, rule rbacv1.PolicyRule) bool {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:   "system:serviceaccount:" + pod.Namespace + ":" + pod.Spec.ServiceAccountName,
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + pod.Namespace, "system:authenticated"},
	}}
	if len(rule.NonResourceURLs) > 0 {
		review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: rule.Verbs[0], Path: rule.NonResourceURLs[0]}
	} else {
		resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0],
			Resource: resource, Subresource: subresource, Name: strings.Join(rule.ResourceNames, ""),
		}
	}
	return c.Create(ctx, review) == nil && review.Status.Allowed
}
