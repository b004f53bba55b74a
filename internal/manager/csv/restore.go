package csv

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manager/preflight"
)

// restore puts back the bundle's own objects and CRDs. It fetches the bundle only if one has been touched.
func (p *pass) restore(ctx context.Context) error {
	receipt := *p.receipt
	receipt.UID, receipt.Config = p.csv.UID, p.target.Config
	if err := p.keep(ctx, receipt); err != nil {
		return err
	}
	request, err := p.request()
	if err != nil {
		return err
	}
	shipped := slices.DeleteFunc(slices.Clone(receipt.Shared), func(ref owned.Ref) bool {
		return ref.GVK() == install.ServiceAccountKind && slices.Contains(receipt.Grant.ServiceAccounts, ref.Name)
	})
	// An object's kind may be missing because one of the bundle's CRDs is.
	drifted, err := p.Drifted(ctx, request, shipped)
	if err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	crds, err := p.driftedCRDs(ctx)
	if err != nil || !drifted && len(crds) == 0 {
		return err
	}

	b, err := p.approvedBundle(ctx)
	if errors.Is(err, owned.ErrFetching) {
		p.comeBackIn(owned.FetchPatience)
		return nil
	} else if err != nil {
		return fmt.Errorf("fetch the bundle to check the operator's objects against: %w", err)
	}
	if err := p.confirm(ctx); err != nil {
		return err
	}
	// The CRDs are made as the plan made them, whatever has been done to the CSV since.
	approved := install.CSV(b, p.target)
	definitions, err := install.CRDs(b, approved)
	if err != nil {
		return err
	}
	for _, crd := range definitions {
		if slices.Contains(crds, crd.Name) {
			if err := p.restoreCRD(ctx, request.Client, crd); err != nil {
				return err
			}
		}
	}
	objects, err := install.Shipped(b, approved)
	if err == nil && drifted {
		_, err = p.apply(ctx, request, objects)
	}
	return err
}

func (p *pass) keep(ctx context.Context, receipt owned.Receipt) error {
	stored, err := p.Receipts.Put(ctx, receipt, p.receipt)
	if err == nil {
		p.receipt = stored
	}
	return err
}

func (p *pass) noteCRD(ctx context.Context, name string, generation int64) error {
	receipt := *p.receipt
	receipt.CRDs = maps.Clone(receipt.CRDs)
	receipt.CRDs[name] = owned.InstalledCRD{Hash: receipt.CRDs[name].Hash, Generation: generation}
	return p.keep(ctx, receipt)
}

// confirm fails unless the CSV is still there. The cache may learn of its objects' deletion before its own.
func (p *pass) confirm(ctx context.Context) error {
	live := owned.NewRef(install.CSVKind, p.csv.Namespace, p.csv.Name).Metadata()
	if err := p.Direct.Get(ctx, install.Key(p.csv), live); client.IgnoreNotFound(err) != nil || live.UID == p.csv.UID && live.DeletionTimestamp == nil {
		return err
	}
	return apierrors.NewConflict(schema.GroupResource{Resource: install.CSVKind.Kind}, p.csv.Name, fmt.Errorf("it has been deleted"))
}

func (p *pass) approvedBundle(ctx context.Context) (*bundle.Bundle, error) {
	b, err := p.Bundle(ctx, p.csv.Namespace, p.receipt.Lookup)
	if err == nil && owned.ContentDigest(p.receipt.Lookup, b) != p.receipt.Digest {
		return nil, fmt.Errorf("the catalog has changed %s since it was approved", p.csv.Name)
	}
	return b, err
}

// driftedCRDs returns the bundle's CRDs that are missing or edited. One that another bundle has since written is that one's.
func (p *pass) driftedCRDs(ctx context.Context) ([]string, error) {
	var names []string
	for name, installed := range p.receipt.CRDs {
		crd := &install.CRD{}
		err := p.Cache.Get(ctx, types.NamespacedName{Name: name}, crd)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		hash := crd.Annotations[install.HashAnnotation]
		edited := crd.Generation > installed.Generation && (hash == installed.Hash || hash == "") && crd.DeletionTimestamp == nil && !install.Paused(crd)
		if err == nil && !edited {
			continue
		}
		if wait := p.CRDRepairWait(name); wait > 0 {
			p.comeBackIn(wait)
		} else {
			names = append(names, name)
		}
	}
	return names, nil
}

// restoreCRD undoes an edit only if no stored resource has come to depend on it.
func (p *pass) restoreCRD(ctx context.Context, c client.Client, crd *install.CRD) error {
	current := &install.CRD{}
	if err := p.Direct.Get(ctx, client.ObjectKeyFromObject(crd), current); apierrors.IsNotFound(err) {
		current = nil
	} else if err != nil {
		return err
	}
	if current != nil {
		crd.Spec.Conversion = current.Spec.Conversion
		findings := install.JudgeStored(preflight.Stored(ctx, p.Direct, current, crd), crd)
		if findings = install.AtLeast(install.Warning, findings); len(findings) > 0 {
			var checks []string
			for _, finding := range findings {
				checks = append(checks, string(finding.Check))
			}
			p.Event(p.csv, true, "CRDNotRestored", fmt.Sprintf("CustomResourceDefinition %s differs from the bundle's, and stays so, as stored resources depend on the difference (%s)",
				crd.Name, strings.Join(slices.Compact(checks), ", ")))
			return p.noteCRD(ctx, crd.Name, current.Generation)
		}
	}
	written, err := p.WriteCRD(ctx, c, current, crd, false)
	if err != nil {
		return err
	}
	if current == nil || written.Generation != current.Generation {
		p.NoteCRDRepair(written)
	}
	if err := p.noteCRD(ctx, crd.Name, written.Generation); err != nil {
		return err
	}
	return p.AwaitCRD(ctx, written)
}
