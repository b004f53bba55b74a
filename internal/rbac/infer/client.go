package infer

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
)

var clientVerbs = map[string]string{
	"Get": "get", "List": "list", "Watch": "watch", "Create": "create", "Update": "update",
	"Patch": "patch", "Apply": "patch", "Delete": "delete", "DeleteAllOf": "deletecollection", "DeleteCollection": "deletecollection",
}

// clientRule covers controller-runtime's client and the helpers on top of it.
func clientRule(_ *reader, call flow.Call) func(site) {
	switch {
	case isHelper(call) && (call.Name == "CreateOrUpdate" || call.Name == "CreateOrPatch"):
		return site.needCreateOr
	case call.Package != clientPackage || call.Receiver == nil || clientVerbs[call.Name] == "" || objectArgument(call) == nil:
		return nil
	case strings.HasPrefix(call.Type, "SubResource") || call.Type == "StatusWriter":
		return site.needSubresource
	}
	return site.needClientCall
}

func (s site) needClientCall() {
	verb := clientVerbs[s.Name]
	for _, k := range s.objects(objectArgument(s.Call)) {
		if verb == "get" || verb == "list" {
			s.needRead(s.Receiver, k, verb)
		} else {
			s.needWrite(k, verb, s.Name == "Apply" || s.Name == "Patch" && s.isApply(s.origins(s.Arg(2))))
		}
	}
}

// needWrite notes a verb, and "create" too for a server-side apply, which makes what is missing.
func (s site) needWrite(k kind, verb string, apply bool) {
	if apply {
		s.needOn(k, "", " (server-side apply)", "create", verb)
	} else {
		s.needOn(k, "", "", verb)
	}
	if verb == "create" || verb == "update" || verb == "patch" {
		s.writes = append(s.writes, objectWrite{site: s, kind: k, creates: apply || verb == "create", changes: verb != "create"})
	}
}

// An objectWrite is a request that stores an object.
type objectWrite struct {
	site
	kind             kind
	creates, changes bool
}

// isApply reports whether a client.Patch or a patch type may be a server-side apply.
func (r *reader) isApply(origins []*flow.Node) bool {
	return slices.Contains(each(r, "apply", origins, func(n *flow.Node) []bool {
		if global, ok := n.Value.(*ssa.Global); ok {
			return []bool{global.Name() == "Apply"}
		}
		for _, call := range r.Calls(n) {
			return []bool{call.Name == "RawPatch" && r.isApply(r.Origins(call.Arg(0), n.Frame))}
		}
		value, _ := n.Constant()
		return []bool{value != nil && strings.Contains(value.ExactString(), "apply-patch")}
	}), true)
}

func (s site) needSubresource() {
	subresources := each(s.reader, "subresource", s.origins(s.Receiver), func(n *flow.Node) []string {
		for _, call := range s.Calls(n) {
			switch call.Name {
			case "Status":
				return []string{"status"}
			case "SubResource":
				return s.texts(s.Origins(call.Arg(0), n.Frame))
			}
		}
		return unknownText
	})
	subresources = s.constants(subresources, "subresource")
	for _, k := range s.objects(objectArgument(s.Call)) {
		for _, subresource := range subresources {
			s.needOn(k, subresource, "'s "+subresource, clientVerbs[s.Name])
		}
	}
}

func (s site) needCreateOr() {
	verb := clientVerbs[strings.TrimPrefix(s.Name, "CreateOr")]
	for _, k := range s.objects(s.Arg(2)) {
		s.needRead(s.Arg(1), k, "get")
		s.needWrite(k, "create", false)
		s.needWrite(k, verb, false)
		if verb == "patch" && s.mutatesStatus(s.Arg(3), k) {
			s.needOn(k, "status", " changes its status", verb)
		}
	}
}

// mutatesStatus reports whether a function, or one that it calls, may change the status of a kind.
func (s site) mutatesStatus(mutate ssa.Value, k kind) bool {
	// Overwriting a whole object sets its status too.
	isWhole := func(target ssa.Value) bool {
		if target == nil {
			return false
		}
		_, name := flow.TypeName(target.Type())
		status, _, _ := types.LookupFieldOrMethod(target.Type(), true, nil, "Status")
		return name == k.name && status != nil
	}
	var functions []*ssa.Function
	for _, n := range s.origins(mutate) {
		if fn := n.Function(); fn != nil {
			functions = append(functions, fn)
		}
	}
	for i := 0; i < len(functions); i++ {
		for instruction := range flow.Body(functions[i]) {
			switch instruction := instruction.(type) {
			case ssa.CallInstruction:
				callees, external := s.Targets(instruction, nil)
				if slices.ContainsFunc(external, func(call flow.Call) bool { return call.Name == "DeepCopyInto" && isWhole(call.Arg(0)) }) {
					return true
				}
				functions = append(functions, slices.DeleteFunc(callees, func(fn *ssa.Function) bool { return slices.Contains(functions, fn) })...)
			case *ssa.FieldAddr:
				if _, name := flow.TypeName(instruction.X.Type()); name == k.name && flow.Field(instruction).Name() == "Status" && mayChange(instruction) {
					return true
				}
			case *ssa.Store:
				// A local variable that is filled in is not the object.
				if _, local := instruction.Addr.(*ssa.Alloc); !local && isWhole(instruction.Addr) {
					return true
				}
				if text, ok := instruction.Val.(*ssa.Const); ok && k.unstructured && text.Value != nil && text.Value.ExactString() == `"status"` {
					return true
				}
			}
		}
	}
	return false
}

// mayChange reports whether an address is used for more than reading plain values.
func mayChange(address ssa.Value) bool {
	return slices.ContainsFunc(*address.Referrers(), func(use ssa.Instruction) bool {
		switch use := use.(type) {
		case *ssa.FieldAddr:
			return mayChange(use)
		case *ssa.UnOp:
			_, plain := use.Type().Underlying().(*types.Basic)
			return !plain
		}
		return true
	})
}

// watchRule covers everything in controller-runtime that starts an informer.
func watchRule(_ *reader, call flow.Call) func(site) {
	if !within(call.Package, controllerRuntime) {
		return nil
	}
	switch call.Name {
	case "For", "Owns", "Watches", "WatchesMetadata", "GetInformer", "IndexField":
		// Before controller-runtime 0.15, Watches takes a source.Kind, which is counted where it is made.
		if object := objectArgument(call); object != nil && call.Type != "WebhookBuilder" {
			return func(s site) { s.needInformer(s.objects(object)) }
		}
	case "Kind", "TypedKind":
		if call.Receiver == nil && len(call.Args) > 1 {
			return func(s site) { s.needInformer(s.known(s.kindsIn(s.Arg(1), s.frame))) }
		}
	case "GetInformerForKind":
		return func(s site) { s.needInformer(s.known(s.named(s.origins(s.Arg(1)), "Kind"))) }
	}
	return nil
}

func (s site) needInformer(kinds []kind) {
	for _, k := range kinds {
		s.needOn(k, "", "", "list", "watch")
	}
}
