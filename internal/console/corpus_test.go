package console_test

import (
	"fmt"
	"net/url"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/catalog/catalogtest"
	"operon.dev/operon/internal/console/browsertest"
	"operon.dev/operon/internal/console/form"
	"operon.dev/operon/internal/console/instance"
	"operon.dev/operon/internal/testenv"
)

func TestEveryReferencePackageRenders(t *testing.T) {
	t.Parallel()
	dir := testenv.Corpus(t, "reference", "catalog")
	v, packages := signIn(t, preview(t, dir)), catalogtest.Read(t, dir).Packages
	for _, p := range packages {
		page := "catalog/local/preview/" + p.Name
		for _, channel := range p.Channels {
			if got := strings.Count(v.get(page+"?channel="+url.QueryEscape(channel.Name)), "<circle"); got != len(channel.Entries) {
				t.Errorf("%s/%s: the graph has %d of %d versions", p.Name, channel.Name, got, len(channel.Entries))
			}
		}
		if v.get(page+"/icon") == "" {
			t.Errorf("%s has no icon", p.Name)
		}
	}
	if got := strings.Count(v.get("?limit=1000"), `<a class="tile"`); got != len(packages) || got < 189 {
		t.Errorf("the catalog shows %d of %d packages", got, len(packages))
	}
}

func TestBrowsingTheReferenceCatalog(t *testing.T) {
	t.Parallel()
	c := preview(t, testenv.Corpus(t, "reference", "catalog"))
	b := browsertest.Open(t, c.URL())
	b.Sees("189 packages")
	inspect(b, "catalog")
	b.Click("Show more")
	b.Finds(".tile:nth-child(96)")
	b.Set("category-Database", "")
	b.Type("q", "etcd")
	b.Sees("1 of 189")
	if address, _ := browsertest.Evaluate[string](b, "location.search"); address != "?q=etcd&category=Database" {
		t.Errorf("the address to bookmark ends in %q", address)
	}
	b.Type("q", "no such thing")
	b.Sees("Nothing matches")
	inspect(b, "catalog-nothing")
	b.Go("catalog/local/preview/etcd")
	inspect(b, "package")
	b.Go("catalog/local/preview/jaeger#versions")
	inspect(b, "package-graph")
}

var closedGroup = regexp.MustCompile(`value="toggle ([^"]*)" aria-expanded="false"`)

// The forms are read and sent back as a browser would, first as they open and then with a further level unfolded.
func TestEveryRecentFormGivesItsSampleBack(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob(testenv.Corpus(t, "recent") + "/*/*")
	if must(t, err); len(dirs) < 20 {
		t.Fatalf("the corpus has %d recent bundles", len(dirs))
	}
	for _, dir := range dirs {
		b, err := bundle.ReadDir(dir)
		must(t, err)
		t.Run(b.Name(), func(t *testing.T) {
			v, opened := signIn(t, preview(t, dir)), map[string]bool{}
			for _, api := range instance.APIs(b.CSV.Spec.CustomResourceDefinitions, b.CSV.Spec.APIServiceDefinitions, b.CSV.Annotations) {
				opened[api.Name] = true
				for i, sample := range api.Samples() {
					address := fmt.Sprintf("catalog/local/preview/%s/apis/%s?sample=%d", b.Package, api.ID(), i)
					page := v.get(address)
					if strings.Contains(page, "does not hold this API") || !strings.Contains(page, `name="/metadata/name"`) {
						t.Fatalf("%s has no form from its schema", address)
					}
					fields := inputsOf(t, page)
					for _, group := range closedGroup.FindAllStringSubmatch(page, -1) {
						fields.Add("open", html.UnescapeString(group[1]))
					}
					fields = inputsOf(t, v.post(address, fields))
					fields.Set("action", "view yaml")
					back, err := form.Parse(inputsOf(t, v.post(address, fields)).Get("document"))
					if must(t, err); !reflect.DeepEqual(back.Object, sample) {
						t.Errorf("%s turned\n%s\ninto\n%s", address, form.NewDocument(sample).Text, back.Text)
					}
				}
			}
			for _, crd := range b.OfKind(bundle.CRDKind) {
				if !opened[crd.GetName()] {
					t.Errorf("no form opens for %s", crd.GetName())
				}
			}
		})
	}
}

// inputsOf returns what a browser sends for a page's form.
func inputsOf(t *testing.T, page string) url.Values {
	root, err := html.Parse(strings.NewReader(page))
	must(t, err)
	attribute := func(node *html.Node, name string) (string, bool) {
		for _, a := range node.Attr {
			if a.Key == name {
				return a.Val, true
			}
		}
		return "", false
	}
	fields := url.Values{}
	for node := range root.Descendants() {
		name, _ := attribute(node, "name")
		value, _ := attribute(node, "value")
		kind, _ := attribute(node, "type")
		_, checked := attribute(node, "checked")
		switch {
		case node.Type != html.ElementNode || kind == "radio" && !checked:
			continue
		case node.Data == "textarea" && node.FirstChild != nil:
			value = node.FirstChild.Data
		case node.Data == "select":
			for option := range node.ChildNodes() {
				if _, selected := attribute(option, "selected"); selected {
					value, _ = attribute(option, "value")
				}
			}
		case node.Data == "input" && kind != "hidden":
			value = strings.ReplaceAll(value, "\n", "")
		case node.Data != "input" && node.Data != "textarea":
			continue
		}
		fields.Add(name, strings.ReplaceAll(value, "\n", "\r\n"))
	}
	return fields
}
