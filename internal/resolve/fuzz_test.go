package resolve_test

import (
	"encoding/json"
	"testing"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/resolve"
)

// Whatever a bundle requires, it gets either a plan or a reason, and its neighbour is installed.
func FuzzRequirements(f *testing.F) {
	const api = `{"group":"g","version":"v1","kind":"A"}`
	kinds := []string{catalog.TypeConstraint, catalog.TypePackageRequired, catalog.TypeGVKRequired, catalog.TypeLabelRequired}
	for kind, values := range [][]string{
		{
			`{"gvk":` + api + `}`, `{"failureMessage":"needs lib","package":{"packageName":"lib","versionRange":"1.x"}}`, `{"all":null}`, `[]`,
			nested("any", 2, `{"gvk":`+api+`},{"not":{"constraints":[]}}`), nested("not", 40, `{}`), rule(runaway),
			rule("properties.exists(p, p.type == 'olm.package' && semver_compare(p.value.version, '1.0.0') > 0)"),
		},
		{`{"packageName":"lib","versionRange":">=1.0.0 <2.0.0 || !3.0.0"}`, `{"packageName":"lib","versionRange":"1.0.0 || || 2.0.0"}`, `{"packageName":1}`},
		{api, `null`},
		{`{"label":"fast"}`},
	} {
		for _, value := range values {
			f.Add(uint8(kind), value)
		}
	}
	f.Fuzz(func(t *testing.T, kind uint8, value string) {
		if !json.Valid([]byte(value)) {
			return
		}
		w := newWorld(t).catalog("app 1.0.0", "calm 1.0.0", "lib 1.0.0 provides=A", "lib 2.0.0 replaces=1.0.0 label=fast")
		c := w.Sources[0].Catalog
		app := c.Package("app").Bundle("app.v1.0.0")
		app.Properties = append(app.Properties, catalog.NewProperty(kinds[int(kind)%len(kinds)], json.RawMessage(value)))
		w.Sources[0].Index = resolve.NewIndex(c)

		outcomes := resolve.Resolve(w.want("app", "calm").Problem)
		if (len(outcomes[0].Plan) == 0) == (outcomes[0].Err == nil) {
			t.Errorf("app: %q", describe(outcomes[0]))
		}
		if got := describe(outcomes[1]); got != "calm.v1.0.0" {
			t.Errorf("calm: %q", got)
		}
	})
}
