// Package bundletest builds small, valid bundles for tests.
//
//	b := bundletest.New(t, "red", "1.1.0", bundletest.Replaces("1.0.0"), bundletest.CRD("example.com", "Red", "v1"))
package bundletest

import (
	"testing"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/lib/version"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/manifest"
)

// Option changes a bundle that is being built. It may edit b.CSV directly.
type Option func(t testing.TB, b *bundle.Bundle)

// New returns the bundle <pkg>.v<version> in channel "stable", which is also its default. It supports every install
// mode and has one Deployment and service account, both named <pkg>-operator, whose container "manager" has the image
// registry.example/<pkg>:v<version>. Options apply in order.
func New(t testing.TB, pkg, version string, options ...Option) *bundle.Bundle {
	t.Helper()
	b := &bundle.Bundle{Package: pkg, Channels: []string{"stable"}, DefaultChannel: "stable", CSV: newCSV(t, pkg, version)}
	for _, option := range options {
		option(t, b)
	}
	raw, err := manifest.From(b.CSV)
	check(t, err)
	check(t, b.SetCSV(raw))
	return b
}

// Dir writes a bundle to a new temporary directory, and returns that.
func Dir(t testing.TB, b *bundle.Bundle) string {
	t.Helper()
	dir := t.TempDir()
	Write(t, b, dir)
	return dir
}

// Write writes a bundle's files below dir.
func Write(t testing.TB, b *bundle.Bundle, dir string) {
	t.Helper()
	files, err := b.Files()
	check(t, err)
	_, err = atomicfs.WriteFiles(dir, files)
	check(t, err)
}

func operatorName(pkg string) string { return pkg + "-operator" }

func newCSV(t testing.TB, pkg, number string) *v1alpha1.ClusterServiceVersion {
	t.Helper()
	parsed, err := semver.Parse(number)
	check(t, err)
	name := operatorName(pkg)
	deployment := appsv1.DeploymentSpec{
		Replicas: new(int32(1)),
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
			Spec: corev1.PodSpec{
				ServiceAccountName: name,
				Containers:         []corev1.Container{{Name: "manager", Image: "registry.example/" + pkg + ":v" + number}},
			},
		},
	}
	return &v1alpha1.ClusterServiceVersion{
		APIVersion: v1alpha1.ClusterServiceVersionAPIVersion, Kind: bundle.CSVKind,
		Name: pkg + ".v" + number, Annotations: map[string]string{"capabilities": "Basic Install"},
		Spec: v1alpha1.ClusterServiceVersionSpec{
			DisplayName:  pkg,
			Description:  "The " + pkg + " operator.",
			Provider:     v1alpha1.AppLink{Name: "Example"},
			Version:      version.OperatorVersion{Version: parsed},
			InstallModes: installModes(allModes),
			InstallStrategy: v1alpha1.NamedInstallStrategy{
				StrategyName: v1alpha1.InstallStrategyNameDeployment,
				StrategySpec: v1alpha1.StrategyDetailsDeployment{
					DeploymentSpecs: []v1alpha1.StrategyDeploymentSpec{{Name: name, Spec: deployment}},
				},
			},
		},
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("build a test bundle: %v", err)
	}
}
