package bench_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os/exec"
	"strings"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/catalog/registry/api"
	"operon.dev/operon/internal/testenv"
)

// stopwatch times a piece of work under a name.
type stopwatch func(name string, work func())

func (s stopwatch) commands(u *harness.User, commands ...string) {
	for _, command := range commands {
		name, arguments, _ := strings.Cut(command, " | ")
		s(name, func() { u.Operon(strings.Fields(name + " " + arguments)...) })
	}
}

// grow does the same work on an input of a size and on one a tenth of that. Use -benchtime 1x.
func grow(b *testing.B, size int, work func(u *harness.User, size int, timed stopwatch)) {
	for _, each := range []struct {
		name string
		size int
	}{{"small", size / 10}, {"large", size}} {
		b.Run(each.name, func(b *testing.B) {
			work(harness.NewUser(b), each.size, func(name string, work func()) {
				start := time.Now()
				work()
				b.ReportMetric(time.Since(start).Seconds(), "s:"+strings.ReplaceAll(name, " ", "_"))
			})
			b.ReportMetric(0, "ns/op")
		})
	}
}

func BenchmarkGrowthProject(b *testing.B) {
	grow(b, 30, func(u *harness.User, kinds int, timed stopwatch) {
		timed.commands(u, "init | --domain example.com --repo example.com/many --project-name many")
		for i := range kinds {
			timed.commands(u, fmt.Sprint("create api | --group many --version v1 --kind Kind", i))
		}
		u.Edit("api/v1/kind0_types.go", `json:"foo,`, `json:"bar,`)
		const image = " --image example.com/many:v1"
		timed.commands(u, "generate", "check", "generate bundle | --version 1.0.0"+image, "generate chart |"+image, "generate installer |"+image)
	})
}

func BenchmarkGrowthCRD(b *testing.B) {
	grow(b, 4<<20, func(u *harness.User, bytes int, timed stopwatch) {
		const bytesPerField = 160
		fields := map[string]apiextensionsv1.JSONSchemaProps{}
		for i := range bytes / bytesPerField {
			group := fmt.Sprint("group", i/100)
			if i%100 == 0 {
				fields[group] = apiextensionsv1.JSONSchemaProps{Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{}}
			}
			fields[group].Properties[fmt.Sprint("field", i)] = apiextensionsv1.JSONSchemaProps{Type: "string", Description: "Says what the setting of this name is for."}
		}
		crd := bundletest.NewCRD("example.com", "Wide", "v1")
		crd.Spec.Versions[0].Schema.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{
			Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"spec": {Type: "object", Properties: fields}},
		}
		bundletest.Write(u.T, bundletest.New(u.T, "wide", "1.0.0", bundletest.Owns(crd)), u.Path("old"))
		timed.commands(u, "generate bundle | --package wide --version 2.0.0 --input-dir old/manifests", "bundle validate | ./old", "bundle diff | ./old ./bundle",
			"bundle build | ./old --tag example.com/wide:v1", "scorecard | ./old --selector suite=basic", "catalog add | ./catalog ./old")
		timePages(u, timed, "./old", map[string]string{"console form": "catalog/local/preview/wide/apis/wides.v1.example.com"})
	})
}

func BenchmarkGrowthChart(b *testing.B) {
	grow(b, 200, func(u *harness.User, templates int, timed stopwatch) {
		chart := u.For(u.T)
		chart.Dir = u.T.TempDir()
		chart.Write("Chart.yaml", "{apiVersion: v2, name: many, version: 1.0.0}")
		chart.Write("templates/_helpers.tpl", `{{ define "name" }}{{ .Release.Name | trunc 40 }}{{ end }}`)
		var values strings.Builder
		for i := range templates {
			fmt.Fprintf(&values, "# Part %d.\npart%[1]d:\n  enabled: true\n  secret: false\n  labels: {}\n", i)
			chart.Write(fmt.Sprintf("templates/part%d.yaml", i), fmt.Sprintf(`{{ if .Values.part%d.enabled }}
apiVersion: v1
kind: {{ if .Values.part%[1]d.secret }}Secret{{ else }}ConfigMap{{ end }}
metadata:
  name: {{ include "name" . }}-%[1]d
  labels: {{ toJson .Values.part%[1]d.labels }}
{{ end }}`, i))
		}
		chart.Write("values.yaml", values.String())
		timed.commands(u, "init | --plugins helm --project-name many --group many --version v1 --kind Many --helm-chart "+chart.Dir, "generate", "check")
		u.Operon("build", "--tag", "example.com/many:v1")
		u.Write("helm-charts/many/templates/NOTES.txt", "Edited")
		timed.commands(u, "build | --tag example.com/many:v1", "up")
	})
}

// BenchmarkGrowthCatalog has ten packages of one channel each, so that it is the upgrade graphs that grow.
func BenchmarkGrowthCatalog(b *testing.B) {
	grow(b, 10_000, func(u *harness.User, bundles int, timed stopwatch) {
		b, channel, c := u.T.(*testing.B), "stable: 1.0.0", catalog.New()
		for i := 1; i < bundles/10; i++ {
			channel += fmt.Sprintf("; 1.%d.0 replaces=1.%d.0 range=<1.%[1]d.0", i, i-1)
		}
		for i := range 10 {
			c.Merge(catalogtest.Package(fmt.Sprint("p", i), channel))
		}
		for bundle := range c.Bundles() {
			bundle.Properties = append(bundle.Properties, catalog.NewProperty(catalog.TypeGVK, map[string]string{"group": bundle.Package, "version": "v1", "kind": "Thing"}))
		}
		u.Must(c.WriteDir(b.Context(), u.Path("catalog"), catalog.JSON))
		bundletest.Write(b, bundletest.New(b, "p0", "2.0.0", bundletest.Channels("stable")), u.Path("bundle"))
		timed.commands(u, "catalog validate | ./catalog", "catalog render | ./catalog", "catalog list | ./catalog p0", "catalog graph | ./catalog p0",
			"catalog filter | ./catalog p0 p1 --heads-only", "catalog build | ./catalog --data-only --tag example.com/catalog:v1",
			"catalog add | ./catalog ./bundle", "catalog remove | ./catalog p0@1.50.0")
		timePages(u, timed, "./catalog", map[string]string{"console catalog": "", "console package": "catalog/local/preview/p1"})
		timeCalls(b, timed, u.Path("catalog"))
	})
}

func timePages(u *harness.User, timed stopwatch, preview string, pages map[string]string) {
	console := u.Start("operon", "console", "--catalog", preview).Prints("token=")
	jar, _ := cookiejar.New(nil)
	get := func(address string) {
		response, err := (&http.Client{Jar: jar}).Get(address)
		u.Must(err)
		defer response.Body.Close()
		if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
			u.T.Fatalf("%s: %s, %v", address, response.Status, err)
		}
	}
	address := strings.TrimSpace(console.Stdout())
	get(address)
	base, _, _ := strings.Cut(address, "?")
	for name, page := range pages {
		timed(name, func() { get(base + page) })
	}
}

func timeCalls(b *testing.B, timed stopwatch, dir string) {
	var c api.RegistryClient
	timed("catalog serve", func() {
		c = startCatalogServer(b, func(args ...string) *exec.Cmd {
			return exec.Command(testenv.Program(b, "operon"), append([]string{"catalog"}, args...)...)
		}, dir).client
	})
	timed("ListBundles", func() { drain(b, c.ListBundles, &api.ListBundlesRequest{}) })
	timed("other gRPC calls", func() {
		ask(b, c.GetPackage, &api.GetPackageRequest{Name: "p1"})
		ask(b, c.GetBundle, &api.GetBundleRequest{PkgName: "p1", ChannelName: "stable", CsvName: "p1.v1.50.0"})
		ask(b, c.GetBundleForChannel, &api.GetBundleInChannelRequest{PkgName: "p1", ChannelName: "stable"})
		ask(b, c.GetBundleThatReplaces, &api.GetReplacementRequest{PkgName: "p1", ChannelName: "stable", CsvName: "p1.v1.50.0"})
		ask(b, c.GetDefaultBundleThatProvides, &api.GetDefaultProviderRequest{Group: "p1", Version: "v1", Kind: "Thing"})
		drain(b, c.GetChannelEntriesThatReplace, &api.GetAllReplacementsRequest{CsvName: "p1.v1.50.0"})
		drain(b, c.GetChannelEntriesThatProvide, &api.GetAllProvidersRequest{Group: "p1", Version: "v1", Kind: "Thing"})
		drain(b, c.GetLatestChannelEntriesThatProvide, &api.GetLatestProvidersRequest{Group: "p1", Version: "v1", Kind: "Thing"})
	})
}

func ask[In, Out, Option any](b *testing.B, call func(context.Context, *In, ...Option) (Out, error), request *In) {
	if _, err := call(b.Context(), request); err != nil {
		b.Fatal(err)
	}
}
