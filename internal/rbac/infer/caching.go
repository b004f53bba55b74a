package infer

import (
	"go/constant"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
)

// A route is the way, or the ways, that a read may take.
type route int

const (
	cached route = 1 << iota
	direct
	either = cached | direct
)

// caching is how the manager's client is set up to read.
type caching struct {
	// replaced means that the program makes that client itself.
	replaced     bool
	unstructured route
	exceptions   map[[2]string]route // by group and kind
}

func (c caching) route(k kind) route {
	if c.replaced {
		return either
	}
	if exception, ok := c.exceptions[[2]string{k.group, k.name}]; ok {
		return exception
	}
	if !k.unstructured {
		return cached
	} else if c.unstructured == 0 {
		return direct
	}
	return c.unstructured
}

func (r *reader) readCacheSetting(store *ssa.Store, field string) {
	// A setting that may be skipped leaves both ways open.
	unless := func(certain bool, way route) route {
		if certain && alwaysRuns(store) {
			return way
		}
		return either
	}
	origins := r.Origins(store.Val, nil)
	switch field {
	case managerPackage + ".Options.NewClient":
		r.caching.replaced = true
	case clientPackage + ".CacheOptions.Unstructured":
		if r.mayBeTrue(origins) {
			value, _ := store.Val.(*ssa.Const)
			r.caching.unstructured = unless(value != nil && constant.BoolVal(value.Value), cached)
		}
	case clientPackage + ".CacheOptions.DisableFor", managerPackage + ".Options.ClientDisableCacheFor":
		if r.caching.exceptions == nil {
			r.caching.exceptions = map[[2]string]route{}
		}
		for _, k := range r.kindsOf(r.Items(origins)) {
			r.caching.replaced = r.caching.replaced || k.unknown != ""
			r.caching.exceptions[[2]string{k.group, k.name}] |= unless(len(origins) == 1, direct)
		}
	}
}

// alwaysRuns reports whether an instruction comes before a NewManager on every path to that.
func alwaysRuns(setting ssa.Instruction) bool {
	for instruction := range flow.Body(setting.Parent()) {
		call, ok := instruction.(*ssa.Call)
		if !ok || call.Call.Signature().Results().Len() == 0 {
			continue
		}
		if pkg, name := flow.TypeName(call.Call.Signature().Results().At(0).Type()); pkg == managerPackage && name == "Manager" {
			return setting.Block().Dominates(call.Block())
		}
	}
	return false
}

// needRead notes what a get or list through client takes.
func (s site) needRead(client ssa.Value, k kind, verb string) {
	way := s.routeOf(s.origins(client), k)
	if way&cached != 0 {
		s.needOn(k, "", " through the cache", "list", "watch")
	}
	if way&direct != 0 {
		s.needOn(k, "", " from the API server", verb)
	}
}

func (r *reader) routeOf(clients []*flow.Node, k kind) route {
	var way route
	for _, found := range each(r, "route", clients, func(n *flow.Node) []route { return []route{r.clientRoute(n, k)} }) {
		way |= found
	}
	if way == 0 {
		return either
	}
	return way
}

func (r *reader) clientRoute(n *flow.Node, k kind) route {
	if _, null := n.Constant(); null {
		return 0
	}
	if n.Boxed {
		return r.routeOf(r.embeddedReader(n), k)
	}
	for _, call := range r.Calls(n) {
		switch name := strings.TrimPrefix(call.Package, controllerRuntime) + "." + call.Name; name {
		case "/pkg/cluster.GetClient", "/pkg/manager.GetClient":
			return r.caching.route(k)
		case "/pkg/cluster.GetCache", "/pkg/manager.GetCache", "/pkg/cache.New":
			return cached
		case "/pkg/cluster.GetAPIReader", "/pkg/manager.GetAPIReader":
			return direct
		case "/pkg/client.New", "/pkg/client.NewWithWatch":
			withCache := func(options *flow.Node) bool {
				_, zero := options.Constant()
				return !zero && len(r.Load(r.Part(options, "Cache"))) > 0
			}
			if !slices.ContainsFunc(r.Origins(call.Arg(1), n.Frame), withCache) {
				return direct
			}
		case "/pkg/client.NewNamespacedClient", "/pkg/client.NewDryRunClient", "/pkg/client.WithFieldOwner", "/pkg/client.WithFieldValidation":
			return r.routeOf(r.Origins(call.Arg(0), n.Frame), k)
		}
	}
	return either
}

// embeddedReader returns the client from which a struct, such as a reconciler, has its Get method.
func (r *reader) embeddedReader(box *flow.Node) []*flow.Node {
	t, nodes := box.Type(), r.Unbox(box)
	_, path, _ := types.LookupFieldOrMethod(t, true, nil, "Get")
	if len(path) < 2 {
		return nil
	}
	for _, index := range path[:len(path)-1] {
		field := flow.Deref(t).Underlying().(*types.Struct).Field(index)
		load := r.Load
		if _, embedded := field.Type().Underlying().(*types.Struct); embedded {
			load = r.Copies
		}
		t, nodes = field.Type(), each(r, "embedded", nodes, func(n *flow.Node) []*flow.Node { return load(r.Part(n, field.Name())) })
	}
	return nodes
}
