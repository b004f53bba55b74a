package catalog_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/catalogtest"
)

func TestAdd(t *testing.T) {
	const chain = "stable: 1.0.0; 1.1.0 replaces=1.0.0; 1.3.0 replaces=1.1.0"
	for _, test := range []struct {
		name, before, add, want, notice string
		mode                            catalog.Mode
	}{
		{name: "declared edges stand", before: chain, add: "1.4.0 replaces=1.3.0 range=<1.4.0", want: chain + "; 1.4.0 replaces=1.3.0 range=<1.4.0"},
		{name: "no edges", before: chain, add: "2.0.0", want: chain + "; 2.0.0 replaces=1.3.0", notice: "red.v2.0.0 now replaces red.v1.3.0"},
		{name: "between two", before: chain, add: "1.2.0 replaces=1.1.0", notice: "red.v1.3.0 now replaces red.v1.2.0 instead of red.v1.1.0",
			want: "stable: 1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.1.0; 1.3.0 replaces=1.2.0"},
		{name: "below all", before: "stable: 1.0.0", add: "0.9.0", want: "stable: 0.9.0; 1.0.0 replaces=0.9.0", notice: "now replaces"},
		{name: "a fork is joined", before: chain, add: "1.4.0 replaces=1.1.0", want: chain + "; 1.4.0 replaces=1.3.0", notice: "instead of red.v1.1.0"},
		{name: "an absent target keeps its way up", before: chain, add: "1.5.0 replaces=1.4.0", want: chain + "; 1.5.0 replaces=1.3.0 skips=1.4.0", notice: "now skips red.v1.4.0"},
		{name: "skipping the head strands nothing", before: chain, add: "1.3.1 skips=1.3.0", want: chain + "; 1.3.1 replaces=1.1.0 skips=1.3.0", notice: "now replaces"},
		{name: "semver ignores replaces", mode: catalog.ModeSemver, before: chain, add: "1.4.0 replaces=0.1.0", want: chain + "; 1.4.0 replaces=1.3.0"},
		{name: "a patch skips the lower", mode: catalog.ModeSemverSkipPatch, before: chain, add: "1.1.1",
			want: "stable: 1.0.0; 1.1.0 replaces=1.0.0; 1.1.1 replaces=1.0.0 skips=1.1.0; 1.3.0 replaces=1.1.1 skips=1.1.0"},
		{name: "a lower patch is skipped", mode: catalog.ModeSemverSkipPatch, before: "stable: 1.1.1", add: "1.1.0", want: "stable: 1.1.0; 1.1.1 skips=1.1.0"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := catalogtest.Package("red", test.before)
			notices, err := c.AddWith(catalog.AddOptions{Mode: test.mode}, catalogtest.Addition("red", test.add))
			must(t, err)
			wantChannels(t, c, test.want)
			wantNotice(t, notices, test.notice)
		})
	}
}

func TestAddAgain(t *testing.T) {
	c := catalogtest.Package("red", "stable: 1.0.0", "fast: 1.0.0; 1.1.0 replaces=1.0.0")
	_, err := c.Add(catalogtest.Addition("red", "1.1.0 replaces=1.0.0", "fast", "stable"))
	must(t, err)
	wantChannels(t, c, "fast: 1.0.0; 1.1.0 replaces=1.0.0", "stable: 1.0.0; 1.1.0 replaces=1.0.0")

	other := catalogtest.Addition("red", "1.1.0")
	other.Bundle.Image = "registry.example/other:v1"
	before := catalogtest.Text(t, c, catalog.JSON)
	if _, err := c.Add(catalogtest.Addition("blue", "1.0.0"), other); !errors.As(err, new(*catalog.ExistsError)) {
		t.Errorf("other content under a published name: %v", err)
	}
	if catalogtest.Text(t, c, catalog.JSON) != before {
		t.Error("a failed Add changed the catalog")
	}
	_, err = c.AddWith(catalog.AddOptions{Overwrite: true}, other)
	must(t, err)
	if got := c.Package("red").Bundle("red.v1.1.0").Image; got != other.Bundle.Image {
		t.Errorf("image after overwriting is %s", got)
	}
}

func TestOverwritingBringsItsEdges(t *testing.T) {
	const before = "stable: 1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.1.0"
	for _, test := range []struct{ add, want, notice string }{
		{"1.2.0", before, ""},
		{"1.2.0 range=<1.2.0", before + " range=<1.2.0", "now has the skipRange"},
		{"1.2.0 replaces=1.0.0 skips=1.1.0", "stable: 1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.0.0 skips=1.1.0", "now skips red.v1.1.0"},
		{"1.2.0 replaces=1.0.0", before, "keeps its edges"},
	} {
		c := catalogtest.Package("red", before)
		notices, err := c.AddWith(catalog.AddOptions{Overwrite: true}, catalogtest.Addition("red", test.add))
		must(t, err)
		wantChannels(t, c, test.want)
		wantNotice(t, notices, test.notice)
	}
}

func TestAddingManyAtOnceIsAddingEachInTurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := catalog.AddOptions{Mode: rapid.SampledFrom([]catalog.Mode{catalog.ModeAuto, catalog.ModeSemver}).Draw(t, "mode")}
		inTurn := catalogtest.Package("red", fmt.Sprintf("stable: 1.%d.1", rapid.IntRange(0, 6).Draw(t, "present")))
		atOnce := inTurn.Clone()
		var additions []catalog.Addition
		for minor := range 6 {
			edge := rapid.SampledFrom([]string{"", "", " replaces=1.%d.0", " skips=1.%d.0"}).Draw(t, "edge")
			// The last two declare nothing, so that the edges never stand as they are.
			if edge != "" && minor > 0 && minor < 4 {
				edge = fmt.Sprintf(edge, rapid.IntRange(0, minor-1).Draw(t, "target"))
			} else {
				edge = ""
			}
			additions = append(additions, catalogtest.Addition("red", fmt.Sprintf("1.%d.0%s", minor, edge)))
			if _, err := inTurn.AddWith(options, additions[minor]); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := atOnce.AddWith(options, additions...); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(catalogtest.Channels(inTurn.Packages[0]), catalogtest.Channels(atOnce.Packages[0])); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestAddInReplacesMode(t *testing.T) {
	c := catalogtest.Package("red", "alpha: 1.0.0; 1.1.0 replaces=1.0.0")
	strict := catalog.AddOptions{Mode: catalog.ModeReplaces}
	_, err := c.AddWith(strict, catalogtest.Addition("red", "1.3.0 replaces=1.2.0"))
	wantError(t, err, "replaces red.v1.2.0, which the catalog does not have")
	_, err = c.AddWith(strict, catalogtest.Addition("red", "1.3.0"))
	wantError(t, err, "make red.v1.3.0 replace red.v1.1.0")
	_, err = c.AddWith(strict, catalogtest.Addition("red", "2.0.0 replaces=1.1.0", "beta"))
	must(t, err)
	wantChannels(t, c, "alpha: 1.0.0; 1.1.0 replaces=1.0.0", "beta: 1.0.0; 1.1.0 replaces=1.0.0; 2.0.0 replaces=1.1.0")
}

func TestOnlyTheHighestVersionMovesTheDefaultChannel(t *testing.T) {
	c := catalogtest.Package("red", "two: 2.0.0")
	for _, step := range [][3]string{{"1.0.0", "one", "two"}, {"3.0.0", "three", "three"}} {
		a := catalogtest.Addition("red", step[0], step[1])
		a.DefaultChannel = step[1]
		_, err := c.Add(a)
		must(t, err)
		if got := c.Package("red").DefaultChannel; got != step[2] {
			t.Errorf("after %s the default is %s, want %s", step[0], got, step[2])
		}
	}
}

func TestRemove(t *testing.T) {
	for _, test := range []struct{ name, before, remove, want string }{
		{"from the middle", "stable: 1.0.0; 1.1.0 replaces=1.0.0 skips=1.0.5 range=<1.0.0; 1.2.0 replaces=1.1.0", "red@1.1.0",
			"stable: 1.0.0; 1.2.0 replaces=1.0.0 skips=1.1.0,1.0.5 range=<1.0.0"},
		{"several ranges", "stable: 1.0.0; 1.1.0 replaces=1.0.0 range=<0.9.0; 1.2.0 replaces=1.1.0 range=<0.9.0; 1.3.0 replaces=1.2.0 range=1.2.x", "red@>1.0.0 <1.3.0",
			"stable: 1.0.0; 1.3.0 replaces=1.0.0 skips=1.2.0,1.1.0 range=1.2.x_||_<0.9.0"},
		{"the oldest", "stable: 1.0.0; 1.1.0 replaces=1.0.0", "red.v1.0.0", "stable: 1.1.0 replaces=1.0.0"},
		{"the head", "stable: 1.0.0; 1.1.0 replaces=1.0.0", "red@>1.0.0", "stable: 1.0.0"},
		{"a head that skips", "stable: 1.0.0; 1.1.0; 1.1.1 replaces=1.0.0 skips=1.1.0", "red@1.1.1", "stable: 1.0.0; 1.1.0 replaces=1.0.0"},
		{"a second head", "stable: 1.0.0; 1.1.0", "red@1.1.0", "stable: 1.0.0"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := catalogtest.Package("red", test.before)
			selectors, err := c.Selectors(test.remove)
			must(t, err)
			_, err = c.Remove(selectors...)
			must(t, err)
			wantChannels(t, c, test.want)
		})
	}
}

func TestFilteringOutTheDefaultChannel(t *testing.T) {
	c := catalogtest.Package("red", "new: 2.0.0", "old: 1.0.0; 1.1.0 replaces=1.0.0")
	c.Merge(catalogtest.Package("blue", "stable: 1.0.0"))
	c.Put(&catalog.Deprecations{Package: "red", Entries: []catalog.Deprecation{
		{Reference: catalog.Reference{Schema: catalog.SchemaChannel, Name: "new"}, Message: "gone"},
	}}, &catalog.Blob{Schema: "note", Package: "blue", Value: catalog.ValueOf(map[string]string{"schema": "note"})})
	notices, err := c.Filter(catalog.Selector{Package: "red", Versions: ">=1.0.0 <=1.1.0"})
	must(t, err)
	must(t, c.Validate())
	wantChannels(t, c, "old: 1.0.0; 1.1.0 replaces=1.0.0")
	wantNotice(t, notices, "the default channel of red is now old instead of new")
	if p := c.Package("red"); p.DefaultChannel != "old" || len(c.Packages) != 1 || len(c.Others)+len(p.Deprecations) != 0 {
		t.Errorf("left over:\n%s", catalogtest.Text(t, c, catalog.YAML))
	}
}

func TestSelectorsThatPickNothingFail(t *testing.T) {
	for text, want := range map[string]string{
		"blue": `no package "blue"`, "red/fast": "only: stable", "red@2.0.0": "no version of red@2.0.0",
		"red@new": "write one version", "red@1.0.0 ||": "write one version", "red@0.1.0 || 1 || 2.0.0": "write one version", "red/": "not of the form",
	} {
		c := catalogtest.Package("red", "stable: 1.0.0")
		selectors, err := c.Selectors(text)
		if err == nil {
			_, err = c.Filter(selectors...)
		}
		wantError(t, err, want)
	}
}

// Whatever edges bundles declare, and in whatever order they come and go, every version has a way to the head.
func TestEditsKeepTheGraphSound(t *testing.T) {
	version := rapid.Custom(func(t *rapid.T) string {
		return fmt.Sprintf("1.%d.%d", rapid.IntRange(0, 3).Draw(t, "minor"), rapid.IntRange(0, 2).Draw(t, "patch"))
	})
	rapid.Check(t, func(t *rapid.T) {
		c := catalog.New()
		for range rapid.IntRange(1, 25).Draw(t, "steps") {
			v := version.Draw(t, "version")
			selector := catalog.Selector{Package: "red", Versions: v}
			present := c.Package("red").Bundle("red.v"+v) != nil
			var err error
			switch action := rapid.IntRange(0, 5).Draw(t, "action"); {
			case present && action < 2:
				_, err = c.Remove(selector)
			case present && action == 2:
				selector.Versions = "<=" + v + " || >" + version.Draw(t, "above")
				_, err = c.Filter(selector)
			default:
				entry := v
				for _, field := range rapid.SliceOfN(rapid.SampledFrom([]string{" replaces=", " skips=", " range=<"}), 0, 3).Draw(t, "edges") {
					entry += field + version.Draw(t, "target")
				}
				mode := rapid.SampledFrom([]catalog.Mode{catalog.ModeAuto, catalog.ModeAuto, catalog.ModeSemver, catalog.ModeSemverSkipPatch}).Draw(t, "mode")
				channel := rapid.SampledFrom([]string{"stable", "stable", "stable", "fast"}).Draw(t, "channel")
				t.Logf("add %q to %s in mode %q", entry, channel, mode)
				_, err = c.AddWith(catalog.AddOptions{Mode: mode}, catalogtest.Addition("red", entry, channel))
				if err == nil && c.Package("red").Channel(channel).Entry("red.v"+v) == nil {
					t.Fatalf("%s is not in %s", v, channel)
				}
			}
			if err := errors.Join(err, c.Validate()); err != nil {
				t.Fatal(err)
			}
			for _, p := range c.Packages {
				t.Log(catalogtest.Channels(p))
				for _, ch := range p.Channels {
					for _, e := range ch.Entries {
						followToHead(t, p, ch, e.Name)
					}
				}
			}
		}
	})
}

// followToHead upgrades as a Subscription would.
func followToHead(t *rapid.T, p *catalog.Package, ch *catalog.Channel, name string) {
	head, _ := ch.Head()
	for from := name; from != head.Name; {
		next, err := ch.Upgrades(from, p.Bundle(from).Version())
		if err != nil || len(next) == 0 {
			t.Fatalf("from %s, upgrades in %s end at %s: %v", name, ch.Name, from, err)
		}
		from = next[0].Name
	}
}

func TestOrderOfAddingDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := catalog.New()
		for _, v := range rapid.Permutation([]string{"1.0.0", "1.2.0-rc.1", "1.2.0", "1.10.0", "2.0.0"}).Draw(t, "order") {
			if _, err := c.Add(catalogtest.Addition("red", v)); err != nil {
				t.Fatal(err)
			}
		}
		want := "stable: 1.0.0; 1.2.0-rc.1 replaces=1.0.0; 1.2.0 replaces=1.2.0-rc.1; 1.10.0 replaces=1.2.0; 2.0.0 replaces=1.10.0"
		if got := catalogtest.Channels(c.Package("red"))[0]; got != want {
			t.Fatal(got)
		}
	})
}

func TestUpgrades(t *testing.T) {
	p := catalogtest.Package("red", "stable: 1.0.0; 1.1.0 replaces=1.0.0; 1.2.0 replaces=1.1.0; 1.3.0 replaces=1.1.0 skips=1.2.0; 2.0.0 replaces=1.3.0 range=>=1.1.0_<3.0.0").Packages[0]
	for from, want := range map[string][]string{"1.0.0": {"1.1.0"}, "1.1.0": {"2.0.0", "1.3.0"}, "1.2.0": {"2.0.0", "1.3.0"}, "1.5.0": {"2.0.0"}, "2.0.0": nil, "0.1.0": nil} {
		installed := catalogtest.Addition("red", from).Bundle
		entries, err := p.Channels[0].Upgrades(installed.Name, installed.Version())
		must(t, err)
		if !slices.EqualFunc(entries, want, func(e catalog.Entry, v string) bool { return e.Name == "red.v"+v }) {
			t.Errorf("from %s: %v, want %v", from, entries, want)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error is %v, want one with %q", err, text)
	}
}

func wantChannels(t *testing.T, c *catalog.Catalog, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, catalogtest.Channels(c.Package("red"))); diff != "" {
		t.Error(diff)
	}
}

func wantNotice(t *testing.T, notices []string, want string) {
	t.Helper()
	if got := strings.Join(notices, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("notices are %q, want %q", got, want)
	}
}
