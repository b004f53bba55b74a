package kube

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/manifest"
)

const (
	// FieldOwner is the field manager of all that commands apply.
	FieldOwner = "operon"

	concurrentRequests = 8
	establishInterval  = 25 * time.Millisecond
	establishTimeout   = time.Minute
)

// Action is what happened, or in a dry run would happen, to an object.
type Action string

// The actions.
const (
	Created    Action = "created"
	Configured Action = "configured"
	Unchanged  Action = "unchanged"
	Deleted    Action = "deleted"
	Kept       Action = "kept"
)

// Change is the outcome for one object.
type Change struct {
	Action    Action `json:"action"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (c Change) String() string {
	if c.Namespace == "" {
		return fmt.Sprintf("%s %s %s", c.Kind, c.Name, c.Action)
	}
	return fmt.Sprintf("%s %s/%s %s", c.Kind, c.Namespace, c.Name, c.Action)
}

// Change describes an action on an object, typed or not.
func (c *Cluster) Change(action Action, object client.Object) Change {
	gvk, _ := c.GroupVersionKindFor(object)
	return Change{Action: action, Kind: gvk.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// stages orders kinds so that what an object needs exists before it does. Other kinds go at defaultStage.
var stages = map[string]int{
	"CustomResourceDefinition": 0, "Namespace": 0, "ClusterRole": 0,
	"Role": 1, "ServiceAccount": 1, "Secret": 1, "ConfigMap": 1,
	"RoleBinding": 2, "ClusterRoleBinding": 2, "Service": 2, "OperatorGroup": 2, "CatalogSource": 2,
	"MutatingWebhookConfiguration": 4, "ValidatingWebhookConfiguration": 4, "APIService": 4,
}

const defaultStage, stageCount = 3, 5

// ApplyAll applies objects server-side, definitions first, and returns what changed in that order.
// Namespaced objects that name no namespace go into the cluster's. With dryRun nothing is stored.
func (c *Cluster) ApplyAll(ctx context.Context, objects []manifest.Object, dryRun bool) ([]Change, error) {
	var staged [stageCount][]manifest.Object
	for _, object := range objects {
		stage, ok := stages[object.GetKind()]
		if !ok {
			stage = defaultStage
		}
		staged[stage] = append(staged[stage], object)
	}
	var all []Change
	for _, objects := range staged {
		changes := make([]Change, len(objects))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(concurrentRequests)
		for i, object := range objects {
			group.Go(func() (err error) {
				if changes[i], err = c.apply(ctx, object.DeepCopy(), dryRun); err != nil {
					return fmt.Errorf("apply %w", object.Errorf("%w", err))
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return all, err
		}
		all = append(all, changes...)
	}
	return all, nil
}

func (c *Cluster) apply(ctx context.Context, object *unstructured.Unstructured, dryRun bool) (Change, error) {
	namespaced, err := c.IsObjectNamespaced(object)
	switch {
	case dryRun && meta.IsNoMatchError(err): // Its CRD was only applied as a dry run.
		return c.Change(Created, object), nil
	case err != nil:
		return Change{}, err
	case !namespaced:
		object.SetNamespace("")
	case object.GetNamespace() == "":
		object.SetNamespace(c.Namespace)
	}
	// A scaffolded sample has only a comment under spec. A create drops that null, but a server-side apply is refused for it.
	if object.Object["spec"] == nil {
		delete(object.Object, "spec")
	}
	before := &unstructured.Unstructured{}
	before.SetGroupVersionKind(object.GroupVersionKind())
	existed, err := c.Find(ctx, client.ObjectKeyFromObject(object), before)
	if err != nil {
		return Change{}, err
	}

	options := []client.ApplyOption{client.FieldOwner(FieldOwner), client.ForceOwnership}
	if dryRun {
		options = append(options, client.DryRunAll)
	}
	err = c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), options...)
	if dryRun && apierrors.IsNotFound(err) { // So was its namespace.
		err = nil
	}
	if err == nil && !dryRun && object.GetKind() == "CustomResourceDefinition" {
		err = c.awaitServed(ctx, object.GetName())
	}
	switch {
	case !existed:
		return c.Change(Created, object), err
	case sameContent(before, object):
		return c.Change(Unchanged, object), err
	}
	return c.Change(Configured, object), err
}

// sameContent compares two states of an object but for what others write meanwhile. It strips both.
func sameContent(a, b *unstructured.Unstructured) bool {
	for _, object := range []*unstructured.Unstructured{a, b} {
		object.SetManagedFields(nil)
		object.SetResourceVersion("")
		delete(object.Object, "status")
	}
	return reflect.DeepEqual(a.Object, b.Object)
}

// awaitServed waits until a CRD's kind can be used, which discovery shows a moment after it is established.
func (c *Cluster) awaitServed(ctx context.Context, name string) error {
	var crd apiextensionsv1.CustomResourceDefinition
	err := wait.PollUntilContextTimeout(ctx, establishInterval, establishTimeout, true, func(ctx context.Context) (bool, error) {
		if err := c.Get(ctx, client.ObjectKey{Name: name}, &crd); err != nil {
			return false, err
		}
		if names := apihelpers.FindCRDCondition(&crd, apiextensionsv1.NamesAccepted); names != nil && names.Status == apiextensionsv1.ConditionFalse {
			return false, fmt.Errorf("its names clash with another CRD's: %s", names.Message)
		}
		for _, version := range crd.Spec.Versions {
			if version.Served {
				_, err := c.RESTMapper().RESTMapping(schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, version.Name)
				return err == nil, nil
			}
		}
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("wait until it is served: %w", err)
	}
	return nil
}

// Find is Get for an object that may be absent, as it is when the cluster lacks its whole kind.
func (c *Cluster) Find(ctx context.Context, key client.ObjectKey, into client.Object) (found bool, err error) {
	err = c.Get(ctx, key, into)
	return err == nil, IgnoreAbsent(err)
}

// IgnoreAbsent drops an error that only says that the object, or its kind, does not exist.
func IgnoreAbsent(err error) error {
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	return err
}

// DeleteAll deletes objects in order and returns those that existed. With dryRun nothing is deleted.
func (c *Cluster) DeleteAll(ctx context.Context, objects []client.Object, dryRun bool) ([]Change, error) {
	options := []client.DeleteOption{client.PropagationPolicy(metav1.DeletePropagationBackground)}
	if dryRun {
		options = append(options, client.DryRunAll)
	}
	var changes []Change
	for _, object := range objects {
		change := c.Change(Deleted, object)
		if err := c.Delete(ctx, object, options...); err == nil {
			changes = append(changes, change)
		} else if IgnoreAbsent(err) != nil {
			return changes, fmt.Errorf("delete %s %s: %w", change.Kind, change.Name, err)
		}
	}
	return changes, nil
}
