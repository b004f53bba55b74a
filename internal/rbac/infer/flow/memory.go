package flow

import (
	"go/types"
	"strconv"

	"golang.org/x/tools/go/ssa"
)

// A write puts a value in a place. Its frame is nil unless the place was reached through a parameter.
type write struct {
	value ssa.Value
	frame *Frame
	// maker is the call that returned the place, if a helper made it.
	maker ssa.CallInstruction
	// elements means that what is stored is not the value, but an element of it.
	elements bool
}

type placedWrite struct {
	place *Node
	write
}

// Write records that value, as frame runs it, may be stored at place.
func (a *Analysis) Write(place *Node, value ssa.Value, frame *Frame) {
	a.record(place, write{value: value, frame: frame})
}

func (a *Analysis) record(place *Node, stored write) {
	if _, constant := place.Value.(*ssa.Const); constant {
		return
	}
	stored.maker = place.maker()
	w := placedWrite{a.Place(place), stored}
	if !a.written[w] {
		a.written[w], a.changed = true, true
		a.writes[w.place] = append(a.writes[w.place], w.write)
	}
}

func (n *Node) maker() ssa.CallInstruction {
	if n.Frame == nil {
		return nil
	}
	return n.Frame.site
}

// Overwrite records that a dependency may put anything at place or below it.
func (a *Analysis) Overwrite(place *Node) {
	if place = a.Place(place); !a.decoded[place] {
		a.decoded[place], a.changed = true, true
	}
}

// Unseen reports whether place may hold something that the program did not put there.
func (a *Analysis) Unseen(place *Node) bool {
	for n := a.Place(place); n != nil; n = n.Parent {
		if a.decoded[n] {
			return true
		}
	}
	return place.Opaque()
}

// Written returns the origins of what is stored at exactly this place, and not with a struct around it.
func (a *Analysis) Written(place *Node) []*Node {
	var found set
	for _, w := range a.writes[a.Place(place)] {
		if maker := place.maker(); maker != nil && w.maker != nil && maker != w.maker {
			continue
		}
		frame := w.frame
		if own := place.Frame.of(w.value.Parent()); own != nil {
			frame = own
		}
		if !w.elements {
			found.add(a.Origins(w.value, frame)...)
			continue
		}
		for _, element := range a.Elements(a.Origins(w.value, frame)) {
			found.add(a.load(element, isRecord(w.value.Type().Underlying().(*types.Slice).Elem()))...)
		}
	}
	return found.list
}

// Load returns the origins of what a place holds. The place itself is among
// them if it may hold something unseen. It is empty for a zero value.
func (a *Analysis) Load(place *Node) []*Node { return a.load(place, false) }

// Copies returns the struct at place and every struct that it may be a copy of.
func (a *Analysis) Copies(place *Node) []*Node { return a.load(place, true) }

func (a *Analysis) load(place *Node, record bool) []*Node {
	return a.ask(query{place: place, record: record}, func(found *set) {
		if record || a.Unseen(place) {
			found.add(place)
		}
		found.add(a.Written(place)...)
		if place.Parent == nil || place.Step == pointee || place.Step == key {
			return
		}
		if t := place.Parent.Type(); t == nil || !isRecord(Deref(t)) {
			return
		}
		for _, whole := range a.load(place.Parent, true) {
			if whole != place.Parent && !whole.Boxed {
				found.add(a.load(a.Part(whole, place.Step), record)...)
			}
		}
	})
}

func (a *Analysis) parts(wholes []*Node, step string) []*Node {
	var parts []*Node
	for _, whole := range wholes {
		if _, zero := whole.Constant(); !zero && !whole.Boxed {
			parts = append(parts, a.Part(whole, step))
		}
	}
	return parts
}

// pointees returns the places that a pointer may point to.
func (a *Analysis) pointees(pointer ssa.Value, frame *Frame) []*Node {
	target := Deref(pointer.Type())
	var places []*Node
	for _, n := range a.Origins(pointer, frame) {
		if _, null := n.Constant(); null || n.Boxed {
			continue
		}
		// An opaque pointer is a value and not the place itself.
		if _, global := n.Value.(*ssa.Global); n.Opaque() && !isRecord(target) && (!global || n.Parent != nil) {
			if t := n.Type(); t != nil && types.Identical(t, pointer.Type()) {
				n = a.Part(n, pointee)
			}
		}
		places = append(places, n)
	}
	return places
}

// maxElements is the length up to which the elements of a literal are told apart.
const maxElements = 512

func literalLength(n *Node) int {
	if _, ok := n.Value.(*ssa.Alloc); ok && n.Parent == nil {
		if array, ok := Deref(n.Type()).Underlying().(*types.Array); ok && array.Len() <= maxElements && isRecord(array.Elem()) {
			return int(array.Len())
		}
	}
	return 0
}

// Elements returns the places of the elements of slices or arrays.
func (a *Analysis) Elements(lists []*Node) []*Node {
	var places []*Node
	for _, list := range lists {
		length := literalLength(list)
		if length == 0 {
			places = append(places, a.parts([]*Node{list}, Element)...)
		}
		for i := range length {
			places = append(places, a.Part(list, strconv.Itoa(i)))
		}
	}
	return places
}

func (a *Analysis) indexed(address *ssa.IndexAddr, frame *Frame) []*Node {
	lists := a.Origins(address.X, frame)
	_, literal := address.X.(*ssa.Alloc)
	if index, ok := address.Index.(*ssa.Const); ok && literal && literalLength(lists[0]) > 0 {
		return []*Node{a.Part(lists[0], strconv.FormatInt(index.Int64(), 10))}
	}
	return a.Elements(lists)
}

// Items returns the origins of the elements of slices.
func (a *Analysis) Items(lists []*Node) []*Node {
	var found set
	for _, place := range a.Elements(lists) {
		found.add(a.Load(place)...)
	}
	return found.list
}

// Through calls visit with each place that pointer may name. When the pointer
// is a parameter, each caller is visited by itself, in its own frame.
func (a *Analysis) Through(pointer ssa.Value, fn *ssa.Function, visit func(place *Node, frame *Frame)) {
	depth := 0
	if fromParameter(pointer) {
		depth = 1
	}
	for _, frame := range a.Contexts(fn, depth) {
		for _, n := range a.pointees(pointer, frame) {
			visit(n, frame)
		}
		for _, n := range a.Origins(pointer, frame) {
			if n.Boxed {
				for _, inner := range a.Unbox(n) {
					visit(inner, frame)
				}
			}
		}
	}
}

func fromParameter(pointer ssa.Value) bool {
	switch pointer := pointer.(type) {
	case *ssa.FieldAddr:
		return fromParameter(pointer.X)
	case *ssa.Parameter:
		return true
	}
	return false
}

// tracked reports whether values of a type can tell anything about a request.
func tracked(t types.Type) bool {
	basic, ok := t.Underlying().(*types.Basic)
	return !ok || basic.Info()&types.IsNumeric == 0
}

func (a *Analysis) scanWrite(instruction ssa.Instruction) {
	store := func(target, value ssa.Value, steps ...string) {
		if tracked(value.Type()) {
			a.Through(target, instruction.Parent(), func(place *Node, frame *Frame) { a.Write(a.Part(place, steps...), value, frame) })
		}
	}
	switch instruction := instruction.(type) {
	case *ssa.Store:
		store(instruction.Addr, instruction.Val)
	case *ssa.Send:
		store(instruction.Chan, instruction.X, Element)
	case *ssa.MapUpdate:
		store(instruction.Map, instruction.Key, key)
		store(instruction.Map, instruction.Value, Element)
		if name, ok := instruction.Key.(*ssa.Const); ok && name.Value != nil && types.IsInterface(instruction.Value.Type()) {
			store(instruction.Map, instruction.Value, Entry(name.Value.ExactString()))
		}
	}
}

func (a *Analysis) scanCopy(to, from ssa.Value) {
	if list, ok := to.Type().Underlying().(*types.Slice); ok && tracked(list.Elem()) {
		for _, place := range a.Elements(a.Origins(to, nil)) {
			a.record(place, write{value: from, elements: true})
		}
	}
}

// Entry returns the step to a map[string]any's value under one constant key, which is given quoted.
func Entry(quotedKey string) string { return "[" + quotedKey + "]" }
