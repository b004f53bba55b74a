package instance

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/kube"
)

// Resource is one of an API's objects.
type Resource struct{ *unstructured.Unstructured }

func (a API) empty() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(a.GVK())
	return object
}

// Get returns one resource.
func (a API) Get(ctx context.Context, cluster *kube.Cluster, key client.ObjectKey) (Resource, error) {
	object := a.empty()
	return Resource{object}, cluster.Get(ctx, key, object)
}

// List returns the first resources of each of the namespaces, of which "" means all, and whether there are more.
func (a API) List(ctx context.Context, cluster *kube.Cluster, namespaces []string, limit int) (resources []Resource, more bool, err error) {
	for _, namespace := range namespaces {
		list := kube.ListOf(a.GVK())
		if err := cluster.List(ctx, list, client.InNamespace(namespace), client.Limit(limit)); err != nil {
			return nil, false, err
		}
		for i := range list.Items {
			resources = append(resources, Resource{&list.Items[i]})
		}
		more = more || list.GetContinue() != ""
	}
	return resources, more, nil
}

// Condition is an entry of status.conditions, whichever of the usual fields it has.
type Condition struct {
	Type, Status, Reason, Message string
	Since                         time.Time
}

// Conditions returns the resource's, in its order.
func (r Resource) Conditions() (conditions []Condition) {
	items, _, _ := unstructured.NestedSlice(r.Object, "status", "conditions")
	for _, item := range items {
		fields, _ := item.(map[string]any)
		text := func(key string) string {
			if fields[key] == nil {
				return ""
			}
			return fmt.Sprint(fields[key])
		}
		since, _ := time.Parse(time.RFC3339, text("lastTransitionTime"))
		conditions = append(conditions, Condition{text("type"), text("status"), text("reason"), text("message"), since})
	}
	return conditions
}

// Phase returns the word in which many operators sum up a resource, or "".
func (r Resource) Phase() string {
	if r.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	for _, key := range []string{"phase", "state"} {
		if phase, _, _ := unstructured.NestedString(r.Object, "status", key); phase != "" {
			return phase
		}
	}
	return ""
}
