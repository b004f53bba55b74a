package installplan

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
)

// pointer stands in a step for its manifest, which could be too large for a plan, or a secret.
type pointer struct {
	Kind   string `json:"kind"`
	Image  string `json:"image,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// listSteps renders the parts, and lists their objects in the plan's status. Steps keep the status that they had.
func (a *attempt) listSteps() error {
	var steps []*v1alpha1.Step
	var failure error
	for _, part := range a.parts {
		manifest, err := json.Marshal(pointer{Kind: "Bundle", Image: part.lookup.Path, Digest: part.digest})
		if err != nil {
			return err
		}
		csv := owned.NewRef(install.CSVKind, a.plan.Namespace, part.bundle.Name())
		if listed := a.step(part, csv); listed != nil && listed.Resource.Manifest != string(manifest) &&
			a.plan.Spec.Approval == v1alpha1.ApprovalManual && a.plan.Spec.Approved {
			return refuse("the catalog has changed %s since it was put up for approval; delete this plan to get a new one", csv.Name)
		}
		add := func(ref owned.Ref, status v1alpha1.StepStatus) {
			if listed := a.step(part, ref); listed != nil && status == v1alpha1.StepStatusUnknown {
				status = listed.Status
			}
			steps = append(steps, &v1alpha1.Step{Resolving: csv.Name, Status: status, Resource: stepResource(part, ref, string(manifest))})
		}

		err = a.render(part)
		add(csv, v1alpha1.StepStatusUnknown)
		for _, crd := range part.crds {
			add(owned.NewRef(install.CRDKind, "", crd.Name), v1alpha1.StepStatusUnknown)
		}
		for _, ref := range owned.Refs(part.objects) {
			add(ref, v1alpha1.StepStatusUnknown)
		}
		if unsupported := (*install.UnsupportedError)(nil); errors.As(err, &unsupported) {
			add(owned.NewRef(unsupported.Object.GroupVersionKind(), "", unsupported.Object.GetName()), v1alpha1.StepStatusUnsupportedResource)
		}
		if err != nil && failure == nil {
			failure = refuse("%s: %w", csv.Name, err)
		}
	}
	a.plan.Status.Plan = steps
	return failure
}

func stepResource(part *part, ref owned.Ref, manifest string) v1alpha1.StepResource {
	kind := ref.GVK()
	resource := v1alpha1.StepResource{Group: kind.Group, Version: kind.Version, Kind: stepKind(ref), Name: ref.Name, Manifest: manifest}
	if catalog := part.lookup.CatalogSourceRef; catalog != nil {
		resource.CatalogSource, resource.CatalogSourceNamespace = catalog.Name, catalog.Namespace
	}
	return resource
}

func stepKind(ref owned.Ref) string {
	if ref.GVK() == install.SecretKind {
		return "BundleSecret"
	}
	return ref.Kind
}

func (a *attempt) step(part *part, ref owned.Ref) *v1alpha1.Step {
	at := slices.IndexFunc(a.plan.Status.Plan, func(step *v1alpha1.Step) bool {
		return step != nil && step.Resolving == part.bundle.Name() && step.Resource.Kind == stepKind(ref) && step.Resource.Name == ref.Name
	})
	if at < 0 {
		return nil
	}
	return a.plan.Status.Plan[at]
}

// done marks an object's step as carried out. What an earlier attempt created stays Created.
func (a *attempt) done(part *part, ref owned.Ref, created bool) {
	step := a.step(part, ref)
	if created || step.Status == v1alpha1.StepStatusCreated || step.Status == v1alpha1.StepStatusWaitingForAPI {
		step.Status = v1alpha1.StepStatusCreated
	} else {
		step.Status = v1alpha1.StepStatusPresent
	}
}
