package image_test

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/imagetest"
	"operon.dev/operon/internal/progress"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
}

func saying(text string) v1.Image {
	return must(image.FromFiles(map[string][]byte{"text": []byte(text)}, nil))
}

func wantText(t *testing.T, client *image.Client, ref, want string) {
	t.Helper()
	img, err := client.Pull(t.Context(), ref)
	check(t, err)
	if got := string(must(fs.ReadFile(must(image.Files(img)), "text"))); got != want {
		t.Errorf("%s says %q, want %q", ref, got, want)
	}
}

func intercept(handle func(w http.ResponseWriter, r *http.Request) (answered bool)) imagetest.Middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !handle(w, r) {
				next.ServeHTTP(w, r)
			}
		})
	}
}

func TestDigestSurvivesStoreAndPushInEachFormat(t *testing.T) {
	t.Parallel()
	for _, format := range []image.Format{image.OCI, image.Docker} {
		var writes atomic.Int32
		registry := imagetest.Start(t, intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodGet && r.Method != http.MethodHead {
				writes.Add(1)
			}
			return false
		}))
		var images []v1.Image
		for _, architecture := range []string{"s390x", "ppc64le"} {
			scratch := must(format.Scratch(v1.Platform{OS: "linux", Architecture: architecture}))
			images = append(images, must(image.WithFiles(scratch, map[string][]byte{"text": []byte(architecture)}, nil)))
		}
		index, ref := must(image.Index(images...)), registry.Host+"/app:v1"
		client := image.NewClient(image.Options{Home: home.At(t.TempDir())})
		check(t, client.Save(ref, index))
		want := must(image.Pinned(ref, index))
		wantText(t, client, want, "s390x")
		if got := must(client.PushStored(t.Context(), ref, ref)); got != want {
			t.Errorf("pushed %s, want %s", got, want)
		}

		stranger := image.NewClient(image.Options{})
		if got := must(stranger.Digest(t.Context(), ref)); got != want || must(image.FormatOf(must(stranger.Get(t.Context(), ref)))) != format {
			t.Errorf("the registry has %s, want %s as %s", got, want, format)
		}
		wantText(t, stranger, ref, "s390x")
		writes.Store(0)
		if must(client.Push(t.Context(), ref, index)); writes.Load() != 0 {
			t.Errorf("a repeated push wrote %d times", writes.Load())
		}
	}
}

func TestAStaleLocalImageNeverWins(t *testing.T) {
	t.Parallel()
	registry := imagetest.Start(t)
	var notices strings.Builder
	client := image.NewClient(image.Options{Home: home.At(t.TempDir()), Progress: progress.New(&notices)})
	ref := registry.Host + "/app:v1"

	check(t, client.Save(ref, saying("waiting")))
	wantText(t, client, ref, "waiting")
	if !strings.Contains(notices.String(), "not pushed yet") {
		t.Errorf("notices: %q", &notices)
	}

	theirs := registry.Push(t, "app:v1", saying("theirs"))
	_, err := client.Pull(t.Context(), ref)
	wantError(t, err, "two images", theirs, must(image.Pinned(ref, saying("waiting"))))

	must(client.PushStored(t.Context(), ref, ref))
	check(t, client.Save(ref, saying("rebuilt")))
	wantText(t, client, ref, "rebuilt")

	must(client.PushStored(t.Context(), ref, ref))
	registry.Push(t, "app:v1", saying("newer"))
	wantText(t, client, ref, "newer")
	_, err = client.PushStored(t.Context(), ref, ref)
	wantError(t, err, "newer image")

	check(t, client.Save(ref, saying("forgotten")))
	must(client.Push(t.Context(), ref, saying("direct")))
	wantText(t, client, ref, "direct")

	check(t, client.Save(ref, saying("converted")))
	if want := registry.Push(t, "app:v1", must(image.Docker.Convert(saying("converted")))); must(client.Digest(t.Context(), ref)) != want {
		t.Error("an image that another tool pushed is not recognised")
	}

	check(t, client.Save(ref, saying("offline")))
	registry.Server.Close()
	wantText(t, client, ref, "offline")
}

func TestFailuresNameTheirCause(t *testing.T) {
	t.Parallel()
	client := image.NewClient(image.Options{})
	open, locked, gone := imagetest.Start(t), imagetest.Start(t, imagetest.BasicAuth("ann", "secret")), imagetest.Start(t)
	gone.Server.Close()
	for host, want := range map[string]error{open.Host: image.ErrNotFound, locked.Host: image.ErrDenied, gone.Host: image.ErrUnreachable} {
		_, pullErr := client.Pull(t.Context(), host+"/app:v1")
		_, digestErr := client.Digest(t.Context(), host+"/app:v1")
		for _, err := range []error{pullErr, digestErr} {
			if !errors.Is(err, want) || !strings.Contains(err.Error(), host+"/app:v1") {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	}
	_, err := client.Push(t.Context(), gone.Host+"/app:v1", saying(""))
	wantError(t, err, "connection refused")
	for _, ref := range []string{"", "http://" + open.Host + "/app", open.Host + "/App"} {
		_, err = client.Pull(t.Context(), ref)
		wantError(t, err, "is not an image reference")
	}

	guarded := image.NewClient(image.Options{CheckDial: func(netip.AddrPort) error { return errors.New("not on the list") }})
	_, err = guarded.Pull(t.Context(), open.Host+"/app")
	wantError(t, err, "not on the list")
}

func TestAPasswordInAnAddressStaysOutOfErrors(t *testing.T) {
	_, reference := image.ParseReference("ann:se/cret@registry.example/app@sha256:00")
	_, namespace := image.ParseNamespace("https://ann:secret@registry.example/team")
	for _, err := range []error{reference, namespace, image.SaveLogin(home.At(t.TempDir()), "ann:secret@registry.example", "", "")} {
		wantError(t, err, "ann:***@registry.example")
	}
	_, err := image.ParseReference("registry.example:5000/App@sha256:00")
	wantError(t, err, "registry.example:5000/App@sha256:00")
}

func TestPlainHTTPNeedsConsentOffLoopback(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	registry := imagetest.Start(t, intercept(func(http.ResponseWriter, *http.Request) bool { requests.Add(1); return false }))
	// Whatever the name, the connection goes to the test's registry.
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", registry.Host) }}
	for _, host := range []string{"10.1.2.3:5000", "192.168.1.1", "registry.local", "registry.localhost:5000", "registry.example"} {
		requests.Store(0)
		_, err := image.NewClient(image.Options{Transport: transport}).Push(t.Context(), host+"/app", saying(""))
		if wantError(t, err, "--use-http"); requests.Load() != 0 {
			t.Errorf("%s got %d plain requests", host, requests.Load())
		}
		must(image.NewClient(image.Options{Transport: transport, UseHTTP: true}).Push(t.Context(), host+"/app", saying("")))
		must(image.NewClient(image.Options{Transport: transport, InsecureRegistries: []string{host}}).Pull(t.Context(), host+"/app"))
	}
}

func TestPrivateCA(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	registry := imagetest.StartTLS(t)
	ref := registry.Push(t, "app:v1", saying("private"))
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: registry.Server.Certificate().Raw})
	file := filepath.Join(os.Getenv("XDG_CONFIG_HOME"), "containers", "certs.d", registry.Host, "ca.crt")

	_, err := image.NewClient(image.Options{}).Pull(t.Context(), ref)
	wantError(t, err, "not trusted", file)
	wantText(t, image.NewClient(image.Options{CAs: authority}), ref, "private")
	check(t, atomicfs.WriteFile(file, authority, 0o644))
	wantText(t, image.NewClient(image.Options{}), ref, "private")
}

func TestCredentialsComeFromOperonThenDockerThenPodman(t *testing.T) {
	dir := t.TempDir()
	for _, variable := range []string{"DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"} {
		t.Setenv(variable, dir)
	}
	t.Setenv("REGISTRY_AUTH_FILE", "")
	registry := imagetest.Start(t, imagetest.BasicAuth("ann", "secret"))
	h := home.At(t.TempDir())
	client, ref := image.NewClient(image.Options{Home: h}), registry.Host+"/team/app:v1"
	write := func(file, key, password string) {
		login := base64.StdEncoding.EncodeToString([]byte("ann:" + password))
		check(t, atomicfs.WriteFile(filepath.Join(dir, file), fmt.Appendf(nil, "\ufeff{\"auths\":\r\n{%q: {\"auth\": %q}}}", key, login), 0o600))
	}

	write("config.json", "other.example", "unrelated")
	write("containers/auth.json", registry.Host+"/team", "secret")
	must(client.Push(t.Context(), ref, saying("hello")))

	write("config.json", registry.Host, "expired")
	_, err := client.Pull(t.Context(), ref)
	wantError(t, err, "access denied", filepath.Join(dir, "config.json"))

	wantError(t, client.Login(t.Context(), registry.Host, "ann", "wrong"), "access denied")
	check(t, client.Login(t.Context(), registry.Host, "ann", "secret"))
	wantText(t, client, ref, "hello")
	if mode := must(os.Stat(image.AuthFile(h))).Mode(); mode != 0o600 {
		t.Errorf("the login is stored with mode %v", mode)
	}
	if !must(image.RemoveLogin(h, registry.Host)) || must(image.RemoveLogin(h, registry.Host)) {
		t.Error("the login was not removed exactly once")
	}
}

func TestBusyRegistryIsRetried(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		var seen sync.Map
		registry := imagetest.Start(t, intercept(func(w http.ResponseWriter, r *http.Request) bool {
			// The first request of each kind fails, after its body was read.
			_, again := seen.LoadOrStore(fmt.Sprint(r.Method, strings.Count(r.URL.Path, "/"), strings.Contains(r.URL.Path, "/blobs/")), true)
			if !again {
				_, _ = io.Copy(io.Discard, r.Body)
				w.WriteHeader(status)
			}
			return !again
		}))
		wantText(t, image.NewClient(image.Options{}), registry.Push(t, "app:v1", saying("patient")), "patient")
	}
}

func TestExpiredTokenIsRenewed(t *testing.T) {
	t.Parallel()
	var generation atomic.Int32
	var expiredDuring sync.Map
	registry := imagetest.StartTLS(t, intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/token" {
			fmt.Fprintf(w, `{"token": "t%d"}`, generation.Load())
			return true
		}
		if _, again := expiredDuring.LoadOrStore(r.Method+r.URL.Path, true); !again && (r.Method == http.MethodGet || strings.Contains(r.URL.Path, "/manifests/")) {
			generation.Add(1)
		}
		if _, again := expiredDuring.LoadOrStore(r.Method, true); !again && r.Method == http.MethodPatch || r.Header.Get("Authorization") < fmt.Sprintf("Bearer t%d", generation.Load()) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service="test"`, r.Host))
			w.WriteHeader(http.StatusUnauthorized)
			return true
		}
		return false
	}))
	wantText(t, image.NewClient(image.Options{SkipTLSVerify: true}), registry.Push(t, "app:v1", saying("renewed")), "renewed")
}

func TestMirrorsComeBeforeTheSource(t *testing.T) {
	t.Parallel()
	source, mirror := imagetest.Start(t), imagetest.Start(t)
	source.Push(t, "team/app:v1", saying("source"))
	source.Push(t, "team/only:v1", saying("source"))
	source.Push(t, "teammate/app:v1", saying("source"))
	mirror.Push(t, "copy/app:v1", saying("mirror"))
	mirror.Push(t, "copymate/app:v1", saying("mirror"))
	client := image.NewClient(image.Options{Mirrors: []image.Mirror{{Source: source.Host + "/team", Mirrors: []string{mirror.Host + "/copy"}}}})
	wantText(t, client, source.Host+"/team/app:v1", "mirror")
	wantText(t, client, source.Host+"/team/only:v1", "source")
	wantText(t, client, source.Host+"/teammate/app:v1", "source")
}
