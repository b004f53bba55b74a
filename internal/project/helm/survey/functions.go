package survey

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// call models the functions that bear on kinds, namespaces and rules. Any other gives anything.
func (e *evaluator) call(name string, args []value, at place) value {
	arg := func(i int) value {
		if i < 0 || i >= len(args) {
			return unknown
		}
		return args[i]
	}
	last := arg(len(args) - 1)
	switch name {
	case "include":
		var outputs []*text
		for _, name := range e.spellings(arg(0)) {
			outputs = append(outputs, e.include(name, arg(1), at))
		}
		return value{oneOf(outputs...)}
	case "tpl":
		return e.tpl(arg(0), arg(1), at)
	case "lookup":
		e.lookup(arg(0), arg(1), arg(2), at)
	case "fail":
		return value{""}
	case "required":
		// Older charts fail by requiring what cannot be there.
		if len(last) == 1 && last[0] == (null{}) {
			return value{""}
		}
		return last
	case "indent", "nindent":
		width, err := strconv.Atoi(e.spellings(arg(0))[0])
		if err != nil || width < 0 || width > 200 {
			width = 2
		}
		start := map[string]string{"indent": strings.Repeat(" ", width), "nindent": "\n"}[name]
		return value{&text{parts: []*text{{literal: start, at: at}, e.print(last, at)}, indent: width}}
	case "quote", "squote":
		return value{row(&text{literal: `"`, at: at}, e.print(last, at), &text{literal: `"`, at: at})}
	case "toYaml", "mustToYaml", "toYamlPretty":
		return serialize(last, e.toYAML)
	case "toJson", "mustToJson":
		return serialize(last, json.Marshal)
	case "print":
		output := row()
		for _, part := range args {
			output.parts = append(output.parts, e.print(part, at))
		}
		return value{output}
	case "printf":
		return e.printf(arg(0), args[min(1, len(args)):], at)
	case "toString", "int", "int64", "float64", "atoi":
		e.loosen(last)
		return last
	case "kindIs", "kindOf", "typeIs", "typeIsLike", "typeOf":
		e.loosen(last)
	case "eq", "ne":
		e.compare(arg(0), arg(1))
		e.compare(arg(1), arg(0))
	case "trim", "trunc", "trimSuffix", "trimPrefix", "trimAll", "deepCopy", "mustDeepCopy", "fromYaml", "fromYamlArray", "fromJson",
		"uniq", "sortAlpha", "compact":
		return last
	case "default", "coalesce", "or":
		return firstSet(args)
	case "ternary":
		return union(arg(0), arg(1))
	case "merge", "mergeOverwrite", "mustMerge", "mustMergeOverwrite", "concat":
		return union(args...)
	case "omit", "pick", "without":
		return arg(0)
	default:
		return e.collection(name, args)
	}
	return unknown
}

// collection models the functions on lists and dictionaries.
func (e *evaluator) collection(name string, args []value) value {
	switch {
	case name == "list" || name == "tuple":
		return value{list(args)}
	case name == "dict":
		made := dict{}
		for i := 0; i+1 < len(args); i += 2 {
			made[e.spellings(args[i])[0]] = args[i+1]
		}
		return value{made}
	case len(args) == 0:
	case name == "set" && len(args) == 3:
		key := e.spellings(args[1])[0]
		for _, option := range args[0] {
			if d, ok := option.(dict); ok {
				d[key] = union(d[key], args[2])
			}
		}
		return args[0]
	case name == "append" || name == "prepend" || name == "mustAppend":
		return union(args[0], value{list(args[1:])})
	case name == "first" || name == "last":
		_, items := args[0].entries()
		return union(items...)
	case name == "index" || name == "get":
		v := args[0]
		for _, key := range args[1:] {
			v = e.index(v, key)
		}
		return v
	}
	return unknown
}

func (e *evaluator) index(v, key value) value {
	_, items := v.entries()
	if len(v) > 0 && len(items) == 0 {
		return value{null{}}
	}
	var found []value
	for _, spelling := range e.spellings(key) {
		name, known := plain(spelling)
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(items) {
			found = append(found, items[i])
		} else if known {
			found = append(found, v.field(name))
		} else {
			found = append(found, unknown)
		}
	}
	return union(found...)
}

// firstSet is any of the arguments, but for those that are empty unless a user sets them.
func firstSet(args []value) value {
	all := union(args...)
	set := slices.DeleteFunc(slices.Clone(all), func(option any) bool { word, ok := option.(string); return ok && word == "" })
	if len(set) == 0 {
		return all
	}
	return set
}

// toYAML converts each value once, as helpers ask for the same ones over and over.
func (e *evaluator) toYAML(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err == nil && e.converted[string(data)] == nil {
		e.converted[string(data)], err = yaml.JSONToYAML(data)
	}
	return e.converted[string(data)], err
}

func serialize(v value, marshal func(any) ([]byte, error)) (result value) {
	for _, option := range v {
		s, isSetting := option.(setting)
		if items, isList := option.(list); isList {
			s, isSetting = constantList(items)
		}
		if isSetting {
			data, _ := marshal(s.fallback) // It was read from YAML.
			if option = strings.TrimSpace(string(data)) + settable; slices.Contains([]string{"null", "{}", "[]", `""`}, strings.TrimSpace(string(data))) {
				option = anything
			}
		}
		result = append(result, option)
	}
	return result
}

func constantList(items list) (setting, bool) {
	var words []any
	for _, item := range items {
		for _, option := range item {
			word, ok := option.(string)
			if !ok || word == anything {
				return setting{}, false
			}
			words = append(words, word)
		}
	}
	return setting{fallback: words}, true
}

var formatVerb = regexp.MustCompile(`%[-+#0-9.]*[a-zA-Z]`)

func (e *evaluator) printf(format value, args []value, at place) (result value) {
	for _, spelling := range e.spellings(format) {
		output := row()
		for i, literal := range formatVerb.Split(spelling, -1) {
			if i > 0 && i <= len(args) {
				output.parts = append(output.parts, e.print(args[i-1], at))
			}
			output.parts = append(output.parts, &text{literal: literal, at: at})
		}
		result = append(result, output)
	}
	return result
}

func (e *evaluator) tpl(source, dot value, at place) (result value) {
	e.loosenFalse(source)
	for _, option := range source {
		if s, ok := option.(setting); ok {
			option = e.words(s)[0]
		}
		if word, ok := option.(string); ok && strings.Contains(word, "{{") && !e.active[word] {
			f := &file{name: at.file.name, data: []byte(word), from: &at}
			if tree, err := e.parse(f); err == nil {
				e.active[word] = true
				option = e.run(definition{tree, f}, dot)
				delete(e.active, word)
			}
		}
		result = append(result, option)
	}
	return result
}

func (e *evaluator) readFiles(files chartFiles, method string, arg value) (result value) {
	for _, spelling := range e.spellings(arg) {
		name, _ := plain(spelling)
		matched := dict{}
		for file, content := range files {
			if ok, _ := doublestar.Match(strings.ReplaceAll(strings.ReplaceAll(name, "/**.", "/**/*."), anything, "*"), file); ok {
				if matched[file] = content; method == "Get" {
					result = append(result, content...)
				}
			}
		}
		if method == "Glob" {
			result = append(result, matched)
		}
	}
	if result == nil {
		return unknown
	}
	// Sorted, so that the order of a map shows nowhere.
	slices.SortStableFunc(result, func(a, b any) int { x, _ := a.(string); y, _ := b.(string); return strings.Compare(x, y) })
	return result
}

func (e *evaluator) lookup(apiVersion, kind, namespace value, at place) {
	for _, apiVersion := range e.spellings(apiVersion) {
		for _, kind := range e.spellings(kind) {
			groupKind, known := kindOf(apiVersion, kind)
			if !known {
				e.survey.unknown(at, "values decide which kind is looked up here")
				continue
			}
			spellings := e.spellings(namespace)
			for _, spelling := range spellings {
				use := Use{GroupKind: groupKind, Source: at.source()}
				if name, known := plain(spelling); known {
					use.Namespace = name
				}
				// Only a chart that can mean nothing else is taken to look everywhere.
				if spelling == "" && len(spellings) == 1 {
					use.Namespace = AllNamespaces
				}
				add(&e.survey.Lookups, use)
			}
		}
	}
}

var (
	kindName  = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
	groupName = regexp.MustCompile(`^[a-z0-9.-]*$`)
)

func kindOf(apiVersion, kind string) (schema.GroupKind, bool) {
	kind, _ = plain(kind)
	apiVersion, known := plain(apiVersion)
	group, _, grouped := strings.Cut(apiVersion, "/")
	if !grouped {
		group = ""
	}
	return schema.GroupKind{Group: group, Kind: kind}, (grouped || known && apiVersion == "v1") && groupName.MatchString(group) && kindName.MatchString(kind)
}

func (e *evaluator) loosen(v value) {
	for _, option := range v {
		if s, ok := option.(setting); ok {
			e.survey.Loose[s.path] = true
		}
	}
}

// loosenFalse is for a use that makes no sense of a truth, so that a default of false only stands for "not set".
func (e *evaluator) loosenFalse(v value) {
	for _, option := range v {
		if s, ok := option.(setting); ok && s.fallback == false {
			e.survey.Loose[s.path] = true
		}
	}
}

func (e *evaluator) compare(subject, with value) {
	for _, option := range subject {
		s, isSetting := option.(setting)
		for _, other := range with {
			if word, ok := other.(string); ok && isSetting && word != "" && word != anything {
				words := e.compared[s.path]
				add(&words, word)
				e.compared[s.path] = words
			}
		}
	}
}
