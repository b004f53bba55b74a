package catalogsource

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/util/version"
)

const templateAnnotation = "olm.catalogImageTemplate"

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// template is a catalog's image template, filled in.
type template struct {
	// image is empty while placeholders are unknown.
	image   string
	filled  string
	unknown []string
}

// template returns nil for a catalog that has none.
func (r *reconciler) template(object *v1alpha1.CatalogSource) (*template, error) {
	text := object.Annotations[templateAnnotation]
	if text == "" {
		return nil, nil
	}
	info, err := r.server.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("ask for the cluster's version: %w", err)
	}
	kube, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's version: %w", err)
	}
	return fill(text, kube), nil
}

func fill(text string, kube *version.Version) *template {
	t := &template{filled: strings.NewReplacer(
		"{kube_major_version}", fmt.Sprint(kube.Major()),
		"{kube_minor_version}", fmt.Sprint(kube.Minor()),
		"{kube_patch_version}", fmt.Sprint(kube.Patch()),
	).Replace(text)}
	if t.unknown = placeholder.FindAllString(t.filled, -1); len(t.unknown) == 0 {
		t.image = t.filled
	}
	return t
}
