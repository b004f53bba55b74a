package survey

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// These characters, from Unicode's private area, stand in text for what is not known until a chart is rendered.
const (
	anything         = "\uE000"
	releaseNamespace = "\uE001"
	// settable follows text that is only the default of a value.
	settable = "\uE002"
)

// maxOptions bounds the possibilities that are kept for one expression, and maxParts the size of its text. That
// doubles with each branch that adds to a variable.
const (
	maxOptions = 64
	maxParts   = 100_000
)

// value is all that an expression may be. Each option is a string, a *text, a setting, a dict, a list, chartFiles or null.
// Numbers and truths are strings too, as no branch is ever decided.
type value []any

var unknown = value{anything}

// setting is one of the chart's values: its default, which may be nil, and its path.
type setting struct {
	fallback any
	path     string
}

type (
	dict       map[string]value
	list       []value
	chartFiles dict
	// null is nil, or an entry of an empty dictionary.
	null struct{}
)

// text is output with branches in it: a literal, parts in a row, or one of several.
type text struct {
	literal string
	at      place
	parts   []*text
	oneOf   bool
	// indent is put after each line break.
	indent int
	// counted is its size, once that has been asked for.
	counted int
}

func row(parts ...*text) *text   { return &text{parts: parts} }
func oneOf(parts ...*text) *text { return &text{parts: parts, oneOf: true} }

// size counts the parts of a finished text, each as often as it occurs.
func (t *text) size() int {
	if t.counted == 0 {
		t.counted = 1
		for _, part := range t.parts {
			t.counted += part.size()
		}
	}
	return t.counted
}

// spellings returns all that a text may be, or anything if that is too much.
func (t *text) spellings() []string {
	if t.parts == nil {
		return []string{t.literal}
	}
	var all []string
	if !t.oneOf {
		all = []string{""}
	}
	for _, part := range t.parts {
		next := part.spellings()
		if !t.oneOf {
			var joined []string
			for _, before := range all {
				for _, after := range next {
					joined = append(joined, before+strings.ReplaceAll(after, "\n", "\n"+strings.Repeat(" ", t.indent)))
				}
			}
			all, next = nil, joined
		}
		for _, spelling := range next {
			if add(&all, spelling); len(all) > maxOptions {
				return []string{anything}
			}
		}
	}
	return all
}

func union(values ...value) (all value) {
	for _, option := range slices.Concat(values...) {
		if word, ok := option.(string); !ok || !slices.ContainsFunc(all, func(other any) bool { return other == any(word) }) {
			all = append(all, option)
		}
	}
	if len(all) > maxOptions {
		all = append(all[:maxOptions], anything)
	}
	return all
}

// print returns a value as output.
func (e *evaluator) print(v value, at place) *text {
	var options []*text
	for _, option := range v {
		switch option := option.(type) {
		case *text:
			options = append(options, option)
		case string:
			options = append(options, e.literal(option, at))
		case setting:
			for _, word := range e.words(option) {
				options = append(options, e.literal(word, at))
			}
		default:
			options = append(options, e.literal(anything, at))
		}
	}
	if output := oneOf(options...); output.size() <= maxParts {
		return output
	}
	return e.literal(anything, at)
}

// literal puts what is not known where a helper is called, as the helper serves other places too.
func (e *evaluator) literal(word string, at place) *text {
	if word == anything {
		at = e.outermost
	}
	return &text{literal: word, at: at}
}

// words returns a setting's default and all else that templates expect it to be.
func (e *evaluator) words(s setting) (words []string) {
	switch s.fallback.(type) {
	case string, bool, float64, int64, fmt.Stringer:
		if word := fmt.Sprint(s.fallback); word != "" {
			words = append(words, word+settable)
		}
	}
	if words == nil {
		words = []string{anything}
	}
	for _, word := range e.compared[s.path] {
		add(&words, word+settable)
	}
	return words
}

func (e *evaluator) spellings(v value) []string { return e.print(v, place{}).spellings() }

// plain returns a word without its marks, and whether all of it is known.
func plain(word string) (string, bool) {
	return strings.ReplaceAll(word, settable, ""), !strings.ContainsAny(word, anything+releaseNamespace)
}

func (v value) field(name string) value {
	var found []value
	for _, option := range v {
		switch option := option.(type) {
		case dict:
			if entry, ok := option[name]; ok {
				found = append(found, entry)
				continue
			}
		case setting:
			fields, _ := option.fallback.(map[string]any)
			found = append(found, value{setting{fields[name], join(option.path, name)}})
			continue
		}
		found = append(found, unknown)
	}
	return union(found...)
}

// entries returns the keys and the values that a range goes over.
func (v value) entries() (keys, values []value) {
	entry := func(key string, v value) { keys, values = append(keys, value{key}), append(values, v) }
	for _, option := range v {
		switch option := option.(type) {
		case list:
			for _, item := range option {
				entry(anything, item)
			}
		case dict:
			for _, key := range slices.Sorted(maps.Keys(option)) {
				entry(key, option[key])
			}
		case setting:
			before := len(keys)
			items, _ := option.fallback.([]any)
			for _, item := range items {
				entry(anything, value{setting{item, option.path + "[]"}})
			}
			fields, _ := option.fallback.(map[string]any)
			for _, key := range slices.Sorted(maps.Keys(fields)) {
				entry(key+settable, value{setting{fields[key], join(option.path, key)}})
			}
			if len(keys) == before {
				entry(anything, value{setting{nil, option.path + "[]"}})
			}
		default:
			entry(anything, unknown)
		}
	}
	return keys, values
}
