package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/console"
	"operon.dev/operon/internal/home"
)

func TestGuard(t *testing.T) {
	t.Parallel()
	c := preview(t, bundletest.Dir(t, bundletest.New(t, "red", "1.0.0")))
	base, _, _ := strings.Cut(c.URL(), "?")
	address, _ := url.Parse(base)
	if address.Hostname() != "127.0.0.1" {
		t.Errorf("the console listens on %s", address.Host)
	}
	ask := func(method, target string, headers ...string) *http.Response {
		request, err := http.NewRequest(method, target, nil)
		must(t, err)
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		request.Host = request.Header.Get("Host")
		response, err := http.DefaultTransport.RoundTrip(request)
		must(t, err)
		response.Body.Close()
		return response
	}
	welcome := ask("GET", c.URL())
	cookie := welcome.Cookies()[0]
	if welcome.Header.Get("Location") != address.Path || !cookie.HttpOnly || cookie.Path != address.Path || len(cookie.Path) < 16 {
		t.Errorf("signing in leads to %s, with the cookie %s", welcome.Header.Get("Location"), cookie)
	}
	signed := cookie.Name + "=" + cookie.Value
	for _, test := range []struct {
		name, method, target string
		headers              []string
		want                 int
	}{
		{"signed in", "GET", base, []string{"Cookie", signed}, 200},
		{"no token", "GET", base, nil, 401},
		{"no token for an icon", "GET", base + "catalog/local/preview/red/icon", nil, 401},
		{"no token, by way of the static files", "GET", base + "static/%2e%2e/catalog/local/preview/red", nil, 404},
		{"no token, for what only looks like a static file", "GET", base + "static%2Fx", nil, 401},
		{"wrong token", "GET", base + "?token=guess", nil, 401},
		{"wrong cookie", "GET", base, []string{"Cookie", cookie.Name + "=guess"}, 401},
		{"outside the path", "GET", "http://" + address.Host + "/", []string{"Cookie", signed}, 401},
		{"one-time address", "GET", c.OneTimeURL(), nil, 303},
		{"one-time address again", "GET", c.OneTimeURL(), nil, 401},
		{"another host", "GET", base, []string{"Cookie", signed, "Host", "rebound.example:" + address.Port()}, 421},
		{"another origin", "POST", base, []string{"Cookie", signed, "Origin", "http://other.example"}, 403},
		{"another port", "POST", base, []string{"Cookie", signed, "Origin", "http://127.0.0.1:1"}, 403},
		{"embedded elsewhere", "GET", base, []string{"Cookie", signed, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "iframe"}, 403},
		{"linked from elsewhere", "GET", base, []string{"Cookie", signed, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}, 200},
	} {
		response := ask(test.method, test.target, test.headers...)
		if response.StatusCode != test.want {
			t.Errorf("%s: status %d, want %d", test.name, response.StatusCode, test.want)
		}
		if policy := response.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: the policy is %q", test.name, policy)
		}
	}
}

func TestAddressesOutlastARunAndTokensDoNot(t *testing.T) {
	t.Parallel()
	p, err := console.LoadPreview(t.Context(), source.Loader{}, bundletest.Dir(t, bundletest.New(t, "red", "1.0.0")))
	must(t, err)
	options := console.Options{Preview: p, Home: home.At(t.TempDir())}
	first, _ := url.Parse(start(t, options).URL())
	second, _ := url.Parse(start(t, options).URL())
	if first.Path != second.Path || first.RawQuery == second.RawQuery {
		t.Errorf("two consoles of one user are at %s and %s", first, second)
	}
}
