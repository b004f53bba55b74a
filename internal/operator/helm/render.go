package helm

import (
	"context"
	"fmt"
	"maps"
	"path"
	"strings"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// enabledChart returns the chart with just the subcharts that the values turn on.
func (j *job) enabledChart() (*chart.Chart, error) {
	c := copyChart(j.chart)
	return c, chartutil.ProcessDependencies(c, runtime.DeepCopyJSON(j.values))
}

// copyChart copies all that ProcessDependencies changes.
func copyChart(original *chart.Chart) *chart.Chart {
	c, metadata := *original, *original.Metadata
	c.Metadata, c.Values, metadata.Dependencies = &metadata, maps.Clone(c.Values), nil
	for _, dependency := range original.Metadata.Dependencies {
		metadata.Dependencies = append(metadata.Dependencies, new(*dependency))
	}
	c.SetDependencies()
	for _, sub := range original.Dependencies() {
		c.AddDependency(copyChart(sub))
	}
	return &c
}

// render returns a revision of the release. Its templates' clock is ahead by skew.
func (j *job) render(ctx context.Context, c *chart.Chart, revision int, install bool, skew time.Duration) (*release.Release, error) {
	capabilities, err := j.capabilities()
	if err != nil {
		return nil, err
	}
	if wanted := c.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		return nil, fmt.Errorf("the chart needs Kubernetes %s, and this is %s", wanted, capabilities.KubeVersion.Version)
	}
	options := common.ReleaseOptions{Name: j.name, Namespace: j.namespace, Revision: revision, IsInstall: install, IsUpgrade: !install}
	values, err := commonutil.ToRenderValues(c, runtime.DeepCopyJSON(j.values), options, capabilities)
	if err != nil {
		return nil, err
	}
	files, err := engine.Engine{CustomTemplateFuncs: template.FuncMap{
		"now": func() time.Time { return time.Now().Add(skew) },
		"lookup": func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			return j.lookup(ctx, schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name)
		},
	}}.RenderWithContext(ctx, c, values)
	if err != nil {
		return nil, err
	}
	r := &release.Release{
		Name: j.name, Namespace: j.namespace, Version: revision, Chart: c, Config: j.values,
		Info: &release.Info{Notes: files[path.Join(c.Name(), "templates", "NOTES.txt")]}, ApplyMethod: string(release.ApplyMethodClientSideApply),
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	var text strings.Builder
	for _, m := range manifests {
		fmt.Fprintf(&text, "---\n# Source: %s\n%s\n", m.Name, m.Content)
	}
	r.Hooks, r.Manifest, j.rendered = hooks, text.String(), true
	return r, err
}

// lookup is Helm's function of that name, within what the resource may reach.
func (j *job) lookup(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (map[string]any, error) {
	mapping, err := j.mapping(kind)
	if meta.IsNoMatchError(err) {
		return map[string]any{}, nil
	} else if err != nil {
		return nil, err
	}
	if clusterScoped(mapping) {
		namespace = ""
	}
	if err := j.mayLookUp(mapping, namespace); err != nil {
		return nil, err
	}
	var found runtime.Unstructured
	if name == "" {
		found, err = j.client(mapping, namespace).List(ctx, metav1.ListOptions{})
	} else {
		found, err = j.client(mapping, namespace).Get(ctx, name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return map[string]any{}, nil
	} else if err != nil {
		return nil, err
	}
	j.secrets.learn(found.UnstructuredContent())
	return found.UnstructuredContent(), nil
}
