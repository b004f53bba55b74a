package survey

import (
	"maps"
	"text/template/parse"
)

const (
	// maxSteps bounds the work for one template.
	maxSteps = 2_000_000
	// maxTurns is the longest list whose items a range takes one by one, and not all at once.
	maxTurns = 24
)

// evaluator runs templates on every value at once.
type evaluator struct {
	survey      *Survey
	files       []*file
	definitions map[string]definition
	// compared has, by path, the texts that a value is compared with.
	compared map[string][]string
	// converted has YAML by the JSON that it was made from.
	converted map[string][]byte
	// active has the templates that are being run, of which none is entered again.
	active map[string]bool
	steps  int
	// outermost is the action of a chart's file that has led to what is being run.
	outermost place
}

// frame is the scope of a template.
type frame struct {
	file      *file
	dot       value
	variables map[string]*value
}

func (f frame) inner() frame {
	f.variables = maps.Clone(f.variables)
	return f
}

func (f frame) at(node parse.Node) place { return place{f.file, int(node.Position())} }

func (e *evaluator) run(d definition, dot value) *text {
	return e.list(frame{d.file, dot, map[string]*value{"$": &dot}}, d.Root)
}

func (e *evaluator) include(name string, dot value, at place) *text {
	d, defined := e.definitions[name]
	if !defined || e.active[name] {
		return e.literal(anything, at)
	}
	e.active[name] = true
	defer delete(e.active, name)
	return e.run(d, dot)
}

func (e *evaluator) list(f frame, nodes *parse.ListNode) *text {
	output := row()
	if nodes == nil {
		return output
	}
	for _, node := range nodes.Nodes {
		if e.steps++; e.steps > maxSteps {
			break
		}
		if part := e.node(f, node); part != nil {
			output.parts = append(output.parts, part)
		}
	}
	return output
}

func (e *evaluator) node(f frame, node parse.Node) *text {
	if len(e.active) == 0 {
		e.outermost = f.at(node)
	}
	switch node := node.(type) {
	case *parse.TextNode:
		return &text{literal: string(node.Text), at: f.at(node)}
	case *parse.ActionNode:
		if result := e.pipe(f, node.Pipe); node.Pipe.Decl == nil {
			return e.print(result, f.at(node))
		}
	case *parse.TemplateNode:
		return e.include(node.Name, e.pipe(f, node.Pipe), f.at(node))
	case *parse.IfNode:
		f = f.inner()
		e.pipe(f, node.Pipe)
		return oneOf(e.list(f.inner(), node.List), e.list(f, node.ElseList))
	case *parse.WithNode:
		f = f.inner()
		subject := e.pipe(f, node.Pipe)
		body := f.inner()
		body.dot = subject
		e.loosenFalse(subject)
		return oneOf(e.list(body, node.List), e.list(f, node.ElseList))
	case *parse.RangeNode:
		return oneOf(e.loop(f, node), e.list(f.inner(), node.ElseList))
	}
	return nil
}

func (e *evaluator) loop(f frame, node *parse.RangeNode) *text {
	subject := e.commands(f, node.Pipe)
	e.loosenFalse(subject)
	keys, values := subject.entries()
	if len(keys) > maxTurns {
		keys, values = []value{union(keys...)}, []value{union(values...)}
	}
	turns := row()
	for i := range keys {
		body := f.inner()
		body.dot = values[i]
		for j, variable := range node.Pipe.Decl {
			if body.variables[variable.Ident[0]] = &keys[i]; j == len(node.Pipe.Decl)-1 {
				body.variables[variable.Ident[0]] = &values[i]
			}
		}
		turns.parts = append(turns.parts, e.list(body, node.List))
	}
	return turns
}

func (e *evaluator) pipe(f frame, pipe *parse.PipeNode) value {
	if pipe == nil {
		return unknown
	}
	result := e.commands(f, pipe)
	for _, variable := range pipe.Decl {
		// An assignment may be in a branch that is not taken, so what was there stays possible.
		if held := f.variables[variable.Ident[0]]; pipe.IsAssign && held != nil {
			*held = union(*held, result)
		} else {
			f.variables[variable.Ident[0]] = new(result)
		}
	}
	return result
}

func (e *evaluator) commands(f frame, pipe *parse.PipeNode) (result value) {
	for i, command := range pipe.Cmds {
		var args []value
		for _, arg := range command.Args[1:] {
			args = append(args, e.operand(f, arg, nil))
		}
		if i > 0 {
			args = append(args, result)
		}
		result = e.operand(f, command.Args[0], args)
	}
	return result
}

func (e *evaluator) operand(f frame, node parse.Node, args []value) value {
	switch node := node.(type) {
	case *parse.IdentifierNode:
		return e.call(node.Ident, args, f.at(node))
	case *parse.StringNode:
		return value{node.Text}
	case *parse.NumberNode, *parse.BoolNode:
		return value{node.String()}
	case *parse.NilNode:
		return value{null{}}
	case *parse.DotNode:
		return f.dot
	case *parse.PipeNode:
		return e.pipe(f, node)
	case *parse.FieldNode:
		return e.fields(f.dot, node.Ident, args)
	case *parse.ChainNode:
		return e.fields(e.operand(f, node.Node, nil), node.Field, args)
	case *parse.VariableNode:
		if held := f.variables[node.Ident[0]]; held != nil {
			return e.fields(*held, node.Ident[1:], args)
		}
	}
	return unknown
}

func (e *evaluator) fields(v value, names []string, args []value) value {
	for _, name := range names {
		if len(v) > 0 && len(args) == 1 {
			if files, ok := v[0].(chartFiles); ok {
				return e.readFiles(files, name, args[0])
			}
		}
		v = v.field(name)
	}
	return v
}
