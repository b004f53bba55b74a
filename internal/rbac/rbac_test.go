package rbac_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/rbac"
)

type rules = []rbacv1.PolicyRule

func named(rule rbacv1.PolicyRule, names ...string) rbacv1.PolicyRule {
	rule.ResourceNames = names
	return rule
}

func urls(verb string, paths ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: []string{verb}, NonResourceURLs: paths}
}

func TestMerge(t *testing.T) {
	got := rbac.Merge(rules{
		urls("get", "/metrics", "/logs/a", "/logs/*"),
		rbac.Rule("apps", "deployments", "get", "*"),
		rbac.Rule("", "services", "list", "get"),
		rbac.Rule("", "pods", "get"),
		named(rbac.Rule("", "pods", "get", "delete"), "b", "a"),
		rbac.Rule("", "pods", "list"),
	})
	want := rules{
		named(rbac.Rule("", "pods", "delete"), "a", "b"),
		{APIGroups: []string{""}, Resources: []string{"pods", "services"}, Verbs: []string{"get", "list"}},
		rbac.Rule("apps", "deployments", "*"),
		urls("get", "/logs/*", "/metrics"),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMergeKeepsMeaningInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(least int, words ...string) []string {
		random.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
		return words[:least+random.IntN(2)]
	}
	for range 300 {
		var input rules
		for range 5 {
			input = append(input, rbacv1.PolicyRule{
				APIGroups: some(1, "", "apps", "batch", "*"), Resources: some(1, "pods", "jobs", "jobs/status", "*/status", "*"),
				Verbs: some(1, "get", "list", "delete", "*"), ResourceNames: some(0, "a", "b"),
			})
		}
		merged := rbac.Merge(input)
		if !rbac.Covers(input, merged...) || !rbac.Covers(merged, input...) {
			t.Fatalf("%v became %v", input, merged)
		}
		again := rbac.Split(slices.Concat(merged, input)...)
		slices.Reverse(again)
		if diff := cmp.Diff(merged, rbac.Merge(again)); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestMissing(t *testing.T) {
	have := rules{rbac.Rule("apps", "*", "get"), named(rbac.Rule("", "secrets", "get"), "tls")}
	want := rules{rbac.Rule("apps", "deployments", "get", "list"), rbac.Rule("", "secrets", "get")}
	missing := rules{rbac.Rule("", "secrets", "get"), rbac.Rule("apps", "deployments", "list")}
	if diff := cmp.Diff(missing, rbac.Missing(have, want)); diff != "" {
		t.Error(diff)
	}
}

func TestExplainAndMarker(t *testing.T) {
	for _, test := range []struct {
		rule          rbacv1.PolicyRule
		words, marker string
	}{
		{rbac.Rule("apps", "deployments", "get", "list", "watch"), "get, list and watch deployments (apps)", "groups=apps,resources=deployments,verbs=get;list;watch"},
		{named(rbac.Rule("", "secrets", "get"), "a:b"), "get secrets named a:b", `groups="",resources=secrets,resourceNames="a:b",verbs=get`},
		{rbac.Rule("*", "*", "*"), "do anything with every resource in every API group", `groups="*",resources="*",verbs="*"`},
		{rbac.Rule("", "*", "get"), "get every resource (core)", `groups="",resources="*",verbs=get`},
		{urls("get", "/metrics"), "get the URL /metrics", "urls=/metrics,verbs=get"},
	} {
		if got := rbac.Explain(test.rule); got != test.words {
			t.Errorf("Explain = %q, want %q", got, test.words)
		}
		if got := rbac.Marker(test.rule); got != "// +kubebuilder:rbac:"+test.marker {
			t.Errorf("Marker = %q, want %q", got, test.marker)
		}
	}
}

func TestParseDenial(t *testing.T) {
	for message, want := range map[string]rbac.Denial{
		`failed to list *v1.Pod: pods is forbidden: User "sa" cannot list resource "pods" in API group "" at the cluster scope`: {
			Cause: rbac.NotAllowed, User: "sa", Resource: "pods", Rules: rules{rbac.Rule("", "pods", "list")},
		},
		`jobs.batch "a" is forbidden: User "sa" cannot patch resource "jobs/status" in API group "batch" in the namespace "n"`: {
			Cause: rbac.NotAllowed, User: "sa", Namespace: "n", Resource: "jobs/status.batch", Rules: rules{rbac.Rule("batch", "jobs/status", "patch")},
		},
		`forbidden: User "sa" cannot get path "/metrics"`: {Cause: rbac.NotAllowed, User: "sa", Rules: rules{urls("get", "/metrics")}},
		`roles.rbac.authorization.k8s.io "r" is forbidden: user "sa" (groups=["a" "b"]) is attempting to grant RBAC permissions not currently held:
{APIGroups:[""], Resources:["secrets"], ResourceNames:["tls"], Verbs:["get" "list"]}
{NonResourceURLs:["/logs"], Verbs:["get"]}`: {
			Cause: rbac.Escalation, User: "sa", Resource: "roles.rbac.authorization.k8s.io",
			Rules: rules{named(rbac.Rule("", "secrets", "get", "list"), "tls"), urls("get", "/logs")},
		},
		`deployments.apps "a" is forbidden: cannot set an ownerRef on a resource you can't delete: , <nil>`: {
			Cause: rbac.OwnerChange, Resource: "deployments.apps", Rules: rules{rbac.Rule("apps", "deployments", "delete")},
		},
		`secrets "a" is forbidden: cannot set blockOwnerDeletion if an ownerReference refers to a resource you can't set finalizers on: , <nil>`: {
			Cause: rbac.OwnerFinalizers, Resource: "secrets",
		},
	} {
		logged := `{"level":"error","error":` + strconv.Quote(message) + `,"controller":"memcached"}`
		for _, text := range []string{message, logged, "err=" + strconv.Quote(logged)} {
			got, ok := rbac.ParseDenial(text)
			if diff := cmp.Diff(want, got); !ok || diff != "" {
				t.Errorf("%s: found %t\n%s", text, ok, diff)
			}
			if len(got.Markers()) == 0 {
				t.Errorf("%s: no marker", text)
			}
		}
	}
	for _, text := range []string{"", `pods "a" is forbidden: exceeded quota`, "it cannot be done"} {
		if got, ok := rbac.ParseDenial(text); ok {
			t.Errorf("%q is no denial, got %v", text, got)
		}
	}
}
