package rbac

import (
	"regexp"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Cause tells which of the API server's checks refused a request.
type Cause string

// The checks that more permissions can satisfy.
const (
	// NotAllowed means that no role allows the request.
	NotAllowed Cause = "NotAllowed"
	// Escalation means that a role or binding grants more than its writer holds.
	Escalation Cause = "Escalation"
	// OwnerChange means that owner references were changed without the right to delete the object.
	OwnerChange Cause = "OwnerChange"
	// OwnerFinalizers means that blockOwnerDeletion was set without the right to update the owner's finalizers.
	OwnerFinalizers Cause = "OwnerFinalizers"
)

// A Denial is a request that the API server refused for want of a permission.
type Denial struct {
	Cause Cause `json:"cause"`
	// User and Namespace are empty where the message does not give them.
	User      string `json:"user,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Resource is what was being read or written, such as "deployments.apps".
	Resource string `json:"resource,omitempty"`
	// Rules would allow the request. They are empty for OwnerFinalizers, whose
	// message does not name the owner.
	Rules []rbacv1.PolicyRule `json:"rules,omitempty"`
}

// String says what was refused, in one line that is the same for every repeat.
func (d Denial) String() string {
	var wanted []string
	for _, rule := range d.Rules {
		wanted = append(wanted, Explain(rule))
	}
	list := strings.Join(wanted, "; ")
	switch d.Cause {
	case Escalation:
		return "may not grant what it does not hold itself: " + list
	case OwnerChange:
		return "may not change the owner of " + d.Resource + " without the right to " + list
	case OwnerFinalizers:
		return "may not set a blocking owner reference on " + d.Resource + " without the right to update the owner's finalizers"
	default:
		return "may not " + list
	}
}

// Markers returns the kubebuilder markers that would allow the request. For
// OwnerFinalizers the owner's group and resource are placeholders.
func (d Denial) Markers() []string {
	if d.Cause == OwnerFinalizers {
		return []string{Marker(Rule("OWNER-GROUP", "OWNERS/finalizers", "update"))}
	}
	var markers []string
	for _, rule := range d.Rules {
		markers = append(markers, Marker(rule))
	}
	return markers
}

const forbidden = `([a-z0-9.-]+)(?: "[^"]*")? is forbidden: `

var (
	// Loggers quote messages, some of them twice.
	escapedQuote = regexp.MustCompile(`\\+(?:"|u0022)`)

	deniedResource = regexp.MustCompile(`User "([^"]*)" cannot (\S+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]*)")?`)
	deniedPath     = regexp.MustCompile(`User "([^"]*)" cannot (\S+) path "([^"]+)"`)
	deniedGrant    = regexp.MustCompile(`(?s)(?:` + forbidden + `)?user "([^"]*)" \(groups=[^)]*\) is attempting to grant RBAC permissions not currently held:(.*)`)
	deniedOwner    = regexp.MustCompile(forbidden + `cannot set (an ownerRef on a resource you can't delete|blockOwnerDeletion if an ownerReference)`)

	grantedRule  = regexp.MustCompile(`\{(?:APIGroups|NonResourceURLs):\[[^{}]*\}`)
	grantedField = regexp.MustCompile(`(\w+):\[([^\]]*)\]`)
	quotedWord   = regexp.MustCompile(`"([^"]*)"`)
)

// ParseDenial finds a refusal in an error's text or in a text or JSON log
// record. An escalation lists its rules on further lines; without those the
// Denial has no Rules.
func ParseDenial(text string) (Denial, bool) {
	if !strings.Contains(text, " cannot ") && !strings.Contains(text, "attempting to grant") {
		return Denial{}, false
	}
	text = escapedQuote.ReplaceAllString(text, `"`)
	if m := deniedResource.FindStringSubmatch(text); m != nil {
		return Denial{
			Cause: NotAllowed, User: m[1], Namespace: m[5],
			Resource: schema.GroupResource{Group: m[4], Resource: m[3]}.String(),
			Rules:    []rbacv1.PolicyRule{Rule(m[4], m[3], m[2])},
		}, true
	}
	if m := deniedPath.FindStringSubmatch(text); m != nil {
		rule := rbacv1.PolicyRule{Verbs: []string{m[2]}, NonResourceURLs: []string{m[3]}}
		return Denial{Cause: NotAllowed, User: m[1], Rules: []rbacv1.PolicyRule{rule}}, true
	}
	if m := deniedGrant.FindStringSubmatch(text); m != nil {
		return Denial{Cause: Escalation, Resource: m[1], User: m[2], Rules: parseGranted(m[3])}, true
	}
	if m := deniedOwner.FindStringSubmatch(text); m != nil {
		if strings.HasPrefix(m[2], "blockOwnerDeletion") {
			return Denial{Cause: OwnerFinalizers, Resource: m[1]}, true
		}
		owned := schema.ParseGroupResource(m[1])
		return Denial{Cause: OwnerChange, Resource: m[1], Rules: []rbacv1.PolicyRule{Rule(owned.Group, owned.Resource, "delete")}}, true
	}
	return Denial{}, false
}

// parseGranted reads rules printed as {APIGroups:[""], Resources:["pods"], Verbs:["get" "list"]}.
func parseGranted(text string) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, printed := range grantedRule.FindAllString(text, -1) {
		fields := map[string][]string{}
		for _, field := range grantedField.FindAllStringSubmatch(printed, -1) {
			for _, word := range quotedWord.FindAllStringSubmatch(field[2], -1) {
				fields[field[1]] = append(fields[field[1]], word[1])
			}
		}
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: fields["APIGroups"], Resources: fields["Resources"], ResourceNames: fields["ResourceNames"],
			NonResourceURLs: fields["NonResourceURLs"], Verbs: fields["Verbs"],
		})
	}
	return Merge(rules)
}
