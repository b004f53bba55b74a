package helm

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"operon.dev/operon/internal/operator"
)

// capabilitiesLife lets a burst of installs share one discovery.
const capabilitiesLife = 2 * time.Second

// server is the cluster, as all of an operator's kinds share it.
type server struct {
	*operator.Manager
	discovery *discovery.DiscoveryClient

	mu    sync.Mutex
	known *common.Capabilities
	asked time.Time
}

// capabilities returns what templates know of the cluster.
func (s *server) capabilities() (*common.Capabilities, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.asked) < capabilitiesLife {
		return s.known, nil
	}
	info, err := s.discovery.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("ask for the cluster's version: %w", err)
	}
	version, err := common.ParseKubeVersion(info.GitVersion)
	if err != nil {
		return nil, fmt.Errorf("the cluster's version: %w", err)
	}
	_, lists, err := s.discovery.ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, fmt.Errorf("ask for the cluster's kinds: %w", err)
	}
	var versions []string
	for _, list := range lists {
		versions = append(versions, list.GroupVersion)
		for _, resource := range list.APIResources {
			versions = append(versions, list.GroupVersion+"/"+resource.Kind)
		}
	}
	slices.Sort(versions)
	s.known = &common.Capabilities{KubeVersion: *version, APIVersions: slices.Compact(versions), HelmVersion: common.DefaultCapabilities.HelmVersion}
	s.asked = time.Now()
	return s.known, nil
}

func (s *server) forgetCapabilities() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = time.Time{}
}

// mapping finds a kind in one version or, if that is empty, in the one that the cluster prefers.
func (s *server) mapping(kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	if kind.Version == "" {
		return s.GetRESTMapper().RESTMapping(kind.GroupKind())
	}
	return s.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
}

func (s *server) client(mapping *meta.RESTMapping, namespace string) dynamic.ResourceInterface {
	return s.Dynamic.Resource(mapping.Resource).Namespace(namespace)
}

func clusterScoped(mapping *meta.RESTMapping) bool {
	return mapping.Scope.Name() == meta.RESTScopeNameRoot
}
