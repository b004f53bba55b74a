// Package console serves the web console. Pages are rendered here, from what package admin decides and reports;
// the browser's script only sends forms and swaps in newer renderings of a page.
package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/kube"
)

// DefaultPort is tried first, so that bookmarks work from one run to the next.
const DefaultPort = 7677

// Options say what a console shows: a Cluster or a Preview.
type Options struct {
	Cluster *kube.Cluster
	Preview *Preview
	// Images pulls bundles where OLM manages the cluster.
	Images *image.Client
	Home   home.Home
	// Port defaults to DefaultPort or, if that is taken, to any free one.
	Port int
}

// Console is a console that listens on loopback.
type Console struct {
	cluster  *kube.Cluster
	preview  *Preview
	images   *image.Client
	listener net.Listener
	guard    *guard
	shelf    *shelf
	tasks    tasks
	opened   atomic.Pointer[admin.Client]
}

// Listen takes the console's port. Serve must follow.
func Listen(options Options) (*Console, error) {
	base, err := basePath(options.Home)
	if err != nil {
		return nil, err
	}
	listener, err := listen(options.Port)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port with --port", err)
	}
	c := &Console{cluster: options.Cluster, preview: options.Preview, images: options.Images, listener: listener}
	c.guard = newGuard(listener.Addr().(*net.TCPAddr).Port, base)
	c.shelf = newShelf()
	return c, nil
}

func listen(port int) (net.Listener, error) {
	if port == 0 {
		if listener, err := listen(DefaultPort); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
}

var validBase = regexp.MustCompile(`^/[a-z2-7]{16}/$`)

// basePath returns the random path under which this user's consoles serve. Browsers send a cookie to every port of
// its host, so only a path that other local servers cannot guess keeps the cookie from them.
func basePath(h home.Home) (string, error) {
	file := filepath.Join(h.Data, "console-path")
	if saved, _ := os.ReadFile(file); validBase.Match(saved) {
		return string(saved), nil
	}
	base := "/" + strings.ToLower(rand.Text()[:16]) + "/"
	if err := os.MkdirAll(h.Data, 0o700); err != nil {
		return "", err
	}
	return base, atomicfs.WriteFile(file, []byte(base), 0o600)
}

// URL lets a browser in for as long as the console runs.
func (c *Console) URL() string { return c.address(c.guard.token) }

// OneTimeURL lets one browser in. It is for a command line, which other users of the machine can read.
func (c *Console) OneTimeURL() string { return c.address(c.guard.ticket) }

func (c *Console) address(token string) string {
	return "http://" + c.listener.Addr().String() + c.guard.base + "?token=" + token
}

// Serve answers requests until ctx ends.
func (c *Console) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.tasks.lifetime = ctx
	go c.shelf.keep(ctx, c.restock)
	server := &http.Server{
		Handler:           c.guard.protect(c.routes()),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(c.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (c *Console) routes() http.Handler {
	mux := http.NewServeMux()
	show := func(pattern string, h handler) { mux.Handle("GET "+pattern, c.serve(h)) }
	change := func(pattern string, h handler) {
		show(pattern, h)
		mux.Handle("POST "+pattern, c.serve(h))
	}
	const (
		pkg      = "/catalog/{catalogNamespace}/{catalog}/{package}"
		operator = "/operators/{namespace}/{package}"
		api      = operator + "/apis/{api}"
		resource = api + "/{in}/{name}"
	)
	mux.Handle("GET /static/", staticFiles())
	mux.HandleFunc("GET "+pkg+"/icon", c.icon)
	show("/", func(*visit) (*page, error) { return nil, missing("The console has no such page.") })
	show("/{$}", c.catalogPage)
	show(pkg, c.packagePage)
	if c.preview != nil {
		change(pkg+"/apis/{api}", c.trialPage)
		return mux
	}
	change(pkg+"/install", c.installPage)
	show("/operators", c.operatorsPage)
	show(operator, c.operatorPage)
	show(operator+"/events", c.eventsPage)
	show(operator+"/logs", c.logsPage)
	show(operator+"/progress", c.progressPage)
	change(operator+"/upgrade", c.upgradePage)
	change(operator+"/rollback", c.rollbackPage)
	change(operator+"/uninstall", c.uninstallPage)
	show(api, c.instancesPage)
	change(api+"/new", c.createPage)
	show(resource, c.instancePage)
	change(resource+"/edit", c.editPage)
	change(resource+"/delete", c.deletePage)
	return mux
}

// admin opens the cluster's manager on first use, since that may be installed while the console runs.
func (c *Console) admin(ctx context.Context) (*admin.Client, error) {
	if client := c.opened.Load(); client != nil {
		return client, nil
	}
	client, err := admin.Open(ctx, c.cluster, c.images)
	if err == nil { // Another request may have succeeded meanwhile, and pages rely on its client.
		c.opened.Store(client)
	}
	return client, err
}
