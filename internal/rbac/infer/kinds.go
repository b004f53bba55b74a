package infer

import (
	"go/types"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gobuffalo/flect"
	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
)

// A kind is what an object is or, if unknown is set, why that cannot be told.
type kind struct {
	// One of name and plural may be empty.
	group, name, plural string
	unknown             string
	unstructured        bool
	// object is the origin that has this kind.
	object *flow.Node
}

func unknownKind(why string) []kind { return []kind{{unknown: why}} }

func plural(name string) string { return flect.Pluralize(strings.ToLower(name)) }

// resource returns a kind's resource, and whether only convention says so.
func (r *reader) resource(k kind) (string, bool) {
	if k.plural != "" {
		return k.plural, false
	}
	for _, path := range slices.Sorted(maps.Keys(r.program.Facts)) {
		facts := r.program.Facts[path]
		if group, ok := facts.Group(); ok && group == k.group && facts.Plurals[k.name] != "" {
			return facts.Plurals[k.name], false
		}
	}
	builtIn := !strings.Contains(k.group, ".")
	return plural(k.name), !builtIn
}

// kindsIn returns the kinds of a value of any type.
func (r *reader) kindsIn(value ssa.Value, frame *flow.Frame) []kind {
	origins := r.Origins(value, frame)
	if value == nil || types.IsInterface(value.Type()) {
		return r.kindsOf(origins)
	}
	return r.concreteKinds(value.Type(), origins)
}

// kindsOf returns the kinds of objects, or of the items of lists.
func (r *reader) kindsOf(origins []*flow.Node) []kind {
	return each(r, "kind", origins, func(n *flow.Node) []kind {
		var kinds []kind
		if _, null := n.Constant(); null {
			return nil
		} else if t := n.Type(); t != nil && !types.IsInterface(t) && len(r.reflected(n)) == 0 {
			kinds = r.concreteKinds(t, r.Unbox(n))
		} else {
			kinds = r.opaqueKinds(n)
		}
		for i := range kinds {
			kinds[i].object = n
		}
		return kinds
	})
}

func (r *reader) concreteKinds(t types.Type, origins []*flow.Node) []kind {
	pkg, name := flow.TypeName(t)
	switch {
	case pkg == metaPackage && (name == "TypeMeta" || name == "ObjectMeta"):
		return each(r, "whole", origins, func(n *flow.Node) []kind {
			if whole(n) == n {
				return unknownKind("only its metadata is seen")
			}
			return r.kindsOf([]*flow.Node{whole(n)})
		})
	case pkg == unstructuredPackage, pkg == metaPackage && strings.HasPrefix(name, "PartialObjectMetadata"):
		kinds := r.labelled(origins, strings.HasSuffix(name, "List"))
		for i := range kinds {
			kinds[i].unstructured = pkg == unstructuredPackage
		}
		return kinds
	}
	return r.typed(t)
}

// typed returns the kind that a Go type is registered as.
func (r *reader) typed(t types.Type) []kind {
	pkg, name := flow.TypeName(t)
	if items, _, _ := types.LookupFieldOrMethod(t, true, nil, "Items"); items != nil && strings.HasSuffix(name, "List") {
		if list, ok := items.Type().Underlying().(*types.Slice); ok {
			pkg, name = flow.TypeName(list.Elem())
		}
	}
	facts := r.program.Facts[pkg]
	group, ok := facts.Group()
	if !ok {
		return unknownKind("the package of " + types.TypeString(t, (*types.Package).Name) + " declares no constant API group")
	}
	if applied, ok := strings.CutSuffix(name, "ApplyConfiguration"); ok && facts.Client {
		k := kind{group: group, name: applied}
		k.plural, _ = r.resource(k)
		return []kind{k}
	}
	if marked, ok := facts.Plurals[name]; ok {
		return []kind{{group: group, name: name, plural: marked}}
	}
	return []kind{{group: group, name: name, plural: plural(name)}}
}

// reflected returns the values whose type a result of package reflect has.
func (r *reader) reflected(n *flow.Node) []*flow.Node {
	for _, call := range r.Calls(n) {
		if call.Package != "reflect" {
			continue
		}
		switch call.Name {
		case "TypeOf", "ValueOf", "New", "Indirect":
			return r.Origins(call.Arg(0), n.Frame)
		case "Elem", "Type", "Interface", "Addr":
			return r.Origins(call.Receiver, n.Frame)
		}
	}
	return nil
}

// opaqueKinds knows the library functions that make an object like another.
func (r *reader) opaqueKinds(n *flow.Node) []kind {
	if like := r.reflected(n); len(like) > 0 {
		return r.kindsOf(like)
	}
	made := n
	if n.Step == flow.Element {
		made = n.Parent
	}
	if calls := r.Calls(made); len(calls) > 0 {
		call := calls[0]
		switch {
		case within(call.Package, apiMachinery) && call.Name == "New" && len(call.Args) == 1:
			return asItems(r.named(r.Origins(call.Arg(0), n.Frame), "Kind"))
		case within(call.Package, apiMachinery) && strings.HasPrefix(call.Name, "ExtractList"):
			return r.kindsIn(call.Arg(0), n.Frame)
		}
		return unknownKind("the object comes from " + callName(call) + " at " + r.position(n.Pos()).String())
	}
	if parameter, ok := n.Value.(*ssa.Parameter); ok {
		return unknownKind("a library passes " + parameter.Name() + " to " + parameter.Parent().Name())
	}
	return unknownKind("the object comes out of a library")
}

func asItems(lists []kind) []kind {
	for i := range lists {
		lists[i].name = strings.TrimSuffix(lists[i].name, "List")
	}
	return lists
}

// labelled returns the kinds of objects that carry them as data.
func (r *reader) labelled(objects []*flow.Node, list bool) []kind {
	const never = "its group and kind are not set from constants"
	kinds := each(r, "object", objects, func(object *flow.Node) []kind {
		if _, null := object.Constant(); null {
			return nil
		}
		return each(r, "copy", r.Copies(object), func(n *flow.Node) []kind {
			kinds := r.labels(n)
			if len(kinds) == 0 && (n.Opaque() || len(r.Copies(n)) == 1) {
				return unknownKind(never)
			}
			return kinds
		})
	})
	if len(kinds) == 0 {
		return unknownKind(never)
	}
	if list {
		return asItems(kinds)
	}
	return kinds
}

// labels returns the kinds that one object is given in any of the usual ways.
func (r *reader) labels(n *flow.Node) []kind {
	kinds := r.named(r.Written(r.Part(n, setGVK)), "Kind")
	names, versions := r.Written(r.Part(n, setKind)), r.Written(r.Part(n, setAPIVersion))
	for _, meta := range r.Copies(r.Part(n, "TypeMeta")) {
		names = append(names, r.Written(r.Part(meta, "Kind"))...)
		versions = append(versions, r.Written(r.Part(meta, "APIVersion"))...)
	}
	for _, content := range r.Load(r.Part(n, "Object")) {
		names = append(names, r.Written(r.Part(content, flow.Entry(strconv.Quote("kind"))))...)
		versions = append(versions, r.Written(r.Part(content, flow.Entry(strconv.Quote("apiVersion"))))...)
		for _, call := range r.Calls(content) {
			if call.Name == "ToUnstructured" {
				kinds = append(kinds, r.kindsIn(call.Arg(0), content.Frame)...)
			}
		}
	}
	if len(names) > 0 {
		kinds = append(kinds, pair(groupsOf(r.texts(versions)), r.texts(names), "Kind")...)
	}
	if n.Step == flow.Element && n.Parent.Step == "Items" {
		kinds = append(kinds, r.labelled([]*flow.Node{n.Parent.Parent}, true)...)
	}
	for _, call := range r.Calls(n) {
		if isDynamic(call) {
			kinds = append(kinds, r.dynamicResources(r.Origins(call.Receiver, n.Frame))...)
		}
	}
	return kinds
}

func callName(call flow.Call) string {
	switch {
	case call.Name == "":
		return "a function value"
	case call.Type != "":
		return call.Type + "." + call.Name
	}
	return call.Package + "." + call.Name
}
