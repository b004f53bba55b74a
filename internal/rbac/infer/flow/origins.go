package flow

import (
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A query asks for the origins of a value (or of one of its results), or for what a place holds.
type query struct {
	value  ssa.Value
	frame  *Frame
	result int

	place  *Node
	record bool
}

type answer struct {
	set
	round int
	// open is true while the answer is being found, and cyclic once it was needed meanwhile.
	open, cyclic bool
}

// ask answers a query once a round. A query that depends on itself gets what
// is known so far, and another round follows if that turns out to be too little.
func (a *Analysis) ask(q query, find func(*set)) []*Node {
	known := a.memo[q]
	if known == nil {
		known = &answer{}
		a.memo[q] = known
	}
	if known.round == a.round {
		known.cyclic = known.cyclic || known.open
		return slices.Clip(known.list)
	}
	known.round, known.open, known.cyclic = a.round, true, false
	before := len(known.list)
	find(&known.set)
	known.open = false
	a.changed = a.changed || known.cyclic && len(known.list) > before
	return slices.Clip(known.list)
}

// Origins returns where a value may come from when frame runs it.
func (a *Analysis) Origins(value ssa.Value, frame *Frame) []*Node {
	switch value.(type) {
	case nil:
		return nil
	case *ssa.Const, *ssa.Function, *ssa.Global, *ssa.Builtin:
		return []*Node{a.node(value, nil)}
	}
	return a.result(value, frame, 0)
}

func (a *Analysis) result(value ssa.Value, frame *Frame, index int) []*Node {
	frame = frame.of(value.Parent())
	return a.ask(query{value: value, frame: frame, result: index}, func(found *set) { a.trace(found, value, frame, index) })
}

func (a *Analysis) trace(found *set, value ssa.Value, frame *Frame, index int) {
	of := func(operand ssa.Value) []*Node { return a.Origins(operand, frame) }
	load := func(places []*Node) {
		record := isRecord(resultType(value, index))
		for _, place := range places {
			found.add(a.load(place, record)...)
		}
	}
	if _, tuple := value.Type().(*types.Tuple); tuple && index > 0 {
		switch value.(type) {
		case *ssa.Lookup, *ssa.UnOp, *ssa.TypeAssert: // the "ok" of a comma-ok form
			found.add(a.opaque(value, frame, index))
			return
		}
	}
	switch value := value.(type) {
	case *ssa.Parameter:
		a.traceParameter(found, value, frame)
	case *ssa.FreeVar:
		a.traceCaptured(found, value, frame)
	case *ssa.Call:
		a.traceCall(found, value, frame, index)
	case *ssa.Extract:
		found.add(a.result(value.Tuple, frame, value.Index)...)
	case *ssa.Phi:
		for _, edge := range value.Edges {
			found.add(of(edge)...)
		}
	case *ssa.MakeInterface:
		found.add(a.box(value.X, frame))
	case *ssa.ChangeInterface:
		found.add(of(value.X)...)
	case *ssa.ChangeType:
		found.add(of(value.X)...)
	case *ssa.Slice:
		if _, text := value.Type().Underlying().(*types.Basic); text {
			found.add(a.node(value, frame))
		} else {
			found.add(of(value.X)...)
		}
	case *ssa.TypeAssert:
		a.traceAssertion(found, of(value.X), value.AssertedType)
	case *ssa.FieldAddr:
		found.add(a.parts(of(value.X), Field(value).Name())...)
	case *ssa.Field:
		load(a.parts(of(value.X), fieldOf(value.X.Type(), value.Field).Name()))
	case *ssa.IndexAddr:
		found.add(a.indexed(value, frame)...)
	case *ssa.Index:
		load(a.Elements(of(value.X)))
	case *ssa.Lookup:
		load(a.parts(of(value.X), Element))
	case *ssa.Next:
		load(a.parts(of(value.Iter.(*ssa.Range).X), [...]string{key, key, Element}[index]))
	case *ssa.UnOp:
		switch value.Op {
		case token.MUL:
			load(a.pointees(value.X, frame))
		case token.ARROW:
			load(a.parts(of(value.X), Element))
		default:
			found.add(a.node(value, frame))
		}
	default:
		found.add(a.opaque(value, frame, index))
	}
}

func resultType(value ssa.Value, index int) types.Type {
	if tuple, ok := value.Type().(*types.Tuple); ok {
		return tuple.At(index).Type()
	}
	return value.Type()
}

// opaque returns the node for a value that is its own origin.
func (a *Analysis) opaque(value ssa.Value, frame *Frame, index int) *Node {
	if _, tuple := value.Type().(*types.Tuple); tuple {
		return a.Part(a.node(value, frame), string(rune('0'+index)))
	}
	return a.node(value, frame)
}

func (a *Analysis) traceParameter(found *set, parameter *ssa.Parameter, frame *Frame) {
	fn := parameter.Parent()
	index := slices.Index(fn.Params, parameter)
	if frame != nil {
		found.add(a.argument(frame.site, frame.up, fn, index)...)
		return
	}
	for _, site := range a.callers[fn] {
		found.add(a.argument(site, nil, fn, index)...)
	}
	receivers, entered := a.entries[fn]
	if index == 0 && len(receivers) > 0 {
		for _, receiver := range receivers {
			found.add(a.Unbox(receiver)...)
		}
	} else if entered {
		found.add(a.node(parameter, nil))
	}
}

// argument returns what a call passes to one parameter of fn.
func (a *Analysis) argument(site ssa.CallInstruction, frame *Frame, fn *ssa.Function, index int) []*Node {
	call := site.Common()
	if !call.IsInvoke() {
		return a.Origins(call.Args[index], frame)
	}
	if index > 0 {
		return a.Origins(call.Args[index-1], frame)
	}
	var receivers set
	a.traceAssertion(&receivers, a.Origins(call.Value, frame), fn.Params[0].Type())
	return receivers.list
}

func (a *Analysis) traceCaptured(found *set, variable *ssa.FreeVar, frame *Frame) {
	fn := variable.Parent()
	index := slices.Index(fn.FreeVars, variable)
	if frame != nil {
		for _, callee := range a.Origins(frame.site.Common().Value, frame.up) {
			if closure, ok := callee.Value.(*ssa.MakeClosure); ok && closure.Fn == fn {
				found.add(a.Origins(closure.Bindings[index], callee.Frame)...)
			}
		}
		return
	}
	for _, closure := range a.closures[fn] {
		found.add(a.Origins(closure.Bindings[index], nil)...)
	}
}

func (a *Analysis) traceAssertion(found *set, origins []*Node, asserted types.Type) {
	wanted, toInterface := asserted.Underlying().(*types.Interface)
	for _, n := range origins {
		switch {
		case !n.Boxed:
			found.add(n)
		case toInterface && a.satisfies(n.Type(), wanted):
			found.add(n)
		case !toInterface && types.Identical(n.Type(), asserted):
			found.add(a.Unbox(n)...)
		}
	}
}

// Unbox returns the origins of what an interface value holds, or else n itself.
func (a *Analysis) Unbox(n *Node) []*Node {
	if n.Boxed {
		return a.Origins(n.Value, n.Frame)
	}
	return []*Node{n}
}

func (a *Analysis) traceCall(found *set, site *ssa.Call, frame *Frame, index int) {
	if builtin, ok := site.Call.Value.(*ssa.Builtin); ok {
		if name := builtin.Name(); name != "append" && name != "ssa:wrapnilchk" {
			found.add(a.node(site, frame))
			return
		}
		for _, arg := range site.Call.Args {
			if types.Identical(arg.Type().Underlying(), site.Type().Underlying()) {
				found.add(a.Origins(arg, frame)...)
			}
		}
		return
	}
	own, external := a.Targets(site, frame)
	for _, fn := range own {
		inner := a.push(frame, site, fn)
		for _, block := range fn.Blocks {
			if ret, ok := block.Instrs[len(block.Instrs)-1].(*ssa.Return); ok {
				found.add(a.Origins(ret.Results[index], inner)...)
			}
		}
	}
	for _, call := range external {
		aliases := a.config.Alias(call)
		if index > 0 || aliases == nil {
			found.add(a.opaque(site, frame, index))
			continue
		}
		for _, alias := range aliases {
			if types.IsInterface(resultType(site, 0)) && !types.IsInterface(alias.Type()) {
				found.add(a.box(alias, frame))
			} else {
				found.add(a.Origins(alias, frame)...)
			}
		}
	}
}
