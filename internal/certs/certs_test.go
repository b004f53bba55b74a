package certs_test

import (
	"testing"
	"time"

	"operon.dev/operon/internal/certs"
)

func TestVerify(t *testing.T) {
	must := func(pair certs.Pair, err error) certs.Pair {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return pair
	}
	tomorrow := time.Now().Add(24 * time.Hour)
	hosts := append(certs.ServiceHosts("hook", "demo"), "127.0.0.1")
	authority, stranger := must(certs.NewAuthority("ours", tomorrow)), must(certs.NewAuthority("theirs", tomorrow))
	serving := must(authority.IssueServer(hosts, tomorrow))

	for name, test := range map[string]struct {
		pair  certs.Pair
		hosts []string
		valid bool
	}{
		"its own hosts":     {serving, hosts, true},
		"another host":      {serving, []string{"hook.other.svc"}, false},
		"another authority": {must(stranger.IssueServer(hosts, tomorrow)), hosts, false},
		"another key":       {certs.Pair{Cert: serving.Cert, Key: stranger.Key}, hosts, false},
		"expired":           {must(authority.IssueServer(hosts, time.Now().Add(-time.Minute))), hosts, false},
		"a client's":        {must(authority.IssueClient("admin", nil, tomorrow)), nil, false},
	} {
		if _, err := test.pair.Verify(authority.Cert, test.hosts); (err == nil) != test.valid {
			t.Errorf("%s: valid should be %v, but the error is %v", name, test.valid, err)
		}
	}
}
