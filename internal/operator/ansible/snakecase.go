package ansible

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// numberedParts matches as in "v1beta1", whose numbers are set apart.
	numberedParts = regexp.MustCompile(`([A-Za-z])(\d+)([A-Za-z]\d+)`)
	acronyms      = []string{"HTTP", "URL", "IP"}
)

// snakeCase returns the name under which ansible-operator hands a key to roles. Roles depend on each oddity.
func snakeCase(key string) string {
	if key = strings.Trim(key, " "); key == "" {
		return ""
	}
	capital := isUpper(key[0])
	key = numberedParts.ReplaceAllString(key, "${1}_${2}_${3}")
	for _, acronym := range acronyms {
		key = setApart(key, acronym)
	}
	var words []string
	for part := range strings.SplitSeq(strings.NewReplacer("-", "_", " ", "_").Replace(key), "_") {
		words = append(words, splitAtCase(part)...)
	}
	name := strings.ToLower(strings.Join(words, "_"))
	if capital && !slices.Contains(acronyms, strings.ToUpper(words[0])) {
		return "_" + name
	}
	return name
}

// setApart puts underscores around the first occurrence of an acronym or its plural.
func setApart(key, acronym string) string {
	before, after, found := strings.Cut(key, acronym)
	if !found {
		return key
	}
	if rest, plural := strings.CutPrefix(after, "s"); plural {
		acronym, after = acronym+"S", rest
	}
	switch {
	case after == "":
		return before + "_" + acronym
	case before == "":
		return acronym + "_" + after
	}
	return before + "_" + acronym + "_" + after
}

// splitAtCase cuts text where its letter case changes, except after a word's first letter.
func splitAtCase(text string) (words []string) {
	start := 0
	for i := 1; i+1 < len(text); i++ {
		switch {
		case i == start:
		case isUpper(text[i]) && isLower(text[i+1]):
			words, start = append(words, text[start:i]), i
		case isLower(text[i]) && isUpper(text[i+1]):
			words, start = append(words, text[start:i+1]), i+1
		}
	}
	return append(words, text[start:])
}

func isUpper(c byte) bool { return c >= 'A' && c <= 'Z' }
func isLower(c byte) bool { return c >= 'a' && c <= 'z' }

// snakeCaseKeys converts the keys that are plain identifiers, at every depth.
// A key whose new name is taken keeps its own, so that no value is lost.
func snakeCaseKeys(value any) any {
	switch value := value.(type) {
	case []any:
		converted := make([]any, len(value))
		for i, item := range value {
			converted[i] = snakeCaseKeys(item)
		}
		return converted
	case map[string]any:
		converted := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name := snakeCase(key)
			_, given := value[name]
			if _, taken := converted[name]; given || taken || !identifier.MatchString(key) {
				name = key
			}
			converted[name] = snakeCaseKeys(value[key])
		}
		return converted
	}
	return value
}
