package manifests

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/manifest"
)

const (
	// PackagesGroup is the API group that the manager serves itself.
	PackagesGroup = "packages.operators.coreos.com"
	// APIServiceName is that of the object which leads the cluster to it.
	APIServiceName = "v1." + PackagesGroup
)

// NewAPIService returns the APIService with nothing but its kind and name.
func NewAPIService() *unstructured.Unstructured {
	service := &unstructured.Unstructured{}
	service.SetAPIVersion("apiregistration.k8s.io/v1")
	service.SetKind("APIService")
	service.SetName(APIServiceName)
	return service
}

// APIService leads the cluster to a port of the manager's Service. The manager adds the CA.
func APIService(namespace string, port int) manifest.Object {
	service := NewAPIService()
	service.SetLabels(Labels())
	service.Object["spec"] = map[string]any{
		"group": PackagesGroup, "version": "v1", "groupPriorityMinimum": int64(2000), "versionPriority": int64(15),
		"service": map[string]any{"namespace": namespace, "name": Name, "port": int64(port)},
	}
	return manifest.Object{Unstructured: service}
}
