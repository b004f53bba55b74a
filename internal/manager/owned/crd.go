package owned

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
)

// ConversionKeptAnnotation on a CRD says why its conversion still points at an operator that is gone.
const ConversionKeptAnnotation = "operon.dev/conversion-kept"

// WriteCRD puts a CRD in place of current, which is nil if there is none, and returns it as written. It fails if
// current has changed, so that what was checked is what is replaced.
func (k *Keeper) WriteCRD(ctx context.Context, c client.Client, current, next *install.CRD, dryRun bool) (*install.CRD, error) {
	var crd *install.CRD
	if current == nil {
		crd = next.DeepCopy()
	} else {
		crd = current.DeepCopy()
		if crd.DeletionTimestamp != nil {
			return nil, fmt.Errorf("CustomResourceDefinition %s is still being deleted; check the finalizers of its resources", crd.Name)
		}
		next = install.Upgraded(current, next)
		crd.Spec = *next.Spec.DeepCopy()
		delete(crd.Annotations, install.ConversionAnnotation)
		delete(crd.Annotations, ConversionKeptAnnotation)
		crd.Labels, crd.Annotations = install.Merged(crd.Labels, next.Labels), install.Merged(crd.Annotations, next.Annotations)
		if equality.Semantic.DeepEqual(crd.Spec, current.Spec) {
			if dryRun || maps.Equal(crd.Labels, current.Labels) && maps.Equal(crd.Annotations, current.Annotations) {
				return current, nil
			}
			// Only the manager's own marks change, which needs no right of the installer's.
			c, crd = k.Direct, current.DeepCopy()
			copyMarks(crd, next)
		}
	}
	if dryRun {
		c = client.NewDryRunClient(c)
	}
	if current == nil {
		return crd, wrap(c.Create(ctx, crd), "create CustomResourceDefinition %s", next.Name)
	}
	return crd, wrap(c.Update(ctx, crd), "update CustomResourceDefinition %s", next.Name)
}

func copyMarks(crd, from *install.CRD) {
	labels := map[string]string{install.ManagedLabel: "true"}
	for _, component := range install.ComponentLabels(from) {
		labels[component] = ""
	}
	annotations := map[string]string{install.HashAnnotation: from.Annotations[install.HashAnnotation]}
	for _, csv := range install.Alongside(from) {
		annotations[install.AlongsideAnnotation(csv)] = csv.String()
	}
	if converter := from.Annotations[install.ConversionAnnotation]; converter != "" {
		annotations[install.ConversionAnnotation] = converter
	}
	delete(crd.Annotations, ConversionKeptAnnotation)
	crd.Labels, crd.Annotations = install.Merged(crd.Labels, labels), install.Merged(crd.Annotations, annotations)
}

// Established reports whether a CRD can be used.
func Established(crd *install.CRD) bool {
	return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) && apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.NamesAccepted)
}

// AwaitCRD returns once the cache shows a CRD, no older than the given one, as established.
func (k *Keeper) AwaitCRD(ctx context.Context, written *install.CRD) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		k.watches.mu.Lock()
		changed := k.watches.crdChanged
		k.watches.mu.Unlock()
		crd := &install.CRD{}
		if k.Cache.Get(ctx, types.NamespacedName{Name: written.Name}, crd) == nil && !older(crd.ResourceVersion, written.ResourceVersion) {
			if Established(crd) {
				return nil
			}
			if names := apihelpers.FindCRDCondition(crd, apiextensionsv1.NamesAccepted); names != nil && names.Status == apiextensionsv1.ConditionFalse {
				return fmt.Errorf("CustomResourceDefinition %s clashes with another: %s", crd.Name, names.Message)
			}
			if established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established); established != nil && established.Reason == "InvalidCABundle" {
				return fmt.Errorf("CustomResourceDefinition %s cannot be used: %s", crd.Name, established.Message)
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("CustomResourceDefinition %s is not established yet", written.Name)
		}
	}
}

// CRDRepairWait returns how long the restoring of a CRD must be put off, as someone keeps changing it.
func (k *Keeper) CRDRepairWait(name string) time.Duration {
	return k.ledger.get(NewRef(install.CRDKind, "", name)).wait()
}

// NoteCRDRepair counts a repair for CRDRepairWait.
func (k *Keeper) NoteCRDRepair(crd *install.CRD) {
	k.ledger.record(NewRef(install.CRDKind, "", crd.Name), "", crd, true)
}
