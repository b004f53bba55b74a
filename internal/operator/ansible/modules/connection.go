package modules

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

// connection holds the arguments that lead a task to another cluster than the operator's.
type connection struct {
	Kubeconfig    string `json:"kubeconfig"`
	Context       string `json:"context"`
	Host          string `json:"host"`
	APIKey        string `json:"api_key"`
	Username      string `json:"username"`
	Password      string `json:"password"`
	ValidateCerts *bool  `json:"validate_certs"`
	CACert        string `json:"ca_cert"`
	ClientCert    string `json:"client_cert"`
	ClientKey     string `json:"client_key"`
	Proxy         string `json:"proxy"`
}

type cluster struct {
	discovery *discovery.DiscoveryClient
	dynamic   dynamic.Interface
}

func (r Run) connect(c connection) (*cluster, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: c.Kubeconfig}
	// The run's token is for the operator's proxy alone.
	if c.Host == "" {
		rules.ExplicitPath = cmp.Or(c.Kubeconfig, r.Kubeconfig)
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{
		CurrentContext: c.Context,
		ClusterInfo:    api.Cluster{Server: c.Host, CertificateAuthority: c.CACert, InsecureSkipTLSVerify: c.ValidateCerts != nil && !*c.ValidateCerts, ProxyURL: c.Proxy},
		AuthInfo:       api.AuthInfo{Token: c.APIKey, Username: c.Username, Password: c.Password, ClientCertificate: c.ClientCert, ClientKey: c.ClientKey},
	}).ClientConfig()
	if err != nil {
		return nil, err
	}
	var connected cluster
	if connected.discovery, err = discovery.NewDiscoveryClientForConfig(config); err != nil {
		return nil, err
	}
	connected.dynamic, err = dynamic.NewForConfig(config)
	return &connected, err
}

// resource finds a kind by any of its names.
func (c *cluster) resource(ctx context.Context, apiVersion, kind, namespace string) (dynamic.ResourceInterface, error) {
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil {
		return nil, err
	}
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, apiVersion)
	if err != nil {
		return nil, fmt.Errorf("look for %s in %s: %w", kind, apiVersion, err)
	}
	i := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool {
		return !strings.Contains(r.Name, "/") && slices.Contains(append([]string{r.Kind, r.Name, r.SingularName}, r.ShortNames...), kind)
	})
	if i < 0 {
		return nil, fmt.Errorf("the cluster has no kind %s in %s", kind, apiVersion)
	}
	resource := c.dynamic.Resource(version.WithResource(list.APIResources[i].Name))
	if !list.APIResources[i].Namespaced {
		return resource, nil
	}
	if namespace == "" {
		return nil, fmt.Errorf("a %s lives in a namespace, but none is given", kind)
	}
	return resource.Namespace(namespace), nil
}
