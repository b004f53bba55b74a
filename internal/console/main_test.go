package console_test

import (
	"context"
	"flag"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"operon.dev/operon/internal/catalog/source"
	"operon.dev/operon/internal/console"
	"operon.dev/operon/internal/console/browsertest"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/manager/managertest"
)

var screenshots = flag.String("screenshots", "", "directory in which to save each page that the tests visit, wide and narrow, light and dark")

func TestMain(m *testing.M) { managertest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs a console until the test ends.
func start(t testing.TB, options console.Options) *console.Console {
	t.Helper()
	if options.Home == (home.Home{}) {
		options.Home = home.At(t.TempDir())
	}
	c, err := console.Listen(options)
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- c.Serve(ctx) }()
	t.Cleanup(func() {
		cancel()
		must(t, <-done)
	})
	return c
}

func preview(t testing.TB, dir string) *console.Console {
	t.Helper()
	p, err := console.LoadPreview(t.Context(), source.Loader{}, dir)
	must(t, err)
	return start(t, console.Options{Preview: p})
}

// inspect has axe check the page that is open, light in a wide window and dark in a narrow one.
func inspect(b *browsertest.Browser, name string) {
	for _, look := range []struct {
		name, scheme string
		width        int64
		audited      bool
	}{{"narrow", "dark", 390, true}, {"narrow", "light", 390, false}, {"wide", "dark", 1280, false}, {"wide", "light", 1280, true}} {
		if look.audited || *screenshots != "" {
			b.Look(look.width, 1000, look.scheme)
		}
		if *screenshots != "" {
			b.Screenshot(filepath.Join(*screenshots, name+"-"+look.name+"-"+look.scheme+".png"))
		}
		if look.audited {
			b.Audit(name + ", " + look.name + " and " + look.scheme)
		}
	}
}

// visitor is a signed-in client that is no browser.
type visitor struct {
	t      testing.TB
	client *http.Client
	base   string
}

func signIn(t testing.TB, c *console.Console) visitor {
	t.Helper()
	jar, _ := cookiejar.New(nil)
	base, query, _ := strings.Cut(c.URL(), "?")
	v := visitor{t, &http.Client{Jar: jar}, base}
	v.get("static/logo.svg?" + query) // The first page may be one that the user may not see.
	return v
}

func (v visitor) get(page string) string {
	v.t.Helper()
	return v.read(v.client.Get(v.base + page))
}

func (v visitor) post(page string, fields url.Values) string {
	v.t.Helper()
	return v.read(v.client.PostForm(v.base+page, fields))
}

func (v visitor) read(response *http.Response, err error) string {
	v.t.Helper()
	must(v.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if must(v.t, err); response.StatusCode != http.StatusOK {
		v.t.Fatalf("%s: %s\n%s", response.Request.URL.Path, response.Status, body)
	}
	return string(body)
}
