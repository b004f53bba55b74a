package resolve_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/resolve"
)

// world builds a problem from lines such as "red 2.0.0 replaces=1.0.0 provides=A needs=blue:>=1.0.0".
type world struct {
	t *testing.T
	resolve.Problem
}

func newWorld(t *testing.T) *world { return &world{t, resolve.Problem{Namespace: "here"}} }

func parseBundle(line string) (b *catalog.Bundle, entry catalog.Entry, channels []string) {
	words := strings.Fields(line)
	pkg, version := words[0], words[1]
	b = &catalog.Bundle{Name: pkg + ".v" + version, Package: pkg, Image: "registry.example/" + pkg}
	entry.Name, channels = b.Name, []string{"stable"}
	add := func(kind string, value any) { b.Properties = append(b.Properties, catalog.NewProperty(kind, value)) }
	add(catalog.TypePackage, catalog.PackageVersion{PackageName: pkg, Version: version})
	for _, word := range words[2:] {
		switch key, value, _ := strings.Cut(strings.ReplaceAll(word, "·", " "), "="); key {
		case "replaces":
			entry.Replaces = value
			if !strings.Contains(value, ".v") {
				entry.Replaces = pkg + ".v" + value
			}
		case "skips":
			entry.Skips = append(entry.Skips, pkg+".v"+value)
		case "skipRange":
			entry.SkipRange = value
		case "in":
			channels = strings.Split(value, ",")
		case "provides":
			add(catalog.TypeGVK, catalog.GVK{Group: "g", Version: "v1", Kind: value})
		case "uses":
			add(catalog.TypeGVKRequired, catalog.GVK{Group: "g", Version: "v1", Kind: value})
		case "needs":
			name, versions, _ := strings.Cut(value, ":")
			add(catalog.TypePackageRequired, catalog.PackageRange{PackageName: name, VersionRange: versions})
		case "label":
			add(catalog.TypeLabel, catalog.Label{Label: value})
		case "needsLabel":
			add(catalog.TypeLabelRequired, catalog.Label{Label: value})
		case "constraint":
			add(catalog.TypeConstraint, json.RawMessage(value))
		case "deprecated":
			add(catalog.TypeDeprecated, struct{}{})
		default:
			panic(word)
		}
	}
	return b, entry, channels
}

func newSource(namespace, name string, priority int, lines ...string) *resolve.Source {
	c := catalog.New()
	for _, line := range lines {
		b, entry, channels := parseBundle(line)
		c.Put(b)
		c.Package(b.Package).DefaultChannel = "stable"
		for _, channel := range channels {
			c.PutEntry(b.Package, channel, entry)
		}
	}
	return &resolve.Source{Namespace: namespace, Name: name, Priority: priority, Index: resolve.NewIndex(c)}
}

func (w *world) catalog(lines ...string) *world { return w.source("here", "main", 0, lines...) }

func (w *world) source(namespace, name string, priority int, lines ...string) *world {
	w.Sources = append(w.Sources, newSource(namespace, name, priority, lines...))
	return w
}

func (w *world) installed(lines ...string) *world {
	for _, line := range lines {
		b, _, _ := parseBundle(line)
		o, err := resolve.NewOperator(b.Name, b.Properties)
		if err != nil {
			w.t.Fatal(err)
		}
		w.Installed = append(w.Installed, o)
	}
	return w
}

// want adds requests on the first catalog, such as "red channel=fast version=1.x".
func (w *world) want(lines ...string) *world {
	for _, line := range lines {
		words := strings.Fields(line)
		r := resolve.Request{Name: "subscription " + words[0], Package: words[0], Source: w.Sources[0]}
		has := words[0]
		for _, word := range words[1:] {
			switch key, value, _ := strings.Cut(word, "="); key {
			case "channel":
				r.Channel = value
			case "start":
				r.Start = r.Package + ".v" + value
			case "has":
				has = value
			case "paused":
				r.Hold = "it is paused"
			case "exactly":
				r.Exactly = &resolve.Offer{Operator: r.Source.Operator(r.Package, r.Package+".v"+value), Source: r.Source}
			case "version":
				var err error
				if r.Versions, err = resolve.ParseRange(value); err != nil {
					w.t.Fatal(err)
				}
			default:
				w.t.Fatal(word)
			}
		}
		if i := slices.IndexFunc(w.Installed, func(o *resolve.Operator) bool { return o.Package == has }); i >= 0 {
			r.Installed = w.Installed[i]
		}
		w.Requests = append(w.Requests, r)
	}
	return w
}

func describe(o resolve.Outcome) string {
	var parts []string
	for _, c := range o.Plan {
		part := c.Name
		if c.Replaces != nil {
			part = c.Replaces.Name + ">" + part
		}
		if c.Source.Name != "main" {
			part += "@" + c.Source.Name
		}
		if c.Channel != "stable" && c.Channel != "" {
			part += "/" + c.Channel
		}
		parts = append(parts, part)
	}
	if o.Err != nil {
		parts = append(parts, "error: "+strings.TrimPrefix(o.Err.Error(), "constraints not satisfiable: "))
	}
	if o.Blocked != nil {
		parts = append(parts, "blocked")
	}
	return strings.Join(parts, " ")
}

// gives checks each request's outcome. One that ends in "…" need only start so.
func (w *world) gives(want ...string) {
	w.t.Helper()
	var got []string
	for i, outcome := range resolve.Resolve(w.Problem) {
		text := describe(outcome)
		if start, cut := strings.CutSuffix(want[i], "…"); cut && strings.HasPrefix(text, start) {
			text = want[i]
		}
		got = append(got, text)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("outcomes (-want +got):\n%s\n%q", diff, got)
	}
}

func TestChannels(t *testing.T) {
	chain := []string{"red 1.0.0", "red 1.1.0 replaces=1.0.0", "red 2.0.0 replaces=1.1.0"}
	with := func(lines ...string) *world { return newWorld(t).catalog(lines...) }

	with(chain...).want("red").gives("red.v2.0.0")
	with(chain...).want("red start=1.0.0").gives("red.v1.0.0")
	with(chain...).installed("red 1.0.0").want("red").gives("red.v1.0.0>red.v1.1.0")
	with(chain...).installed("red 2.0.0").want("red").gives("")
	with(chain...).installed("red 0.5.0").want("red").gives("")
	with(chain...).installed("red 1.0.0").want("red paused").gives("")

	// The graph orders a channel, not the versions.
	with("red 9.0.0", "red 1.0.0 replaces=9.0.0").want("red").gives("red.v1.0.0")
	with("red 1.0.0", "red 1.1.0 replaces=1.0.0", "red 2.0.0 replaces=1.1.0 skipRange=<2.0.0").installed("red 1.0.0").want("red").gives("red.v1.0.0>red.v2.0.0")
	with("red 1.0.0 skipRange=<9.0.0").installed("red 2.0.0").want("red").gives("")
	with("red 2.0.0 skipRange=nonsense").installed("red 1.0.0").want("red").gives("")

	skipping := []string{"red 1.0.0", "red 1.1.0 replaces=1.0.0", "red 1.2.0 replaces=1.0.0 skips=1.1.0"}
	with(skipping...).installed("red 1.1.0").want("red").gives("red.v1.1.0>red.v1.2.0")
	with(skipping...).want("red start=1.1.0").gives("red.v1.1.0")
	with(skipping...).want("red version=1.1.0").gives("red.v1.1.0")
	with(skipping...).installed("red 1.0.0").want("red version=1.1.0").gives("red.v1.0.0>red.v1.1.0")

	two := []string{"red 1.0.0", "red 2.0.0 in=alpha replaces=1.0.0"}
	with(two...).want("red").gives("red.v1.0.0")
	with(two...).want("red channel=alpha").gives("red.v2.0.0/alpha")
	with(two...).installed("red 1.0.0").want("red channel=stable").gives("")
	with("blue 1.0.0 replaces=red.v1.0.0").installed("red 1.0.0").want("blue has=red").gives("red.v1.0.0>blue.v1.0.0")

	with("red 1.0.0", "red 2.0.0 replaces=1.0.0 deprecated").want("red").gives("red.v1.0.0")
	with("red 1.0.0 deprecated").want("red").gives("error: bundle red.v1.0.0 is deprecated…")
	with("red 1.0.0", "red 2.0.0", "blue 1.0.0").want("red", "blue").gives("error: channel stable of package red in catalog here/main is broken: multiple channel heads…", "blue.v1.0.0")
	with().want("red").gives("error: no operators found from catalog here/main…")
	with(chain...).want("blue").gives("error: no operators found in package blue…")
	with(chain...).want("red channel=beta").gives("error: no operators found in channel beta of package red in catalog here/main, referenced by subscription red. Choose one of its channels: stable.")
	with(chain...).want("red start=3.0.0").gives("error: no operators found with name red.v3.0.0…")
	with(chain...).want("red", "red").gives("red.v2.0.0", "error: subscription red and subscription red both ask for package red…")
}

func TestPins(t *testing.T) {
	with := func() *world {
		return newWorld(t).catalog("red 1.0.0", "red 1.1.0 replaces=1.0.0", "red 1.2.0 replaces=1.1.0", "red 2.0.0 replaces=1.2.0 skipRange=<2.0.0")
	}
	with().want("red version=1.1.0").gives("red.v1.1.0")
	with().want("red version=v1.1.0").gives("red.v1.1.0")
	with().want("red version=1.x").gives("red.v1.2.0")
	with().want("red version=~1.1").gives("red.v1.1.0")
	with().installed("red 1.1.0").want("red version=1.1.0").gives("")
	with().installed("red 1.1.0").want("red version=^1").gives("red.v1.1.0>red.v1.2.0")
	// The way to a pin leads through versions outside it, but never past it.
	with().installed("red 1.0.0").want("red version=1.2.0").gives("red.v1.0.0>red.v1.1.0")
	with().want("red version=1.2.0 start=1.0.0").gives("red.v1.0.0")
	with().want("red version=1.0.0 start=2.0.0").gives("error: subscription red starts at red.v2.0.0…")
	with().want("red version=3").gives("error: no operators found with version 3 in package red in catalog here/main, referenced by subscription red. It has 2.0.0, 1.2.0, 1.1.0, 1.0.0.")
	with().installed("red 0.1.0").want("red version=1.1.0").gives("error: subscription red asks for version 1.1.0, but no upgrade leads there from red.v0.1.0…")
	with().installed("red 2.0.0").want("red version=1.1.0").gives("error: subscription red asks for version 1.1.0, but red.v2.0.0 is installed, and an operator never goes back by itself.…")
	with().installed("red 2.0.0").want("red version=1.1.0 exactly=1.1.0").gives("red.v2.0.0>red.v1.1.0")
	if _, err := resolve.ParseRange("latest"); err == nil {
		t.Error("ParseRange took a word for a range")
	}
}

func TestDependencyOrder(t *testing.T) {
	const app, provider = "app 1.0.0 uses=A", "lib 1.0.0 provides=A"
	newWorld(t).catalog(app, provider).source("here", "high", 9, provider).want("app").gives("lib.v1.0.0 app.v1.0.0")
	newWorld(t).catalog(app).source("here", "a", 0, provider).source("global", "z", 1, provider).want("app").gives("lib.v1.0.0@z app.v1.0.0")
	newWorld(t).catalog(app).source("global", "a", 0, provider).source("here", "z", 0, provider).want("app").gives("lib.v1.0.0@z app.v1.0.0")
	newWorld(t).catalog(app).source("here", "b", 0, provider).source("here", "a", 0, provider).want("app").gives("lib.v1.0.0@a app.v1.0.0")
	newWorld(t).catalog(app, "alib 1.0.0 provides=A in=alpha", provider).want("app").gives("lib.v1.0.0 app.v1.0.0")
	newWorld(t).catalog(app, "lib 2.0.0 provides=A in=beta", "lib 1.0.0 provides=A in=alpha").want("app").gives("lib.v1.0.0/alpha app.v1.0.0")
	newWorld(t).catalog(app, provider, "lib 2.0.0 replaces=1.0.0 provides=A", "lib 3.0.0 replaces=2.0.0").want("app").gives("lib.v2.0.0 app.v1.0.0")
	newWorld(t).catalog(app, provider).installed("other 1.0.0 provides=A").want("app").gives("app.v1.0.0")
	newWorld(t).catalog("app 1.0.0", "app 2.0.0 replaces=1.0.0 uses=A").want("app").gives("app.v1.0.0 blocked")
	newWorld(t).catalog("app 1.0.0 needsLabel=fast", "lib 1.0.0", "quick 1.0.0 label=fast").want("app").gives("quick.v1.0.0 app.v1.0.0")
	newWorld(t).catalog("a 1.0.0 needs=b:1.0.0", "b 1.0.0 needs=a:1.0.0").want("a").gives("b.v1.0.0 a.v1.0.0")
}

func TestConstraints(t *testing.T) {
	const (
		apiA = `{"gvk":{"group":"g","version":"v1","kind":"A"}}`
		apiB = `{"gvk":{"group":"g","version":"v1","kind":"B"}}`
		old  = `{"package":{"packageName":"one","versionRange":"<2.0.0"}}`
	)
	for constraint, want := range map[string]string{
		apiB: "two.v1.0.0 app.v1.0.0",
		old:  "one.v1.0.0 app.v1.0.0",
		`{"any":{"constraints":[` + apiB + `,` + apiA + `]}}`:                          "one.v2.0.0 app.v1.0.0",
		`{"all":{"constraints":[` + apiA + `,` + old + `]}}`:                           "one.v1.0.0 app.v1.0.0",
		`{"all":{"constraints":[` + apiA + `,{"not":{"constraints":[` + old + `]}}]}}`: "one.v2.0.0 app.v1.0.0",
		`{"all":{"constraints":[` + apiA + `,` + apiB + `]}}`:                          "error: app.v1.0.0 (subscription app) requires an operator that is all of (…",

		`{"cel":{"rule":"properties.exists(p,p.type=='olm.package'&&p.value.packageName=='one'&&semver_compare(p.value.version,'2.0.0')<0)"}}`: "one.v1.0.0 app.v1.0.0",

		`{"failureMessage":"get·a·licence","cel":{"rule":"properties[99].type=='x'"}}`: `error: app.v1.0.0 (subscription app) requires an operator that passes the rule properties[99].type=='x' ("get a licence").…`,
		`{"cel":{"rule":"1+1"}}`: "error: app.v1.0.0 (subscription app) has a requirement that cannot be read: CEL rule…",
		`{"typo":{}}`:            "error: app.v1.0.0 (subscription app) has a requirement that cannot be read…",
	} {
		newWorld(t).catalog("app 1.0.0 constraint="+constraint, "one 1.0.0 provides=A", "one 2.0.0 replaces=1.0.0 provides=A", "two 1.0.0 provides=B").want("app").gives(want)
	}
}

// runaway is a rule that would run for hours.
var runaway = strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(x,", 12) + "true" + strings.Repeat(")", 12)

func rule(text string) string { return `{"cel":{"rule":"` + text + `"}}` }

func nested(quantifier string, levels int, constraint string) string {
	return strings.Repeat(`{"`+quantifier+`":{"constraints":[`, levels) + constraint + strings.Repeat("]}}", levels)
}

func TestConstraintsPastTheLimitsAreRefused(t *testing.T) {
	const (
		api     = `{"gvk":{"group":"g","version":"v1","kind":"A"}}`
		refused = "error: app.v1.0.0 (subscription app) has a requirement that cannot be read: "
		costly  = refused + "CEL rule costs more than the limit of 50000…"
		deep    = refused + "olm.constraint nests all, any and not more than 32 levels deep. The bundle's author must mend it."
	)
	for _, test := range []struct{ name, constraint, want string }{
		{"a runaway rule", rule(runaway), costly},
		{"the same under not", nested("not", 1, rule(runaway)), costly},
		{"nested scans", rule(strings.Repeat("properties.all(p,", 12) + "true" + strings.Repeat(")", 12)), costly},
		{"a rule that runs away on some bundles", rule("properties.exists(p,p.type=='olm.label')&&" + runaway), "error: app.v1.0.0 (subscription app) requires an operator that passes…"},
		{"the deepest nesting", nested("all", 32, api), "lib.v1.0.0 app.v1.0.0"},
		{"all", nested("all", 33, api), deep},
		{"any", nested("any", 33, api), deep},
		{"not", nested("not", 3000, api), deep},
		{"size", `{"failureMessage":"` + strings.Repeat("x", 128<<10) + `"}`, refused + "olm.constraint: olm.constraint value is greater than max constraint size…"},
	} {
		t.Run(test.name, func(t *testing.T) {
			newWorld(t).catalog("app 1.0.0 constraint="+test.constraint, "lib 1.0.0 provides=A label=fast", "calm 1.0.0").want("app", "calm").gives(test.want, "calm.v1.0.0")
		})
	}
}

func TestNeighbours(t *testing.T) {
	libs := []string{"lib 1.0.0", "lib 2.0.0 replaces=1.0.0"}
	with := func(lines ...string) *world { return newWorld(t).catalog(append(lines, libs...)...) }

	with("app 1.0.0 uses=A").want("app", "lib").gives("error: app.v1.0.0 (subscription app) requires…", "lib.v2.0.0")
	with("app 1.0.0 needs=lib:<2.0.0").want("lib", "app").gives("lib.v1.0.0 blocked", "lib.v1.0.0 app.v1.0.0")
	with("app 1.0.0 needs=lib:<2.0.0").installed("app 1.0.0 needs=lib:<2.0.0", "lib 1.0.0").want("app", "lib").gives("", "blocked")
	with("app 2.0.0 replaces=1.0.0 needs=lib:>=1.0.0").installed("app 1.0.0 needs=lib:>=1.0.0", "lib 1.0.0").want("app", "lib").
		gives("app.v1.0.0>app.v2.0.0", "lib.v1.0.0>lib.v2.0.0")
	with("app 2.0.0 replaces=1.0.0 needs=lib:2.0.0").installed("app 1.0.0 needs=lib:1.0.0", "lib 1.0.0").want("app", "lib").
		gives("lib.v1.0.0>lib.v2.0.0 app.v1.0.0>app.v2.0.0", "app.v1.0.0>app.v2.0.0 lib.v1.0.0>lib.v2.0.0")

	// An API moves from one operator to another while a third uses it.
	with("a 2.0.0 replaces=1.0.0", "b 2.0.0 replaces=1.0.0 provides=A").installed("a 1.0.0 provides=A", "b 1.0.0", "user 1.0.0 uses=A").want("a", "b").
		gives("b.v1.0.0>b.v2.0.0 a.v1.0.0>a.v2.0.0", "a.v1.0.0>a.v2.0.0 b.v1.0.0>b.v2.0.0")

	// A lost dependency comes back, and one that cannot troubles nobody else.
	with("app 1.0.0 needs=lib:1.0.0").installed("app 1.0.0 needs=lib:1.0.0").want("app").gives("lib.v1.0.0")
	with("app 1.0.0 uses=A").installed("app 1.0.0 uses=A", "x 1.0.0 provides=B uses=C", "y 1.0.0 provides=B").want("app", "lib").gives("error: app.v1.0.0…", "lib.v2.0.0")
}

func TestExplanations(t *testing.T) {
	with := func(lines ...string) *world {
		return newWorld(t).catalog(append(lines, "lib 1.0.0 provides=A", "lib 2.0.0 replaces=1.0.0 provides=A")...)
	}
	with("app 1.0.0 needs=mid:1.0.0", "mid 1.0.0 needs=lib:>=3.0.0").want("app").gives(
		"error: app.v1.0.0 (subscription app) requires an operator of package mid at version 1.0.0. mid.v1.0.0 requires an operator of package lib at version >=3.0.0. " +
			"None is installed in the namespace, and no catalog offers one; the catalogs list 2.0.0, 1.0.0. Add a catalog that has one.")
	with("app 1.0.0 needs=lib:2.0.0").installed("lib 1.0.0").want("lib version=1.0.0", "app").gives("",
		"error: app.v1.0.0 (subscription app) requires an operator of package lib at version 2.0.0. lib.v2.0.0 would do, but not lib.v1.0.0, and a namespace holds one version of a package. "+
			"Change subscription lib, which holds it at version 1.0.0.")
	with().installed("hand 1.0.0 provides=A").want("lib").gives(
		"error: lib.v2.0.0 and hand.v1.0.0 both provide the API g/v1 A, which only one operator of a namespace may. hand.v1.0.0 exists and is not referenced by a subscription, so it cannot change. " +
			"No other version that subscription lib allows fits either. Subscribe to its package, or uninstall it.")

	w := with().installed("lib 1.0.0", "app 1.0.0 needs=lib:1.0.0").want("lib")
	want := "constraints not satisfiable: app.v1.0.0 requires an operator of package lib at version 1.0.0. lib.v1.0.0 would do, but not lib.v2.0.0, and a namespace holds one version of a package. " +
		"Upgrade or uninstall the operator that requires it."
	if got := fmt.Sprint(resolve.Resolve(w.Problem)[0].Blocked); got != want {
		t.Errorf("blocked upgrade:\n%s\nwant\n%s", got, want)
	}
}

// Plain backtracking would try 3^200 combinations of the others before it gave up on the last request.
func TestUnrelatedRequestsDoNotMultiplyTheSearch(t *testing.T) {
	lines := []string{"last 1.0.0 uses=Nothing"}
	var requests, want []string
	for i := range 200 {
		pkg := fmt.Sprint("p", i)
		lines = append(lines, pkg+" 1.0.0", pkg+" 2.0.0 replaces=1.0.0", pkg+" 3.0.0 replaces=2.0.0")
		requests, want = append(requests, pkg), append(want, pkg+".v3.0.0")
	}
	newWorld(t).catalog(lines...).want(append(requests, "last")...).gives(append(want, "error: last.v1.0.0…")...)
}

func TestAHopelessSearchEnds(t *testing.T) {
	// Twelve pigeons, eleven holes.
	app := "app 1.0.0"
	var lines []string
	for pigeon := range 12 {
		app += fmt.Sprintf(" needs=p%d:>0.0.0", pigeon)
		for hole := 1; hole <= 11; hole++ {
			lines = append(lines, fmt.Sprintf("p%d %d.0.0 replaces=%d.0.0 provides=H%d", pigeon, hole, hole-1, hole))
		}
	}
	newWorld(t).catalog(append(lines, app, "calm 1.0.0")...).want("app", "calm").gives("error: "+resolve.ErrTooComplex.Error(), "calm.v1.0.0")
}
