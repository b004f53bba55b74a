package deploy

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
)

func TestAFailingClusterIsNotTakenToLackCertManager(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
	defer server.Close()
	c, err := kube.New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	m := &Manifests{Objects: []manifest.Object{newObject(certManagerGroup+"/v1", "Issuer", "doo-system", "own")}}
	if err := m.provideCertificates(t.Context(), c, nil); err == nil || len(m.Objects) != 1 {
		t.Errorf("got %v, and the objects %v", err, m.Objects)
	}
}
