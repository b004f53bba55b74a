package csv

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manager/preflight"
)

// conversionRecheck is how often a conversion that had to be kept is looked at again. Resources are not watched.
const conversionRecheck = 30 * time.Second

// convert points the CRDs that the CSV converts at its Service, with its CA bundle.
func (p *pass) convert(ctx context.Context, c client.Client) error {
	self := install.Key(p.csv)
	for name, conversion := range install.Conversions(p.csv, p.target.Certificates) {
		crd := &install.CRD{}
		if err := p.Cache.Get(ctx, types.NamespacedName{Name: name}, crd); err != nil {
			return fmt.Errorf("read CustomResourceDefinition %s: %w", name, err)
		}
		converter := crd.Annotations[install.ConversionAnnotation]
		if converter == self.String() && equality.Semantic.DeepEqual(crd.Spec.Conversion, conversion) || converter != self.String() && len(p.successors) > 0 {
			continue
		}
		if handedOver, err := p.handedOver(ctx, crd); err != nil {
			return err
		} else if handedOver {
			continue
		}
		written := owned.NewRef(install.CRDKind, "", name).Metadata()
		changes := map[string]any{install.ConversionAnnotation: self.String(), install.AlongsideAnnotation(self): self.String(), owned.ConversionKeptAnnotation: nil}
		webhook := conversion.Webhook
		if err := c.Patch(ctx, written, owned.MergePatch(map[string]any{
			"metadata": map[string]any{"resourceVersion": crd.ResourceVersion, "annotations": changes},
			"spec": map[string]any{"conversion": map[string]any{"strategy": conversion.Strategy, "webhook": map[string]any{
				"conversionReviewVersions": webhook.ConversionReviewVersions,
				"clientConfig":             map[string]any{"url": nil, "service": webhook.ClientConfig.Service, "caBundle": webhook.ClientConfig.CABundle},
			}}},
		})); err != nil {
			return fmt.Errorf("set the conversion webhook of CustomResourceDefinition %s: %w", name, err)
		}
		// The change is no drift from the bundle.
		if p.receipt != nil && p.receipt.CRDs[name].Generation == crd.Generation {
			if err := p.noteCRD(ctx, name, written.Generation); err != nil {
				return err
			}
		}
	}
	return nil
}

// handedOver reports whether the plan for another version of the operator has written a CRD. It does so before it
// makes that version's CSV.
func (p *pass) handedOver(ctx context.Context, crd *install.CRD) (bool, error) {
	hash := crd.Annotations[install.HashAnnotation]
	if p.receipt == nil || p.receipt.CRDs[crd.Name].Hash == hash {
		return false, nil
	}
	for _, key := range install.Alongside(crd) {
		if key.Namespace != p.csv.Namespace {
			continue
		}
		other, err := p.Receipts.Get(ctx, key)
		if err != nil || other != nil && other.Package == p.receipt.Package && other.CRDs[crd.Name].Hash == hash {
			return true, err
		}
	}
	return false, nil
}

// releaseDroppedConversions is for a CSV whose conversion webhook was edited away.
func (p *pass) releaseDroppedConversions(ctx context.Context) error {
	self := install.Key(p.csv)
	crds, err := p.CRDsTagged(ctx, self.String())
	if err != nil {
		return err
	}
	for i := range crds {
		crd := &crds[i]
		if crd.Annotations[install.ConversionAnnotation] != self.String() || install.Conversions(p.csv, nil)[crd.Name] != nil {
			continue
		}
		// A bundle may declare the conversion in the CRD alone, with a Service of its own.
		if p.receipt != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(p.receipt.Grant.Servers)), func(server string) bool { return install.ConvertedBy(crd, server) }) {
			continue
		}
		if kept, err := p.switchOffConversion(ctx, crd.Name); err != nil {
			return err
		} else if kept {
			p.comeBackIn(conversionRecheck)
		}
	}
	return nil
}

// switchOffConversion sets a CRD's conversion to None, unless its resources would lose fields by that. It then says
// why on the CRD, and reports that the conversion is kept.
func (r reconciler) switchOffConversion(ctx context.Context, name string) (kept bool, err error) {
	crd := &install.CRD{}
	if err := r.Direct.Get(ctx, types.NamespacedName{Name: name}, crd); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	next := crd.DeepCopy()
	next.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	if blockers := install.AtLeast(install.Blocker, install.JudgeStored(preflight.Stored(ctx, r.Direct, crd, next), next)); len(blockers) > 0 {
		// The findings name other people's resources, which those who read CRDs may have no right to see.
		const why = "its operator is gone, but without conversion its stored resources would lose fields or cannot be shown not to; " +
			"install the operator again, or delete the resources"
		if crd.Annotations[owned.ConversionKeptAnnotation] == why {
			return true, nil
		}
		r.Event(crd, true, "ConversionKept", why)
		return true, r.Direct.Patch(ctx, crd, owned.MergePatch(map[string]any{"metadata": map[string]any{"annotations": map[string]any{owned.ConversionKeptAnnotation: why}}}))
	}
	delete(next.Annotations, install.ConversionAnnotation)
	delete(next.Annotations, owned.ConversionKeptAnnotation)
	return false, r.Direct.Update(ctx, next)
}
