package scorecard

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
)

func TestBuiltInTests(t *testing.T) {
	type schema = apiextensionsv1.JSONSchemaProps
	crd := bundletest.NewCRD("example.com", "Red", "v1")
	crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties = map[string]schema{
		"spec":   {Type: "object", Properties: map[string]schema{"a": {Type: "object"}, "ab": {Type: "string"}}},
		"status": {Type: "object", Properties: map[string]schema{"ok": {Type: "boolean"}}},
	}
	const red = `"apiVersion": "example.com/v1", "kind": "Red"`
	for _, test := range []struct {
		example     string
		noResources bool
		failing     []string
	}{
		{example: red + `, "spec": {"a": {}}`},
		{example: red + `, "spec": {}`, noResources: true, failing: []string{"olm-crds-have-resources"}},
		{example: red, failing: []string{"olm-spec-descriptors"}},
		{example: red + `, "spec": {"ab": "x"}`, failing: []string{"olm-spec-descriptors"}},
		{example: red + `, "spec": {"z": 1}`, failing: []string{"olm-crds-have-validation", "olm-spec-descriptors"}},
		{example: red + `, "spec": {}, "status": {"ok": true}`, failing: []string{"olm-status-descriptors"}},
		{example: `"kind": "Other"`, failing: []string{"olm-bundle-validation", "olm-spec-descriptors", "olm-status-descriptors"}},
		{example: `oops`, failing: []string{"basic-check-spec", "olm-bundle-validation", "olm-crds-have-validation", "olm-spec-descriptors", "olm-status-descriptors"}},
	} {
		b := bundletest.New(t, "red", "1.0.0", bundletest.Owns(crd), bundletest.Annotation(bundle.ExamplesKey, "[{"+test.example+"}]"),
			bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) {
				owned := &csv.Spec.CustomResourceDefinitions.Owned[0]
				owned.SpecDescriptors = []v1alpha1.SpecDescriptor{{Path: "a.b"}}
				if !test.noResources {
					owned.Resources = []v1alpha1.APIResourceReference{{Kind: "Pod", Version: "v1"}}
				}
			}))
		list, err := Run(t.Context(), b, defaultConfig(), Options{})
		if err != nil {
			t.Fatal(err)
		}
		var failing []string
		for _, item := range list.Items {
			if result := item.Status.Results[0]; result.State != v1alpha3.PassState && len(result.Errors) > 0 {
				failing = append(failing, result.Name)
			}
		}
		if !slices.Equal(failing, test.failing) || Failed(list) != len(failing) {
			t.Errorf("with {%s} these fail: %v, want %v", test.example, failing, test.failing)
		}
	}
}

func TestOutputStaysInItsDirectory(t *testing.T) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, header := range []*tar.Header{{Name: "./link", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "./link/kept"}, {Name: "../../outside"}} {
		if err := w.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	if err := saveOutput(&archive, filepath.Join(dir, "out"), "suite"); err == nil {
		t.Error("a path that leaves the directory was accepted")
	}
	if _, err := os.Stat(filepath.Join(dir, "out", "suite", "link", "kept")); err != nil {
		t.Error(err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("beside the directory there is now %v", entries)
	}
}
