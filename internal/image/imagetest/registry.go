// Package imagetest runs registries inside a test.
package imagetest

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"operon.dev/operon/internal/image"
)

// Registry is an in-memory registry on loopback.
type Registry struct {
	// Host is its "127.0.0.1:PORT".
	Host string
	// Server may be closed early, to make the registry unreachable.
	Server *httptest.Server
}

// Middleware stands in front of a registry, to demand a login, count requests or inject faults.
type Middleware func(next http.Handler) http.Handler

// Start runs a plain-HTTP registry until the test ends.
func Start(t testing.TB, middleware ...Middleware) *Registry {
	return start(t, (*httptest.Server).Start, middleware)
}

// StartTLS is [Start] over HTTPS, with the self-signed Server.Certificate().
func StartTLS(t testing.TB, middleware ...Middleware) *Registry {
	return start(t, (*httptest.Server).StartTLS, middleware)
}

func start(t testing.TB, listen func(*httptest.Server), middleware []Middleware) *Registry {
	quiet := log.New(io.Discard, "", 0)
	handler := registry.New(registry.Logger(quiet))
	for _, wrap := range middleware {
		handler = wrap(handler)
	}
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = quiet
	listen(server)
	t.Cleanup(server.Close)
	return &Registry{Host: server.Listener.Addr().String(), Server: server}
}

// BasicAuth demands this login for every request.
func BasicAuth(username, password string) Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if user, secret, _ := r.BasicAuth(); user != username || secret != password {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

// Push sends a to name, "repository:tag", in a registry that needs no login, and returns its reference by digest.
func (r *Registry) Push(t testing.TB, name string, a image.Artifact) string {
	t.Helper()
	pinned, err := image.NewClient(image.Options{SkipTLSVerify: true}).Push(t.Context(), r.Host+"/"+name, a)
	if err != nil {
		t.Fatal(err)
	}
	return pinned
}
