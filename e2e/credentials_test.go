package e2e_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"operon.dev/operon/e2e/harness"
	"operon.dev/operon/internal/testenv"
)

const canary = "c4n4ry-s3cret"

func expectNoCanary(t *testing.T, where, text string) {
	t.Helper()
	for _, form := range []string{canary, base64.StdEncoding.EncodeToString([]byte("me:" + canary))} {
		if at := strings.Index(text, form); at >= 0 {
			t.Errorf("%s shows the credential: %q", where, text[max(0, at-200):at+len(form)])
		}
	}
}

func TestARefusedCredentialIsNotShown(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(server.Close)
	u := harness.NewUser(t)
	fill := strings.NewReplacer("HOST", server.Listener.Addr().String(), "SECRET", canary,
		"INIT", "init --plugins helm --project-name p --group g --version v1 --kind K").Replace
	kubeconfig := func(server, user string) string {
		return fill(fmt.Sprintf(`{kind: Config, apiVersion: v1, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
			clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, server, user))
	}
	u.Write("token", kubeconfig(`server: "http://HOST"`, "token: SECRET"))
	u.Write("address", kubeconfig(`server: "http://me:SECRET@HOST"`, ""))
	u.Write("proxy", kubeconfig(`server: "https://HOST", proxy-url: "http://me:SECRET@HOST"`, ""))
	u.Write("damaged", kubeconfig(`server: "https://HOST"`, "token: [SECRET]"))
	u.Write("good/config.json", fill(`{"auths": {"HOST": {"username": "me", "password": "SECRET"}}}`))
	u.Write("bad/config.json", fill(`{"auths": {"HOST": {"auth": "SECRET"}}}`))
	for _, command := range []string{
		"echo SECRET | operon login HOST -u me --password-stdin",
		"operon login http://me:SECRET@HOST -u me -p SECRET",
		"DOCKER_CONFIG=good operon catalog render HOST/catalog:v1",
		"DOCKER_CONFIG=bad operon catalog render HOST/catalog:v1",
		"operon catalog render me:SECRET@HOST/catalog:v1",
		"operon bundle validate https://me:SECRET@HOST/bundle:v1",
		"operon INIT --helm-chart http://me:SECRET@HOST/chart.tgz",
		"operon INIT --helm-chart chart --helm-chart-repo http://me:SECRET@HOST",
		"operon INIT --helm-chart oci://me:SECRET@HOST/chart",
		"operon status --kubeconfig token",
		"operon status --kubeconfig address",
		"operon status --kubeconfig proxy",
		"operon status --kubeconfig damaged",
	} {
		t.Run(command, func(t *testing.T) {
			expectNoCanary(t, "the output", u.For(t).Start("sh", "-c", fill(command)).Fails("Error: ").Output())
		})
	}
}

func TestCredentialsBesideAProjectStayOutOfItsImage(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "git")
	u := harness.NewUser(t)
	u.CopyExample("site")
	u.Run("sh", "-c", "git init -q && git add . && git -c user.name=Me -c user.email=me@example.com commit -qm Start")
	u.Run("git", "remote", "add", "origin", "https://me:"+canary+"@example.com/site.git")
	u.Write(".env", "TOKEN="+canary)
	u.Env = append(u.Env, "GITHUB_TOKEN="+canary)
	u.Operon("build", "--tag", "example.com/site:v1", "--tarball", "image.tar")
	layers := 0
	for archive := tar.NewReader(strings.NewReader(u.Read("image.tar"))); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		u.Must(err)
		content, err := io.ReadAll(archive)
		u.Must(err)
		if layer, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
			content, err = io.ReadAll(layer)
			u.Must(err)
			layers++
		}
		expectNoCanary(t, header.Name, string(content))
	}
	if layers == 0 {
		t.Error("no layer was read")
	}
}
