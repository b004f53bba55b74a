package packageserver

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/request"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	// proxyLifetime is how long the aggregator's certificate authority is trusted before it is read again.
	proxyLifetime   = time.Minute
	verdictLifetime = 10 * time.Second
)

// guard leaves it to the API server to say who calls and what they may do.
type guard struct {
	live       client.Reader
	authorizer authorizer.Authorizer

	mu    sync.Mutex
	proxy authenticator.Request
	read  time.Time
}

func newGuard(mgr manager.Manager) (*guard, error) {
	reviews, err := authorizationv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	// A refusal is not remembered: the API server has allowed whatever it passes on.
	delegate, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: reviews, AllowCacheTTL: verdictLifetime,
		WebhookRetryBackoff: &wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 4},
	}.New()
	return &guard{live: mgr.GetAPIReader(), authorizer: delegate}, err
}

// authenticate believes the headers of the aggregator, and of nobody else.
func (g *guard) authenticate(r *http.Request) (user.Info, error) {
	proxy, err := g.aggregator(r.Context())
	if err != nil {
		return nil, err
	}
	response, ok, err := proxy.AuthenticateRequest(r)
	if err != nil || !ok {
		return nil, apierrors.NewUnauthorized("call this API through the Kubernetes API server")
	}
	return response.User, nil
}

func (g *guard) aggregator(ctx context.Context) (authenticator.Request, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.read) < proxyLifetime {
		return g.proxy, nil
	}
	key := client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"}
	var settings corev1.ConfigMap
	if err := g.live.Get(ctx, key, &settings); err != nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("read ConfigMap %s: %v", key, err))
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(settings.Data["requestheader-client-ca-file"])) {
		return nil, fmt.Errorf("ConfigMap %s has no requestheader-client-ca-file; the API server needs its aggregation layer configured", key)
	}
	var invalid error
	list := func(name string) (values headerrequest.StaticStringSlice) {
		if text := settings.Data["requestheader-"+name]; text != "" {
			invalid = errors.Join(invalid, json.Unmarshal([]byte(text), &values))
		}
		return values
	}
	verify := func() (x509.VerifyOptions, bool) {
		return x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, true
	}
	proxy := headerrequest.NewDynamicVerifyOptionsSecure(verify, list("allowed-names"),
		list("username-headers"), list("uid-headers"), list("group-headers"), list("extra-headers-prefix"))
	if invalid != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", key, invalid)
	}
	g.proxy, g.read = proxy, time.Now()
	return proxy, nil
}

func (g *guard) authorize(ctx context.Context, caller user.Info, info *request.RequestInfo) error {
	decision, _, err := g.authorizer.Authorize(ctx, authorizer.AttributesRecord{
		User: caller, Verb: info.Verb, ResourceRequest: true, APIGroup: info.APIGroup, APIVersion: info.APIVersion,
		Namespace: info.Namespace, Resource: info.Resource, Subresource: info.Subresource, Name: info.Name,
	})
	switch {
	case decision == authorizer.DecisionAllow:
		return nil
	case err != nil:
		return apierrors.NewServiceUnavailable("check the caller's rights: " + err.Error())
	}
	return apierrors.NewForbidden(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, info.Name,
		fmt.Errorf("user %q cannot %s %s in namespace %q", caller.GetName(), info.Verb, path.Join(info.Resource, info.Subresource), info.Namespace))
}
