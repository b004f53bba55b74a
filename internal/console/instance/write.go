package instance

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/console/form"
	"operon.dev/operon/internal/kube"
)

// strict has the server refuse the fields that it would otherwise drop.
const strict = client.FieldValidation("Strict")

const owner = client.FieldOwner(kube.FieldOwner)

// Shown returns the resource without the server's bookkeeping, which repeats its values.
func (r Resource) Shown() map[string]any {
	shown := r.DeepCopy()
	shown.SetManagedFields(nil)
	unstructured.RemoveNestedField(shown.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	if len(shown.GetAnnotations()) == 0 {
		shown.SetAnnotations(nil)
	}
	return shown.Object
}

// Editable returns the part of the resource that is its user's.
func (r Resource) Editable() map[string]any {
	editable := r.Shown()
	delete(editable, "status")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(editable, "metadata", key)
	}
	return editable
}

// Create creates a form's resource. What is wrong with that becomes the form's Problems, and no error.
func (a API) Create(ctx context.Context, cluster *kube.Cluster, f *form.Form) (Resource, error) {
	r := Resource{(&unstructured.Unstructured{Object: f.Document.Object}).DeepCopy()}
	expect(f, "apiVersion", a.GVK().GroupVersion().String())
	expect(f, "kind", a.Kind)
	if namespaced, _ := a.Namespaced(cluster); namespaced && r.GetNamespace() == "" {
		f.Problems = append(f.Problems, form.Problem{Field: "metadata.namespace", Message: "Required value"})
	}
	if len(f.Problems) > 0 {
		return r, nil
	}
	return r, blame(f, cluster.Create(ctx, r.Unstructured, strict, owner))
}

// Update writes what a form has changed since Initial, and keeps what others have. If both changed one value, it
// writes nothing: the form then holds the two sets of changes joined, with a Problem at each such value.
func (a API) Update(ctx context.Context, cluster *kube.Cluster, key client.ObjectKey, uid types.UID, f *form.Form) error {
	for _, field := range []string{"apiVersion", "kind", "metadata.name", "metadata.namespace"} {
		expect(f, field, form.Lookup(f.Initial, field))
	}
	if len(f.Problems) > 0 {
		return nil
	}
	return blame(f, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := a.Get(ctx, cluster, key)
		if apierrors.IsNotFound(err) || err == nil && live.GetUID() != uid {
			return fmt.Errorf("%s %s was deleted while you were editing it; copy the YAML to create it again", a.Kind, key.Name)
		} else if err != nil {
			return err
		}
		theirs := live.Editable()
		merged, conflicts := f.Definition.Merge(f.Initial, f.Document.Object, theirs)
		if len(conflicts) > 0 {
			f.Initial, f.Document, f.Problems = theirs, f.Document.With(merged), conflicts
			return ErrConflict
		}
		whole, _ := f.Definition.Merge(theirs, merged, live.Object)
		return cluster.Update(ctx, (&unstructured.Unstructured{Object: whole}).DeepCopy(), strict, owner)
	}))
}

// ErrConflict is Update's error if someone else has changed the same values.
var ErrConflict = errors.New("someone else has changed the same values")

func expect(f *form.Form, field string, wanted any) {
	if fmt.Sprint(form.Lookup(f.Document.Object, field)) != fmt.Sprint(wanted) {
		f.Problems = append(f.Problems, form.Problem{Field: field, Message: fmt.Sprintf("This must stay %v.", wanted)})
	}
}

var unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)

// blame turns a refusal into Problems if it names fields, and otherwise returns it.
func blame(f *form.Form, err error) error {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) {
		return err
	}
	add := func(field, message string) {
		f.Problems = append(f.Problems, form.Problem{Field: field, Message: message})
	}
	details := refusal.ErrStatus.Details
	switch {
	case apierrors.IsAlreadyExists(err):
		add("metadata.name", "This name is taken.")
	case details == nil:
	case apierrors.IsNotFound(err) && details.Kind == "namespaces":
		add("metadata.namespace", "There is no such namespace.")
	default:
		for _, cause := range details.Causes {
			add(strings.TrimPrefix(cause.Field, "<nil>"), cause.Message)
		}
	}
	for _, match := range unknownField.FindAllStringSubmatch(refusal.ErrStatus.Message, -1) {
		add(match[1], "The API has no such field.")
	}
	if len(f.Problems) == 0 {
		return err
	}
	return nil
}
