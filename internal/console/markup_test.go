package console_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/console/browsertest"
)

func TestMarkupInACatalogShowsAsText(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the browser loaded %s", r.URL) }))
	t.Cleanup(elsewhere.Close)
	used := map[string]string{}
	markup := func(field string) string {
		used[field] = fmt.Sprintf(`"'><img id=injected src=/%s onerror=alert(1)>`, field)
		return used[field]
	}
	icon := `<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"><script>alert(1)</script><image href="` + elsewhere.URL + `/in-icon"/></svg>`
	addition, err := catalog.Describe(cacheBundle(t, "red", "example.com", "1.0.0",
		bundletest.Channels(markup("channel")),
		bundletest.Annotation("description", markup("summary")), bundletest.Annotation("categories", markup("category")),
		bundletest.Annotation("capabilities", markup("capability")),
		bundletest.CSV(func(csv *v1alpha1.ClusterServiceVersion) {
			s := &csv.Spec
			s.DisplayName, s.Provider.Name, s.Maturity, s.MinKubeVersion = markup("name"), markup("provider"), markup("maturity"), markup("kube")
			s.Keywords, s.Maintainers = []string{markup("keyword")}, []v1alpha1.Maintainer{{Name: markup("maintainer"), Email: markup("email")}}
			s.Links = []v1alpha1.AppLink{{Name: markup("link"), URL: "javascript:alert(1)"}, {Name: "site", URL: markup("url")}}
			s.Icon = []v1alpha1.Icon{{MediaType: "image/svg+xml", Data: base64.StdEncoding.EncodeToString([]byte(icon))}}
			s.Description = "**Bold** " + markup("inline") + "\n\n<script>alert(1)</script>\n\n![picture](" + elsewhere.URL + "/picture) " +
				"[click](javascript:alert(1)) [click](jav&#97;script:alert(1)) <javascript:alert(1)> [inside](./operators) ![](data:text/html,x)"
			api := &s.CustomResourceDefinitions.Owned[0]
			api.DisplayName, api.Description = markup("api"), markup("apiDescription")
			api.SpecDescriptors = []v1alpha1.SpecDescriptor{{Path: "size", DisplayName: markup("label"), Description: markup("help")}}
			s.CustomResourceDefinitions.Required = []v1alpha1.CRDDescription{{Name: "blues.example.com", Kind: "Blue", Version: "v1", DisplayName: markup("required")}}
		})), "")
	must(t, err)
	c := catalog.New()
	_, err = c.Add(addition)
	must(t, err)
	c.Put(&catalog.Deprecations{Package: "red", Entries: []catalog.Deprecation{
		{Reference: catalog.Reference{Schema: catalog.SchemaPackage}, Message: markup("packageDeprecation")},
		{Reference: catalog.Reference{Schema: catalog.SchemaChannel, Name: used["channel"]}, Message: markup("channelDeprecation")},
		{Reference: catalog.Reference{Schema: catalog.SchemaBundle, Name: "red.v1.0.0"}, Message: markup("bundleDeprecation")},
	}})
	dir := t.TempDir()
	must(t, c.WriteDir(t.Context(), dir, catalog.JSON))

	b := browsertest.Open(t, preview(t, dir).URL())
	b.Finds("a.tile")
	var shown string
	for _, page := range []string{"", "catalog/local/preview/red/apis/caches.v1.example.com", "catalog/local/preview/red"} {
		b.Go(page)
		text, err := browsertest.Evaluate[string](b, "document.body.textContent")
		must(t, err)
		shown += text
		live, err := browsertest.Evaluate[[]string](b, `[...document.querySelectorAll('#injected, main script, .prose img, a[href^=javascript i], .prose a:not([href^=http])')].map(e => e.outerHTML)`)
		if must(t, err); len(live) > 0 {
			t.Errorf("page %q has %q", page, live)
		}
	}
	b.Sees("<script>alert(1)</script>")
	b.Finds(".prose strong")
	for field, text := range used {
		if !strings.Contains(shown, text) {
			t.Errorf("no page shows the markup in the field %s as text", field)
		}
	}
}
