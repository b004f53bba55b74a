package content

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/bundle/bundletest"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/catalog/registry"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manager/config"
)

// Nothing here connects to anything.
func TestLinkLocalAddressesAreRefused(t *testing.T) {
	choose := proxyFor(config.Config{Proxy: "http://proxy.example:3128"})
	for text, refused := range map[string]bool{
		"169.254.169.254": true, "169.254.0.1": true, "::ffff:169.254.169.254": true, "fe80::1": true, "fe80::1%eth0": true, "fd00:ec2::254": true,
		"10.0.0.1": false, "127.0.0.1": false, "169.253.255.255": false, "fd00::1": false, "192.0.2.1": false,
	} {
		address := netip.MustParseAddr(text)
		if err := CheckAddress(address); (err != nil) != refused {
			t.Errorf("CheckAddress(%s) = %v", text, err)
		}
		if _, err := choose(&http.Request{URL: &url.URL{Scheme: "https", Host: netip.AddrPortFrom(address, 443).String()}}); (err != nil) != refused {
			t.Errorf("the proxy for %s: %v", text, err)
		}
	}
}

func TestNoProxy(t *testing.T) {
	choose := proxyFor(config.Config{Proxy: "http://proxy.example:3128", NoProxy: ".inside.example"})
	for host, want := range map[string]bool{"registry.example": true, "registry.inside.example": false} {
		if proxy, err := choose(&http.Request{URL: &url.URL{Scheme: "https", Host: host}}); err != nil || (proxy != nil) != want {
			t.Errorf("the proxy for %s is %v, %v", host, proxy, err)
		}
	}
}

func TestACatalogThatWouldFillMemoryIsRefused(t *testing.T) {
	var blobs strings.Builder
	for i := range 300_000 {
		fmt.Fprintf(&blobs, `{"schema":"x","name":"%d"}`, i)
	}
	for name, text := range map[string]string{"many small blobs": blobs.String(), "one large YAML file": "schema: x\nname: " + strings.Repeat("x", 1<<20)} {
		img, err := image.FromFiles(map[string][]byte{"configs/index": []byte(text)}, nil)
		if err != nil {
			t.Fatal(err)
		}
		runtime.GC()
		files, err := image.DefaultLimits.FilesIn(img, newBudget(2<<20).keep)
		if err == nil {
			_, err = catalog.FromUnpacked(files, "configs")
		}
		if !errors.Is(err, image.ErrTooLarge) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAReadThatWouldFillMemoryIsCancelled(t *testing.T) {
	runtime.GC()
	_, err := newBudget(2<<20).read(t.Context(), func(ctx context.Context) (*catalog.Catalog, error) {
		held := make([]byte, 32<<20)
		runtime.GC()
		<-ctx.Done()
		runtime.KeepAlive(held)
		return nil, ctx.Err()
	})
	if !errors.Is(err, image.ErrTooLarge) {
		t.Error(err)
	}
}

func TestAServerThatSendsTooMuchIsRefused(t *testing.T) {
	addition, err := catalog.Describe(bundletest.New(t, "red", "1.0.0", bundletest.Annotation("pad", strings.Repeat("x", 2<<20))), "")
	if err != nil {
		t.Fatal(err)
	}
	c := catalog.New()
	_, err = c.Add(addition)
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, listenErr); err != nil {
		t.Fatal(err)
	}
	go func() { _ = registry.Serve(t.Context(), listener, c) }()
	for limit, want := range map[int64]string{1 << 20: "too large: it sends more than 1 MiB", 64 << 20: "<nil>"} {
		_, err := NewStore(Options{Dir: t.TempDir(), MaxCatalogBytes: limit}).loadServer(t.Context(), listener.Addr().String())
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with a limit of %d: %v", limit, err)
		}
	}
}

func TestABundleIsServedOnlyByDigestAndToItsNamespace(t *testing.T) {
	store := NewStore(Options{Dir: t.TempDir(), GlobalNamespace: "global"})
	const pinned = "registry.example/red@sha256:1"
	for _, namespace := range []string{"mine", "global"} {
		if err := store.bundles.put(namespace, pinned, bundletest.New(t, "red", "1.0.0")); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct{ plan, catalog, path, want string }{
		{"mine", "mine", pinned, ""},
		{"theirs", "global", pinned, ""},
		{"theirs", "mine", pinned, "cannot use catalog"},
		{"mine", "mine", "registry.example/red:latest", "by digest"},
		{"mine", "mine", "", "by digest"},
	} {
		_, err := store.Bundle(t.Context(), c.plan, v1alpha1.BundleLookup{Path: c.path, CatalogSourceRef: &corev1.ObjectReference{Namespace: c.catalog, Name: "c"}})
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestTheBundleCacheOutlastsTheProcessAndEvictsTheOldest(t *testing.T) {
	dir := t.TempDir()
	first := newBundleCache(dir)
	for _, pkg := range []string{"old", "new", "cut"} {
		if err := first.put("ns", pkg, bundletest.New(t, pkg, "1.0.0", bundletest.CRD("example.com", "Red", "v1"), bundletest.RequiresPackage("lib", "1.0.0"))); err != nil {
			t.Fatal(err)
		}
	}
	kept, _ := os.Stat(first.path("ns", "new"))
	if err := errors.Join(os.Chtimes(first.path("ns", "old"), time.Time{}, time.Now().Add(-time.Hour)), os.Truncate(first.path("ns", "cut"), 10)); err != nil {
		t.Fatal(err)
	}
	first.evict(kept.Size() + 10)

	second := newBundleCache(dir)
	if b := second.get("ns", "new"); b == nil || b.Name() != "new.v1.0.0" || len(b.Objects) != 1 || len(b.Dependencies) != 1 {
		t.Errorf("read back %+v", b)
	}
	if second.get("ns", "old") != nil || second.get("ns", "cut") != nil || second.get("other", "new") != nil {
		t.Error("an evicted or damaged bundle, or another namespace's, was returned")
	}
}
