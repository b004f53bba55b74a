// Package browsertest drives Chromium through the console's pages as a user would, for tests and benchmarks.
package browsertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"operon.dev/operon/internal/testenv"
)

// Browser is a Chromium with one tab. Its methods end the test on an error.
type Browser struct {
	t   testing.TB
	ctx context.Context
	// base is the console's address without the token.
	base atomic.Value

	mutex      sync.Mutex
	complaints []string
}

// Open is Start, then SignIn.
func Open(t testing.TB, address string) *Browser {
	t.Helper()
	b := Start(t)
	b.SignIn(address)
	return b
}

// Start starts a browser. The test fails if a page throws an error, breaks its content security policy, opens a
// dialog or asks another server for anything.
func Start(t testing.TB) *Browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("hide-scrollbars", true),
		chromedp.StartTimeout(testenv.Patience))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	b := &Browser{t: t, ctx: ctx}
	t.Cleanup(func() {
		cancel()
		release()
		b.mutex.Lock()
		defer b.mutex.Unlock()
		for _, complaint := range b.complaints {
			t.Error(complaint)
		}
	})
	b.must(chromedp.Listen(ctx, b.observe))
	go func() {
		for message, err := range chromedp.Console(ctx) {
			if err == nil && (message.IsException() || message.Source == "security") {
				b.complain("the page reports: %s", message.Text)
			}
		}
	}()
	b.Look(1280, 800, "light")
	return b
}

// SignIn opens the address that a console has printed.
func (b *Browser) SignIn(address string) {
	b.t.Helper()
	base, _, _ := strings.Cut(address, "?")
	b.base.Store(base)
	b.do(chromedp.Navigate(address))
}

func (b *Browser) observe(event any) {
	switch event := event.(type) {
	case *network.EventRequestWillBeSent:
		if base, _ := b.base.Load().(string); !strings.HasPrefix(event.Request.URL, base) && !strings.HasPrefix(event.Request.URL, "data:") {
			b.complain("the page asked for %s", event.Request.URL)
		}
	case *page.EventJavascriptDialogOpening:
		if event.Type != "beforeunload" {
			b.complain("the page opened a dialog: %s", event.Message)
		}
		go func() {
			_, _ = chromedp.Call(b.ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
		}()
	}
}

func (b *Browser) complain(format string, args ...any) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.complaints = append(b.complaints, fmt.Sprintf(format, args...))
}

func (b *Browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *Browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	b.must(chromedp.Do(ctx, actions...))
}

// Evaluate returns the value of a script, awaited if it is a promise. Each argument fills a %s as a string literal.
func Evaluate[T any](b *Browser, script string, args ...string) (T, error) {
	literals := make([]any, len(args))
	for i, arg := range args {
		literals[i], _ = json.Marshal(arg)
	}
	if len(args) > 0 {
		script = fmt.Sprintf(script, literals...)
	}
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

// until waits for a script to return true, in a page that is not waiting for the console.
func (b *Browser) until(what, script string, args ...string) {
	b.t.Helper()
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(50 * time.Millisecond) {
		ok, err := Evaluate[bool](b, `document.readyState == "complete" && !document.body.hasAttribute("aria-busy") && Boolean(`+script+`)`, args...)
		if ok {
			return
		}
		if time.Now().After(deadline) || strings.Contains(b.Text(), "The console cannot") {
			b.t.Fatalf("waited in vain for %s (%v); the page shows:\n%s", what, err, b.Text())
		}
	}
}

// Go opens a page, by its address below the console's.
func (b *Browser) Go(page string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base.Load().(string) + page))
}

// Text returns what the page shows.
func (b *Browser) Text() string {
	text, _ := Evaluate[string](b, "document.body.innerText")
	return text
}

// Sees waits until the page shows each text.
func (b *Browser) Sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("the text %q", text), "document.body.innerText.includes(%s)", text)
	}
}

// Finds waits until an element matches a CSS selector.
func (b *Browser) Finds(selector string) {
	b.t.Helper()
	b.until(selector, "document.querySelector(%s)", selector)
}

// Click clicks the first link or button whose label starts with the text.
func (b *Browser) Click(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("a link or button %q", text), `(e => e && (e.click(), true))([...document.querySelectorAll("main a, main button:enabled")]
		.find(e => (e.ariaLabel ?? e.innerText).trim().startsWith(%s)))`, text)
}

// Type replaces the text of the input with that id, key by key.
func (b *Browser) Type(id, text string) {
	b.t.Helper()
	b.until("input "+id, `(e => e && (e.focus(), e.select(), true))(document.getElementById(%s))`, id)
	b.Press("\b" + text)
}

// Press sends keys to whatever has the focus.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// Set gives an input a value at once, as choosing or pasting does. It clicks a radio button or check box.
func (b *Browser) Set(id, value string) {
	b.t.Helper()
	b.until("input "+id, `(e => e && (e.matches("[type=radio], [type=checkbox]") ? e.click() :
		(e.value = %s, ["input", "change"].forEach(type => e.dispatchEvent(new Event(type, {bubbles: true})))), true))(document.getElementById(%s))`, value, id)
}

// Value returns that of the input with that id or name.
func (b *Browser) Value(name string) string {
	b.t.Helper()
	b.until("input "+name, `document.forms[0]?.elements[%s]`, name)
	value, err := Evaluate[string](b, `document.forms[0].elements[%s].value`, name)
	b.must(err)
	return value
}

// Look sets the window's size, and the colour scheme to "light" or "dark".
func (b *Browser) Look(width, height int64, scheme string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, height))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"}},
	})
	b.must(err)
}

// Screenshot saves what is in the window as a PNG file.
func (b *Browser) Screenshot(file string) {
	b.t.Helper()
	b.until("the pictures", `[...document.images].every(i => i.complete || i.getBoundingClientRect().top > innerHeight)`)
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	b.must(err)
	b.must(os.WriteFile(file, picture, 0o644))
}

// Audit fails the test if axe finds a serious or critical fault in the page as it looks now, or if the page is wider
// than the window. axe comes with tsc, from internal/console/web/package.json.
func (b *Browser) Audit(name string) {
	b.t.Helper()
	if loaded, _ := Evaluate[bool](b, `"axe" in window`); !loaded {
		axe, err := os.ReadFile(filepath.Join(filepath.Dir(testenv.Tool(b.t, "tsc")), "..", "axe-core", "axe.min.js"))
		if err != nil {
			b.t.Fatalf("%v; run 'npm ci' in internal/console/web, and put its node_modules/.bin first on PATH", err)
		}
		_, err = Evaluate[bool](b, string(axe)+";true")
		b.must(err)
	}
	faults, err := Evaluate[[]string](b, `axe.run({resultTypes: ["violations"], preload: false}).then(r => r.violations
		.filter(v => v.impact == "serious" || v.impact == "critical")
		.map(v => v.id + ": " + v.nodes[0].html + " " + v.nodes[0].failureSummary)
		.concat(document.documentElement.scrollWidth > innerWidth ? ["the page is wider than the window"] : []))`)
	b.must(err)
	if len(faults) > 0 {
		b.t.Errorf("page %s:\n%s", name, strings.Join(faults, "\n"))
	}
}
