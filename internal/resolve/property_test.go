package resolve_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/resolve"
	"operon.dev/operon/internal/testenv"
)

var (
	packages = []string{"a", "b", "c", "d"}
	apis     = []string{"X", "Y", "Z"}
)

const versions = 3

// state gives each package's installed version, or 0.
type state [4]int

// universe is a catalog in which each package is a chain of three versions, with its own idea of what is sound.
type universe struct {
	source *resolve.Source
	lines  []string
}

func drawUniverse(t *rapid.T) universe {
	var u universe
	for _, pkg := range packages {
		for version := 1; version <= versions; version++ {
			line := fmt.Sprintf("%s %d.0.0 replaces=%d.0.0", pkg, version, version-1)
			for range rapid.IntRange(0, 2).Draw(t, "properties") {
				switch api := rapid.SampledFrom(apis).Draw(t, "api"); rapid.IntRange(0, 3).Draw(t, "kind") {
				case 0:
					line += " provides=" + api
				case 1:
					line += " uses=" + api
				case 2:
					line += fmt.Sprintf(" needs=%s:%s%d.0.0", rapid.SampledFrom(packages).Draw(t, "package"),
						rapid.SampledFrom([]string{"", ">=", "<="}).Draw(t, "comparison"), rapid.IntRange(1, versions).Draw(t, "version"))
				default:
					line += " skipRange=<" + fmt.Sprint(version) + ".0.0"
				}
			}
			u.lines = append(u.lines, line)
		}
	}
	u.source = newSource("here", "main", 0, u.lines...)
	return u
}

func (u universe) operator(pkg, version int) *resolve.Operator {
	return u.source.Operator(packages[pkg], fmt.Sprintf("%s.v%d.0.0", packages[pkg], version))
}

func (u universe) sound(s state) bool {
	providers := map[catalog.GVK]int{}
	var operators []*resolve.Operator
	for pkg, version := range s {
		if version > 0 {
			operators = append(operators, u.operator(pkg, version))
			for _, api := range u.operator(pkg, version).Provides {
				if other, taken := providers[api]; taken && other != pkg {
					return false
				}
				providers[api] = pkg
			}
		}
	}
	for _, o := range operators {
		for _, api := range o.RequiredAPIs {
			if _, ok := providers[api]; !ok {
				return false
			}
		}
		for _, need := range o.RequiredPackages {
			inRange, _ := catalog.ParseRange(need.VersionRange)
			if !slices.ContainsFunc(operators, func(o *resolve.Operator) bool { return o.Package == need.PackageName && inRange(o.Version) }) {
				return false
			}
		}
	}
	return true
}

func (u universe) soundStates() (sound []state) {
	const n = versions + 1
	for i := range n * n * n * n {
		if s := (state{i % n, i / n % n, i / n / n % n, i / n / n / n}); u.sound(s) {
			sound = append(sound, s)
		}
	}
	return sound
}

// reachable reports whether a package may go from one version to another in a step.
func (u universe) reachable(pkg, from, to int, requested bool) bool {
	if from == 0 || from == to {
		return true
	}
	return requested && to > from && (to == from+1 || u.source.Catalog.Package(packages[pkg]).Channel("stable").Entry(u.operator(pkg, to).Name).SkipRange != "")
}

func (s state) after(plans ...resolve.Plan) state {
	for _, c := range slices.Concat(plans...) {
		s[slices.Index(packages, c.Package)] = int(c.Version.Major)
	}
	return s
}

func TestResolveAgreesWithBruteForce(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1500", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		u := drawUniverse(t)
		sound := u.soundStates()
		before := rapid.SampledFrom(sound).Draw(t, "installed")
		requested := rapid.SliceOfNDistinct(rapid.IntRange(0, len(packages)-1), 1, len(packages), rapid.ID).Draw(t, "requested")

		problem := resolve.Problem{Namespace: "here", Sources: []*resolve.Source{u.source}}
		for pkg, version := range before {
			if version > 0 {
				problem.Installed = append(problem.Installed, u.operator(pkg, version))
			}
		}
		for _, pkg := range requested {
			problem.Requests = append(problem.Requests, resolve.Request{Name: packages[pkg], Package: packages[pkg], Source: u.source, Installed: u.operator(pkg, before[pkg])})
		}
		outcomes := resolve.Resolve(problem)

		// The best state installs as many requests as it can, in order, and then has their highest versions, in order.
		sound = slices.DeleteFunc(sound, func(s state) bool {
			for pkg := range s {
				if !u.reachable(pkg, before[pkg], s[pkg], slices.Contains(requested, pkg)) {
					return true
				}
			}
			return false
		})
		score := func(s state) (score []int) {
			for _, pkg := range requested {
				score = append(score, min(s[pkg], 1))
			}
			for _, pkg := range requested {
				score = append(score, s[pkg])
			}
			return score
		}
		best := slices.MaxFunc(sound, func(a, b state) int { return slices.Compare(score(a), score(b)) })

		var plans []resolve.Plan
		for i, outcome := range outcomes {
			plans = append(plans, outcome.Plan)
			if fails := best[requested[i]] == 0; fails != (outcome.Err != nil) || fails && !errors.As(outcome.Err, new(*resolve.Unsatisfiable)) || errors.Is(outcome.Blocked, resolve.ErrTooComplex) {
				t.Fatalf("request %d: error %v, blocked %v, but the best state is %v\n%q", i, outcome.Err, outcome.Blocked, best, u.lines)
			}
		}
		if after := before.after(plans...); !slices.Equal(score(after), score(best)) {
			t.Fatalf("resolved to %v, but the best state is %v\n%q", after, best, u.lines)
		}
		for subset := range 1 << len(plans) {
			after := before
			for i, plan := range plans {
				if subset&(1<<i) != 0 {
					after = after.after(plan)
				}
			}
			if !u.sound(after) {
				t.Fatalf("plans %b alone lead to the unsound state %v\n%q", subset, after, u.lines)
			}
		}
	})
}

func TestEveryPackageOfTheReferenceCatalogResolvesOrSaysWhy(t *testing.T) {
	c, err := catalog.ReadPath(testenv.Corpus(t, "reference", "catalog-meta"))
	if err != nil {
		t.Fatal(err)
	}
	source := &resolve.Source{Name: "reference", Index: resolve.NewIndex(c)}
	heads := 0
	for _, p := range c.Packages {
		outcome := resolve.Resolve(resolve.Problem{Sources: []*resolve.Source{source}, Requests: []resolve.Request{{Name: "subscription " + p.Name, Package: p.Name, Source: source}}})[0]
		head, _ := p.Channel(p.DefaultChannel).Head()
		switch err := errors.Join(outcome.Err, outcome.Blocked); {
		case err == nil && outcome.Plan[len(outcome.Plan)-1].Name == head.Name:
			heads++
		case errors.As(err, new(*resolve.Unsatisfiable)):
			t.Log(err)
		default:
			t.Errorf("%s: plan %v, error %v", p.Name, outcome.Plan, err)
		}
	}
	t.Logf("%d of %d packages resolve to their head", heads, len(c.Packages))
}
