// Package flow answers where the values of a program come from: a points-to
// analysis over the functions that main can reach. It tells the calls of a
// helper apart, and the fields and elements of an object, but not the order in
// which statements run. Dependencies have no bodies; their results are opaque.
package flow

import (
	"context"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"
)

// Config fits the analysis to a program.
type Config struct {
	// Follows reports whether the functions of a package are to be entered.
	Follows func(*types.Package) bool
	// Calls reports whether dependencies call this method of one of their interfaces.
	Calls func(*types.Func) bool
	// Called lists methods that dependencies find by type assertion.
	Called []string
	// Alias returns the argument that a dependency's function returns, or a copy of.
	Alias func(Call) []ssa.Value
	// Effects tells the analysis what a call into a dependency writes.
	Effects func(*Analysis, Call)
}

// An Analysis holds what is known so far. It only ever grows.
type Analysis struct {
	config  Config
	program *ssa.Program

	functions []*ssa.Function
	reached   map[*ssa.Function]bool
	callers   map[*ssa.Function][]ssa.CallInstruction
	closures  map[*ssa.Function][]*ssa.MakeClosure
	// entries are the functions that dependencies call, with the receivers they hold.
	entries map[*ssa.Function][]*Node
	// boxed holds the program's own types that are put in interfaces.
	boxed      []types.Type
	isBoxed    typeutil.Map
	implements map[[2]types.Type]bool

	nodes   map[Node]*Node
	frames  map[Frame]*Frame
	writes  map[*Node][]write
	written map[placedWrite]bool
	decoded map[*Node]bool
	memo    map[query]*answer

	round   int
	changed bool
}

// Run analyses the program that starts in main and then calls read, again if
// read's questions taught the analysis more. Only the last call's answers are whole.
func Run(ctx context.Context, main *ssa.Package, config Config, read func(*Analysis)) error {
	a := &Analysis{
		config: config, program: main.Prog,
		reached: map[*ssa.Function]bool{}, callers: map[*ssa.Function][]ssa.CallInstruction{},
		entries: map[*ssa.Function][]*Node{}, implements: map[[2]types.Type]bool{}, closures: map[*ssa.Function][]*ssa.MakeClosure{},
		nodes: map[Node]*Node{}, frames: map[Frame]*Frame{}, writes: map[*Node][]write{},
		written: map[placedWrite]bool{}, decoded: map[*Node]bool{}, memo: map[query]*answer{},
	}
	a.reach(main.Func("init"))
	a.reach(main.Func("main"))
	for a.changed {
		if err := ctx.Err(); err != nil {
			return err
		}
		a.changed = false
		a.round++
		for i := 0; i < len(a.functions); i++ { // scanning appends
			a.scan(a.functions[i])
		}
		if !a.changed {
			a.enterUncalled()
		}
		if !a.changed {
			read(a)
		}
	}
	return nil
}

// enterUncalled leaves to dependencies the functions that nothing else calls.
func (a *Analysis) enterUncalled() {
	for _, fn := range a.functions {
		if len(a.callers[fn]) == 0 && len(fn.Params) > 0 {
			a.enter(fn, nil)
		}
	}
}

// Instructions yields every instruction that can run.
func (a *Analysis) Instructions(yield func(ssa.Instruction) bool) {
	for _, fn := range a.functions {
		for instruction := range Body(fn) {
			if !yield(instruction) {
				return
			}
		}
	}
}

// Body yields the instructions of one function.
func Body(fn *ssa.Function) func(func(ssa.Instruction) bool) {
	return func(yield func(ssa.Instruction) bool) {
		for _, block := range fn.Blocks {
			for _, instruction := range block.Instrs {
				if !yield(instruction) {
					return
				}
			}
		}
	}
}

// A Frame is a function as one chain of calls runs it. The nil Frame stands
// for every caller at once, and ends every chain.
type Frame struct {
	fn    *ssa.Function
	site  ssa.CallInstruction
	up    *Frame
	depth int
}

const (
	maxFrames   = 5
	maxContexts = 256
)

func (a *Analysis) push(up *Frame, site ssa.CallInstruction, fn *ssa.Function) *Frame {
	frame := Frame{fn: fn, site: site, up: up, depth: 1}
	if up != nil {
		frame.depth += up.depth
	}
	if frame.depth > maxFrames || up.of(fn) != nil {
		return nil
	}
	return intern(a.frames, frame)
}

// of returns the part of the chain that runs fn.
func (f *Frame) of(fn *ssa.Function) *Frame {
	for f != nil && f.fn != fn {
		f = f.up
	}
	return f
}

// SiteIn returns the position of the call by which fn leads to the frame.
func (f *Frame) SiteIn(fn *ssa.Function) token.Pos {
	for ; f != nil; f = f.up {
		if f.site.Parent() == fn {
			return f.site.Pos()
		}
	}
	return token.NoPos
}

// Site returns the position of the innermost call that stands in the source.
func (f *Frame) Site() token.Pos {
	for ; f != nil; f = f.up {
		if f.site.Pos().IsValid() {
			return f.site.Pos()
		}
	}
	return token.NoPos
}

// Contexts returns frames that together cover every run of fn, telling its
// callers apart up to depth calls outward.
func (a *Analysis) Contexts(fn *ssa.Function, depth int) []*Frame {
	if depth == 0 {
		return []*Frame{nil}
	}
	var frames []*Frame
	if _, entered := a.entries[fn]; entered || len(a.callers[fn]) == 0 {
		frames = append(frames, nil)
	}
	for _, site := range a.callers[fn] {
		for _, up := range a.Contexts(site.Parent(), depth-1) {
			if up != nil && site.Common().StaticCallee() == nil {
				if targets, _ := a.Targets(site, up); !slices.Contains(targets, fn) {
					continue // for this caller, the call goes elsewhere
				}
			}
			frames = append(frames, a.push(up, site, fn))
		}
		if len(frames) > maxContexts {
			return a.Contexts(fn, depth-1)
		}
	}
	return frames
}

func intern[T comparable](table map[T]*T, value T) *T {
	known := table[value]
	if known == nil {
		known = new(value)
		table[value] = known
	}
	return known
}

// grow adds value to a list and notes the change.
func grow[T comparable](a *Analysis, list []T, value T) []T {
	if slices.Contains(list, value) {
		return list
	}
	a.changed = true
	return append(list, value)
}
