package validate_test

import (
	"encoding/base64"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/bundle/validate"
)

const (
	csvFile = "manifests/red.clusterserviceversion.yaml"
	crdFile = "manifests/example.com_reds.yaml"
)

func sound(t *testing.T) string {
	return bundletest.Dir(t, bundletest.New(t, "red", "1.1.0",
		bundletest.Replaces("1.0.0"), bundletest.SkipRange("<1.1.0"), bundletest.CRD("example.com", "Red", "v1"),
		bundletest.Annotation(bundle.ExamplesKey, `[{"apiVersion":"example.com/v1","kind":"Red"}]`),
		bundletest.Permissions(bundletest.Rule("", "pods", "get")), bundletest.RelatedImage("db", "registry.example/db:1"),
		bundletest.Webhook(v1alpha1.ConversionWebhook, "example.com", "Red"), bundletest.RequiresPackage("blue", ">=1.0.0"),
		bundletest.Dependency("olm.constraint", map[string]any{"any": map[string]any{"constraints": []any{
			map[string]any{"gvk": map[string]string{"group": "g", "version": "v1", "kind": "K"}},
			map[string]any{"cel": map[string]string{"rule": "size(properties) > 0"}},
		}}}),
		bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) { csv.Spec.MinKubeVersion = "1.30.0" })))
}

func findings(t *testing.T, dir string) validate.Findings {
	t.Helper()
	reports, err := validate.All(t.Context(), nil, []string{dir})
	if err != nil || len(reports) != 1 {
		t.Fatalf("got %v, %v", reports, err)
	}
	return reports[0].Findings
}

func TestASoundBundleHasNoFindings(t *testing.T) {
	if found := findings(t, sound(t)); len(found) > 0 {
		t.Error(found)
	}
}

func TestEachFaultIsFoundAtItsLine(t *testing.T) {
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	// Each case replaces text in a file, or adds to it. The finding must be at a line that holds at.
	for _, test := range []struct{ file, old, new, finding, at string }{
		{csvFile, "  displayName: red", "   displayName: red", "error unreadable", "displayName"},
		{csvFile, "  name: red.v1.1.0", "  name: Red+1", "error csv-name", "Red+1"},
		{csvFile, "replaces: red.v1.0.0", "replaces: red.v1.1.0", "error csv-name", "replaces"},
		{csvFile, "  version: 1.1.0", "  version: v1.1", "error csv-version", "v1.1"},
		{csvFile, "displayName: red", `displayName: ""`, "error csv-field-missing", "displayName"},
		{csvFile, "minKubeVersion: 1.30.0", "minKubeVersion: new", "error min-kube-version", "new"},
		{csvFile, "minKubeVersion", "miniKubeVersion", "warning unknown-field", "miniKube"},
		{csvFile, "olm.skipRange", "olm.skiprange", "error annotation-case", "skiprange"},
		{csvFile, "<1.1.0", "old", "error skip-range", "skipRange"},
		{csvFile, `"Red"}]`, `"Red"}`, "error examples-syntax", "alm-examples"},
		{csvFile, `"Red"}]`, `"Blue"}]`, "error example-not-provided", "alm-examples"},
		{csvFile, "supported: true", "supported: false", "error install-modes", "installModes"},
		{csvFile, "supported: false", "supported: true", "error install-modes", "installModes"},
		{csvFile, "type: MultiNamespace", "type: OwnNamespace", "error install-modes", "supported"},
		{csvFile, "registry.example/db:1", "registry.example/db@@1", "error related-image", "db@@1"},
		{csvFile, "registry.example/red:v1.1.0", "REPLACE ME", "warning container-image", "REPLACE"},
		{csvFile, "app: red-operator", "app: other", "error deployment", "selector"},
		{csvFile, "serviceAccountName: red-operator", "serviceAccountName: other", "warning service-account-missing", "other"},
		{csvFile, "deploymentName: red-operator", "deploymentName: other", "warning webhook", "other"},
		{csvFile, "      version: v1\n", "      version: v2\n", "error owned-crd-missing", "kind: Red"},
		{crdFile, "    kind: Red\n", "    kind: Other\n", "error crd-not-owned", "apiVersion"},
		{crdFile, "k8s.io/v1", "k8s.io/v1beta1", "error crd-v1beta1", "v1beta1"},
		{crdFile, "type: object", "type: thing", "error crd-invalid", "thing"},
		{crdFile, "", "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}}", "error several-objects", "---"},
		{"manifests/a.yaml", "", "{apiVersion: batch/v1, kind: Job, metadata: {name: j}}", "error kind-not-allowed", "Job"},
		{"manifests/a.yaml", "", "kind: Secret\nmetadata:\n  name: s\n  namespace: here", "error namespace-set", "here"},
		{"manifests/a.yaml", "", "kind: Secret\nmetadata:\n  name: s\n  labels: {a: b c}", "error metadata", "labels"},
		{"manifests/a.yaml", "", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: red-operator}}", "error service-account-clash", "red-operator"},
		{"manifests/README.md", "", "# Hello\nThere.", "error stray-file", ""},
		{csvFile, "The red operator.", base64.StdEncoding.EncodeToString(noise), "error size", "apiVersion"},
		{bundle.AnnotationsFile, "registry+v1", "plain", "error annotation", "plain"},
		{bundle.AnnotationsFile, "manifests/", "deploy/", "error annotation", "deploy/"},
		{bundle.AnnotationsFile, "channels.v1: stable", "channels.v1:", "error annotation", "channels"},
		{bundle.AnnotationsFile, "channels.v1: stable", "channels.v1: stable, fast", "warning annotation", "channels"},
		{bundle.DependenciesFile, "'>=1.0.0'", "newest", "error dependency", "olm.package"},
		{bundle.DependenciesFile, "olm.package", "olm.pkg", "error dependency", "olm.pkg"},
		{bundle.DependenciesFile, "> 0", "> >", "error dependency", "olm.constraint"},
	} {
		t.Run(test.finding, func(t *testing.T) {
			dir := sound(t)
			file := filepath.Join(dir, test.file)
			data, _ := os.ReadFile(file)
			text := string(data) + test.new
			if test.old != "" {
				text = strings.Replace(string(data), test.old, test.new, 1)
			}
			if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
			lines := append([]string{""}, strings.Split(text, "\n")...)
			found := findings(t, dir)
			if !slices.ContainsFunc(found, func(f validate.Finding) bool {
				return string(f.Severity)+" "+f.Rule == test.finding && f.File == file && f.Remedy != "" && strings.Contains(lines[f.Line], test.at)
			}) {
				t.Errorf("want it with a remedy at %q in %s, got %v", test.at, test.file, found)
			}
		})
	}
}
