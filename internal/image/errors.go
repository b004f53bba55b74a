package image

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// Why a registry operation failed, for [errors.Is].
var (
	ErrNotFound    = errors.New("not found")
	ErrDenied      = errors.New("access denied")
	ErrUnreachable = errors.New("cannot reach the registry")
)

// explain gives err its cause and remedy in plain words.
func (c *Client) explain(action string, ref fmt.Stringer, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", action, ref, c.cause(resourceOf(ref), err))
}

func resourceOf(ref fmt.Stringer) resource {
	if reference, ok := ref.(name.Reference); ok {
		return reference.Context()
	}
	return ref.(resource)
}

// resource is a registry or a repository.
type resource interface {
	String() string
	RegistryStr() string
}

func (c *Client) cause(target resource, err error) error {
	host := target.RegistryStr()
	var untrusted *tls.CertificateVerificationError
	var network *net.OpError
	var request *url.Error
	switch status := statusOf(err); {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.As(err, &untrusted):
		return fmt.Errorf("the certificate of %s is not trusted: %w; put its CA in %s, or pass --skip-tls-verify",
			host, untrusted.Err, filepath.Join(podmanConfigDir(), "certs.d", host, "ca.crt"))
	case status == http.StatusNotFound:
		return fmt.Errorf("%w in the registry%s", ErrNotFound, reasonOf(err))
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w%s; %s", ErrDenied, reasonOf(err), c.credentialAdvice(target))
	case status != 0:
		return fmt.Errorf("the registry answered %d %s%s", status, http.StatusText(status), reasonOf(err))
	case errors.Is(err, http.ErrSchemeMismatch) && !c.options.allowsHTTP(host):
		return fmt.Errorf("%s speaks plain HTTP, which is not encrypted; pass --use-http to allow that", host)
	case errors.As(err, &network):
		return fmt.Errorf("%w %s: %w; check the address, and that the registry is running", ErrUnreachable, host, network.Err)
	case errors.As(err, &request) && errors.Is(request.Err, errPlainHTTP):
		return fmt.Errorf("%s sent us on to plain HTTP, which is not encrypted; pass --use-http to allow that", host)
	case errors.As(err, &request):
		return fmt.Errorf("%w %s: %w", ErrUnreachable, host, request.Err)
	}
	return err
}

func (c *Client) credentialAdvice(target resource) string {
	files, ours := c.options.Keychain.(fileKeychain)
	if !ours {
		return "check the name, and the credentials for " + target.RegistryStr()
	}
	if _, file, err := files.find(target); err == nil && file != "" {
		return fmt.Sprintf("the credentials came from %s: check the name, or run 'operon login %s'", file, target.RegistryStr())
	}
	return fmt.Sprintf("check the name, or run 'operon login %s'", target.RegistryStr())
}

func unreachable(err error) bool {
	var request *url.Error
	return statusOf(err) == 0 && errors.As(err, &request)
}

func statusOf(err error) int {
	if answer := (*transport.Error)(nil); errors.As(err, &answer) {
		return answer.StatusCode
	}
	return 0
}

// reasonOf returns the registry's own words, in brackets.
func reasonOf(err error) string {
	var reasons []string
	if answer := (*transport.Error)(nil); errors.As(err, &answer) {
		for _, diagnostic := range answer.Errors {
			if diagnostic.Message != "" {
				reasons = append(reasons, diagnostic.Message)
			}
		}
	}
	if len(reasons) == 0 {
		return ""
	}
	return fmt.Sprintf(" (%.300q)", strings.Join(reasons, "; "))
}
