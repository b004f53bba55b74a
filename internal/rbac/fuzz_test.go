package rbac_test

import (
	"testing"

	"operon.dev/operon/internal/rbac"
)

func FuzzParseDenial(f *testing.F) {
	f.Add(`pods "a" is forbidden: User "system:serviceaccount:n:a" cannot get resource "pods/log" in API group "" in the namespace "n"`)
	f.Add(`roles.rbac.authorization.k8s.io "a" is forbidden: user "u" (groups=["g"]) is attempting to grant RBAC permissions not currently held:
{APIGroups:[""], Resources:["pods"], Verbs:["get" "list"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if denial, ok := rbac.ParseDenial(text); ok && denial.String() == "" {
			t.Error("a denial has no words")
		}
	})
}
