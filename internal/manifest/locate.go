package manifest

import (
	"bytes"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Locator finds the lines of fields in one file.
type Locator struct{ documents []*yaml.Node }

// NewLocator parses a file again, so make one only when there is something to report.
func NewLocator(data []byte) *Locator {
	text, _ := Text(data)
	locator := &Locator{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return locator
		}
		if root := document.Content[0]; root.Kind != yaml.ScalarNode {
			locator.documents = append(locator.documents, root)
		}
	}
}

// Find returns the place of a field of the document at source, or of as much of its path as exists.
// The path is written as in the API server's messages: spec.versions[0].name, metadata.annotations[a.b/c].
func (l *Locator) Find(source Source, path string) Source {
	for _, node := range l.documents {
		if node.Line < source.Line {
			continue
		}
		source.Line = node.Line
		for path != "" && node != nil {
			var step string
			step, path = nextStep(path)
			node = descend(node, step, &source.Line)
		}
		break
	}
	return source
}

func nextStep(path string) (step, rest string) {
	if inner, bracketed := strings.CutPrefix(path, "["); bracketed {
		step, rest, _ = strings.Cut(inner, "]")
	} else if end := strings.IndexAny(path, ".["); end >= 0 {
		step, rest = path[:end], path[end:]
	} else {
		step = path
	}
	return step, strings.TrimPrefix(rest, ".")
}

// descend returns a node's child, if there is one, and sets line to where it starts.
func descend(node *yaml.Node, step string, line *int) *yaml.Node {
	if node.Kind == yaml.SequenceNode {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(node.Content) {
			*line = node.Content[i].Line
			return node.Content[i]
		}
		return nil
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if key := node.Content[i]; key.Value == step {
			*line = key.Line
			return node.Content[i+1]
		}
	}
	return nil
}
