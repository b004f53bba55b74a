package owned

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manifest"
)

// Request says for whom objects are applied.
type Request struct {
	// Client is uncached, and has the rights that bound the install.
	Client client.Client
	// CSV owns the objects. It is nil for those that belong to no operator.
	CSV *v1alpha1.ClusterServiceVersion
	// Predecessors are the CSVs, in its namespace, from which it takes objects over.
	Predecessors []string
	// Shared are the objects that other operators may want too: a bundle's own, and service accounts.
	Shared []Ref
	// Seize applies shared objects even if another operator applied them last. A plan does so; a repair does not.
	Seize  bool
	DryRun bool
}

// Result is what became of one object.
type Result struct {
	Ref
	// Object is as it stands now, or nil.
	Object           client.Object
	Created, Changed bool
	// Wait is how long its repair is put off.
	Wait time.Duration
}

// ConflictError is about an object that belongs to someone else.
type ConflictError struct {
	Ref
	// Holder is the CSV that has it, if any.
	Holder types.NamespacedName
}

func (e *ConflictError) Error() string {
	if e.Holder.Name == "" {
		return fmt.Sprintf("%s exists and belongs to no operator; delete it so that it can be installed", e.Ref)
	}
	return fmt.Sprintf("%s belongs to ClusterServiceVersion %s; uninstall one of the two operators", e.Ref, e.Holder)
}

// Apply makes the objects exist as given. If one belongs to someone else it changes nothing, and returns a
// *ConflictError. The results are in the order of the objects, and tell how far it came even after an error.
func (k *Keeper) Apply(ctx context.Context, request Request, objects []manifest.Object) ([]Result, error) {
	results, hashes, due := make([]Result, len(objects)), make([]string, len(objects)), make([]bool, len(objects))
	for i, ref := range Refs(objects) {
		results[i].Ref, hashes[i] = ref, install.Hash(objects[i].Object)
	}
	err := Parallel(len(objects), func(i int) (err error) {
		due[i], err = k.inspect(ctx, request, &results[i], hashes[i])
		return err
	})
	for stage := 0; stage <= lastStage && err == nil; stage++ {
		var indexes []int
		for i := range objects {
			if due[i] && stageOf(results[i].Ref) == stage {
				indexes = append(indexes, i)
			}
		}
		err = Parallel(len(indexes), func(n int) error {
			i := indexes[n]
			return wrap(k.write(ctx, request, objects[i], hashes[i], &results[i]), "apply %s", results[i].Ref)
		})
	}
	return results, err
}

const lastStage = 3

// stageOf orders kinds so that nothing comes before what it needs: a binding its role, a pod its rights and
// certificate, a webhook its server.
func stageOf(ref Ref) int {
	switch ref.GVK() {
	case install.RoleBindingKind, install.ClusterRoleBindingKind:
		return 1
	case install.DeploymentKind:
		return 2
	case install.ValidatingWebhookKind, install.MutatingWebhookKind, install.APIServiceKind:
		return lastStage
	}
	return 0
}

// Drifted reports whether Apply would have work to do on objects whose wanted content has not changed.
func (k *Keeper) Drifted(ctx context.Context, request Request, refs []Ref) (bool, error) {
	for _, ref := range refs {
		result := Result{Ref: ref}
		if due, err := k.inspect(ctx, request, &result, k.ledger.get(ref).hash); due || result.Wait > 0 || err != nil {
			return true, err
		}
	}
	return false, nil
}

// Current returns an object in its cached form, never older than when it was last applied, or nil.
func (k *Keeper) Current(ctx context.Context, ref Ref) (client.Object, error) {
	if err := k.watch(ctx, ref.GVK()); err != nil {
		return nil, wrap(err, "read %s", ref)
	}
	object, _ := cachedForm(ref.GVK())
	err := k.Cache.Get(ctx, ref.Key(), object)
	if err != nil || older(object.GetResourceVersion(), k.ledger.get(ref).resourceVersion) {
		object, _ = cachedForm(ref.GVK())
		err = k.Direct.Get(ctx, ref.Key(), object)
	}
	if err != nil {
		return nil, wrap(client.IgnoreNotFound(err), "read %s", ref)
	}
	return object, nil
}

// inspect fills in the result's object, and reports whether it must be written.
func (k *Keeper) inspect(ctx context.Context, request Request, result *Result, hash string) (bool, error) {
	current, err := k.Current(ctx, result.Ref)
	if err != nil {
		return false, err
	}
	result.Object = current
	known := k.ledger.get(result.Ref)
	if current != nil {
		if ours, err := k.mayWrite(ctx, request, result.Ref, current); !ours {
			return false, err
		}
		if known.hash == hash && known.untouched(result.Ref, current) && isOwnedBy(current, request.CSV) {
			return false, nil
		}
		if current.GetDeletionTimestamp() != nil {
			return false, fmt.Errorf("%s is still being deleted; check its finalizers", result.Ref)
		}
	}
	if known.hash == hash && !request.Seize {
		result.Wait = known.wait()
	}
	return result.Wait == 0, nil
}

func (k *Keeper) mayWrite(ctx context.Context, request Request, ref Ref, current client.Object) (bool, error) {
	csv := request.CSV
	holder, held := install.OwnerOf(current, install.CSVKind.Kind)
	if csv == nil || holder == install.Key(csv) {
		return !install.Paused(current), nil
	}
	shared := slices.Contains(request.Shared, ref)
	if !held {
		// Overwriting someone's role, or binding to it, would take or give rights that no one approved.
		if !shared && (ref.GVK().Group == rbacv1.GroupName || ref.GVK() == install.APIServiceKind) && !madeHere(current) {
			return false, &ConflictError{Ref: ref}
		}
		return true, nil
	}
	if holder.Namespace == csv.Namespace && slices.Contains(request.Predecessors, holder.Name) {
		return true, nil
	}
	if err := k.Cache.Get(ctx, holder, &v1alpha1.ClusterServiceVersion{}, client.UnsafeDisableDeepCopy); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	if !shared {
		return false, &ConflictError{Ref: ref, Holder: holder}
	}
	return request.Seize || !isOwnedBy(current, csv), nil
}

// madeHere reports whether the manager has ever applied an object.
func madeHere(object metav1.Object) bool {
	return object.GetAnnotations()[install.HashAnnotation] != ""
}

func adopted(object metav1.Object) bool { return install.IsSet(object, install.AdoptedAnnotation) }

// isOwnedBy reports whether an object has the owner reference to a CSV that it should have.
func isOwnedBy(object metav1.Object, csv *v1alpha1.ClusterServiceVersion) bool {
	return csv == nil || object.GetNamespace() != csv.Namespace || adopted(object) ||
		slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == csv.UID })
}

// Placeable returns the objects that have no namespace, or one that exists and is not being deleted.
func (k *Keeper) Placeable(ctx context.Context, objects []manifest.Object) ([]manifest.Object, error) {
	var placeable []manifest.Object
	for _, object := range objects {
		if usable, err := k.Usable(ctx, object.GetNamespace()); err != nil {
			return nil, err
		} else if usable {
			placeable = append(placeable, object)
		}
	}
	return placeable, nil
}

// Usable reports whether objects can be made in a namespace.
func (k *Keeper) Usable(ctx context.Context, name string) (bool, error) {
	if name == "" {
		return true, nil
	}
	namespace := membership.Namespace()
	err := k.Cache.Get(ctx, types.NamespacedName{Name: name}, namespace)
	return err == nil && namespace.DeletionTimestamp == nil, client.IgnoreNotFound(err)
}

// LongestWait returns when all the repairs that were put off can be made, or zero if none was.
func LongestWait(results []Result) time.Duration {
	var longest time.Duration
	for _, result := range results {
		longest = max(longest, result.Wait)
	}
	return longest
}
