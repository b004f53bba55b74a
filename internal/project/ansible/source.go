package ansible

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"operon.dev/operon/internal/manifest"
)

// This file reads YAML and Jinja as far as that can be done without running them.

// readYAML returns nil for an empty file, and for one that Ansible Vault has encrypted.
func readYAML(file, name string) (node *yaml.Node, text string, err error) {
	if text, err = readText(file); err != nil || strings.HasPrefix(text, "$ANSIBLE_VAULT") {
		return nil, "", err
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, "", fmt.Errorf("%s: %w", name, err)
	}
	if len(document.Content) == 0 {
		return nil, text, nil
	}
	return document.Content[0], text, nil
}

func readText(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err == nil {
		data, err = manifest.UnixText(data)
	}
	return string(data), err
}

// fields returns the values of a mapping under any of some keys. The branches of a template may repeat a key.
func fields(mapping *yaml.Node, keys ...string) (values []*yaml.Node) {
	for key, value := range pairs(mapping) {
		if slices.Contains(keys, key.Value) {
			values = append(values, value)
		}
	}
	return values
}

// field returns the first of fields, or nil.
func field(mapping *yaml.Node, keys ...string) *yaml.Node {
	return append(fields(mapping, keys...), nil)[0]
}

// text returns a scalar's value, or "".
func text(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	return node.Value
}

// pairs yields a mapping's own entries, and then those that it merges in.
func pairs(mapping *yaml.Node) func(func(key, value *yaml.Node) bool) {
	return func(yield func(key, value *yaml.Node) bool) {
		queue := []*yaml.Node{mapping}
		for i := 0; i < len(queue); i++ {
			if queue[i] == nil || queue[i].Kind != yaml.MappingNode || slices.Contains(queue[:i], queue[i]) {
				continue
			}
			for pair := range slices.Chunk(queue[i].Content, 2) {
				if value := resolve(pair[1]); pair[0].Value == "<<" {
					queue = append(queue, items(value)...)
				} else if !yield(pair[0], value) {
					return
				}
			}
		}
	}
}

// items returns a list's items, or any other node as the only one.
func items(node *yaml.Node) (list []*yaml.Node) {
	if node == nil {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	for _, item := range node.Content {
		list = append(list, resolve(item))
	}
	return list
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// scope has the values that a task's variables are known to take. A resource's spec may give them others, which
// the operator's role then refuses.
type scope map[string][]*yaml.Node

func (s scope) with(mapping *yaml.Node) scope {
	wider := scope{}
	for name, values := range s {
		wider[name] = values[:len(values):len(values)]
	}
	for key, value := range pairs(mapping) {
		wider[key.Value] = append(wider[key.Value], value)
	}
	return wider
}

var (
	expression = regexp.MustCompile(`(?s)\{\{-?\s*(.*?)\s*-?\}\}`)
	statement  = regexp.MustCompile(`(?s)\{%.*?%\}|\{#.*?#\}`)
)

// unknown stands for an expression whose value cannot be told.
const unknown = "__unknown__"

// lookup returns the values of a variable, or of a dotted path into one.
func (s scope) lookup(path string) []*yaml.Node {
	names := strings.Split(path, ".")
	values := s[names[0]]
	for _, name := range names[1:] {
		var inner []*yaml.Node
		for _, value := range values {
			inner = append(inner, fields(value, name)...)
		}
		values = inner
	}
	return values
}

// variable returns the values of a node that is nothing but a known variable, and else the node.
func (s scope) variable(node *yaml.Node) []*yaml.Node {
	if match := expression.FindStringSubmatch(text(node)); match != nil && match[0] == strings.TrimSpace(node.Value) {
		if values := s.lookup(match[1]); values != nil {
			return values
		}
	}
	return []*yaml.Node{node}
}

// expand returns the texts that a template can give.
func (s scope) expand(template string) []string {
	// The bound ends variables that refer to themselves, and loops over very many items.
	const maxSteps = 1000
	var done []string
	for open, steps := []string{statement.ReplaceAllString(template, unknown)}, 0; len(open) > 0; steps++ {
		next := open[0]
		open = open[1:]
		at := expression.FindStringSubmatchIndex(next)
		if at == nil {
			done = append(done, next)
			continue
		}
		if steps > maxSteps {
			return append(done, unknown)
		}
		values := s.lookup(next[at[2]:at[3]])
		if values == nil {
			values = []*yaml.Node{{Value: unknown}}
		}
		for _, value := range values {
			open = append(open, next[:at[0]]+statement.ReplaceAllString(value.Value, unknown)+next[at[1]:])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(done)))
}

var (
	documentStart = regexp.MustCompile(`(?m)^---.*$`)
	typeLine      = regexp.MustCompile(`(?m)^(apiVersion|kind):.*$`)
	// wholeLine matches a line that an expression fills, which would not parse.
	wholeLine = regexp.MustCompile(`(?m)^[ \t]*` + unknown + `[ \t]*$`)
)

// objectsIn returns the documents of a template, with all its branches taken at once.
func (s scope) objectsIn(template string) (objects []*yaml.Node) {
	template = expression.ReplaceAllStringFunc(statement.ReplaceAllString(template, ""), func(found string) string {
		if values := s.expand(found); len(values) == 1 && values[0] != "" && !strings.ContainsAny(values[0], "\n\"'#") {
			return values[0]
		}
		return unknown
	})
	for _, document := range documentStart.Split(template, -1) {
		var node yaml.Node
		if yaml.Unmarshal([]byte(document), &node) != nil && yaml.Unmarshal([]byte(wholeLine.ReplaceAllString(document, "")), &node) != nil {
			// Its kind is all that most objects need to show.
			node = yaml.Node{}
			if yaml.Unmarshal([]byte(strings.Join(typeLine.FindAllString(document, -1), "\n")), &node) != nil || node.Content == nil {
				node.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Value: unknown}}
			}
		}
		for _, content := range node.Content {
			objects = append(objects, items(content)...)
		}
	}
	return objects
}

var (
	fileLookup = regexp.MustCompile(`(?:lookup|query|q)\(\s*['"](?:ansible\.builtin\.)?(?:template|file)['"]\s*,\s*([^,)]+)`)
	operand    = regexp.MustCompile(`'([^']*)'|"([^"]*)"|([^\s+~]+)`)
)

// lookedUpFiles returns, as templates, the names of the files that an expression reads.
func lookedUpFiles(source string) (names []string) {
	for _, lookup := range fileLookup.FindAllStringSubmatch(source, -1) {
		var name strings.Builder
		for _, part := range operand.FindAllStringSubmatch(lookup[1], -1) {
			if part[3] != "" {
				part[3] = "{{ " + part[3] + " }}"
			}
			name.WriteString(part[1] + part[2] + part[3])
		}
		names = append(names, name.String())
	}
	return names
}

// globOf returns the pattern in which only what is unknown of a path matches anything.
var globOf = strings.NewReplacer(unknown, "*", "*", "[*]", "?", "[?]", "[", "[[]").Replace

// findFiles returns the files that a name can mean, from the first of some directories that has any.
func findFiles(name string, dirs []string) []string {
	if strings.ReplaceAll(name, unknown, "") == "" {
		return nil
	}
	for _, dir := range dirs {
		found, _ := filepath.Glob(globOf(SearchPath{Dir: dir}.absolute(name)))
		found = slices.DeleteFunc(found, func(file string) bool { info, err := os.Stat(file); return err != nil || info.IsDir() })
		if len(found) > 0 {
			return found
		}
	}
	return nil
}
