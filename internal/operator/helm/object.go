package helm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/operator"
	helmproject "operon.dev/operon/internal/project/helm"
)

// Helm's marks on the objects of a release.
const (
	releaseNameAnnotation      = "meta.helm.sh/release-name"
	releaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
	managedByLabel             = "app.kubernetes.io/managed-by"
	policyAnnotation           = "helm.sh/resource-policy"
)

// identity names an object in any version.
type identity struct {
	schema.GroupKind
	namespace, name string
}

func (i identity) String() string {
	return i.Kind + " " + strings.TrimPrefix(i.namespace+"/"+i.name, "/")
}

func identify(o *unstructured.Unstructured) identity {
	return identity{o.GroupVersionKind().GroupKind(), o.GetNamespace(), o.GetName()}
}

// object is one of a manifest. Once it is located it has its true namespace and the release's marks.
type object struct {
	*unstructured.Unstructured
	mapping *meta.RESTMapping
}

func (o *object) kind() schema.GroupKind { return o.GroupVersionKind().GroupKind() }
func (o *object) identity() identity     { return identify(o.Unstructured) }
func (o *object) String() string         { return o.identity().String() }

func find(objects []*object, wanted identity) *object {
	if i := slices.IndexFunc(objects, func(o *object) bool { return o.GetName() == wanted.name && o.identity() == wanted }); i >= 0 {
		return objects[i]
	}
	return nil
}

func (j *job) parse(text string) ([]*object, error) {
	parsed, err := manifest.Parse("the rendered chart", []byte(text))
	objects := make([]*object, len(parsed))
	for i, o := range parsed {
		j.secrets.learn(o.Object)
		objects[i] = &object{Unstructured: o.Unstructured}
	}
	return objects, err
}

// recorded returns the objects of an earlier manifest. One whose version is no longer served is addressed by
// another, and one whose kind is gone is left out, as it is gone too.
func (j *job) recorded(text string) ([]*object, error) {
	parsed, err := j.parse(text)
	var objects []*object
	for _, o := range parsed {
		err := j.locate(o)
		if meta.IsNoMatchError(err) {
			var served *meta.RESTMapping
			if served, err = j.mapping(o.kind().WithVersion("")); err == nil {
				o.SetGroupVersionKind(served.GroupVersionKind)
				err = j.locate(o)
			}
		}
		if err == nil {
			objects = append(objects, o)
		} else if !meta.IsNoMatchError(err) {
			return nil, err
		}
	}
	return objects, err
}

func (j *job) locate(o *object) error {
	if o.mapping != nil {
		return nil
	}
	mapping, err := j.mapping(o.GroupVersionKind())
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("%s: %w; install its CustomResourceDefinition first", o, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", o, err)
	}
	if o.SetNamespace(cmp.Or(o.GetNamespace(), j.namespace)); clusterScoped(mapping) {
		o.SetNamespace("")
	}
	storedForm(o.Unstructured)
	delete(o.Object, "status")
	for _, field := range []string{"creationTimestamp", "resourceVersion", "uid"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	for field, marks := range map[string]map[string]string{
		"labels":      {ChartLabel: j.chart.Name(), managedByLabel: "Helm"},
		"annotations": {releaseNameAnnotation: j.name, releaseNamespaceAnnotation: j.namespace},
	} {
		// The setters of Unstructured would drop the whole map for one value that is not text.
		held, _, err := unstructured.NestedNullCoercingStringMap(o.Object, "metadata", field)
		if err != nil {
			return fmt.Errorf("%s: all %s must be text; put numbers and truths in quotes", o, field)
		}
		all := map[string]string{}
		maps.Copy(all, held)
		maps.Copy(all, marks)
		if err := unstructured.SetNestedStringMap(o.Object, all, "metadata", field); err != nil {
			return fmt.Errorf("%s: %w", o, err)
		}
	}
	if o.mapping = mapping; kept(o.Unstructured) {
		j.owner.Annotate(o)
	} else {
		j.owner.Mark(o, true)
	}
	return nil
}

// kept reports whether an object outlives its release.
func kept(o *unstructured.Unstructured) bool {
	kind := o.GroupVersionKind().GroupKind()
	return kind == helmproject.CRDKind || kind == helmproject.NamespaceKind ||
		strings.EqualFold(strings.TrimSpace(o.GetAnnotations()[policyAnnotation]), "keep")
}

func definedKind(crd map[string]any) schema.GroupKind {
	group, _, _ := unstructured.NestedString(crd, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd, "spec", "names", "kind")
	return schema.GroupKind{Group: group, Kind: kind}
}

// claim returns nil if an object that exists is the release's to change or remove.
func (j *job) claim(live *unstructured.Unstructured) error {
	if j.owner.Owns(live) {
		return nil
	}
	annotations, holder := live.GetAnnotations(), ""
	release := annotations[releaseNamespaceAnnotation] + "/" + annotations[releaseNameAnnotation]
	switch controller := metav1.GetControllerOf(live); {
	case controller != nil:
		holder = controller.Kind + " " + controller.Name
	case annotations[operator.OwnerAnnotation] != "":
		holder = annotations[operator.OwnerKindAnnotation] + " " + strings.TrimPrefix(annotations[operator.OwnerAnnotation], "/")
	case release == j.namespace+"/"+j.name:
		return nil
	case release != "/":
		holder = "the Helm release " + release
	case j.made(live.GetUID()):
		return nil
	default:
		return fmt.Errorf("%s exists and was not made by this %s, so it is left alone; remove it, or choose another name", identify(live), j.owner.Kind)
	}
	return fmt.Errorf("%s belongs to %s, so it is left alone; choose another name", identify(live), holder)
}
