// Package proxy stands between playbooks and the API server. It lends them the operator's rights for the length of a
// run, marks the objects that they create as their resource's, and tells what they read and write.
package proxy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"operon.dev/operon/internal/certs"
)

// Run is what the proxy does for one run.
type Run struct {
	// Owner marks what the run creates. Without one, nothing is marked or watched.
	Owner Owner
	// Watch makes sure that changes to a kind of the owner's objects are seen from now on, and reports whether that is new.
	Watch func(ctx context.Context, resource schema.GroupVersionResource, namespace string) (started bool)
	// Saw is told of each object that the run reads by name, writes or deletes.
	Saw func(Access, schema.GroupVersionResource, metav1.Object)
	// Tasks serves the paths under /operon/.
	Tasks http.Handler
}

// Owner is the resource that a run works for.
type Owner interface {
	// Mark marks an object as the owner's. The object's namespace is set if it has one.
	Mark(metav1.Object)
	Owns(metav1.Object) bool
}

// Access is what a request did to an object.
type Access int

// The kinds of access.
const (
	Read Access = iota
	Wrote
	Deleted
)

// Proxy is a running proxy. It speaks TLS, since kubectl and Helm send no token without it.
type Proxy struct {
	upstream  *url.URL
	transport http.RoundTripper
	server    *http.Server
	address   string
	// dir holds the authority's certificate and the runs' kubeconfigs.
	dir string
	// runs maps the hash of each token in use to its handler.
	runs sync.Map
}

// Start listens on a port of the loopback interface, or on any free one for 0.
func Start(config *rest.Config, port int) (*Proxy, error) {
	config = rest.CopyConfig(config)
	// Exec and port forwarding upgrade the connection, which HTTP/2 cannot.
	config.NextProtos = []string{"http/1.1"}
	var p Proxy
	var err error
	if p.upstream, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	if p.transport, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	authority, certificate, err := newCertificate()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, fmt.Errorf("start the API proxy: %w", err)
	}
	if p.dir, err = os.MkdirTemp("", "operon-proxy-"); err == nil {
		err = os.WriteFile(p.authorityFile(), authority, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	p.address = listener.Addr().String()
	p.server = &http.Server{Handler: http.HandlerFunc(p.serve), ReadHeaderTimeout: time.Minute, ErrorLog: silence}
	go p.server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12})) //nolint:errcheck // It ends with Close.
	return &p, nil
}

// silence drops the complaints about clients that hang up, as each task's does.
var silence = log.New(io.Discard, "", 0)

func newCertificate() (authorityPEM []byte, _ tls.Certificate, _ error) {
	// The keys never leave this process.
	expiry := time.Now().AddDate(20, 0, 0)
	authority, err := certs.NewAuthority("operon-ansible-proxy", expiry)
	if err != nil {
		return nil, tls.Certificate{}, err
	}
	server, err := authority.IssueServer([]string{"127.0.0.1"}, expiry)
	if err != nil {
		return nil, tls.Certificate{}, err
	}
	certificate, err := tls.X509KeyPair(server.Cert, server.Key)
	return authority.Cert, certificate, err
}

func (p *Proxy) authorityFile() string { return filepath.Join(p.dir, "ca.crt") }

// Close stops the proxy.
func (p *Proxy) Close() error { return errors.Join(p.server.Close(), os.RemoveAll(p.dir)) }

// Pass admits one run.
type Pass struct {
	// Kubeconfig is the path of a kubeconfig for the proxy.
	Kubeconfig string
	// Env leads Kubernetes clients and Operon's plugins to the proxy.
	Env []string
	// Revoke ends the run's requests, and refuses further ones.
	Revoke func()
}

// Admit lets a run use the proxy until its pass is revoked.
func (p *Proxy) Admit(run *Run) (Pass, error) {
	token := rand.Text()
	file := filepath.Join(p.dir, rand.Text()+".kubeconfig")
	err := clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"operator": {Server: "https://" + p.address, CertificateAuthority: p.authorityFile()}},
		AuthInfos:      map[string]*api.AuthInfo{"run": {Token: token}},
		Contexts:       map[string]*api.Context{"run": {Cluster: "operator", AuthInfo: "run"}},
		CurrentContext: "run",
	}, file)
	if err != nil {
		return Pass{}, err
	}
	valid, revoke := context.WithCancel(context.Background())
	key := sha256.Sum256([]byte(token))
	p.runs.Store(key, p.handler(valid, run))
	direct := strings.TrimPrefix(os.Getenv("NO_PROXY")+","+os.Getenv("no_proxy"), ",")
	direct = strings.TrimPrefix(strings.TrimSuffix(direct, ",")+",127.0.0.1", ",")
	return Pass{
		Kubeconfig: file,
		Env: []string{
			"KUBECONFIG=" + file, "K8S_AUTH_KUBECONFIG=" + file, "NO_PROXY=" + direct, "no_proxy=" + direct,
			"OPERON_PROXY_ADDRESS=" + p.address, "OPERON_PROXY_CA=" + p.authorityFile(), "OPERON_PROXY_TOKEN=" + token,
		},
		Revoke: func() {
			p.runs.Delete(key)
			revoke()
			_ = os.Remove(file)
		},
	}, nil
}

func (p *Proxy) serve(w http.ResponseWriter, request *http.Request) {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	handler, ok := p.runs.Load(sha256.Sum256([]byte(token)))
	if !ok || !strings.EqualFold(scheme, "Bearer") {
		refuse(w, request, apierrors.NewUnauthorized("the operator's proxy answers only the runs in progress"))
		return
	}
	handler.(http.Handler).ServeHTTP(w, request)
}

func (p *Proxy) handler(valid context.Context, run *Run) http.Handler {
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(p.upstream)
			r.Out.Header.Del("Authorization")
		},
		Transport:     &ownership{Run: run, next: p.transport, prefix: strings.TrimSuffix(p.upstream.Path, "/")},
		FlushInterval: 20 * time.Millisecond, ErrorHandler: refuse, ErrorLog: silence,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		defer context.AfterFunc(valid, cancel)()
		if request = request.WithContext(ctx); strings.HasPrefix(request.URL.Path, "/operon/") {
			run.Tasks.ServeHTTP(w, request)
		} else {
			forward.ServeHTTP(w, request)
		}
	})
}

// refuse answers as the API server would.
func refuse(w http.ResponseWriter, _ *http.Request, err error) {
	var known *apierrors.StatusError
	if !errors.As(err, &known) {
		known = apierrors.NewServiceUnavailable("the operator's proxy: " + err.Error())
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}
