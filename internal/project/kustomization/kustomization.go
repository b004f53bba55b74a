// Package kustomization changes the lists in a kustomization.yaml line by line, so that all else stays as its author wrote it.
package kustomization

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"operon.dev/operon/internal/manifest"
)

// FileName is what scaffolds call a kustomization.
const FileName = "kustomization.yaml"

// Add appends an item to a top-level list, such as "resources", unless some list names the file already.
// An item is a file or, as in "path: patch.yaml", a field that names one.
func Add(file string, data []byte, list, item string) ([]byte, error) {
	root, lines, err := parse(file, data)
	if err != nil {
		return nil, err
	}
	if _, found := find(root, item[strings.LastIndex(item, " ")+1:]); found != nil {
		return data, nil
	}
	newline := "\n"
	if len(lines) > 0 && strings.HasSuffix(lines[0], "\r\n") {
		newline = "\r\n"
	}
	end := len(lines)
	if end > 0 && !strings.HasSuffix(lines[end-1], "\n") {
		lines[end-1] += newline
	}
	if after := slices.IndexFunc(lines[root.Line:], documentEnd.MatchString); after >= 0 {
		end = root.Line + after
	}
	i := 0
	for i < len(root.Content) && root.Content[i].Value != list {
		i += 2
	}
	added := "- " + item + newline
	switch listed := i+1 < len(root.Content); {
	case root.Style == yaml.FlowStyle, listed && root.Content[i+1].Style == yaml.FlowStyle && len(root.Content[i+1].Content) > 0:
		return nil, fmt.Errorf("%s: cannot add %q to %s, as it is written in brackets; write the list with one item on each line", file, item, list)
	case !listed:
		added = list + ":" + newline + added
	case len(root.Content[i+1].Content) == 0:
		end = root.Content[i].Line
		lines[end-1] = emptyValue.ReplaceAllString(lines[end-1], "$1")
	default:
		indent, _, _ := strings.Cut(lines[root.Content[i+1].Line-1], "-")
		added = indent + added
		if i+2 < len(root.Content) {
			end = root.Content[i+2].Line - 1
		}
		for isBlankOrComment(lines[end-1]) {
			end--
		}
	}
	return []byte(strings.Join(slices.Insert(lines, end, added), "")), nil
}

var (
	documentEnd = regexp.MustCompile(`^(---|\.\.\.)\s`)
	yamlLine    = regexp.MustCompile(`[^\r\n]*(\r\n?|\n)|[^\r\n]+`)
	emptyValue  = regexp.MustCompile(`^([^:]*:)\s+(\[\s*\]|null|~)`)
)

// Remove takes a file out of the list that names it on a line of its own.
func Remove(file string, data []byte, item string) ([]byte, error) {
	root, lines, err := parse(file, data)
	if err != nil {
		return nil, err
	}
	list, found := find(root, item)
	if found == nil || found.Kind != yaml.ScalarNode || list.Style == yaml.FlowStyle {
		return data, nil
	}
	return []byte(strings.Join(slices.Delete(lines, found.Line-1, found.Line), "")), nil
}

// parse returns a kustomization's mapping, and its lines as UTF-8 with their ends.
func parse(file string, data []byte) (root *yaml.Node, lines []string, err error) {
	if !utf8.Valid(data) {
		if data, err = manifest.Text(data); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	lines = yamlLine.FindAllString(string(data), -1)
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return &yaml.Node{Line: len(lines)}, lines, nil
		} else if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", file, err)
		}
		if root = document.Content[0]; root.Tag != "!!null" {
			return root, lines, nil
		}
	}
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
