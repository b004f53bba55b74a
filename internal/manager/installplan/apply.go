package installplan

import (
	"context"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
)

// apply installs one part. The CSV's own controller takes over when the whole plan is complete.
func (a *attempt) apply(ctx context.Context, part *part) error {
	receipt := owned.Receipt{
		Namespace: a.plan.Namespace, Name: part.csv.Name, Plan: a.plan.Name, Package: part.bundle.Package,
		Lookup: part.lookup, Digest: part.digest, Grant: part.grant, Shared: part.shared, Config: part.target.Config,
	}
	// The receipt comes first, so that whatever follows can be finished or cleaned up without the plan.
	stored, err := a.Receipts.Get(ctx, receipt.CSV())
	if err != nil {
		return err
	}
	receipt.CRDs = installedCRDs(part.crds)
	if stored == nil || stored.Plan != receipt.Plan || stored.Digest != receipt.Digest || stored.UID != "" && a.csvs.Named(receipt.Name) == nil {
		if stored, err = a.Receipts.Put(ctx, receipt, stored); err != nil {
			return err
		}
	}
	crds, err := a.applyCRDs(ctx, part)
	if err != nil {
		return err
	}
	csv, err := a.applyCSV(ctx, part)
	if err != nil {
		return err
	}
	for _, crd := range crds {
		if err := a.AwaitCRD(ctx, crd); err != nil {
			return err
		}
		a.done(part, owned.NewRef(install.CRDKind, "", crd.Name), false)
	}
	receipt.UID, receipt.CRDs = csv.UID, installedCRDs(crds)
	return owned.Parallel(2, func(i int) error {
		if i == 0 {
			_, err := a.Receipts.Put(ctx, receipt, stored)
			return err
		}
		results, err := a.Apply(ctx, a.request(part, csv), part.objects)
		for _, result := range results {
			if err == nil || result.Changed {
				a.done(part, result.Ref, result.Created)
			}
		}
		return err
	})
}

func installedCRDs(crds []*install.CRD) map[string]owned.InstalledCRD {
	installed := map[string]owned.InstalledCRD{}
	for _, crd := range crds {
		installed[crd.Name] = owned.InstalledCRD{Hash: crd.Annotations[install.HashAnnotation], Generation: crd.Generation}
	}
	return installed
}

func (a *attempt) applyCRDs(ctx context.Context, part *part) ([]*install.CRD, error) {
	written := make([]*install.CRD, len(part.crds))
	current := make([]*install.CRD, len(part.crds))
	// All migrations end before any CRD changes: one that fails leaves the running version as it was.
	if err := owned.Parallel(len(part.crds), func(i int) (err error) {
		if current[i] = part.live.CRDs[part.crds[i].Name].CRD; current[i] != nil {
			current[i], err = a.migrate(ctx, current[i], part.crds[i])
		}
		return err
	}); err != nil {
		return nil, err
	}
	return written, owned.Parallel(len(part.crds), func(i int) (err error) {
		written[i], err = a.WriteCRD(ctx, a.client, current[i], part.crds[i], false)
		if err == nil && current[i] == nil {
			a.step(part, owned.NewRef(install.CRDKind, "", part.crds[i].Name)).Status = v1alpha1.StepStatusWaitingForAPI
		}
		return err
	})
}

// applyCSV creates the part's CSV. One that exists keeps its content, and only moves to the head of its chain.
func (a *attempt) applyCSV(ctx context.Context, part *part) (*v1alpha1.ClusterServiceVersion, error) {
	ref := owned.NewRef(install.CSVKind, part.csv.Namespace, part.csv.Name)
	if err := a.unlink(ctx, part); err != nil {
		return nil, err
	}
	csv := part.csv.DeepCopy()
	err := a.client.Create(ctx, csv)
	if err == nil {
		part.made = true
		a.done(part, ref, true)
		return csv, nil
	} else if !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("create %s: %w", ref, err)
	}

	csv = &v1alpha1.ClusterServiceVersion{}
	if err := a.Direct.Get(ctx, ref.Key(), csv); err != nil {
		return nil, err
	}
	switch {
	case csv.Labels[install.CopiedFromLabel] != "":
		if err := a.Direct.Delete(ctx, csv, client.Preconditions{UID: &csv.UID}); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		return a.applyCSV(ctx, part)
	case csv.DeletionTimestamp != nil || csv.Status.Phase == v1alpha1.CSVPhaseDeleting:
		return nil, holdUp("waiting for the deletion of the earlier %s", ref)
	}
	before := csv.DeepCopy()
	csv.Labels = install.Merged(csv.Labels, part.csv.Labels)
	csv.Annotations = install.Merged(map[string]string{install.PropertiesAnnotation: part.lookup.Properties}, csv.Annotations)
	if len(part.predecessors) > 0 {
		csv.Spec.Replaces = part.lookup.Replaces
	}
	if err := a.Direct.Patch(ctx, csv, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return nil, fmt.Errorf("update %s: %w", ref, err)
	}
	a.done(part, ref, false)
	return csv, nil
}

// unlink takes the part's CSV out of the chain that it is about to head, so that a rollback, or an upgrade after one,
// makes no circle.
func (a *attempt) unlink(ctx context.Context, part *part) error {
	for _, name := range part.predecessors {
		predecessor := a.csvs.Named(name)
		if predecessor.Spec.Replaces != part.csv.Name {
			continue
		}
		var next any
		if self := a.csvs.Named(part.csv.Name); self != nil && a.csvs.Named(self.Spec.Replaces) != nil &&
			!slices.Contains(a.csvs.Predecessors(part.csv.Name, part.lookup.Replaces), self.Spec.Replaces) {
			next = self.Spec.Replaces
		}
		ref := owned.NewRef(install.CSVKind, predecessor.Namespace, name)
		if err := a.Direct.Patch(ctx, ref.Metadata(), owned.MergePatch(map[string]any{"spec": map[string]any{"replaces": next}})); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("update %s: %w", ref, err)
		}
	}
	return nil
}
