package validate

import (
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

func (c *checker) objects() {
	seen := map[string]manifest.Object{}
	for _, object := range c.Objects {
		if !bundle.Allowed(object.GetKind()) {
			c.fail("kind-not-allowed", in(object, ""), "a bundle cannot carry %s; put Deployments and webhooks in the CSV, and have the operator create the rest", object)
			continue
		}
		if first, twice := seen[object.String()]; twice {
			report := c.warn
			if object.GetKind() == bundle.CRDKind {
				report = c.fail
			}
			report("duplicate", in(object, ""), "%s is also at %s; remove one", object, first.Source)
		}
		seen[object.String()] = object
		if object.GetNamespace() != "" {
			c.fail("namespace-set", in(object, "metadata.namespace"), "%s names a namespace, which is for the installer to choose; remove metadata.namespace", object)
		}
		switch object.GetKind() {
		case bundle.CRDKind:
			continue // the API server's validation covers the rest of its metadata
		case "ServiceAccount":
			c.serviceAccount(object)
		case "PodMonitor":
			c.warn("kind-not-allowed", in(object, ""), "OLM cannot install %s, though Operon's manager can; use a ServiceMonitor", object)
		}
		c.metadata(object)
	}
}

func (c *checker) metadata(object manifest.Object) {
	anyName := func(string, bool) []string { return nil }
	for _, err := range apivalidation.ValidateObjectMetaAccessor(object, false, anyName, field.NewPath("metadata")) {
		if err.Field != "metadata.namespace" {
			c.fail("metadata", in(object, "%s", err.Field), "%s: %v; correct that field", object, err)
		}
	}
}

func (c *checker) serviceAccount(account manifest.Object) {
	if slices.ContainsFunc(c.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs, func(d v1alpha1.StrategyDeploymentSpec) bool {
		return d.Spec.Template.Spec.ServiceAccountName == account.GetName()
	}) {
		c.fail("service-account-clash", in(account, ""), "OLM creates %s itself, as a Deployment in the CSV uses it; remove this file", account)
	}
}

// ownership checks that the CSV owns just the CRDs that the bundle carries.
func (c *checker) ownership() {
	owned := c.CSV.Spec.CustomResourceDefinitions.Owned
	carried := make([]bool, len(owned))
	for _, crd := range c.OfKind(bundle.CRDKind) {
		apis, isOwned := bundle.DefinedAPIs(crd), false
		for i, entry := range owned {
			if slices.Contains(apis, bundle.DescribedAPI(entry)) {
				carried[i], isOwned = true, true
			}
		}
		if !isOwned {
			c.fail("crd-not-owned", in(crd, ""), "the CSV owns no version of %s; list it under spec.customresourcedefinitions.owned, or remove it", crd)
		}
	}
	for i, entry := range owned {
		if !carried[i] {
			c.fail("owned-crd-missing", c.inCSV("spec.customresourcedefinitions.owned[%d]", i),
				"the CSV owns %s %s of %s, which no CRD in the bundle defines; add the CRD or correct this entry", entry.Kind, entry.Version, entry.Name)
		}
	}
}
