package modules

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
)

type eventArguments struct {
	connection
	State              string                  `json:"state"`
	Name               string                  `json:"name"`
	Namespace          string                  `json:"namespace"`
	Message            string                  `json:"message"`
	Reason             string                  `json:"reason"`
	Type               string                  `json:"type"`
	ReportingComponent string                  `json:"reportingComponent"`
	Source             corev1.EventSource      `json:"source"`
	InvolvedObject     *corev1.ObjectReference `json:"involvedObject"`
	AppendTimestamp    bool                    `json:"appendTimestamp"`
}

// recordEvent creates an event, or counts one more occurrence of it.
func (r Run) recordEvent(ctx context.Context, a eventArguments) (result, error) {
	cluster, err := r.connect(a.connection)
	if err != nil {
		return nil, err
	}
	events := cluster.dynamic.Resource(corev1.SchemeGroupVersion.WithResource("events")).Namespace(a.Namespace)
	if a.State == "absent" {
		if err = events.Delete(ctx, a.Name, metav1.DeleteOptions{}); apierrors.IsNotFound(err) {
			return result{"changed": false}, nil
		}
		return result{"changed": true}, err
	}
	now := time.Now().UTC()
	event := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Event", "message": a.Message, "reason": a.Reason, "type": a.Type, "source": a.Source,
		"reportingComponent": a.ReportingComponent, "count": 1, "firstTimestamp": now.Format(time.RFC3339), "lastTimestamp": now.Format(time.RFC3339),
		"involvedObject": cluster.identify(ctx, a.InvolvedObject, a.Namespace),
	}}
	event.SetName(a.Name)
	var earlier *unstructured.Unstructured
	if a.AppendTimestamp {
		event.SetName(fmt.Sprintf("%s.%x", a.Name, now.UnixNano()))
	} else if earlier, err = events.Get(ctx, a.Name, metav1.GetOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if earlier == nil {
		event, err = events.Create(ctx, event, metav1.CreateOptions{})
	} else {
		if count, _ := earlier.Object["count"].(int64); earlier.Object["reason"] == a.Reason {
			event.Object["count"], event.Object["firstTimestamp"] = count+1, earlier.Object["firstTimestamp"]
		}
		patch, _ := json.Marshal(event.Object)
		event, err = events.Patch(ctx, a.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		return nil, err
	}
	return result{"result": event.Object, "changed": true}, nil
}

// identify adds the object's UID, by which `kubectl describe` finds its events. An event may outlive its object.
func (c *cluster) identify(ctx context.Context, reference *corev1.ObjectReference, namespace string) *corev1.ObjectReference {
	if reference == nil {
		return &corev1.ObjectReference{Namespace: namespace}
	}
	if resource, err := c.resource(ctx, reference.APIVersion, reference.Kind, reference.Namespace); err == nil {
		if object, err := resource.Get(ctx, reference.Name, metav1.GetOptions{}); err == nil {
			reference.UID, reference.ResourceVersion = object.GetUID(), object.GetResourceVersion()
		}
	}
	return reference
}
