package flow

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// A Call is a call of a function that the analysis does not enter.
type Call struct {
	Site ssa.CallInstruction
	// Package, Type and Name say what is called; Type is empty unless it is a method.
	// All are empty for an opaque function value.
	Package, Type, Name string
	Signature           *types.Signature
	// Receiver is nil unless it is a method. Args are without it.
	Receiver ssa.Value
	Args     []ssa.Value
}

// Arg returns an argument, or nil if a function of a familiar name has no such parameter.
func (c Call) Arg(index int) ssa.Value {
	if index < 0 || index >= len(c.Args) {
		return nil
	}
	return c.Args[index]
}

func newCall(site ssa.CallInstruction, callee *types.Func) Call {
	common := site.Common()
	call := Call{Site: site, Signature: common.Signature(), Args: common.Args}
	if common.IsInvoke() {
		call.Receiver = common.Value
	}
	if callee == nil {
		return call
	}
	call.Name = callee.Name()
	if callee.Pkg() != nil {
		call.Package = callee.Pkg().Path()
	}
	if receiver := callee.Signature().Recv(); receiver != nil {
		_, call.Type = TypeName(receiver.Type())
		if !common.IsInvoke() {
			call.Receiver, call.Args = call.Args[0], call.Args[1:]
		}
	}
	return call
}

// Declared returns a call of an interface's method as that interface declares it.
func Declared(site ssa.CallInstruction) Call { return newCall(site, site.Common().Method) }

// follows reports whether fn has a body that is to be entered.
func (a *Analysis) follows(fn *ssa.Function) bool {
	if fn == nil || len(fn.Blocks) == 0 {
		return false
	}
	outer := fn
	for outer.Parent() != nil {
		outer = outer.Parent()
	}
	if outer.Origin() != nil {
		outer = outer.Origin()
	}
	return outer.Pkg == nil || a.config.Follows(outer.Pkg.Pkg) // wrappers have no package
}

// Targets returns the functions that a call may enter, and the others that it may call.
func (a *Analysis) Targets(site ssa.CallInstruction, frame *Frame) (own []*ssa.Function, external []Call) {
	var others []*types.Func
	addOther := func(callee *types.Func) {
		if !slices.Contains(others, callee) {
			others = append(others, callee)
			external = append(external, newCall(site, callee))
		}
	}
	add := func(fn *ssa.Function) {
		if !a.follows(fn) {
			callee, _ := fn.Object().(*types.Func)
			addOther(callee)
		} else if !slices.Contains(own, fn) {
			own = append(own, fn)
		}
	}
	common := site.Common()
	if _, builtin := common.Value.(*ssa.Builtin); builtin {
		return nil, nil
	}
	if fn := common.StaticCallee(); fn != nil {
		add(fn)
		return own, external
	}
	origins := a.Origins(common.Value, frame)
	if !common.IsInvoke() {
		for _, n := range origins {
			if fn := n.Function(); fn != nil && fn.Signature.Params().Len() == len(common.Args) {
				add(fn)
			} else if name := a.globalFunction(n); name != nil {
				addOther(name)
			} else if n.Opaque() {
				addOther(nil)
			}
		}
		return own, external
	}
	dispatch := func(t types.Type) {
		selection := a.program.MethodSets.MethodSet(t).Lookup(common.Method.Pkg(), common.Method.Name())
		if selection == nil {
			return
		}
		method := selection.Obj().(*types.Func)
		// A wrapper finds the embedded interface that a promoted method belongs to.
		if a.config.Follows(method.Pkg()) || types.IsInterface(method.Signature().Recv().Type()) {
			if fn := a.program.MethodValue(selection); a.follows(fn) && a.hasBody(method) {
				add(fn)
				return
			}
		}
		addOther(method)
	}
	unseen := false
	for _, n := range origins {
		if n.Boxed {
			dispatch(n.Type())
		} else if _, null := n.Constant(); !null {
			unseen = true
			addOther(methodOf(n.Type(), common.Method))
		}
	}
	if unseen && a.config.Follows(common.Method.Pkg()) {
		wanted := common.Value.Type().Underlying().(*types.Interface)
		for _, t := range a.boxed {
			if a.satisfies(t, wanted) {
				dispatch(t)
			}
		}
	}
	return own, external
}

// satisfies is types.Implements, which is slow, with a memory.
func (a *Analysis) satisfies(t types.Type, wanted *types.Interface) bool {
	key := [2]types.Type{t, wanted}
	answer, known := a.implements[key]
	if !known {
		answer = types.Implements(t, wanted)
		a.implements[key] = answer
	}
	return answer
}

// hasBody is false for the deep-copy methods, which are only declared.
func (a *Analysis) hasBody(method *types.Func) bool {
	fn := a.program.FuncValue(method)
	return fn == nil || len(fn.Blocks) > 0
}

// methodOf returns t's method of the same name as declared, if t has one.
func methodOf(t types.Type, declared *types.Func) *types.Func {
	if t != nil {
		found, _, _ := types.LookupFieldOrMethod(t, true, declared.Pkg(), declared.Name())
		if method, ok := found.(*types.Func); ok {
			return method
		}
	}
	return declared
}

// Function returns the function that n is, or nil.
func (n *Node) Function() *ssa.Function {
	if n.Boxed || n.Parent != nil {
		return nil
	}
	switch value := n.Value.(type) {
	case *ssa.Function:
		return value
	case *ssa.MakeClosure:
		return value.Fn.(*ssa.Function)
	}
	return nil
}

// globalFunction treats a dependency's variable that holds a function as that function.
func (a *Analysis) globalFunction(n *Node) *types.Func {
	global, ok := n.Value.(*ssa.Global)
	if !ok || n.Parent != nil || !n.Opaque() {
		return nil
	}
	signature, ok := Deref(global.Type()).Underlying().(*types.Signature)
	if !ok {
		return nil
	}
	return types.NewFunc(global.Pos(), global.Pkg.Pkg, global.Name(), signature)
}

// Calls returns the calls into dependencies whose result n is, or is the first result of.
func (a *Analysis) Calls(n *Node) []Call {
	site, ok := n.Value.(*ssa.Call)
	if !ok || n.Boxed || n.Parent != nil && (n.Step != "0" || n.Parent.Parent != nil) {
		return nil
	}
	_, external := a.Targets(site, n.Frame)
	return external
}

func (a *Analysis) reach(fn *ssa.Function) {
	if !a.reached[fn] && a.follows(fn) {
		a.reached[fn], a.changed = true, true
		a.functions = append(a.functions, fn)
	}
}

// enter notes that dependencies may call fn, on receiver if that is not nil.
func (a *Analysis) enter(fn *ssa.Function, receiver *Node) {
	if !a.follows(fn) {
		return
	}
	a.reach(fn)
	receivers, entered := a.entries[fn]
	if receiver != nil {
		receivers = grow(a, receivers, receiver)
	}
	a.entries[fn], a.changed = receivers, a.changed || !entered
}

func (a *Analysis) scan(fn *ssa.Function) {
	var operands []*ssa.Value
	for instruction := range Body(fn) {
		operands = instruction.Operands(operands[:0])
		for _, operand := range operands {
			if used, ok := (*operand).(*ssa.Function); ok {
				a.reach(used)
			}
		}
		switch instruction := instruction.(type) {
		case ssa.CallInstruction:
			a.scanCall(instruction)
		case *ssa.MakeClosure:
			body := instruction.Fn.(*ssa.Function)
			a.closures[body] = grow(a, a.closures[body], instruction)
		case *ssa.MakeInterface:
			a.scanConversion(instruction, instruction.Type())
		case *ssa.ChangeInterface:
			a.scanConversion(instruction, instruction.Type())
		case *ssa.TypeAssert:
			a.scanConversion(instruction, instruction.AssertedType)
		default:
			a.scanWrite(instruction)
		}
	}
}

func (a *Analysis) scanCall(site ssa.CallInstruction) {
	if builtin, ok := site.Common().Value.(*ssa.Builtin); ok && builtin.Name() == "copy" {
		a.scanCopy(site.Common().Args[0], site.Common().Args[1])
	}
	own, external := a.Targets(site, nil)
	for _, fn := range own {
		a.reach(fn)
		a.callers[fn] = grow(a, a.callers[fn], site)
	}
	for _, call := range external {
		a.config.Effects(a, call)
		for _, arg := range call.Args {
			if _, callback := arg.Type().Underlying().(*types.Signature); callback {
				for _, n := range a.Origins(arg, nil) {
					a.enter(n.Function(), nil)
				}
			}
		}
	}
}

// scanConversion enters the methods that a dependency can call once a value has an interface type.
func (a *Analysis) scanConversion(value ssa.Value, to types.Type) {
	wanted, ok := to.Underlying().(*types.Interface)
	if !ok {
		return
	}
	for _, n := range a.Origins(value, nil) {
		named, ok := types.Unalias(Deref(n.Value.Type())).(*types.Named)
		if !n.Boxed || !ok || !a.config.Follows(named.Obj().Pkg()) {
			continue
		}
		if a.isBoxed.Set(n.Type(), true) == nil {
			a.boxed, a.changed = append(a.boxed, n.Type()), true
		}
		methods := a.program.MethodSets.MethodSet(n.Type())
		enter := func(pkg *types.Package, name string) {
			if selection := methods.Lookup(pkg, name); selection != nil && a.config.Follows(selection.Obj().Pkg()) {
				a.enter(a.program.MethodValue(selection), n)
			}
		}
		foreign := false
		for method := range wanted.Methods() {
			if !a.config.Follows(method.Pkg()) && a.config.Calls(method) {
				foreign = true
				enter(method.Pkg(), method.Name())
			}
		}
		if foreign {
			for _, name := range a.config.Called {
				enter(nil, name)
			}
		}
	}
}
