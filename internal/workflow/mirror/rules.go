package mirror

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manager/config"
	"operon.dev/operon/internal/manifest"
)

// Cluster describes the clusters that will use a mirror.
type Cluster struct {
	// Namespace is the lifecycle manager's, where a CatalogSource serves all others.
	Namespace string
	// PlainHTTP and SkipTLSVerify say that the mirror has no certificate, or none that is trusted.
	PlainHTTP, SkipTLSVerify bool
}

// Files returns the CatalogSource, and the mirror rules in each form that clusters take them in, by file name.
func (r *Result) Files(cluster Cluster) (map[string][]byte, error) {
	host, _, _ := strings.Cut(r.Catalog, "/")
	settings := config.Config{Mirrors: r.Rules}
	if cluster.PlainHTTP || cluster.SkipTLSVerify {
		settings.InsecureRegistries = []string{host}
	}
	configMap, err := settings.Object(cluster.Namespace, "operon-mirror-"+r.Name)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	var errs [4]error
	var byDigest, byTag []byte
	files["operon-mirrors.yaml"], errs[0] = manifest.Marshal(configMap)
	files["catalogsource.yaml"], errs[1] = yaml.Marshal(r.catalogSource(cluster.Namespace))
	byDigest, errs[2] = yaml.Marshal(r.mirrorSet("ImageDigestMirrorSet", "imageDigestMirrors"))
	byTag, errs[3] = yaml.Marshal(r.mirrorSet("ImageTagMirrorSet", "imageTagMirrors"))
	files["openshift-mirrors.yaml"] = slices.Concat(byDigest, []byte("---\n"), byTag)
	for _, rule := range r.Rules {
		files["registries.conf"] = append(files["registries.conf"], cluster.registriesConf(rule)...)
		files["containerd/"+rule.Source+"/hosts.toml"] = cluster.hostsTOML(rule)
	}
	return files, cmp.Or(errs[:]...)
}

func (r *Result) catalogSource(namespace string) map[string]any {
	pod := map[string]any{"securityContextConfig": "restricted"}
	if r.extractDir != "" {
		pod["extractContent"] = map[string]any{"catalogDir": r.extractDir}
	}
	return map[string]any{
		"apiVersion": "operators.coreos.com/v1alpha1", "kind": "CatalogSource",
		"metadata": map[string]any{"name": r.Name, "namespace": namespace},
		"spec":     map[string]any{"sourceType": "grpc", "image": r.Catalog, "grpcPodConfig": pod},
	}
}

func (r *Result) mirrorSet(kind, field string) map[string]any {
	return map[string]any{
		"apiVersion": "config.openshift.io/v1", "kind": kind,
		"metadata": map[string]any{"name": r.Name},
		"spec":     map[string]any{field: r.Rules},
	}
}

// registriesConf is for CRI-O and Podman.
func (c Cluster) registriesConf(rule image.Mirror) []byte {
	return fmt.Appendf(nil, "[[registry]]\nlocation = %q\n\n[[registry.mirror]]\nlocation = %q\ninsecure = %t\n\n",
		rule.Source, rule.Mirrors[0], c.PlainHTTP || c.SkipTLSVerify)
}

func (c Cluster) hostsTOML(rule image.Mirror) []byte {
	scheme := "https"
	if c.PlainHTTP {
		scheme = "http"
	}
	host, path, _ := strings.Cut(rule.Mirrors[0], "/")
	return fmt.Appendf(nil, "[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\nskip_verify = %t\n",
		scheme+"://"+host+"/v2/"+path, c.SkipTLSVerify)
}
