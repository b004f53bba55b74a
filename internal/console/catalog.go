package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/catalog"
)

const (
	pageSize = 48
	// skeletonDelay is how long a first visit waits for the packages before it shows that they are loading.
	skeletonDelay = 150 * time.Millisecond
)

// offer is a package as the console shows it.
type offer struct {
	admin.Package
	InstalledIn []string
}

func (o offer) Title() string { return cmp.Or(o.DisplayName, o.Name) }

func (o offer) Link() string { return link("catalog", o.Source().Namespace, o.Source().Name, o.Name) }

// facet is one way to narrow the catalog.
type facet struct {
	Name, Label, Chosen string
	Values              []facetValue
	of                  func(*offer) []string
}

type facetValue struct {
	Value string
	Count int
}

type catalogView struct {
	*visit
	Loading, Preview bool
	Problems         []string
	Tiles            []offer
	Found, Total     int
	Category         *facet
	Facets           []*facet
	Narrowed         bool
	// More is the address of the page with more tiles, if there are any.
	More string
}

func (c *Console) catalogPage(v *visit) (*page, error) {
	s, err := c.stockFor(v, skeletonDelay)
	if err != nil {
		return nil, err
	}
	view := &catalogView{visit: v, Loading: !s.loaded, Preview: c.preview != nil, Problems: s.problems, Total: len(s.packages)}
	facets := []*facet{
		{Name: "category", Label: "Category", of: func(o *offer) []string { return o.Categories }},
		{Name: "provider", Label: "Provider", of: func(o *offer) []string { return []string{o.Provider} }},
		{Name: "capability", Label: "Capability", of: func(o *offer) []string { return []string{o.Capability} }},
	}
	if !view.Preview {
		facets = append(facets,
			&facet{Name: "catalog", Label: "Catalog", of: func(o *offer) []string { return []string{o.Catalog} }},
			&facet{Name: "state", Label: "State", of: installState})
	}
	view.Narrowed = v.Param("q") != ""
	for _, f := range facets {
		f.Chosen = v.Param(f.Name)
		view.Narrowed = view.Narrowed || f.Chosen != ""
	}
	found := narrow(s, admin.Match(s.packages, v.Param("q")), facets)
	shown := limitOf(v, pageSize)
	view.Category, view.Facets, view.Found, view.Tiles = facets[0], facets[1:], len(found), found[:min(shown, len(found))]
	if shown < len(found) {
		view.More = v.With("limit", strconv.Itoa(2*shown))
	}
	return &page{template: "catalog", title: "Catalog", data: view}, nil
}

func limitOf(v *visit, least int) int {
	limit, _ := strconv.Atoi(v.Param("limit"))
	return max(limit, least)
}

func installState(o *offer) []string {
	if len(o.InstalledIn) > 0 {
		return []string{"Installed"}
	}
	return []string{"Not installed"}
}

// narrow returns the packages that have every facet's chosen value. It counts what each other choice would leave.
func narrow(s *stock, packages []admin.Package, facets []*facet) (found []offer) {
	counts := make([]map[string]int, len(facets))
	for i, f := range facets {
		counts[i] = map[string]int{f.Chosen: 0}
	}
	var o offer
	for _, p := range packages {
		o = offer{p, s.installed[p.Name]}
		misses, missed := 0, -1
		for i, f := range facets {
			if f.Chosen != "" && !slices.Contains(f.of(&o), f.Chosen) {
				misses, missed = misses+1, i
			}
		}
		if misses == 0 {
			found = append(found, o)
		}
		for i, f := range facets {
			if misses == 0 || misses == 1 && missed == i {
				for _, value := range f.of(&o) {
					counts[i][value]++
				}
			}
		}
	}
	for i, f := range facets {
		delete(counts[i], "")
		for value, count := range counts[i] {
			f.Values = append(f.Values, facetValue{value, count})
		}
		slices.SortFunc(f.Values, func(a, b facetValue) int {
			return cmp.Or(cmp.Compare(strings.ToLower(a.Value), strings.ToLower(b.Value)), cmp.Compare(a.Value, b.Value))
		})
	}
	return found
}

// stockFor returns the stock, and keeps the visit's page up to date with it.
func (c *Console) stockFor(v *visit, patience time.Duration) (*stock, error) {
	s := c.shelf.lookWithin(v.Context(), patience)
	if v.await(s.replaced); c.cluster != nil {
		v.watch(s.namespace, catalogSourceKind, subscriptionKind)
	}
	return s, s.err
}

// offerAt returns the package that a request's path names.
func (s *stock) offerAt(r *http.Request) (offer, error) {
	name, source := r.PathValue("package"), r.PathValue("catalogNamespace")+"/"+r.PathValue("catalog")
	for i := range s.packages {
		if p := &s.packages[i]; p.Name == name && p.Catalog == source {
			return offer{*p, s.installed[name]}, nil
		}
	}
	return offer{}, missing("Catalog " + source + " has no package " + name + ".")
}

func (c *Console) icon(w http.ResponseWriter, r *http.Request) {
	s := c.shelf.current.Load()
	o, err := s.offerAt(r)
	var icon catalog.Icon
	if err == nil && c.preview != nil {
		icon = c.preview.listing(o.Name).Icon()
	} else if err == nil {
		icon, err = c.opened.Load().Icon(r.Context(), o.Manifest.Namespace, o.Package)
	}
	// Catalogs often misname the type, and only one of these four is ever passed on.
	mediaType := http.DetectContentType(icon.Data)
	if strings.HasPrefix(mediaType, "text/") && strings.Contains(string(icon.Data), "<svg") {
		mediaType = "image/svg+xml"
	}
	if err != nil || !slices.Contains([]string{"image/svg+xml", "image/png", "image/jpeg", "image/gif"}, mediaType) {
		http.ServeFileFS(w, r, files, "web/static/package.svg")
		return
	}
	// In an img element an SVG is inert. These keep it so when it is opened by itself.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Cache-Control", "private, max-age=300")
	_, _ = w.Write(icon.Data)
}
