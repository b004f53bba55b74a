package helm

import (
	"strings"
	"testing"
)

func TestNamesInASecretStayReadableElsewhere(t *testing.T) {
	var r redactor
	r.learn(map[string]any{"apiVersion": "v1", "kind": "Secret", "data": map[string]any{"admin-user": "YWRtaW4="}, "stringData": map[string]any{
		"DB_HOST": "shop-db.example", "rootUser": "minio", "username": "postgres", "password": "postgres",
		"user": "AKIA0123", "database": "db://me:pw@host", "password-db": "sesame", "superuser": "letmein",
	}})
	const names = "admin minio shop-db.example"
	if got := r.hide(names + " postgres AKIA0123 db://me:pw@host sesame letmein"); got != names+strings.Repeat(" "+redacted, 5) {
		t.Errorf("got %s", got)
	}
}

func TestAFaultyOverrideDoesNotShowTheEnvironment(t *testing.T) {
	for _, password := range []string{"open,sesame", "open{{sesame"} {
		t.Setenv("PASSWORD", password)
		_, err := override("password", "$PASSWORD", map[string]any{})
		if err == nil || strings.Contains(err.Error(), "sesame") || !strings.Contains(err.Error(), "$PASSWORD") {
			t.Errorf("%s: got %v", password, err)
		}
	}
}
