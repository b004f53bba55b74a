package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
)

const (
	// projectKey marks what Operon added to a project's own manifests.
	projectKey   = "operon.dev/deployment-of"
	inventoryKey = "objects"
)

// ref names an object in any version of its kind.
type ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (r ref) kind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Target is a project's place on a cluster. A ConfigMap there lists all that was applied, so that it can be pruned.
type Target struct {
	cluster  *kube.Cluster
	record   client.ObjectKey
	recorded []ref
}

// Locate finds where the project is on the cluster, or is to go, and moves the manifests there.
// If namespace is not empty, it must be there.
func Locate(ctx context.Context, c *kube.Cluster, m *Manifests, namespace string) (*Target, error) {
	t := &Target{cluster: c, record: client.ObjectKey{Namespace: cmp.Or(namespace, m.Namespace(), c.Namespace), Name: m.Name + "-operon-inventory"}}
	var records corev1.ConfigMapList
	named := client.MatchingFields{"metadata.name": t.record.Name}
	err := c.List(ctx, &records, named)
	if apierrors.IsForbidden(err) {
		err = c.List(ctx, &records, named, client.InNamespace(t.record.Namespace))
	}
	if err != nil {
		return nil, fmt.Errorf("look for %s on the cluster: %w", m.Name, err)
	}
	for _, record := range records.Items {
		// Whoever can write a ConfigMap in some namespace must not get to say what is deployed there, or deleted.
		if record.Namespace != t.record.Namespace {
			return nil, fmt.Errorf("%s is deployed in namespace %[2]s, as ConfigMap %[2]s/%s records; pass -n %[2]s, or undeploy it from there first", m.Name, record.Namespace, record.Name)
		}
		if err := json.Unmarshal([]byte(record.Data[inventoryKey]), &t.recorded); err != nil {
			return nil, fmt.Errorf("ConfigMap %s is damaged (%w); delete it, and deploy again", t.record, err)
		}
	}
	m.MoveTo(t.record.Namespace)
	moved := *c
	moved.Namespace, t.cluster = t.record.Namespace, &moved
	return t, nil
}

// Apply applies the manifests, after recording them so that an interrupted run can still be undone.
func (t *Target) Apply(ctx context.Context, m *Manifests, dryRun bool) ([]kube.Change, error) {
	if err := t.checkKinds(m); err != nil {
		return nil, err
	}
	namespace, ok := m.find(namespaceKind, "", t.record.Namespace)
	if !ok {
		namespace = newObject("v1", namespaceKind, "", t.record.Namespace)
	}
	var changes []kube.Change
	if err := t.cluster.Get(ctx, client.ObjectKeyFromObject(namespace), &corev1.Namespace{}); apierrors.IsNotFound(err) {
		if changes, err = t.cluster.ApplyAll(ctx, []manifest.Object{namespace}, dryRun); err != nil {
			return nil, err
		}
	}
	if err := t.write(ctx, union(t.recorded, t.refs(m.Objects)), dryRun); err != nil {
		return changes, err
	}
	applied, err := t.cluster.ApplyAll(ctx, m.Objects, dryRun)
	if len(changes) > 0 {
		applied = slices.DeleteFunc(applied, func(c kube.Change) bool { return c.Kind == namespaceKind && c.Name == namespace.GetName() })
	}
	return append(changes, applied...), err
}

// Prune deletes what was applied earlier and is no longer in the manifests, if prunes is true of its kind and it holds no data.
func (t *Target) Prune(ctx context.Context, m *Manifests, prunes func(schema.GroupKind) bool, dryRun bool) ([]kube.Change, error) {
	stale := slices.DeleteFunc(without(t.recorded, t.refs(m.Objects)), func(r ref) bool { return !prunes(r.kind()) })
	changes, err := t.remove(ctx, stale, dryRun)
	if err != nil {
		return changes, err
	}
	return changes, t.write(ctx, without(t.recorded, stale), dryRun)
}

// checkKinds finds a kind that the cluster lacks before anything is changed.
func (t *Target) checkKinds(m *Manifests) error {
	for _, object := range m.Objects {
		gvk := object.GroupVersionKind()
		defines := func(crd manifest.Object) bool {
			return crd.GetKind() == crdKind && text(crd.Object, "spec", "group") == gvk.Group && text(crd.Object, "spec", "names", "kind") == gvk.Kind
		}
		if _, err := t.cluster.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version); meta.IsNoMatchError(err) && !slices.ContainsFunc(m.Objects, defines) {
			return object.Errorf("the cluster does not serve %s; install what provides it, or take this object out of the kustomization", gvk.GroupVersion())
		}
	}
	return nil
}

// refs names objects as they are once applied.
func (t *Target) refs(objects []manifest.Object) (refs []ref) {
	for _, object := range objects {
		r := ref{Group: object.GroupVersionKind().Group, Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
		if namespaced, err := t.cluster.IsObjectNamespaced(object.Unstructured); err == nil && namespaced {
			r.Namespace = cmp.Or(r.Namespace, t.record.Namespace)
		} else if err == nil {
			r.Namespace = ""
		}
		refs = append(refs, r)
	}
	return refs
}

func without(a, b []ref) []ref {
	return slices.DeleteFunc(slices.Clone(a), func(r ref) bool { return slices.Contains(b, r) })
}

func union(a, b []ref) []ref { return append(without(a, b), b...) }

func (t *Target) write(ctx context.Context, refs []ref, dryRun bool) error {
	if dryRun || slices.Equal(refs, t.recorded) {
		return nil
	}
	data, err := json.Marshal(refs)
	if err != nil {
		return err
	}
	record := t.recordObject()
	record.Object["data"] = map[string]any{inventoryKey: string(data)}
	if _, err := t.cluster.ApplyAll(ctx, []manifest.Object{record}, false); err != nil {
		return err
	}
	t.recorded = refs
	return nil
}

func (t *Target) recordObject() manifest.Object {
	return newObject("v1", "ConfigMap", t.record.Namespace, t.record.Name)
}

// objects returns objects that refs name, leaving out those whose kind the cluster lacks.
func (t *Target) objects(refs []ref) (objects []client.Object, err error) {
	for _, r := range refs {
		mapping, err := t.cluster.RESTMapper().RESTMapping(r.kind())
		if meta.IsNoMatchError(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, newObject(mapping.GroupVersionKind.GroupVersion().String(), r.Kind, r.Namespace, r.Name).Unstructured)
	}
	return objects, nil
}

// remove deletes objects in the reverse of their order, so webhooks go before the pods that serve them. It keeps those that hold data.
func (t *Target) remove(ctx context.Context, refs []ref, dryRun bool) (changes []kube.Change, err error) {
	refs = slices.Clone(refs)
	slices.Reverse(refs)
	objects, err := t.objects(refs)
	if err != nil {
		return nil, err
	}
	var kept []kube.Change
	for _, object := range objects {
		if !t.holdsData(object) {
			deleted, err := t.delete(ctx, object, dryRun)
			if changes = append(changes, deleted...); err != nil {
				return changes, err
			}
		} else if found, _ := t.cluster.Find(ctx, client.ObjectKeyFromObject(object), object); found {
			kept = append(kept, t.cluster.Change(kube.Kept, object))
		}
	}
	return append(changes, kept...), nil
}

// delete waits for a Deployment's pods, which need their permissions until they have given up their lease.
func (t *Target) delete(ctx context.Context, object client.Object, dryRun bool) ([]kube.Change, error) {
	if dryRun || object.GetObjectKind().GroupVersionKind().Kind != deploymentKind {
		return t.cluster.DeleteAll(ctx, []client.Object{object}, dryRun)
	}
	if err := t.cluster.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationForeground)); err != nil {
		return nil, kube.IgnoreAbsent(err)
	}
	return []kube.Change{t.cluster.Change(kube.Deleted, object)}, t.cluster.AwaitGone(ctx, object)
}

// holdsData is true of namespaces, claims, volumes, CRDs and the resources of the project's own CRDs.
func (t *Target) holdsData(object client.Object) bool {
	gvk := object.GetObjectKind().GroupVersionKind()
	if slices.Contains([]string{namespaceKind, crdKind, "PersistentVolumeClaim", "PersistentVolume"}, gvk.Kind) {
		return true
	}
	mapping, err := t.cluster.RESTMapper().RESTMapping(gvk.GroupKind())
	return err != nil || slices.ContainsFunc(t.recorded, func(r ref) bool {
		return r.Kind == crdKind && r.Name == mapping.Resource.GroupResource().String()
	})
}
