package infer

import (
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
)

// reown notes that the site changes the owners of an object.
func (s site) reown(object ssa.Value) {
	for _, origin := range s.origins(object) {
		for _, n := range s.Unbox(origin) {
			if place := s.Place(whole(n)); !s.onlyWhenNew(place) {
				s.reowned[place] = append(s.reowned[place], s.at)
			}
		}
	}
}

// needAdoption covers the updates and patches of objects whose owners the code sets.
func (r *reader) needAdoption() {
	for _, write := range r.writes {
		if write.changes && write.isReowned(write.objects()) {
			write.needOn(write.kind, "", " may change its owners", "delete")
		}
	}
}

func (w objectWrite) isReowned(objects []*flow.Node) bool {
	return slices.Contains(each(w.reader, "reowned", objects, func(object *flow.Node) []bool {
		for _, n := range slices.Concat(w.Copies(object), w.Copies(w.Part(object, "ObjectMeta"))) {
			if slices.ContainsFunc(w.reowned[w.Place(whole(n))], w.mayFollow) {
				return []bool{true}
			}
		}
		return []bool{w.isReowned(w.converted(object))}
	}), true)
}

// mayFollow is false if an instruction is in the same function and cannot run before the site.
func (s site) mayFollow(earlier ssa.Instruction) bool {
	if earlier.Parent() != s.at.Parent() {
		return true
	}
	reached := []*ssa.BasicBlock{earlier.Block()}
	for i := 0; i < len(reached); i++ {
		for _, next := range reached[i].Succs {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return slices.Contains(reached, s.at.Block())
}

// onlyWhenNew reports whether the site runs only after a test that the object has never been stored.
func (s site) onlyWhenNew(object *flow.Node) bool {
	for block := s.at.Block(); block != nil; block = block.Idom() {
		if len(block.Preds) != 1 {
			continue
		}
		before := block.Preds[0]
		if test, ok := before.Instrs[len(before.Instrs)-1].(*ssa.If); ok {
			stamp, emptyWhen := emptinessTest(test.Cond)
			if stamp != nil && emptyWhen == (before.Succs[0] == block) && s.isStampOf(stamp, object) {
				return true
			}
		}
	}
	return false
}

// emptinessTest takes apart x.IsZero(), x == "" and x != "".
func emptinessTest(condition ssa.Value) (x ssa.Value, emptyWhen bool) {
	switch test := condition.(type) {
	case *ssa.Call:
		if callee := test.Call.StaticCallee(); callee != nil && callee.Name() == "IsZero" && len(test.Call.Args) == 1 {
			return test.Call.Args[0], true
		}
	case *ssa.BinOp:
		if empty, ok := test.Y.(*ssa.Const); ok && empty.Value != nil && empty.Value.ExactString() == `""` && (test.Op == token.EQL || test.Op == token.NEQ) {
			return test.X, test.Op == token.EQL
		}
	}
	return nil, false
}

// isStampOf reports whether value is a field that the API server sets on object when it stores it.
func (s site) isStampOf(value ssa.Value, object *flow.Node) bool {
	var holder ssa.Value
	var field string
	switch value := value.(type) {
	case *ssa.UnOp:
		return s.isStampOf(value.X, object)
	case *ssa.FieldAddr:
		holder, field = value.X, flow.Field(value).Name()
	case *ssa.Call:
		if _, calls := s.Targets(value, s.frame); len(calls) > 0 {
			holder, field = calls[0].Receiver, strings.TrimPrefix(calls[0].Name, "Get")
		}
	}
	if holder == nil || field != "UID" && field != "ResourceVersion" && field != "CreationTimestamp" {
		return false
	}
	return slices.ContainsFunc(each(s.reader, "unbox", s.origins(holder), s.Unbox), func(n *flow.Node) bool { return s.Place(whole(n)) == object })
}

// converted returns the typed objects that an unstructured one is made from.
func (r *reader) converted(object *flow.Node) []*flow.Node {
	var typed []*flow.Node
	for _, content := range r.Load(r.Part(object, "Object")) {
		for _, call := range r.Calls(content) {
			if call.Name == "ToUnstructured" {
				typed = append(typed, r.Origins(call.Args[0], content.Frame)...)
			}
		}
	}
	return each(r, "unbox", typed, r.Unbox)
}
