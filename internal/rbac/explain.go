package rbac

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Explain says in plain words what a rule allows, as a phrase that can follow
// "may": "get, list and watch deployments (apps)".
func Explain(rule rbacv1.PolicyRule) string {
	verbs := enumerate(rule.Verbs)
	if slices.Contains(rule.Verbs, rbacv1.VerbAll) {
		verbs = "do anything with"
	}
	var targets []string
	if len(rule.Resources) > 0 {
		targets = append(targets, explainResources(rule))
	}
	if len(rule.NonResourceURLs) > 0 {
		noun := "the URL "
		if len(rule.NonResourceURLs) > 1 {
			noun = "the URLs "
		}
		targets = append(targets, noun+enumerate(rule.NonResourceURLs))
	}
	return verbs + " " + enumerate(targets)
}

func explainResources(rule rbacv1.PolicyRule) string {
	text := enumerate(rule.Resources)
	everything := slices.Contains(rule.Resources, rbacv1.ResourceAll)
	if everything {
		text = "every resource"
	}
	if len(rule.ResourceNames) > 0 {
		text += " named " + enumerate(rule.ResourceNames)
	}
	switch {
	case slices.Contains(rule.APIGroups, rbacv1.APIGroupAll):
		return text + " in every API group"
	case slices.Equal(rule.APIGroups, []string{""}) && !everything:
		return text
	}
	groups := slices.Clone(rule.APIGroups)
	if at := slices.Index(groups, ""); at >= 0 {
		groups[at] = "core"
	}
	return text + " (" + strings.Join(groups, ", ") + ")"
}

func enumerate(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " and " + words[last]
}

var bareMarkerValue = regexp.MustCompile(`^[A-Za-z/][A-Za-z0-9./-]*$`)

// Marker returns the kubebuilder comment that grants the rule, "//" included.
func Marker(rule rbacv1.PolicyRule) string {
	var fields []string
	add := func(name string, values []string) {
		if len(values) == 0 {
			return
		}
		words := slices.Clone(values)
		for i, word := range words {
			if !bareMarkerValue.MatchString(word) {
				words[i] = strconv.Quote(word)
			}
		}
		fields = append(fields, name+"="+strings.Join(words, ";"))
	}
	add("groups", rule.APIGroups)
	add("resources", rule.Resources)
	add("resourceNames", rule.ResourceNames)
	add("urls", rule.NonResourceURLs)
	add("verbs", rule.Verbs)
	return "// +kubebuilder:rbac:" + strings.Join(fields, ",")
}
