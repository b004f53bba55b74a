package cloud_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"golang.org/x/oauth2"

	"operon.dev/operon/internal/manager/cloud"
)

// inProcess answers requests without a connection, whatever host they name.
type inProcess struct{ http.HandlerFunc }

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Type", "application/json")
	h.ServeHTTP(recorder, r)
	return recorder.Result(), nil
}

func loginTo(t *testing.T, cloudName, host string, answer http.HandlerFunc) authn.AuthConfig {
	t.Helper()
	ctx := context.WithValue(t.Context(), oauth2.HTTPClient, &http.Client{Transport: inProcess{answer}})
	registry, err := name.NewRegistry(host)
	if err != nil {
		t.Fatal(err)
	}
	login, err := authn.Resolve(ctx, cloud.Keychains()[cloudName], registry)
	if err != nil {
		t.Fatal(err)
	}
	config, err := login.Authorization()
	if err != nil {
		t.Fatal(err)
	}
	return *config
}

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// identities gives the process an identity in each cloud, so that none goes looking for one.
func identities(t *testing.T, amazon http.HandlerFunc) {
	server := httptest.NewServer(amazon)
	t.Cleanup(server.Close)
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	account, _ := json.Marshal(map[string]string{
		"type": "service_account", "client_email": "manager@example.test", "token_uri": server.URL + "/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	for variable, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": file(t, nil), "AWS_SHARED_CREDENTIALS_FILE": file(t, nil), "AWS_PROFILE": "",
		"GOOGLE_APPLICATION_CREDENTIALS": file(t, account),
		"AZURE_FEDERATED_TOKEN_FILE":     file(t, []byte("pod\n")), "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_AUTHORITY_HOST": server.URL + "/",
	} {
		t.Setenv(variable, value)
	}
}

func TestAmazon(t *testing.T) {
	identities(t, func(w http.ResponseWriter, r *http.Request) {
		if signature := r.Header.Get("Authorization"); !strings.Contains(signature, "/eu-west-1/ecr/") {
			t.Errorf("signed as %s", signature)
		}
		fmt.Fprint(w, `{"authorizationData":[{"authorizationToken":"QVdTOnRva2Vu"}]}`)
	})
	if got := loginTo(t, "aws", "123456789012.dkr.ecr.eu-west-1.amazonaws.com", nil); got.Auth != "QVdTOnRva2Vu" {
		t.Errorf("login %+v", got)
	}
}

func TestGoogle(t *testing.T) {
	identities(t, nil)
	got := loginTo(t, "gcp", "europe-west1-docker.pkg.dev", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token":"token","expires_in":3600}`)
	})
	if got.Username != "oauth2accesstoken" || got.Password != "token" {
		t.Errorf("login %+v", got)
	}
}

func TestAzure(t *testing.T) {
	identities(t, nil)
	got := loginTo(t, "azure", "team.azurecr.io", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/tenant/oauth2/v2.0/token" && r.FormValue("client_assertion") == "pod" && r.FormValue("client_id") == "client":
			fmt.Fprint(w, `{"access_token":"entra"}`)
		case r.URL.String() == "https://team.azurecr.io/oauth2/exchange" && r.FormValue("access_token") == "entra":
			fmt.Fprint(w, `{"refresh_token":"registry"}`)
		default:
			t.Errorf("unexpected request to %s: %v", r.URL, r.Form)
		}
	})
	if got.Password != "registry" {
		t.Errorf("login %+v", got)
	}
}

func TestNoOtherRegistryGetsAToken(t *testing.T) {
	asked := func(_ http.ResponseWriter, r *http.Request) { t.Errorf("asked %s", r.URL) }
	identities(t, asked)
	for cloudName := range cloud.Keychains() {
		for _, host := range []string{"registry.test", "gcr.io.test", "notgcr.io", "team.azurecr.io.test", "123456789012.dkr.ecr.eu-west-1.amazonaws.com.test"} {
			if got := loginTo(t, cloudName, host, asked); got != (authn.AuthConfig{}) {
				t.Errorf("%s logs in to %s", cloudName, host)
			}
		}
	}
}
