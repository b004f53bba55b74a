package flow

import (
	"go/constant"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"
)

// A Node is an origin of values: a constant, an allocation, a function or the
// result of a dependency, or a part of one. A pointer to a struct and the
// struct's value are the same Node. Nodes are compared by identity.
type Node struct {
	// Value and Frame are those of the whole that the node is part of.
	Value ssa.Value
	Frame *Frame
	// Parent and Step, a field's name or an element's mark, are set for a part.
	Parent *Node
	Step   string
	// Boxed marks an interface value that holds Value.
	Boxed bool

	depth int
}

// Steps that are not fields.
const (
	// Element stands for the elements of a slice, map or channel.
	Element = "[]"
	key     = "[key]"
	pointee = "*"
)

const maxDepth = 10

func (a *Analysis) node(value ssa.Value, frame *Frame) *Node {
	return intern(a.nodes, Node{Value: value, Frame: frame})
}

func (a *Analysis) box(value ssa.Value, frame *Frame) *Node {
	return intern(a.nodes, Node{Value: value, Frame: frame, Boxed: true})
}

// Part returns the place of a field or element of n, not what it holds.
func (a *Analysis) Part(n *Node, steps ...string) *Node {
	for _, step := range steps {
		if n.depth < maxDepth && !n.isLoop(step) {
			n = intern(a.nodes, Node{Value: n.Value, Frame: n.Frame, Parent: n, Step: step, depth: n.depth + 1})
		}
	}
	return n
}

// isLoop reports whether a walk over opaque linked data takes a field again.
func (n *Node) isLoop(step string) bool {
	if step == Element || step == pointee || !n.Opaque() {
		return false
	}
	seen := 0
	for ; n.Parent != nil; n = n.Parent {
		if n.Step == step {
			seen++
		}
	}
	return seen > 1
}

// Place returns n without its frame: the same for every call of a helper.
func (a *Analysis) Place(n *Node) *Node {
	switch {
	case n.Frame == nil:
		return n
	case n.Parent == nil:
		return a.node(n.Value, nil)
	}
	return a.Part(a.Place(n.Parent), n.Step)
}

// Opaque reports whether n was made where the analysis cannot see.
func (n *Node) Opaque() bool {
	switch value := n.Value.(type) {
	case *ssa.Alloc, *ssa.MakeSlice, *ssa.MakeMap, *ssa.MakeChan, *ssa.MakeClosure, *ssa.Function, *ssa.Const:
		return false
	case *ssa.Global:
		return len(value.Pkg.Func("init").Blocks) == 0
	}
	return !n.Boxed
}

// Constant returns the constant that n is. It is nil for a zero value that is
// not a number, string or boolean, and for the parts of one.
func (n *Node) Constant() (constant.Value, bool) {
	c, ok := n.Value.(*ssa.Const)
	if !ok || n.Boxed {
		return nil, false
	}
	return c.Value, true
}

// Type returns the static type of what n holds, or nil if it has none.
func (n *Node) Type() types.Type {
	if n.Parent == nil {
		return n.Value.Type()
	}
	whole := n.Parent.Type()
	if whole == nil {
		return nil
	}
	if n.Step == pointee {
		return Deref(whole)
	}
	switch whole := Deref(whole).Underlying().(type) {
	case *types.Tuple:
		return whole.At(int(n.Step[0] - '0')).Type()
	case *types.Struct:
		for field := range whole.Fields() {
			if field.Name() == n.Step {
				return field.Type()
			}
		}
	case interface{ Elem() types.Type }:
		return whole.Elem()
	}
	return nil
}

// Pos returns where n is made, if that is a place in the source.
func (n *Node) Pos() token.Pos { return n.Value.Pos() }

// Deref returns what a pointer type points to, and any other type unchanged.
func Deref(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// TypeName returns the import path and name of a named type or a pointer to one.
func TypeName(t types.Type) (pkg, name string) {
	if t == nil {
		return "", ""
	}
	named, ok := types.Unalias(Deref(t)).(*types.Named)
	if !ok || named.Obj().Pkg() == nil {
		return "", ""
	}
	return named.Obj().Pkg().Path(), named.Obj().Name()
}

// Field returns the field whose address is taken.
func Field(address *ssa.FieldAddr) *types.Var { return fieldOf(address.X.Type(), address.Field) }

func fieldOf(t types.Type, index int) *types.Var {
	return Deref(t).Underlying().(*types.Struct).Field(index)
}

func isRecord(t types.Type) bool {
	switch t.Underlying().(type) {
	case *types.Struct, *types.Array:
		return true
	}
	return false
}

// A set keeps nodes in the order found, so that results are reproducible.
type set struct {
	list []*Node
	has  map[*Node]bool // made once the list is long
}

func (s *set) add(nodes ...*Node) {
	const short = 8
next:
	for _, n := range nodes {
		if s.has[n] {
			continue
		}
		if s.has == nil {
			for _, known := range s.list {
				if known == n {
					continue next
				}
			}
		}
		s.list = append(s.list, n)
		if s.has != nil {
			s.has[n] = true
		} else if len(s.list) > short {
			s.has = map[*Node]bool{}
			for _, known := range s.list {
				s.has[known] = true
			}
		}
	}
}
