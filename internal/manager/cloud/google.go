package cloud

import (
	"context"
	"regexp"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2/google"
)

var googleHosts = regexp.MustCompile(`^(?:(?:[a-z0-9-]+\.)?gcr\.io|[a-z0-9-]+-docker\.pkg\.dev)$`)

func googleLogin(ctx context.Context, _ string) (authn.AuthConfig, error) {
	tokens, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return authn.AuthConfig{}, err
	}
	token, err := tokens.Token()
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return authn.AuthConfig{Username: "oauth2accesstoken", Password: token.AccessToken}, nil
}
