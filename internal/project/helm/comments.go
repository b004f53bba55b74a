package helm

import (
	"cmp"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"operon.dev/operon/internal/manifest"
)

// maxDescription keeps the CRD of a large chart within what the API server stores.
const maxDescription = 400

var (
	// paramComment describes a value by its path, from anywhere in the file: "## @param image.tag The tag".
	paramComment = regexp.MustCompile(`(?m)^\s*#+ *@(?:param|extra) +(\S+) +(?:\[[^\]]*\] *)?(.+?)$`)
	// notProse matches an example in YAML, a directive or a rule.
	notProse = regexp.MustCompile(`^(@|- |-$|[-=#*]{3,}|[a-z][\w./-]*:( +\S+)?$|(?i:e\.g\.?|example|ref):)`)
)

// readComments adds what a values.yaml says about each value, by its path below a prefix.
func readComments(data []byte, prefix string, into map[string]string) {
	var document yaml.Node
	data, err := manifest.UnixText(data)
	if err != nil || yaml.Unmarshal(data, &document) != nil || len(document.Content) == 0 {
		return // The loader has the say on whether it is valid.
	}
	var walk func(node *yaml.Node, path string)
	walk = func(node *yaml.Node, path string) {
		for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
			key, value := node.Content[i], node.Content[i+1]
			if text := cmp.Or(prose(key.HeadComment), prose(key.LineComment), prose(value.LineComment)); text != "" {
				into[child(path, key.Value)] = text
			}
			walk(value, child(path, key.Value))
		}
	}
	walk(document.Content[0], prefix)
	for _, match := range paramComment.FindAllSubmatch(data, -1) {
		into[child(prefix, string(match[1]))] = prose(string(match[2]))
	}
}

// prose returns the sentences of the paragraph that is next to a key, or those that start at helm-docs' "--".
func prose(comment string) string {
	var words []string
	inExample := false
	for line := range strings.Lines(comment) {
		text := strings.TrimSpace(strings.TrimLeft(strings.TrimSpace(line), "#"))
		marked, isMarked := strings.CutPrefix(text, "-- ")
		switch {
		case strings.TrimSpace(line) == "":
			words, inExample = nil, false
		case isMarked:
			words, inExample = strings.Fields(marked), false
		case notProse.MatchString(text):
			inExample = words != nil
		case !inExample:
			words = append(words, strings.Fields(text)...)
		}
	}
	text := strings.Join(words, " ")
	if len(text) > maxDescription {
		text = strings.ToValidUTF8(text[:maxDescription], "") + "..."
	}
	return text
}
