package infer

import (
	"cmp"
	"go/constant"
	"go/token"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
	"operon.dev/operon/internal/rbac/infer/source"
)

const (
	// hole stands in a text on both sides of a word for a part that is known only at run time.
	hole = "\x00"
	// Past these limits a text counts as unknown.
	maxTexts   = 64
	maxTracing = 12
)

var unknownText = []string{hole + hole}

func isConstant(text string) bool { return !strings.Contains(text, hole) }

// texts returns the values of a string. Two texts with holes are equal if they are built alike.
func (r *reader) texts(origins []*flow.Node) []string {
	circular := slices.ContainsFunc(origins, func(n *flow.Node) bool { return r.tracing[tracing{n, "text"}] })
	if len(origins) == 0 || circular || len(r.tracing) > maxTracing {
		return slices.Clone(unknownText)
	}
	return each(r, "text", origins, r.text)
}

func (r *reader) text(n *flow.Node) []string {
	if n.Boxed {
		return r.texts(r.Unbox(n))
	}
	if value, ok := n.Constant(); ok {
		if value == nil {
			return []string{""}
		} else if value.Kind() == constant.String {
			return []string{constant.StringVal(value)}
		}
		return []string{value.String()}
	}
	if n.Parent != nil {
		return r.fieldText(n)
	}
	of := func(value ssa.Value) []string { return r.texts(r.Origins(value, n.Frame)) }
	if sum, ok := n.Value.(*ssa.BinOp); ok && sum.Op == token.ADD {
		heads, tails := r.Origins(sum.X, n.Frame), of(sum.Y)
		if slices.Equal(tails, []string{"List"}) { // gvk.Kind += "List" happens once
			heads = slices.DeleteFunc(slices.Clone(heads), func(head *flow.Node) bool { return head == n })
		}
		return concatenate(r.texts(heads), tails)
	}
	return each(r, "call", []*flow.Node{n}, func(n *flow.Node) []string {
		for _, call := range r.Calls(n) {
			switch {
			case call.Package == "fmt" && call.Name == "Sprintf":
				return r.formatted(of(call.Arg(0)), call.Arg(1), n.Frame)
			case call.Package == source.SchemaPackage && call.Type == "GroupVersion" && (call.Name == "String" || call.Name == "Identifier"):
				return kindTexts(r.named(r.Origins(call.Receiver, n.Frame), ""), "APIVersion")
			case call.Name == "GetName":
				return []string{hole + "Name" + hole}
			case (call.Name == "GetKind" || call.Name == "GetAPIVersion") && call.Receiver != nil:
				return kindTexts(r.kindsIn(call.Receiver, n.Frame), strings.TrimPrefix(call.Name, "Get"))
			}
		}
		return []string{hole + r.position(n.Pos()).String() + hole}
	})
}

// fieldText knows the fields that name a kind.
func (r *reader) fieldText(n *flow.Node) []string {
	pkg, name := flow.TypeName(n.Parent.Type())
	switch {
	case pkg == source.SchemaPackage && n.Step == "Group":
		return kindTexts(r.named([]*flow.Node{n.Parent}, ""), n.Step)
	case pkg == source.SchemaPackage && n.Step == "Kind":
		return kindTexts(r.named([]*flow.Node{n.Parent}, n.Step), n.Step)
	case pkg == source.SchemaPackage && n.Step == "Version":
		return []string{anyVersion}
	case name == "TypeMeta" && n.Parent.Parent != nil:
		return kindTexts(r.kindsOf([]*flow.Node{n.Parent.Parent}), n.Step)
	}
	return []string{hole + n.Step + hole}
}

// anyVersion stands for a version, which no rule depends on.
const anyVersion = "v"

func kindTexts(kinds []kind, field string) []string {
	var texts []string
	for _, k := range kinds {
		text := map[string]string{"Group": k.group, "Kind": k.name, "APIVersion": strings.TrimPrefix(k.group+"/"+anyVersion, "/")}[field]
		if k.unknown != "" {
			text = unknownText[0]
		}
		texts = append(texts, text)
	}
	if len(texts) == 0 {
		return unknownText
	}
	return texts
}

func concatenate(heads, tails []string) []string {
	if len(heads)*len(tails) > maxTexts {
		return unknownText
	}
	var texts []string
	for _, head := range heads {
		for _, tail := range tails {
			texts = append(texts, head+tail)
		}
	}
	return texts
}

var plainVerb = regexp.MustCompile(`%[svd]`)

// formatted works out fmt.Sprintf for a constant format with plain verbs.
func (r *reader) formatted(formats []string, args ssa.Value, frame *flow.Frame) []string {
	pieces := plainVerb.Split(formats[0], -1)
	values := literalElements(args)
	if len(formats) > 1 || len(pieces) != len(values)+1 || strings.Contains(strings.Join(pieces, ""), "%") {
		return unknownText
	}
	texts := pieces[:1]
	for i, value := range values {
		texts = concatenate(concatenate(texts, r.texts(r.Origins(value, frame))), pieces[i+1:i+2])
	}
	return texts
}

// literalElements returns, in order, the arguments that a variadic parameter was made of.
func literalElements(list ssa.Value) []ssa.Value {
	slice, ok := list.(*ssa.Slice)
	if !ok || slice.X.Referrers() == nil {
		return nil
	}
	var values []ssa.Value
	for _, use := range *slice.X.Referrers() {
		if element, ok := use.(*ssa.IndexAddr); ok {
			for _, use := range *element.Referrers() {
				if store, ok := use.(*ssa.Store); ok {
					values = append(values, store.Val)
				}
			}
		}
	}
	return values
}

// fieldTexts returns the values of a string field, which is empty if nothing sets it.
func (r *reader) fieldTexts(record *flow.Node, steps ...string) []string {
	field := r.Part(record, steps...)
	if set := r.Written(field); record.Opaque() && len(set) > 0 {
		return r.texts(set)
	}
	origins := r.Load(field)
	if len(origins) == 0 {
		return []string{""}
	}
	return r.texts(origins)
}

// mayBeTrue reports whether a bool, or what a pointer to one points to, is ever anything but false.
func (r *reader) mayBeTrue(origins []*flow.Node) bool {
	return len(origins) == 0 || slices.Contains(each(r, "truth", origins, func(n *flow.Node) []bool {
		if value, ok := n.Constant(); ok {
			return []bool{constant.BoolVal(cmp.Or(value, constant.MakeBool(false)))}
		}
		for _, call := range r.Calls(n) {
			if within(call.Package, "k8s.io/utils") && len(call.Args) == 1 { // ptr.To and its forerunners
				return []bool{r.mayBeTrue(r.Origins(call.Arg(0), n.Frame))}
			}
		}
		if n.Opaque() || r.Unseen(n) {
			return []bool{true}
		}
		held := r.Load(n)
		return []bool{len(held) > 0 && r.mayBeTrue(held)}
	}), true)
}
