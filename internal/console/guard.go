package console

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
	// maxRequest has room for the largest resource that etcd takes, in the three copies that a form sends.
	maxRequest = 16 << 20
)

// guard lets through only the browser that was given the token, and only on behalf of the console's own pages.
type guard struct {
	hosts         []string
	base, cookie  string
	token, ticket string
	ticketUsed    atomic.Bool
}

func newGuard(port int, base string) *guard {
	suffix := strconv.Itoa(port)
	return &guard{
		hosts: []string{"127.0.0.1:" + suffix, "localhost:" + suffix},
		base:  base, cookie: "operon-" + suffix, token: rand.Text(), ticket: rand.Text(),
	}
}

func (g *guard) protect(next http.Handler) http.Handler {
	next = http.StripPrefix(strings.TrimSuffix(g.base, "/"), http.MaxBytesHandler(next, maxRequest))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
			"X-DNS-Prefetch-Control": "off", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		switch {
		case !slices.Contains(g.hosts, r.Host):
			http.Error(w, "The console answers only at "+g.hosts[0]+".", http.StatusMisdirectedRequest)
		case isForeign(r):
			http.Error(w, "The console takes no requests from other sites.", http.StatusForbidden)
		case !strings.HasPrefix(r.URL.Path, g.base):
			http.Error(w, "Open the address that 'operon console' printed.", http.StatusUnauthorized)
		case r.Method == http.MethodGet && g.admits(r.URL.Query().Get("token")):
			g.signIn(w, r)
		case g.isSignedIn(r) || strings.HasPrefix(r.URL.EscapedPath(), g.base+"static/"):
			next.ServeHTTP(w, r)
		default:
			g.lockOut(w)
		}
	})
}

// isForeign lets other sites link to the console, since showing a page changes nothing, and do nothing else.
func isForeign(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return true
	}
	site := r.Header.Get("Sec-Fetch-Site")
	isLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
	return site != "" && site != "same-origin" && !isLink
}

func (g *guard) admits(token string) bool {
	return equal(token, g.token) || equal(token, g.ticket) && !g.ticketUsed.Swap(true)
}

// signIn moves the token from the address, where it would be bookmarked and seen, to a cookie.
func (g *guard) signIn(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, &http.Cookie{Name: g.cookie, Value: g.token, Path: g.base, HttpOnly: true, SameSite: http.SameSiteLaxMode})
	target, query := *r.URL, r.URL.Query()
	query.Del("token")
	target.RawQuery = query.Encode()
	http.Redirect(w, r, target.RequestURI(), http.StatusSeeOther)
}

func (g *guard) isSignedIn(r *http.Request) bool {
	return slices.ContainsFunc(r.CookiesNamed(g.cookie), func(cookie *http.Cookie) bool { return equal(cookie.Value, g.token) })
}

func (g *guard) lockOut(w http.ResponseWriter) {
	locked := troublePage(&trouble{
		Icon: "lock", Title: "This browser is not signed in", status: http.StatusUnauthorized,
		Advice: "Open the address that 'operon console' printed. Its token changes each time that the console starts.",
	})
	writePage(w, locked, frame{Base: g.base})
}

func equal(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
