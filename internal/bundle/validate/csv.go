package validate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/image"
)

func (c *checker) csv() {
	c.names()
	c.requiredFields()
	c.csvAnnotations()
	c.examples()
	c.installModes()
	c.images()
	c.deployments()
	c.webhooks()
	for _, path := range c.RawCSV.UnknownFields(c.CSV) {
		c.warn("unknown-field", c.inCSV("%s", path), "a CSV has no field %s, so it has no effect; check its spelling and indentation", path)
	}
}

func (c *checker) names() {
	spec := c.CSV.Spec
	for path, name := range map[string]string{"metadata.name": c.Name(), "spec.replaces": spec.Replaces} {
		if name == "" && path == "spec.replaces" {
			continue
		}
		if len(validation.IsDNS1123Subdomain(name))+len(validation.IsValidLabelValue(name)) > 0 {
			c.fail("csv-name", c.inCSV("%s", path), "%s %q is not a valid name; use at most 63 lower-case letters, digits, dots and dashes", path, name)
		}
	}
	if spec.Replaces != "" && spec.Replaces == c.Name() {
		c.fail("csv-name", c.inCSV("spec.replaces"), "the CSV replaces itself; name the release before it")
	}
	if release := spec.Release.String(); release != "" {
		if want := fmt.Sprintf("%s-v%s-%s", c.Package, spec.Version, release); c.Name() != want {
			c.fail("csv-name", c.inCSV("metadata.name"), "a CSV with spec.release has a fixed name; name it %s", want)
		}
	}
}

func (c *checker) requiredFields() {
	spec := c.CSV.Spec
	for path, value := range map[string]string{
		"apiVersion": c.CSV.APIVersion, "spec.displayName": spec.DisplayName, "spec.install.strategy": spec.InstallStrategy.StrategyName,
	} {
		if value == "" {
			c.fail("csv-field-missing", c.inCSV("%s", path), "%s is empty; set it", path)
		}
	}
	if version := c.CSV.APIVersion; version != "" && version != v1alpha1.ClusterServiceVersionAPIVersion {
		c.warn("csv-api-version", c.inCSV("apiVersion"), "there is no CSV of apiVersion %s; use %s", version, v1alpha1.ClusterServiceVersionAPIVersion)
	}
	rawSpec, _ := c.RawCSV.Object["spec"].(map[string]any)
	if _, err := semver.Parse(fmt.Sprint(rawSpec["version"])); err != nil {
		c.fail("csv-version", c.inCSV("spec.version"), "spec.version is not a semantic version, so no catalog takes it; write it like 1.2.3, with no v")
	}
	if strings.TrimSpace(spec.MinKubeVersion) == "" {
		c.warn("min-kube-version", c.inCSV(""), "the CSV claims to run on every Kubernetes; set spec.minKubeVersion to the oldest that you test on")
	} else if _, err := semver.Parse(spec.MinKubeVersion); err != nil {
		c.fail("min-kube-version", c.inCSV("spec.minKubeVersion"), "spec.minKubeVersion %q is not a semantic version; write it like 1.30.0", spec.MinKubeVersion)
	}
}

var caseSensitiveAnnotations = []string{
	operatorsv1.OperatorGroupAnnotationKey, operatorsv1.OperatorGroupNamespaceAnnotationKey, operatorsv1.OperatorGroupTargetsAnnotationKey,
	operatorsv1.OperatorGroupProvidedAPIsAnnotationKey, v1alpha1.SkipRangeAnnotationKey,
}

func (c *checker) inCSVAnnotation(key string) place { return c.inCSV("metadata.annotations[%s]", key) }

func (c *checker) csvAnnotations() {
	for key := range c.CSV.Annotations {
		for _, known := range caseSensitiveAnnotations {
			if key != known && strings.EqualFold(key, known) {
				c.fail("annotation-case", c.inCSVAnnotation(key), "OLM ignores the annotation %s; spell it %s", key, known)
			}
		}
	}
	if versions := c.SkipRange(); versions != "" {
		if _, err := semver.ParseRange(versions); err != nil {
			c.fail("skip-range", c.inCSVAnnotation(v1alpha1.SkipRangeAnnotationKey), `%q is not a range of versions; write it like ">=1.0.0 <1.2.0"`, versions)
		}
	}
	const propertiesKey = "olm.properties"
	if text, set := c.CSV.Annotations[propertiesKey]; set {
		state := "an old way to declare properties"
		if json.Unmarshal([]byte(text), &[]bundle.Property{}) != nil {
			state = "not a JSON array of properties, and is ignored"
		}
		c.warn("properties-annotation", c.inCSVAnnotation(propertiesKey), "the annotation %s is %s; move them to %s", propertiesKey, state, bundle.PropertiesFile)
	}
}

func (c *checker) examples() {
	at := c.inCSVAnnotation(bundle.ExamplesKey)
	examples, err := c.Examples()
	if err != nil {
		c.fail("examples-syntax", at, "%v; correct it, or let `operon generate bundle` write it from the samples", err)
		return
	}
	if text := c.CSV.Annotations[bundle.ExamplesKey]; strings.Contains(text, `\/`) {
		if _, err := yaml.YAMLToJSON([]byte(text)); err != nil {
			c.fail("examples-syntax", at, `the examples hold the escape \/, which tools that read them as YAML refuse; write a plain /`)
		}
	}
	provided := bundle.ProvidedAPIs(c.CSV)
	shown := map[schema.GroupVersionKind]bool{}
	for _, example := range examples {
		api := example.GroupVersionKind()
		if shown[api] = true; !slices.Contains(provided, api) {
			c.fail("example-not-provided", at, "an example has apiVersion %q and kind %q, which the CSV does not own; correct or remove it", example.GetAPIVersion(), api.Kind)
		}
	}
	for _, api := range provided {
		if !shown[api] {
			c.warn("example-missing", at, "%s %s has no example; add a sample of it", api.Kind, api.Version)
		}
	}
}

func (c *checker) installModes() {
	var listed, supported []v1alpha1.InstallModeType
	for i, mode := range c.CSV.Spec.InstallModes {
		if slices.Contains(listed, mode.Type) {
			c.fail("install-modes", c.inCSV("spec.installModes[%d]", i), "install mode %s is listed twice, which OLM refuses; remove one", mode.Type)
		}
		if listed = append(listed, mode.Type); mode.Supported {
			supported = append(supported, mode.Type)
		}
	}
	at := c.inCSV("spec.installModes")
	converts := slices.ContainsFunc(c.CSV.Spec.WebhookDefinitions, func(w v1alpha1.WebhookDescription) bool { return len(w.ConversionCRDs) > 0 })
	switch {
	case len(supported) == 0:
		c.fail("install-modes", at, "no install mode is supported, so the operator can be installed nowhere; support AllNamespaces or another in spec.installModes")
	case converts && !slices.Equal(supported, []v1alpha1.InstallModeType{v1alpha1.InstallModeTypeAllNamespaces}):
		c.fail("install-modes", at, "a conversion webhook serves the whole cluster; support only AllNamespaces in spec.installModes")
	}
}

func (c *checker) images() {
	for i, related := range c.CSV.Spec.RelatedImages {
		if _, err := image.ParseReference(related.Image); err != nil {
			c.fail("related-image", c.inCSV("spec.relatedImages[%d].image", i), "related image %q has the reference %q; write it like registry.example/name:tag", related.Name, related.Image)
		}
	}
}
