package ansible

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"operon.dev/operon/internal/rbac/infer"
)

// task is a call of a module.
type task struct {
	infer.Position
	// module is its name without the collection.
	module    string
	arguments *yaml.Node
	scope     scope
	// dirs are where it looks for templates and files.
	dirs []string
	// covered says that the author has granted what cannot be told of it.
	covered bool
}

// taskFile is a playbook or a list of tasks.
type taskFile struct {
	name  string
	lines []string
	dirs  []string
	// visits counts how often each nested list has been read.
	visits map[*yaml.Node]int
}

// maxVisits ends aliases that lead back to a list that they are in, or that multiply it.
const maxVisits = 32

var (
	nestedTasks   = []string{"tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always"}
	clusterModule = regexp.MustCompile(`^(?:(?:kubernetes\.core|community\.kubernetes|community\.okd|redhat\.openshift|operator_sdk\.util|ansible\.builtin)\.)?(k8s\w*|helm\w*|command|shell)$`)
)

// tasksIn calls visit for each task in a list that may reach the cluster.
func (f taskFile) tasksIn(list *yaml.Node, outer scope, visit func(task)) {
	for _, node := range items(list) {
		s := outer.with(field(node, "vars"))
		for _, nested := range fields(node, nestedTasks...) {
			if f.visits[nested]++; f.visits[nested] <= maxVisits {
				f.tasksIn(nested, s, visit)
			}
		}
		if loop := field(node, "loop", "with_items", "with_list"); loop != nil {
			name := "item"
			if given := text(field(field(node, "loop_control"), "loop_var")); given != "" {
				name = given
			}
			s[name] = nil
			for _, list := range s.variable(loop) {
				s[name] = append(s[name], items(list)...)
			}
		}
		for key, arguments := range pairs(node) {
			if module := clusterModule.FindStringSubmatch(key.Value); module != nil {
				visit(task{
					File: f.name, Line: key.Line, module: module[1], arguments: withArgs(arguments, field(node, "args")),
					scope: s, dirs: f.dirs, covered: f.covers(node.Line, key.Line),
				})
			}
		}
	}
}

func (f taskFile) covers(first, last int) bool {
	return slices.ContainsFunc(f.lines[min(first, last, len(f.lines))-1:min(last, len(f.lines))], func(line string) bool {
		return strings.Contains(line, infer.CoveredMarker)
	})
}

var assignment = regexp.MustCompile(`(\w+)=("[^"]*"|'[^']*'|(?:\{\{.*?\}\}|\S)+)`)

// withArgs joins the ways to give a module its arguments. Free text is also kept whole, as cmd.
func withArgs(arguments, args *yaml.Node) *yaml.Node {
	joined := &yaml.Node{Kind: yaml.MappingNode}
	if arguments.Kind == yaml.ScalarNode {
		for _, pair := range append(assignment.FindAllStringSubmatch(arguments.Value, -1), []string{"", "cmd", arguments.Value}) {
			joined.Content = append(joined.Content, &yaml.Node{Value: pair[1]}, &yaml.Node{Kind: yaml.ScalarNode, Value: strings.Trim(pair[2], `"'`)})
		}
	}
	for _, mapping := range []*yaml.Node{arguments, args} {
		for key, value := range pairs(mapping) {
			joined.Content = append(joined.Content, key, value)
		}
	}
	return joined
}

// values returns what an argument can be, or fallback if it is not given.
func (t task) values(fallback string, names ...string) []string {
	if argument := field(t.arguments, names...); argument != nil {
		return t.scope.expand(argument.Value)
	}
	return []string{fallback}
}

// may reports whether a boolean argument can be true.
func (t task) may(names ...string) bool {
	return slices.ContainsFunc(t.values("no", names...), func(value string) bool {
		return !slices.Contains([]string{"no", "false", "off", "0"}, strings.ToLower(value))
	})
}

// objects returns the definitions that the task is given. One that cannot be read has no kind.
func (t task) objects() (objects []*yaml.Node) {
	var files []string
	for _, given := range fields(t.arguments, "definition", "resource_definition", "inline") {
		for _, value := range t.scope.variable(given) {
			for _, item := range items(value) {
				if looked := lookedUpFiles(item.Value); item.Kind != yaml.ScalarNode {
					objects = append(objects, item)
				} else if looked != nil && !typeLine.MatchString(item.Value) {
					files = append(files, looked...)
				} else {
					objects = append(objects, t.scope.objectsIn(item.Value)...)
				}
			}
		}
	}
	for _, item := range items(field(t.arguments, "template", "src")) {
		files = append(files, item.Value+text(field(item, "path")))
	}
	for _, template := range files {
		for _, name := range t.scope.expand(template) {
			found := findFiles(name, t.dirs)
			if found == nil {
				objects = append(objects, &yaml.Node{Kind: yaml.ScalarNode, Value: unknown})
			}
			for _, file := range found {
				content, _ := readText(file) // Ansible will say so if it is unreadable.
				objects = append(objects, t.scope.objectsIn(content)...)
			}
		}
	}
	for _, object := range objects {
		objects = append(objects, items(field(object, "items"))...)
	}
	return slices.DeleteFunc(objects, func(o *yaml.Node) bool { return o.Tag == "!!null" || field(o, "items") != nil })
}

// filesUnder returns the files in a tree, which need not exist.
func filesUnder(dir string) (files []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, filepath.Join(dir, name))
		}
		return nil
	})
	return files
}
