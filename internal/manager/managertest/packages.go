package managertest

import (
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manager/packageapi"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/testenv"
)

// FreeAddress returns an address on loopback at which nothing listens.
func FreeAddress() (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr), nil
}

// packageRoute picks a port for the package API, and returns the objects that lead the cluster to it.
func (e *Env) packageRoute() ([]manifest.Object, error) {
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	e.Options.PackageAddress = address.String()
	service, err := manifest.From(&corev1.Service{
		APIVersion: "v1", Kind: "Service",
		Namespace: manifests.Namespace, Name: manifests.Name,
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
	})
	return []manifest.Object{service, manifests.APIService(manifests.Namespace, address.Port)}, err
}

// Packages returns the administrator's client of the package API, once the cluster serves that.
func (e *Env) Packages(t testing.TB) *packageapi.Client {
	t.Helper()
	client, err := packageapi.NewClient(e.Embedded.Config)
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, func() error {
		_, err := client.Catalogs(t.Context(), manifests.Namespace)
		return err
	})
	return client
}
