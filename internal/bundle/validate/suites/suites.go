// Package suites holds the optional checks of a bundle, under operator-sdk's names.
package suites

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
	validationerrors "github.com/operator-framework/api/pkg/validation/errors"
	interfaces "github.com/operator-framework/api/pkg/validation/interfaces"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apimachinery/pkg/labels"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/image"
)

// Optional is a check that runs only when selected.
type Optional struct {
	Name string `json:"name"`
	// Suite is a group of checks, or "".
	Suite       string `json:"suite,omitempty"`
	Description string `json:"description"`

	// validator is the Operator Framework's own, as OperatorHub's pipelines run it. Only multiarch has none.
	validator interfaces.Validator
	// field is where in the CSV its findings are shown.
	field, remedy string
}

// Labels returns what a selector is matched against.
func (o Optional) Labels() labels.Set {
	set := labels.Set{"name": o.Name}
	if o.Suite != "" {
		set["suite"] = o.Suite
	}
	return set
}

const framework = "operatorframework"

// List returns every optional check.
func List() []Optional {
	return []Optional{
		{"operatorhubv2", framework, "provider, maintainers, links and icon, as OperatorHub.io wants them",
			validation.OperatorHubV2Validator, "spec", "correct that in the base CSV"},
		{"capabilities", framework, "the capability level is one of the five",
			validation.StandardCapabilitiesValidator, "metadata.annotations[capabilities]", "use Basic Install, Seamless Upgrades, Full Lifecycle, Deep Insights or Auto Pilot"},
		{"categories", framework, "categories are standard, or listed in the file $OPERATOR_BUNDLE_CATEGORIES",
			validation.StandardCategoriesValidator, "metadata.annotations[categories]", "use categories that OperatorHub.io lists, separated by commas"},
		{"alpha-deprecated-apis", framework, "no API is used that Kubernetes has removed (option k8s-version)",
			validation.AlphaDeprecatedAPIsValidator, "", ""},
		{"good-practices", framework, "resource requests, names, descriptions of CRDs, and no right to create CRDs",
			validation.GoodPracticesValidator, "", ""},
		{"operatorhub", "", "the older form of operatorhubv2, capabilities and categories together",
			validation.OperatorHubValidator, "spec", ""}, //nolint:staticcheck // pipelines still select it
		{"community", "", "limits on OpenShift versions for community operators (option index-path)",
			validation.CommunityOperatorValidator, "", ""},
		{"bundle-objects", "", "disruption budgets, priority classes and roles that could harm a cluster",
			validation.ObjectValidator, "", ""},
		{Name: multiarchName, Description: "every image exists for the platforms that the CSV's labels claim (asks the registries)"},
	}
}

// Select returns the checks that match a label selector, such as suite=operatorframework. Values are their options.
func Select(selector string, values map[string]string, client *image.Client) ([]validate.Suite, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("selector %q: %w; write it like suite=%s", selector, err, framework)
	}
	var selected []validate.Suite
	for _, optional := range List() {
		switch {
		case !parsed.Matches(optional.Labels()):
		case optional.Name == multiarchName:
			selected = append(selected, multiarch(client))
		default:
			selected = append(selected, optional.suite(values))
		}
	}
	if len(selected) == 0 {
		return nil, fmt.Errorf("selector %q matches no optional check; see `operon bundle validate --list-optional`", selector)
	}
	return selected, nil
}

func (o Optional) suite(values map[string]string) validate.Suite {
	return func(_ context.Context, b *bundle.Bundle) (validate.Findings, error) {
		var findings validate.Findings
		for _, result := range o.validator.Validate(append(frameworkBundle(b).ObjectsToValidate(), values)...) {
			findings = append(findings, o.findings(b, result)...)
		}
		return findings, nil
	}
}

func (o Optional) findings(b *bundle.Bundle, result validationerrors.ManifestResult) (findings validate.Findings) {
	for severity, list := range map[validate.Severity][]validationerrors.Error{validate.Error: result.Errors, validate.Warning: result.Warnings} {
		for _, each := range list {
			message := strings.Trim(strings.TrimPrefix(each.Detail, "("+b.Name()+")"), " .")
			findings = append(findings, validate.Finding{
				Severity: severity, Rule: o.Name, Source: validate.InCSV(b, o.field), Message: cmp.Or(message, each.Error()), Remedy: o.remedy,
			})
		}
	}
	return findings
}

// frameworkBundle leaves out CRDs that do not decode, which the standard checks report.
func frameworkBundle(b *bundle.Bundle) *manifests.Bundle {
	converted := &manifests.Bundle{Name: b.Name(), Package: b.Package, Channels: b.Channels, DefaultChannel: b.DefaultChannel, CSV: b.CSV.DeepCopy()}
	for _, object := range b.Manifests() {
		converted.Objects = append(converted.Objects, object.Unstructured)
	}
	for _, crd := range b.OfKind(bundle.CRDKind) {
		if crd.GetAPIVersion() == apiextensionsv1beta1.SchemeGroupVersion.String() {
			if typed := new(apiextensionsv1beta1.CustomResourceDefinition); crd.Decode(typed) == nil {
				converted.V1beta1CRDs = append(converted.V1beta1CRDs, typed)
			}
		} else if typed := new(apiextensionsv1.CustomResourceDefinition); crd.Decode(typed) == nil {
			converted.V1CRDs = append(converted.V1CRDs, typed)
		}
	}
	return converted
}
