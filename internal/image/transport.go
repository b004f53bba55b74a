package image

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"
)

const (
	dialTimeout  = 5 * time.Second
	pingTimeout  = 15 * time.Second
	stallTimeout = 2 * time.Minute
)

var errPlainHTTP = errors.New("plain HTTP is not allowed")

// hostTransport applies each host's TLS settings. It also refuses plain HTTP where that is not allowed,
// which go-containerregistry would otherwise try for private addresses.
type hostTransport struct {
	options *Options
	hosts   sync.Map // host to http.RoundTripper
}

func newTransport(options *Options) http.RoundTripper {
	policy := &retry.GenericPolicy{
		Retryable: func(response *http.Response, err error) (bool, error) {
			// A failed upload is started again from its beginning, a level higher.
			return err == nil && response.Request.Method != http.MethodPatch && isBusy(response.StatusCode), nil
		},
		Backoff:  retry.ExponentialBackoff(100*time.Millisecond, 3, 0.1),
		MaxWait:  30 * time.Second,
		MaxRetry: 4,
	}
	return &retry.Transport{Base: &hostTransport{options: options}, Policy: func() retry.Policy { return policy }}
}

func isBusy(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

func (o *Options) allowsHTTP(host string) bool {
	hostname := (&url.URL{Host: host}).Hostname()
	return o.UseHTTP || slices.Contains(o.InsecureRegistries, host) || hostname == "localhost" || net.ParseIP(hostname).IsLoopback()
}

func (t *hostTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := t.transportFor(request.URL)
	if err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	if request.URL.Path != "/v2/" {
		return transport.RoundTrip(request)
	}
	// Every operation starts here, and a live registry answers it at once.
	ctx, cancel := context.WithTimeoutCause(request.Context(), pingTimeout, fmt.Errorf("no answer within %s", pingTimeout))
	defer cancel()
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func (t *hostTransport) transportFor(target *url.URL) (http.RoundTripper, error) {
	if target.Scheme == "http" && !t.options.allowsHTTP(target.Host) {
		return nil, errPlainHTTP
	}
	if t.options.Transport != nil {
		return t.options.Transport, nil
	}
	if known, ok := t.hosts.Load(target.Host); ok {
		return known.(http.RoundTripper), nil
	}
	config, err := t.options.tlsConfig(target.Host)
	if err != nil {
		return nil, err
	}
	stored, _ := t.hosts.LoadOrStore(target.Host, &http.Transport{
		Proxy:               t.options.Proxy,
		DialContext:         t.options.dial,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: pingTimeout,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
	})
	return stored.(http.RoundTripper), nil
}

func (o *Options) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if o.CheckDial != nil {
		dialer.Control = func(_, resolved string, _ syscall.RawConn) error {
			target, err := netip.ParseAddrPort(resolved)
			if err != nil {
				return err
			}
			return o.CheckDial(target)
		}
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return stallConn{conn}, nil
}

// stallConn ends a transfer that makes no progress, however long a healthy one may take.
type stallConn struct{ net.Conn }

func (c stallConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Read(p)
}

func (c stallConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}

// tlsConfig adds the CAs (*.crt) and client certificates (*.cert, *.key) that Docker and Podman keep for host.
func (o *Options) tlsConfig(host string) (*tls.Config, error) {
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: o.SkipTLSVerify || slices.Contains(o.InsecureRegistries, host), //nolint:gosec // Only on request.
	}
	authorities := slices.Clone(o.CAs)
	for _, dir := range []string{dockerConfigDir(), podmanConfigDir(), "/etc/docker", "/etc/containers"} {
		dir = filepath.Join(dir, "certs.d", host)
		entries, _ := os.ReadDir(dir) // Most hosts have none.
		for _, entry := range entries {
			file := filepath.Join(dir, entry.Name())
			switch filepath.Ext(file) {
			case ".crt":
				authority, err := os.ReadFile(file)
				if err != nil {
					return nil, err
				}
				authorities = append(append(authorities, '\n'), authority...)
			case ".cert":
				certificate, err := tls.LoadX509KeyPair(file, strings.TrimSuffix(file, ".cert")+".key")
				if err != nil {
					return nil, fmt.Errorf("client certificate %s: %w", file, err)
				}
				config.Certificates = append(config.Certificates, certificate)
			}
		}
	}
	if len(authorities) == 0 {
		return config, nil
	}
	var err error
	if config.RootCAs, err = x509.SystemCertPool(); err != nil {
		return nil, err
	}
	if !config.RootCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("the CA given for %s holds no PEM certificate", host)
	}
	return config, nil
}
