package infer

import (
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
	"operon.dev/operon/internal/rbac/infer/source"
)

const notConstant = "its group or name is not constant"

// named returns what a GroupVersionKind or one of its relatives names. The
// field is "Kind", "Resource", or empty to ask for the group alone.
func (r *reader) named(origins []*flow.Node, field string) []kind {
	return each(r, "named"+field, origins, func(origin *flow.Node) []kind {
		return each(r, "fields"+field, r.Copies(origin), func(n *flow.Node) []kind {
			_, zero := n.Constant()
			changed := len(r.Written(r.Part(n, "Group")))+len(r.Written(r.Part(n, field))) > 0
			switch {
			case zero:
				return nil
			case changed && field == "":
				return pair(r.fieldTexts(n, "Group"), []string{""}, field)
			case changed:
				return pair(r.fieldTexts(n, "Group"), r.fieldTexts(n, field), field)
			case n.Opaque():
				return r.namedByLibrary(n, field)
			case r.Unseen(n):
				return unknownKind(notConstant)
			case field == "" && len(r.Written(r.Part(n, "Version"))) > 0:
				return []kind{{}}
			}
			return nil // it only holds copies
		})
	})
}

func (r *reader) namedByLibrary(n *flow.Node, field string) []kind {
	if global, ok := n.Value.(*ssa.Global); ok && n.Parent == nil {
		if facts := r.program.Facts[global.Pkg.Pkg.Path()]; facts != nil && facts.Variables[global.Name()] != nil {
			fields := facts.Variables[global.Name()]
			return pair([]string{fields["Group"]}, []string{fields[field]}, field)
		}
	}
	if n.Step == "Resource" || n.Step == "GroupVersionKind" {
		for _, call := range r.Calls(n.Parent) {
			if call.Name == "RESTMapping" {
				return r.named(r.Origins(call.Arg(0), n.Frame), "Kind")
			}
		}
	}
	for _, call := range r.Calls(n) {
		argument := func(i int) []string { return r.texts(r.Origins(call.Arg(i), n.Frame)) }
		if call.Package != source.SchemaPackage || call.Type == "ObjectKind" {
			group, isAPI := r.program.Facts[call.Package].Group()
			switch {
			case call.Name == "GVKForObject" || call.Name == "GroupVersionKindFor":
				return r.kindsIn(call.Arg(0), n.Frame)
			case call.Name == "GroupVersionKind" && call.Receiver != nil:
				return r.kindsIn(call.Receiver, n.Frame)
			case isAPI && call.Receiver == nil && len(call.Args) == 1 && (call.Name == "Kind" || call.Name == "Resource"):
				return pair([]string{group}, argument(0), call.Name)
			}
			continue
		}
		switch call.Name {
		case "WithKind", "WithResource":
			groups := kindTexts(r.named(r.Origins(call.Receiver, n.Frame), ""), "Group")
			if field == "" {
				return pair(groups, []string{""}, field)
			}
			return pair(groups, argument(0), field)
		case "WithVersion", "GroupVersion", "GroupKind", "GroupResource":
			return r.named(r.Origins(call.Receiver, n.Frame), field)
		case "FromAPIVersionAndKind":
			return pair(groupsOf(argument(0)), argument(1), "Kind")
		case "ParseGroupVersion":
			return pair(groupsOf(argument(0)), []string{""}, "")
		}
	}
	return unknownKind(notConstant)
}

// pair joins groups with names. If both vary there is no telling which go together.
func pair(groups, names []string, field string) []kind {
	groups = slices.Compact(slices.Sorted(slices.Values(groups)))
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		item, list := strings.CutSuffix(name, "List")
		return list && slices.Contains(names, item)
	})
	if len(groups) > 1 && len(names) > 1 {
		return unknownKind("its group and name vary apart from each other")
	}
	var kinds []kind
	for _, group := range groups {
		for _, name := range names {
			switch {
			case !isConstant(group + name):
				kinds = append(kinds, kind{unknown: notConstant})
			case field != "" && name == "":
				// The API server is never asked for this.
			case field == "Resource":
				kinds = append(kinds, kind{group: group, plural: name})
			default:
				kinds = append(kinds, kind{group: group, name: name})
			}
		}
	}
	return kinds
}

func groupsOf(apiVersions []string) []string {
	var groups []string
	for _, apiVersion := range apiVersions {
		group, _, grouped := strings.Cut(apiVersion, "/")
		if !grouped && isConstant(apiVersion) {
			group = ""
		}
		groups = append(groups, group)
	}
	return groups
}
