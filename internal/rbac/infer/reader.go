package infer

import (
	"cmp"
	"go/token"
	"slices"

	"golang.org/x/tools/go/ssa"
	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer/flow"
	"operon.dev/operon/internal/rbac/infer/source"
)

// callerDepth is how many helpers deep the callers of a request are told apart.
const callerDepth = 3

// A reader makes one pass over an analysed program and collects its needs.
type reader struct {
	*flow.Analysis
	program *source.Program
	result  Result
	// resolved says of each site whether all about it is known.
	resolved map[token.Pos]bool
	// tracing holds the nodes that are being worked out, since they can refer to themselves.
	tracing map[tracing]bool

	caching caching
	writes  []objectWrite
	// reowned holds, by object, the instructions that change its owner references.
	reowned    map[*flow.Node][]ssa.Instruction
	webSockets bool
}

// A site is an instruction as one chain of callers runs it.
type site struct {
	*reader
	flow.Call
	pos   token.Pos
	at    ssa.Instruction
	frame *flow.Frame
}

// A rule returns what is to be done about a call, or nil if it is not its kind.
type rule func(*reader, flow.Call) func(site)

var rules = []rule{clientRule, watchRule, ownerRule, eventRule, electionRule, clientsetRule, dynamicRule, requestRule, handoverRule}

func read(program *source.Program, analysis *flow.Analysis) *Result {
	r := &reader{
		Analysis: analysis, program: program,
		resolved: map[token.Pos]bool{}, tracing: map[tracing]bool{}, reowned: map[*flow.Node][]ssa.Instruction{},
	}
	for instruction := range r.Instructions {
		r.readSettings(instruction)
	}
	for instruction := range r.Instructions {
		switch instruction := instruction.(type) {
		case ssa.CallInstruction:
			r.readCall(instruction)
		case *ssa.Store:
			r.readStore(instruction)
		}
	}
	r.needAdoption()
	r.needGranted()
	for _, resolved := range r.resolved {
		r.result.Sites++
		if resolved {
			r.result.Resolved++
		}
	}
	return &r.result
}

func (r *reader) readCall(instruction ssa.CallInstruction) {
	for _, call := range r.externalCalls(instruction, nil) {
		for _, rule := range rules {
			handle := rule(r, call)
			if handle == nil {
				continue
			}
			for _, s := range r.sites(instruction) {
				same := func(other flow.Call) bool { return other.Package == call.Package && other.Name == call.Name }
				if s.Call = call; slices.ContainsFunc(r.externalCalls(instruction, s.frame), same) {
					handle(s)
				}
			}
			break
		}
	}
}

// externalCalls falls back on the declared method when no value is seen to reach the receiver.
func (r *reader) externalCalls(instruction ssa.CallInstruction, frame *flow.Frame) []flow.Call {
	own, external := r.Targets(instruction, frame)
	if len(own)+len(external) == 0 && instruction.Common().IsInvoke() {
		return []flow.Call{flow.Declared(instruction)}
	}
	return external
}

func (r *reader) readStore(store *ssa.Store) {
	address, ok := store.Addr.(*ssa.FieldAddr)
	if !ok {
		return
	}
	var handle func(site)
	switch fieldName(address) {
	case managerPackage + ".Options.LeaderElection":
		handle = func(s site) { s.needManagerElection(address.X, store.Val) }
	case clientGo + "/tools/leaderelection/resourcelock.LeaseLock.Client":
		handle = func(s site) { s.needLock("leases") }
	case metaPackage + ".OwnerReference.BlockOwnerDeletion":
		handle = func(s site) { s.needBlockingReference(address.X, store.Val) }
	case metaPackage + ".ObjectMeta.OwnerReferences":
		handle = func(s site) { s.reown(address.X) }
	default:
		handle = r.handoverByField(address, store.Val)
	}
	if handle != nil {
		for _, s := range r.sites(store) {
			handle(s)
		}
	}
}

// fieldName returns "import/path.Type.Field".
func fieldName(address *ssa.FieldAddr) string {
	pkg, name := flow.TypeName(address.X.Type())
	return pkg + "." + name + "." + flow.Field(address).Name()
}

func (r *reader) sites(instruction ssa.Instruction) []site {
	var sites []site
	fn := instruction.Parent()
	for _, frame := range r.Contexts(fn, callerDepth) {
		// The compiler's wrappers stand nowhere in the source.
		sites = append(sites, site{reader: r, at: instruction, frame: frame, pos: cmp.Or(instruction.Pos(), frame.Site(), fn.Pos())})
	}
	return sites
}

func (s site) origins(value ssa.Value) []*flow.Node { return s.Origins(value, s.frame) }

func (r *reader) position(pos token.Pos) Position {
	position := r.program.Main.Prog.Fset.Position(pos)
	return Position{File: position.Filename, Line: position.Line}
}

// describe names the site, and the caller that object came from.
func (s site) describe(why string, object *flow.Node) Site {
	described := Site{Position: s.position(s.pos), Why: why}
	if object != nil && object.Value.Parent() != s.at.Parent() {
		if via := s.frame.SiteIn(object.Value.Parent()); via.IsValid() && via != s.pos {
			described.Via = new(s.position(via))
		}
	}
	return described
}

func (s site) need(scope Scope, rule rbacv1.PolicyRule, why string, object *flow.Node) {
	if rbac.HasWildcard(rule) {
		s.unknown(why+", which takes a wildcard: "+rbac.Explain(rule), object)
		return
	}
	if _, seen := s.resolved[s.pos]; !seen {
		s.resolved[s.pos] = true
	}
	s.result.Needs = append(s.result.Needs, Need{Site: s.describe(why, object), Rule: rule, Scope: scope})
}

func (s site) unknown(why string, object *flow.Node) {
	s.resolved[s.pos] = false
	s.result.Unknown = append(s.result.Unknown, s.describe(why, object))
}

// needOn notes verbs on a kind's resource or, if that is not empty, a subresource of it.
func (s site) needOn(k kind, subresource, detail string, verbs ...string) {
	resource, byConvention := s.resource(k)
	if subresource != "" {
		resource += "/" + subresource
	}
	why := s.Name + " " + cmp.Or(k.name, k.plural) + detail
	if byConvention {
		why += " (plural by convention)"
	}
	s.need(Cluster, rbac.Rule(k.group, resource, verbs...), why, k.object)
}

// known reports the kinds that are not known and returns the others.
func (s site) known(kinds []kind) []kind {
	if len(kinds) == 0 {
		kinds = unknownKind("no object is seen to reach it")
	}
	return slices.DeleteFunc(kinds, func(k kind) bool {
		if k.unknown != "" {
			s.unknown(s.Name+" of an unknown kind: "+k.unknown, k.object)
		}
		return k.unknown != ""
	})
}

// objects returns the known kinds of an object or list, and reports the rest.
func (s site) objects(value ssa.Value) []kind { return s.known(s.kindsOf(s.origins(value))) }

// constants returns the known values of a string, and reports the rest.
func (s site) constants(texts []string, what string) []string {
	if len(texts) == 0 {
		texts = unknownText
	}
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool {
		if !isConstant(text) {
			s.unknown(s.Name+": the "+what+" is not constant", nil)
		}
		return !isConstant(text)
	})
}

// A tracing is a question about a node.
type tracing struct {
	node     *flow.Node
	question string
}

// each gathers the answers about nodes, passing over a node whose answer is already being sought.
func each[T comparable](r *reader, question string, nodes []*flow.Node, answer func(*flow.Node) []T) []T {
	var answers []T
	for _, n := range nodes {
		key := tracing{n, question}
		if r.tracing[key] {
			continue
		}
		r.tracing[key] = true
		for _, found := range answer(n) {
			if !slices.Contains(answers, found) {
				answers = append(answers, found)
			}
		}
		delete(r.tracing, key)
	}
	return answers
}
