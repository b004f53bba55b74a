package suites_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/bundle/validate/suites"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
)

func run(t *testing.T, b *bundle.Bundle, selector string, values map[string]string) (all validate.Findings) {
	t.Helper()
	selected, err := suites.Select(selector, values, image.NewClient(image.Options{}))
	if err != nil {
		t.Fatal(err)
	}
	for _, suite := range selected {
		findings, err := suite(t.Context(), b)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, findings...)
	}
	return all
}

func expect(t *testing.T, findings validate.Findings, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(findings), text) {
			t.Errorf("%q is not among %v", text, findings)
		}
	}
}

func TestOperatorFrameworkSuiteTakesOptions(t *testing.T) {
	b := bundletest.New(t, "red", "1.0.0", bundletest.Annotation("categories", "Magic"),
		bundletest.YAML("{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: budget}}"))
	findings := run(t, b, "suite=operatorframework", nil)
	expect(t, findings.Of(validate.Error), "Magic")
	expect(t, findings.Of(validate.Warning), "removed in v1.25", "resource requests")
	expect(t, run(t, b, "name=alpha-deprecated-apis", map[string]string{"k8s-version": "1.25"}).Of(validate.Error), "removed in v1.25")
}

func TestMultiarchComparesLabelsWithImages(t *testing.T) {
	var images []v1.Image
	for _, architecture := range []string{"amd64", "arm64"} {
		img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture})
		if err != nil {
			t.Fatal(err)
		}
		images = append(images, img)
	}
	index, err := image.Index(images...)
	if err != nil {
		t.Fatal(err)
	}
	host := imagetest.Start(t).Host
	if _, err := image.NewClient(image.Options{}).Push(t.Context(), host+"/red:1", index); err != nil {
		t.Fatal(err)
	}
	b := bundletest.New(t, "red", "1.0.0", bundletest.Image(host+"/red:1"), bundletest.RelatedImage("db", host+"/absent:1"),
		bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) {
			csv.Labels = map[string]string{"operatorframework.io/arch.amd64": "supported", "operatorframework.io/arch.s390x": "supported"}
		}))
	findings := run(t, b, "name=multiarch", nil)
	expect(t, findings.Of(validate.Error), "claims linux/s390x, which "+host+"/red:1 lacks")
	expect(t, findings.Of(validate.Warning), "also runs on linux/arm64", "/absent:1 are not checked", "node affinity")
}
