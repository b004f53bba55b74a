package csv

import (
	"context"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
)

// olmFinalizer is OLM's. Operon sets none, so that a namespace can be deleted while no manager runs: it cleans up
// after the CSV, by the labels on what is left.
const olmFinalizer = "operators.coreos.com/csv-cleanup"

func (r reconciler) releaseFinalizer(ctx context.Context, csv *CSV) error {
	before := csv.DeepCopy()
	if !controllerutil.RemoveFinalizer(csv, olmFinalizer) {
		return nil
	}
	return client.IgnoreNotFound(r.Direct.Patch(ctx, csv, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// leftover selects what goes with a CSV: all that the manager made for it and, as in OLM, the cluster-wide objects that
// someone else gave its labels.
func leftover(found owned.Found) bool { return found.Applied() || found.Namespace == "" }

// supersede removes what is left of the predecessors. It comes before the phase Succeeded, so that whoever sees that
// phase can rely on dropped permissions being gone.
func (p *pass) supersede(ctx context.Context) error {
	for _, name := range p.predecessors {
		key := types.NamespacedName{Namespace: p.csv.Namespace, Name: name}
		if err := p.strip(ctx, key, func(found owned.Found) bool {
			return leftover(found) && (p.receipt == nil || !found.In(p.receipt.Shared)) &&
				(found.GVK() != install.ServiceAccountKind || !slices.Contains(install.Accounts(p.csv), found.Name))
		}); err != nil {
			return err
		}
	}
	return nil
}

// strip removes a CSV's objects, those of kinds that only its receipt knows of included.
func (r reconciler) strip(ctx context.Context, csv types.NamespacedName, doomed func(owned.Found) bool) error {
	receipt, err := r.Receipts.Get(ctx, csv)
	if err == nil && receipt != nil {
		err = r.WatchShared(ctx, receipt)
	}
	if err != nil {
		return err
	}
	return r.Remove(ctx, csv, doomed)
}

func (p *pass) retire(ctx context.Context, deleting state) error {
	if err := p.report(ctx, deleting); err != nil {
		return err
	}
	err := p.Direct.Delete(ctx, p.csv, client.Preconditions{ResourceVersion: &p.csv.ResourceVersion})
	if err == nil {
		upgrades.Inc()
	}
	return client.IgnoreNotFound(err)
}

func (p *pass) evict(ctx context.Context) error {
	return p.Remove(ctx, install.Key(p.csv), func(found owned.Found) bool {
		return found.GVK() == install.DeploymentKind || slices.Contains(owned.InterceptingKinds, found.GVK())
	})
}

// cleanUp is the reconcile of a CSV that the cache does not have.
func (r reconciler) cleanUp(ctx context.Context, csv types.NamespacedName) (reconcile.Result, error) {
	receipt, err := r.Receipts.Get(ctx, csv)
	if err != nil {
		return reconcile.Result{}, err
	}
	// A plan that has yet to make the CSV needs the receipt, and its CRDs.
	if plan, err := r.UnfinishedPlan(ctx, receipt); err != nil || plan != nil && receipt.UID == "" {
		return reconcile.Result{}, err
	}
	live := owned.NewRef(install.CSVKind, csv.Namespace, csv.Name).Metadata()
	if err := r.Direct.Get(ctx, csv, live); err == nil && live.Labels[install.CopiedFromLabel] == "" || client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	unfinished, err := r.forget(ctx, csv, receipt)
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	}
	if err != nil || !unfinished {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: conversionRecheck}, nil
}

// forget removes all that was made for a CSV, CRDs and their resources aside, and its receipt last. It reports whether
// something had to be left, such as a CRD's conversion that points at it.
func (r reconciler) forget(ctx context.Context, csv types.NamespacedName, receipt *owned.Receipt) (unfinished bool, err error) {
	if err := r.strip(ctx, csv, leftover); err != nil {
		return false, err
	}
	crds, err := r.CRDsTagged(ctx, csv.String())
	if err != nil {
		return false, err
	}
	// A plan that has begun since the receipt was read has marked these CRDs for a CSV that is yet to come.
	if latest, err := r.Receipts.Get(ctx, csv); err != nil || latest != nil && (receipt == nil || latest.Plan != receipt.Plan) {
		return true, err
	}
	neighbours, err := r.CSVsIn(ctx, csv.Namespace)
	if err != nil {
		return false, err
	}
	for i := range crds {
		crd := &crds[i]
		inherited := slices.ContainsFunc(neighbours, func(other v1alpha1.ClusterServiceVersion) bool {
			return install.Conversions(&other, nil)[crd.Name] != nil
		})
		if crd.Annotations[install.ConversionAnnotation] == csv.String() && !inherited {
			if kept, err := r.switchOffConversion(ctx, crd.Name); err != nil {
				return false, err
			} else if kept {
				unfinished = true
				continue
			}
		}
		patch := owned.MergePatch(map[string]any{"metadata": map[string]any{"annotations": map[string]any{install.AlongsideAnnotation(csv): nil}}})
		if err := r.Direct.Patch(ctx, owned.NewRef(install.CRDKind, "", crd.Name).Metadata(), patch); client.IgnoreNotFound(err) != nil {
			return false, err
		}
	}
	if receipt != nil {
		err = r.Receipts.Delete(ctx, receipt)
	}
	return unfinished, err
}
