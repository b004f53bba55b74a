package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

var azureHosts = regexp.MustCompile(`^[a-z0-9.-]+\.azurecr\.(?:io|cn|us)$`)

// azureUser is the user name that goes with any token.
const azureUser = "00000000-0000-0000-0000-000000000000"

// azureLogin trades the pod's workload identity for a token of Entra ID, and that for one of the registry.
func azureLogin(ctx context.Context, host string) (authn.AuthConfig, error) {
	file, tenant := os.Getenv("AZURE_FEDERATED_TOKEN_FILE"), os.Getenv("AZURE_TENANT_ID")
	if file == "" {
		return authn.AuthConfig{}, errors.New("the pod has no workload identity; label it azure.workload.identity/use=true and annotate its service account")
	}
	assertion, err := os.ReadFile(file)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	authority := strings.TrimSuffix(cmp.Or(os.Getenv("AZURE_AUTHORITY_HOST"), "https://login.microsoftonline.com"), "/")
	token, err := (&clientcredentials.Config{
		ClientID: os.Getenv("AZURE_CLIENT_ID"), TokenURL: authority + "/" + tenant + "/oauth2/v2.0/token", AuthStyle: oauth2.AuthStyleInParams,
		Scopes: []string{"https://containerregistry.azure.net/.default"},
		EndpointParams: url.Values{
			"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
			"client_assertion":      {strings.TrimSpace(string(assertion))},
		},
	}).Token(ctx)
	if err != nil {
		return authn.AuthConfig{}, err
	}

	form := url.Values{"grant_type": {"access_token"}, "service": {host}, "tenant": {tenant}, "access_token": {token.AccessToken}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/oauth2/exchange", strings.NewReader(form.Encode()))
	if err != nil {
		return authn.AuthConfig{}, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := oauth2.NewClient(ctx, nil).Do(request)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	defer response.Body.Close()
	var answer struct {
		RefreshToken string `json:"refresh_token"`
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.RefreshToken == "" {
		return authn.AuthConfig{}, fmt.Errorf("%s answered %s, without a token", host, response.Status)
	}
	return authn.AuthConfig{Username: azureUser, Password: answer.RefreshToken}, nil
}
