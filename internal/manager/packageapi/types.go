// Package packageapi is the API that the manager serves under packages.operators.coreos.com, and a client for it.
//
// Beside OLM's PackageManifests it gives the content of catalogs and bundles, so that a machine which reaches the
// cluster but no registry can still preview an install. Below /apis/packages.operators.coreos.com/v1/namespaces/NS:
//
//	packagemanifests[/NAME[/icon]]
//	catalogs                       the catalogs that NS sees
//	catalogs/NAME                  one as a file-based catalog; ?catalogNamespace, package, index
//	catalogs/NAME/bundle           one of its bundles; ?catalogNamespace, package, bundle
//	plans/NAME/bundle              a bundle as an InstallPlan pins it; ?bundle
package packageapi

import (
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/manager/manifests"
)

// GroupVersion is that of the API.
var GroupVersion = schema.GroupVersion{Group: manifests.PackagesGroup, Version: "v1"}

// Category is on PackageManifests in discovery, which every user may read. It tells this server from OLM's.
const Category = "operon"

// The API's resources and query parameters.
const (
	PackageManifests = "packagemanifests"
	Catalogs         = "catalogs"
	Plans            = "plans"

	CatalogNamespaceParameter = "catalogNamespace"
	PackageParameter          = "package"
	BundleParameter           = "bundle"
	IndexParameter            = "index"
)

// PackageManifest is one package of one catalog, as listings show it.
type PackageManifest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct{}      `json:"spec"`
	Status            PackageStatus `json:"status"`
}

// PackageStatus describes a package.
type PackageStatus struct {
	CatalogSource            string           `json:"catalogSource"`
	CatalogSourceDisplayName string           `json:"catalogSourceDisplayName"`
	CatalogSourcePublisher   string           `json:"catalogSourcePublisher"`
	CatalogSourceNamespace   string           `json:"catalogSourceNamespace"`
	Provider                 v1alpha1.AppLink `json:"provider"`
	PackageName              string           `json:"packageName"`
	Deprecation              *Deprecation     `json:"deprecation,omitempty"`
	Channels                 []Channel        `json:"channels"`
	DefaultChannel           string           `json:"defaultChannel"`
}

// Deprecation tells users to move on.
type Deprecation struct {
	Message string `json:"message"`
}

// Channel describes a channel by its head.
type Channel struct {
	Name           string       `json:"name"`
	CurrentCSV     string       `json:"currentCSV"`
	CurrentCSVDesc Description  `json:"currentCSVDesc"`
	Deprecation    *Deprecation `json:"deprecation,omitempty"`
	// Entries are highest version first.
	Entries []Entry `json:"entries"`
}

// Entry is a version in a channel.
type Entry struct {
	Name        string       `json:"name"`
	Version     string       `json:"version,omitempty"`
	Deprecation *Deprecation `json:"deprecation,omitempty"`
}

// Description is what listings show of a CSV.
type Description struct {
	DisplayName               string                             `json:"displayName,omitempty"`
	Version                   string                             `json:"version"`
	Provider                  v1alpha1.AppLink                   `json:"provider"`
	Annotations               map[string]string                  `json:"annotations,omitempty"`
	Keywords                  []string                           `json:"keywords,omitempty"`
	Links                     []v1alpha1.AppLink                 `json:"links,omitempty"`
	Maintainers               []v1alpha1.Maintainer              `json:"maintainers,omitempty"`
	Maturity                  string                             `json:"maturity,omitempty"`
	Description               string                             `json:"description,omitempty"`
	InstallModes              []v1alpha1.InstallMode             `json:"installModes,omitempty"`
	CustomResourceDefinitions v1alpha1.CustomResourceDefinitions `json:"customresourcedefinitions"`
	APIServiceDefinitions     v1alpha1.APIServiceDefinitions     `json:"apiservicedefinitions"`
	NativeAPIs                []metav1.GroupVersionKind          `json:"nativeApis,omitempty"`
	MinKubeVersion            string                             `json:"minKubeVersion,omitempty"`
	RelatedImages             []string                           `json:"relatedImages,omitempty"`
}

// Catalog is what any user of a catalog may know about it.
type Catalog struct {
	Name        string `json:"name"`
	Namespace   string `json:"namespace"`
	DisplayName string `json:"displayName,omitempty"`
	Publisher   string `json:"publisher,omitempty"`
	Priority    int    `json:"priority,omitempty"`
	// Ready is false while the catalog is first read, and if Error is set.
	Ready bool   `json:"ready"`
	Error string `json:"error,omitempty"`
}

// List is the answer to a request for many.
type List[T any] struct {
	Items []T `json:"items"`
}
