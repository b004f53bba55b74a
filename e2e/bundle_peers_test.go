//go:build peers

package e2e_test

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/testenv"
)

func TestOperatorSDKValidatesOurBundles(t *testing.T) {
	t.Parallel()
	sdk, u, ref := testenv.Tool(t, "operator-sdk"), harness.NewUser(t), imagetest.Start(t).Host+"/memcached-bundle:v1"
	u.CopyExample("memcached")
	u.Operon("generate", "bundle", "--version", "1.0.0", "--image", "registry.example/memcached:v1")
	u.Operon("bundle", "build", "bundle", "--tag", ref, "--push")
	u.Run(sdk, "bundle", "validate", "bundle")
	u.Run(testenv.Tool(t, "opm"), "alpha", "bundle", "unpack", ref, "--use-http", "--out", "unpacked")
	u.Run(sdk, "bundle", "validate", "unpacked")

	u.Operon("pkgman-to-bundle", testenv.Corpus(t, "operatorhub", "starboard-operator"))
	u.Run(sdk, "bundle", "validate", "bundles/bundle-0.10.3/bundle")
}

func TestOperatorSDKGeneratesTheSameBundle(t *testing.T) {
	t.Parallel()
	example, u := harness.NewUser(t), harness.NewUser(t)
	example.CopyExample("memcached")
	example.Operon("create", "webhook", "--group", "cache", "--version", "v1alpha1", "--kind", "Memcached", "--defaulting", "--programmatic-validation")
	p, err := project.Load(example.Dir)
	u.Must(err)
	loaded, err := config.Load(p, config.Options{Bundle: true, Image: "registry.example/memcached:v1"})
	u.Must(err)
	input, err := manifest.Marshal(append(append(loaded.Objects, loaded.Samples...), *loaded.Base)...)
	u.Must(err)
	u.Write("deploy/all.yaml", string(input))

	generated := func(program, dir string) map[string]any {
		u.Run(program, "generate", "bundle", "--package", p.Name, "--version", "1.0.0", "--input-dir", "deploy", "--output-dir", dir)
		b, err := bundle.ReadDir(u.Path(dir))
		u.Must(err)
		files := map[string]any{}
		for _, object := range b.Manifests() {
			files[object.Source.File[len(b.Origin.Location):]] = essentials(object.Object)
		}
		return files
	}
	if diff := cmp.Diff(generated(testenv.Tool(t, "operator-sdk"), "theirs"), generated("operon", "ours")); diff != "" {
		t.Error(diff)
	}
}

// essentials drops empty fields, and those that say when and by what a bundle was made.
func essentials(value any) any {
	fields, ok := value.(map[string]any)
	if !ok {
		return value
	}
	maps.DeleteFunc(fields, func(key string, value any) bool {
		inner, isMap := essentials(value).(map[string]any)
		return value == nil || value == "" || isMap && len(inner) == 0 || key == "createdAt" || key == bundle.CSVBuilderKey
	})
	return fields
}
