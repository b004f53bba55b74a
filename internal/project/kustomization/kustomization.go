// Package kustomization changes the lists in a kustomization.yaml line by line, so that all else stays as its author wrote it.
package kustomization

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// FileName is what scaffolds call a kustomization.
const FileName = "kustomization.yaml"

// Add appends an item to a top-level list, such as "resources", unless some list names the file already.
// An item is a file or, as in "path: patch.yaml", a field that names one.
func Add(file string, data []byte, list, item string) ([]byte, error) {
	root, err := parse(file, data)
	if err != nil {
		return nil, err
	}
	if _, found := find(root, item[strings.LastIndex(item, " ")+1:]); found != nil {
		return data, nil
	}
	newline := "\n"
	if bytes.Contains(data, []byte("\r\n")) {
		newline = "\r\n"
	}
	lines := strings.Split(strings.TrimSuffix(string(data), newline), newline)
	i := slices.IndexFunc(root.Content, func(node *yaml.Node) bool { return node.Value == list })
	if root.Style == yaml.FlowStyle || i >= 0 && root.Content[i+1].Style == yaml.FlowStyle && len(root.Content[i+1].Content) > 0 {
		return nil, fmt.Errorf("%s: cannot add %q to %s, as it is written in brackets; write the list with one item on each line", file, item, list)
	}
	if i < 0 {
		lines = append(lines, list+":", "- "+item)
	} else if key, items := root.Content[i], root.Content[i+1]; len(items.Content) == 0 {
		lines[key.Line-1] = strings.Replace(lines[key.Line-1], " []", "", 1)
		lines = slices.Insert(lines, key.Line, "- "+item)
	} else {
		indent, _, _ := strings.Cut(lines[items.Line-1], "-")
		end := len(lines)
		if i+2 < len(root.Content) {
			end = root.Content[i+2].Line - 1
		}
		for isBlankOrComment(lines[end-1]) {
			end--
		}
		lines = slices.Insert(lines, end, indent+"- "+item)
	}
	return []byte(strings.Join(lines, newline) + newline), nil
}

// Remove takes a file out of the list that names it on a line of its own.
func Remove(file string, data []byte, item string) ([]byte, error) {
	root, err := parse(file, data)
	if err != nil {
		return nil, err
	}
	list, found := find(root, item)
	if found == nil || found.Kind != yaml.ScalarNode || list.Style == yaml.FlowStyle {
		return data, nil
	}
	return bytes.Join(slices.Delete(slices.Collect(bytes.Lines(data)), found.Line-1, found.Line), nil), nil
}

func parse(file string, data []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(document.Content) == 0 {
		return &yaml.Node{}, nil
	}
	return document.Content[0], nil
}

// find returns the top-level list, and the item in it, that names a file.
func find(root *yaml.Node, file string) (list, item *yaml.Node) {
	names := func(node *yaml.Node) bool { return node.Value != "" && path.Clean(node.Value) == path.Clean(file) }
	for _, list := range root.Content {
		for _, item := range list.Content {
			if names(item) || slices.ContainsFunc(item.Content, names) {
				return list, item
			}
		}
	}
	return nil, nil
}

func isBlankOrComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || strings.HasPrefix(line, "#")
}
