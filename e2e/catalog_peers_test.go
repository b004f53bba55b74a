//go:build peers

package e2e_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/testenv"
)

func TestOpmValidatesAndServesOurCatalogs(t *testing.T) {
	t.Parallel()
	opm, u, host := testenv.Tool(t, "opm"), harness.NewUser(t), imagetest.Start(t).Host
	for _, format := range []string{"json", "yaml"} {
		for _, version := range []string{"1.2.0", "1.0.0", "1.1.0", "2.0.0"} {
			u.Operon("catalog", "add", format, "--format", format, pushTestBundle(u, host, "red", version, bundletest.CRD("example.com", "Red", "v1")))
		}
		u.Operon("catalog", "add", format, bundletest.Dir(t, bundletest.New(t, "blue", "1.0.0", bundletest.RequiresPackage("red", ">=1.0.0"))))
		u.Operon("catalog", "remove", format, "red@1.1.0")
		u.Run(opm, "validate", format)
	}
	u.Operon("catalog", "filter", testenv.Corpus(t, "reference", "catalog-meta"), "etcd@<0.9.4", "jaeger@!=1.17.0", "--output-dir", "filtered")
	u.Run(opm, "validate", "filtered")
	u.Operon("catalog", "migrate", testenv.Corpus(t, "operatorhub", "etcd"), "from-package-manifests")
	u.Run(opm, "validate", "from-package-manifests")

	free, err := net.Listen("tcp", "127.0.0.1:0")
	u.Must(err)
	u.Must(free.Close())
	u.Start(opm, "serve", "json", "--pprof-addr=", "-t", "log", "--port", fmt.Sprint(free.Addr().(*net.TCPAddr).Port)).Prints("serving registry")
	_, ours := startServing(u, "operon", "catalog", "serve", "json")
	var answers []string
	for _, address := range []string{free.Addr().String(), ours} {
		testenv.Eventually(t, func() error {
			c, err := registry.ReadAddress(t.Context(), address)
			if err == nil {
				answers = append(answers, catalogtest.Text(t, c, catalog.YAML))
			}
			return err
		})
	}
	if diff := cmp.Diff(answers[0], answers[1]); diff != "" || !strings.Contains(answers[0], "red.v2.0.0") {
		t.Errorf("opm's server and ours: %s", diff)
	}
}

func TestOpmRendersImagesAndTemplatesAlike(t *testing.T) {
	t.Parallel()
	opm, u, host := testenv.Tool(t, "opm"), harness.NewUser(t), imagetest.Start(t).Host
	u.Env = append(u.Env, "XDG_CONFIG_HOME="+u.Path(".config"))
	u.Write(".config/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	var images, tier []string
	for _, version := range []string{"1.0.0", "1.0.1", "1.1.0", "1.1.1", "1.2.0", "2.0.0", "2.0.1"} {
		ref := pushTestBundle(u, host, "red", version, bundletest.CRD("example.com", "Red", "v1"), bundletest.RequiresPackage("blue", ">=1.0.0"))
		images, tier = append(images, ref), append(tier, "{image: '"+ref+"'}")
	}
	u.Write("semver.yaml", "schema: olm.semver\ngenerateMajorChannels: true\ngenerateMinorChannels: true\n"+
		"candidate: {bundles: ["+strings.Join(tier, ", ")+"]}\nstable: {bundles: ["+strings.Join(tier[1:5], ", ")+"]}\n")
	u.Operon("catalog", "add", "catalog", images[0], images[2], images[4])
	u.Write("basic.json", u.Operon("catalog", "alpha", "convert-template", "basic", "catalog"))
	u.Write("substitutes.json", strings.Replace(u.Operon("catalog", "alpha", "convert-template", "substitutes", "catalog"),
		`"substitutions": []`, `"substitutions": [{"name": "`+images[3]+`", "base": "red.v1.1.0"}]`, 1))
	u.Operon("catalog", "build", "catalog", "--tag", host+"/catalog:v1", "--push")
	for _, args := range [][]string{
		{"render", images[0], "--migrate"}, {"render", host + "/catalog:v1"},
		{"alpha", "render-template", "semver.yaml"}, {"alpha", "render-template", "basic", "basic.json"}, {"alpha", "render-template", "substitutes.json"},
	} {
		args = append(args, "--use-http", "-o", "yaml")
		if diff := cmp.Diff(u.Run(opm, args...), u.Operon(append([]string{"catalog"}, args...)...)); diff != "" {
			t.Errorf("%s: %s", args, diff)
		}
	}
}
