package cloud

import (
	"context"
	"errors"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/google/go-containerregistry/pkg/authn"
)

// amazonHosts captures the region.
var amazonHosts = regexp.MustCompile(`^\d{12}\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.(?:amazonaws\.com(?:\.cn)?|on\.aws)$`)

func amazonLogin(ctx context.Context, host string) (authn.AuthConfig, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(amazonHosts.FindStringSubmatch(host)[1]))
	if err != nil {
		return authn.AuthConfig{}, err
	}
	answer, err := ecr.NewFromConfig(settings).GetAuthorizationToken(ctx, nil)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	if len(answer.AuthorizationData) == 0 || answer.AuthorizationData[0].AuthorizationToken == nil {
		return authn.AuthConfig{}, errors.New("the answer holds no token")
	}
	return authn.AuthConfig{Auth: *answer.AuthorizationData[0].AuthorizationToken}, nil
}
