package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"time"

	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/certs"
)

// quiet drops the complaints about clients that hang up, as every watch does.
var quiet = log.New(io.Discard, "", 0)

// Relay stands in for an API server on loopback until ctx ends. It returns how to reach it, without credentials.
func Relay(ctx context.Context, handler http.Handler) (*rest.Config, error) {
	expiry := time.Now().AddDate(1, 0, 0)
	authority, authorityErr := certs.NewAuthority("operon-relay", expiry)
	pair, pairErr := authority.IssueServer([]string{"127.0.0.1"}, expiry)
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err := errors.Join(authorityErr, pairErr, err); err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: handler, ErrorLog: quiet}
	go func() { _ = server.Serve(listener) }()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return &rest.Config{Host: "https://" + listener.Addr().String(), CAData: authority.Cert}, nil
}

// Proxy passes requests on to an API server, with the credentials that config holds.
func Proxy(config *rest.Config) (*httputil.ReverseProxy, error) {
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"} // Only that can upgrade a connection, as exec does.
	transport, transportErr := rest.TransportFor(config)
	server, _, err := rest.DefaultServerUrlFor(config)
	return &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(server) },
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}, errors.Join(transportErr, err)
}
