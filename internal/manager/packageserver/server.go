// Package packageserver serves the API of package packageapi to the cluster's aggregator, from every replica.
package packageserver

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/klauspost/compress/gzhttp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/packageapi"
)

// maxRequests bounds the requests for content that are answered at once, and so the memory that they take.
const maxRequests = 16

// Deps are what the server works with.
type Deps struct {
	Store *content.Store
	// Own caches the manager's certificate and APIService.
	Own       cache.Cache
	Namespace string
	Address   string
}

type server struct {
	store *content.Store
	live  client.Reader
	guard *guard
	turns chan struct{}
}

// Setup adds the server to a manager.
func Setup(mgr manager.Manager, deps Deps) error {
	guard, err := newGuard(mgr)
	if err != nil {
		return err
	}
	certificate, err := setupCertificate(mgr, deps)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", deps.Address)
	if err != nil {
		return fmt.Errorf("listen for the package API: %w", err)
	}
	s := &server{store: deps.Store, live: mgr.GetAPIReader(), guard: guard, turns: make(chan struct{}, maxRequests)}
	return errors.Join(
		mgr.AddReadyzCheck("packages", func(*http.Request) error {
			_, err := certificate.get(nil)
			return err
		}),
		mgr.Add(&manager.Server{
			Name: "packages", ShutdownTimeout: new(2 * time.Second),
			Server: &http.Server{Handler: gzhttp.GzipHandler(s), ReadHeaderTimeout: 30 * time.Second, ErrorLog: log.New(io.Discard, "", 0)},
			Listener: tls.NewListener(listener, &tls.Config{
				MinVersion: tls.VersionTLS12, ClientAuth: tls.RequestClientCert, GetCertificate: certificate.get,
			}),
		}),
	)
}

var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("apis"), GrouplessAPIPrefixes: sets.NewString()}

// call is a request that has been allowed.
type call struct {
	http.ResponseWriter
	*http.Request
	info *request.RequestInfo
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := s.serve(w, r); err != nil {
		status := apierrors.NewServiceUnavailable(err.Error()).Status()
		if known := apierrors.APIStatus(nil); errors.As(err, &known) {
			status = known.Status()
		}
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(status.Code))
		_ = json.NewEncoder(w).Encode(status) // The caller has gone.
	}
}

func (s *server) serve(w http.ResponseWriter, r *http.Request) error {
	user, err := s.guard.authenticate(r)
	if err != nil {
		return err
	}
	info, err := requestInfos.NewRequestInfo(r)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	c := call{w, r, info}
	if !info.IsResourceRequest {
		return c.discovery()
	}
	if err := s.guard.authorize(r.Context(), user, info); err != nil {
		return err
	}
	if info.Verb != "get" && info.Verb != "list" {
		return apierrors.NewMethodNotSupported(c.resource(), info.Verb)
	}
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-r.Context().Done():
		return context.Cause(r.Context())
	}
	switch route := [3]string{info.Verb, info.Resource, info.Subresource}; {
	case route == [3]string{"list", packageapi.PackageManifests}:
		return s.listPackages(c)
	case info.Namespace == "":
		return apierrors.NewBadRequest("name a namespace")
	case route == [3]string{"get", packageapi.PackageManifests}:
		return s.getPackage(c)
	case route == [3]string{"get", packageapi.PackageManifests, "icon"}:
		return s.getIcon(c)
	case route == [3]string{"list", packageapi.Catalogs}:
		return s.listCatalogs(c)
	case route == [3]string{"get", packageapi.Catalogs}:
		return s.getCatalog(c)
	case route == [3]string{"get", packageapi.Catalogs, "bundle"}:
		return s.getCatalogBundle(c)
	case route == [3]string{"get", packageapi.Plans, "bundle"}:
		return s.getPlanBundle(c)
	}
	return c.notFound()
}

func (c call) resource() schema.GroupResource {
	return packageapi.GroupVersion.WithResource(c.info.Resource).GroupResource()
}

func (c call) notFound() error { return apierrors.NewNotFound(c.resource(), c.info.Name) }

func (c call) contentType(mediaType string) { c.ResponseWriter.Header().Set("Content-Type", mediaType) }

func (c call) answer(value any) error {
	c.contentType("application/json")
	return json.NewEncoder(c.ResponseWriter).Encode(value)
}

// discovery lists only OLM's resources. The others are for Operon's own clients, and would clutter kubectl's.
func (c call) discovery() error {
	gv := packageapi.GroupVersion
	version := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
	switch c.URL.Path {
	case "/apis/" + gv.Group:
		return c.answer(metav1.APIGroup{
			APIVersion: "v1", Kind: "APIGroup",
			Name: gv.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version,
		})
	case "/apis/" + gv.String():
		return c.answer(metav1.APIResourceList{
			APIVersion: "v1", Kind: "APIResourceList", GroupVersion: gv.String(),
			APIResources: []metav1.APIResource{
				{Name: packageapi.PackageManifests, SingularName: "packagemanifest", Namespaced: true, Kind: packageapi.ManifestKind, Verbs: []string{"get", "list"}, Categories: []string{packageapi.Category}},
				{Name: packageapi.PackageManifests + "/icon", Namespaced: true, Kind: packageapi.ManifestKind, Verbs: []string{"get"}},
			},
		})
	}
	return c.notFound()
}
