package console

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"html/template"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"
)

// pageTime bounds the work for one page. A plan may have to pull bundles.
const pageTime = time.Minute

//go:embed web/static web/templates
var files embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(templateFunctions).ParseFS(files, "web/templates/*.html"))
})

func staticFiles() http.Handler {
	web, _ := fs.Sub(files, "web")
	return http.FileServerFS(web)
}

// A handler makes a page. For a GET it changes nothing, and is called again whenever the page may be out of date.
type handler func(*visit) (*page, error)

// page is a template with its data, or else where to go instead.
type page struct {
	template, title string
	data            any
	status          int
	redirect        string
}

// visit is one making of a page. Templates use it to make links.
type visit struct {
	*http.Request
	subscriptions
}

// With returns the page's address with some parameters changed, given as names and values. Empty ones are left out.
func (v *visit) With(pairs ...string) string {
	query := v.URL.Query()
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return strings.TrimSuffix("."+v.URL.EscapedPath()+"?"+query.Encode(), "?")
}

// Self returns the page's address as it was asked for, which a link to a place in the page must start with.
func (v *visit) Self() string { return "." + v.URL.RequestURI() }

// above returns the address of the page that this one, such as its edit or delete page, belongs to.
func (v *visit) above() string { return "." + path.Dir(v.URL.EscapedPath()) }

// Param returns a parameter of the address or form.
func (v *visit) Param(name string) string { return strings.TrimSpace(v.FormValue(name)) }

func (v *visit) posted() bool { return v.Method == http.MethodPost }

// link returns the address of a page, relative to the console's base.
func link(segments ...string) string {
	address := "."
	for _, segment := range segments {
		address += "/" + url.PathEscape(segment)
	}
	return address
}

// frame is what surrounds every page.
type frame struct {
	Base, Self, Title, Theme string
	// Context or Preview names what is shown. Neither is told to a browser that is not signed in.
	Context, Preview string
	InOperators      bool
	Live             bool
	Body             template.HTML
}

func (c *Console) serve(h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.Header.Get("Accept") == eventStream {
			c.stream(w, r, h)
			return
		}
		if err := r.ParseForm(); err != nil {
			http.Error(w, "The console cannot read the form: "+err.Error(), http.StatusBadRequest)
			return
		}
		v, p := visitPage(r, h)
		if p.redirect != "" {
			http.Redirect(w, r, c.guard.base+strings.TrimPrefix(p.redirect, "./"), http.StatusSeeOther)
			return
		}
		writePage(w, p, c.frame(v))
	})
}

func visitPage(r *http.Request, h handler) (*visit, *page) {
	ctx, cancel := context.WithTimeout(r.Context(), pageTime)
	defer cancel()
	v := &visit{Request: r.WithContext(ctx)}
	p, err := h(v)
	if err != nil {
		p = troublePage(troubleOf(err))
		v.every(retryInterval)
	}
	return v, p
}

func (c *Console) frame(v *visit) frame {
	f := frame{Base: c.guard.base, Self: v.Self(), InOperators: strings.HasPrefix(v.URL.Path, "/operators"), Live: v.isLive() && !v.posted()}
	if cookie, err := v.Cookie("theme"); err == nil {
		f.Theme = cookie.Value
	}
	if c.preview != nil {
		f.Preview = c.preview.name
	} else {
		f.Context = c.cluster.Context
	}
	return f
}

func render(p *page, f frame) ([]byte, error) {
	var body, whole bytes.Buffer
	if err := templates().ExecuteTemplate(&body, p.template, p.data); err != nil {
		return nil, err
	}
	f.Title, f.Body = p.title, template.HTML(body.String())
	err := templates().ExecuteTemplate(&whole, "frame", f)
	return whole.Bytes(), err
}

func writePage(w http.ResponseWriter, p *page, f frame) {
	html, err := render(p, f)
	if err != nil {
		http.Error(w, "The console cannot draw this page: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = w.Write(html)
}
