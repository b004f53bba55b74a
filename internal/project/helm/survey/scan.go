package survey

import (
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxPaths bounds the ways through a template that are told apart.
const maxPaths = 4096

const unknownGroup = "only values name the API group of this object"

// reading is how far one way through a template has come in the YAML that it writes. It holds only what matters
// later, so that most branches end in the same reading.
type reading struct {
	// line is what there is of the current line. If it is closed, the rest cannot matter.
	line   string
	lineAt place
	closed bool

	// margin is 1 more than the indentation of the object's own keys, and inner of those of the section. Zero is not known yet.
	margin, inner int
	inList        bool
	section       string

	apiVersion, kind, namespace string
	kindAt                      place
	roleKind, roleName          string

	// ruleAt is where the current rule starts, and ruleKey the list that words are added to.
	ruleAt  place
	ruleKey string
}

// way is a reading with the words of its current rule, each as KEY=WORD. Ways with equal readings pool their words.
type way struct {
	reading
	words []string
}

type scanner struct{ *Survey }

func scan(s *Survey, output *text) {
	sc := scanner{s}
	sc.follow([]way{{}}, row(output, &text{literal: "\n---\n"}), 0)
}

func (s scanner) follow(ways []way, t *text, indent int) []way {
	switch {
	case t.parts == nil && t.literal == "":
	case t.parts == nil:
		ways = slices.Clone(ways)
		offset := 0
		for line := range strings.Lines(t.literal) {
			piece, ends := strings.CutSuffix(line, "\n")
			for i := range ways {
				w := &ways[i]
				if w.write(strings.TrimSuffix(piece, "\r"), t.at.after(offset, line)); ends {
					s.endLine(w)
					w.write(strings.Repeat(" ", indent), place{})
				}
			}
			offset += len(line)
			ways = s.pool(ways)
		}
	case t.oneOf:
		var all []way
		for _, option := range t.parts {
			all = append(all, s.follow(ways, option, indent)...)
		}
		ways = s.pool(all)
	default:
		for _, part := range t.parts {
			ways = s.follow(ways, part, indent+t.indent)
		}
	}
	return ways
}

// after returns the place of a line of a literal, unless that is not the template's own text.
func (p place) after(offset int, line string) place {
	if end := p.offset + offset + len(line); p.file != nil && end <= len(p.file.data) && string(p.file.data[p.offset+offset:end]) == line {
		p.offset += offset
	}
	return p
}

func (s scanner) pool(ways []way) []way {
	if len(ways) < 2 {
		return ways
	}
	pooled, seen := make([]way, 0, len(ways)), make(map[reading]int, len(ways))
	for _, w := range ways {
		if i, ok := seen[w.reading]; ok {
			if !slices.Equal(pooled[i].words, w.words) {
				pooled[i].words = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pooled[i].words, w.words))))
			}
		} else if len(pooled) < maxPaths {
			seen[w.reading], pooled = len(pooled), append(pooled, w)
		} else {
			s.unknown(w.kindAt, "this object has too many branches to follow")
		}
	}
	return pooled
}

func (r *reading) write(piece string, at place) {
	if r.closed {
		return
	}
	if strings.TrimSpace(r.line) == "" && strings.TrimSpace(piece) != "" {
		r.lineAt = at
	}
	if end := strings.Index(piece, anything); end >= 0 {
		piece, r.closed = piece[:end+len(anything)], true
	}
	r.line += piece
	content := strings.TrimLeft(r.line, " ")
	depth := 1 + len(r.line) - len(content)
	key, _, keyed := strings.Cut(content, ":")
	nested := r.margin > 0 && depth > r.margin && content != ""
	switch {
	case strings.HasPrefix(content, "#"),
		nested && !slices.Contains([]string{"metadata", "rules", "roleRef", "items"}, r.section),
		nested && r.section == "rules" && !strings.HasSuffix(r.kind, "Role") && r.kind != "",
		nested && r.section == "metadata" && r.inner > 0 && depth > r.inner:
		r.line, r.lineAt, r.closed = "", place{}, true
	case nested && r.section == "metadata" && keyed && key != "namespace":
		r.line, r.lineAt, r.closed, r.inner = "", place{}, true, depth
	}
}

func (s scanner) endLine(w *way) {
	line, at := w.line, w.lineAt
	w.line, w.lineAt, w.closed = "", place{}, false
	line, _, _ = strings.Cut(line, " #")
	content := strings.TrimSpace(line)
	depth := 1 + len(line) - len(strings.TrimLeft(line, " "))
	if rest, starts := strings.CutPrefix(line, "---"); starts {
		s.endObject(w)
		*w, content, depth = way{}, strings.TrimSpace(rest), 1
	}
	if strings.Trim(content, settable) == "" {
		return
	}
	item, dashed := strings.CutPrefix(content+" ", "- ")
	if dashed && (w.section == "items" || w.inList && depth < w.margin) {
		s.endObject(w)
		content = strings.TrimSpace(item)
		if *w, depth, dashed = (way{inList: true}), depth+2, false; content == "" {
			return
		}
	}
	if w.margin == 0 || depth < w.margin && !w.inList {
		w.margin = depth
	}
	key, text, keyed := strings.Cut(content, ":")
	key, text = unquote(key), unquote(text)
	switch {
	case w.kind == "" && w.apiVersion == "" && depth == w.margin && (strings.HasPrefix(content, anything) || content[0] == '{'):
		s.unknown(at, "values may add objects of any kind here")
		w.margin = 0
	case depth == w.margin && keyed && !dashed:
		s.topKey(w, key, text, at)
		if key == "rules" {
			s.ruleLine(w, text, depth, at)
		}
	case w.section == "metadata" && key == "namespace":
		w.inner, w.namespace = depth, ""
		if name, _ := plain(text); len(validation.IsDNS1123Label(name)) == 0 {
			w.namespace = name
		}
	case w.section == "roleRef" && key == "kind":
		w.roleKind, _ = plain(text)
	case w.section == "roleRef" && key == "name":
		if name, known := plain(text); known {
			w.roleName = name
		}
	case w.section == "rules" && (w.kind == "" || strings.HasSuffix(w.kind, "Role")):
		s.ruleLine(w, content, depth, at)
	}
}

func unquote(text string) string {
	return strings.Trim(strings.TrimSpace(text), `"'`)
}

func (s scanner) topKey(w *way, key, text string, at place) {
	s.endRule(w)
	if key == "apiVersion" && w.apiVersion != "" || key == "kind" && w.kind != "" {
		s.endObject(w)
	}
	w.section, w.inner = "", 0
	switch key {
	case "apiVersion":
		// Versions of one group need not be told apart.
		if group, _, grouped := strings.Cut(text, "/"); grouped {
			text = group + "/"
		}
		w.apiVersion = text
	case "kind":
		if w.kind, _ = plain(text); strings.Contains(text, settable) {
			s.unknown(at, "values may choose other kinds here than those that the chart names")
		}
		w.kindAt = at
	case "aggregationRule":
		s.Aggregates = true
		s.unknown(at, "a role that aggregates others can be made only with the verb escalate on clusterroles")
	case "metadata", "rules", "roleRef", "items":
		w.section = key
	}
}

func (s scanner) endObject(w *way) {
	s.endRule(w)
	if w.kind == "" || w.apiVersion == "" || strings.HasSuffix(w.kind, "List") && w.section == "items" {
		return
	}
	kind, known := kindOf(w.apiVersion, w.kind)
	switch {
	case known:
		add(&s.Objects, Use{kind, w.namespace, w.kindAt.source()})
	case strings.Contains(w.kind, anything):
		s.unknown(w.kindAt, "values may choose the kind of this object")
	case strings.Contains(w.apiVersion, anything):
		s.unknown(w.kindAt, unknownGroup)
	}
	if kind.Group == rbacv1.GroupName && w.roleName != "" && strings.HasSuffix(w.roleKind, "Role") {
		add(&s.Bindings, Binding{w.roleKind, w.roleName, w.kindAt.source()})
	}
}

var ruleToken = regexp.MustCompile(`"?(apiGroups|resources|resourceNames|verbs|nonResourceURLs)"?:|"[^"]*"|'[^']*'|[^\s,\[\]{}"']+|\{`)

func (s scanner) ruleLine(w *way, content string, depth int, at place) {
	if item, dashed := strings.CutPrefix(content+" ", "- "); dashed {
		if content = item; w.inner == 0 || depth <= w.inner {
			s.endRule(w)
			w.inner, w.ruleAt = depth, at
		}
	}
	for _, match := range ruleToken.FindAllStringSubmatch(content, -1) {
		word, known := plain(unquote(match[0]))
		switch {
		case word == "{":
			s.endRule(w)
			w.ruleAt = at
		case match[1] != "":
			w.ruleKey = match[1]
		case w.ruleKey == "resourceNames" && (!known || strings.Contains(match[0], settable)):
			w.words = append(slices.Clip(w.words), "resourceNames="+anything)
		case !known:
			s.unknown(at, "values may add to what this role grants, which the operator must hold itself")
		case w.ruleKey != "" && match[0] != settable:
			w.words = append(slices.Clip(w.words), w.ruleKey+"="+word)
		}
	}
}

func (s scanner) endRule(w *way) {
	lists := map[string][]string{}
	for _, entry := range w.words {
		key, word, _ := strings.Cut(entry, "=")
		lists[key] = append(lists[key], word)
	}
	rule := rbacv1.PolicyRule{APIGroups: lists["apiGroups"], Resources: lists["resources"], Verbs: lists["verbs"], NonResourceURLs: lists["nonResourceURLs"]}
	if !slices.Contains(lists["resourceNames"], anything) {
		rule.ResourceNames = lists["resourceNames"]
	}
	complete := rule.Verbs != nil && (rule.APIGroups != nil && rule.Resources != nil || rule.NonResourceURLs != nil)
	if complete && (w.kind == "" || strings.HasSuffix(w.kind, "Role")) {
		grant := Grant{rule, w.ruleAt.source()}
		if !slices.ContainsFunc(s.Grants, func(g Grant) bool { return g.Source == grant.Source && g.Rule.String() == rule.String() }) {
			s.Grants = append(s.Grants, grant)
		}
	}
	w.words, w.ruleAt, w.ruleKey = nil, place{}, ""
}
