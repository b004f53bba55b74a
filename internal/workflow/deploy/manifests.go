// Package deploy puts a project's operator on a cluster without OLM: directly, as one YAML file, or as a Helm chart.
// The lifecycle manager becomes a chart in the same way.
package deploy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
)

const (
	crdKind        = "CustomResourceDefinition"
	namespaceKind  = "Namespace"
	deploymentKind = "Deployment"
)

// Manifests is what a project installs.
type Manifests struct {
	// Name is the project's.
	Name    string
	Objects []manifest.Object
	// Operator is the operator's Deployment among Objects, and Container the name of its container there.
	Operator  manifest.Object
	Container string
	// ExternalCRDs belong to other operators, and are not installed.
	ExternalCRDs []manifest.Object
}

// Load reads a project's manifests. If ref is not empty it replaces the operator's image.
func Load(p *project.Project, ref string) (*Manifests, error) {
	loaded, err := config.Load(p, config.Options{Image: ref})
	if err != nil {
		return nil, err
	}
	m := &Manifests{Name: p.Name, Objects: loaded.Objects, ExternalCRDs: loaded.ExternalCRDs}
	if m.Operator, m.Container, err = loaded.Operator(); err != nil {
		return nil, err
	}
	if m.Name == "" {
		m.Name = m.Operator.GetName()
	}
	return m, nil
}

// Namespace returns the operator's namespace, or "" if the manifests name none.
func (m *Manifests) Namespace() string { return m.Operator.GetNamespace() }

// Keep drops the objects for which keep is false.
func (m *Manifests) Keep(keep func(manifest.Object) bool) {
	m.Objects = slices.DeleteFunc(m.Objects, func(object manifest.Object) bool { return !keep(object) })
}

// MoveTo puts the operator in another namespace, and has everything that refers to its namespace follow.
func (m *Manifests) MoveTo(namespace string) {
	from := m.Namespace()
	if from == namespace {
		return
	}
	m.Operator.SetNamespace(namespace)
	if from == "" {
		return
	}
	for i, object := range m.Objects {
		if object.GetKind() == namespaceKind && object.GetName() == from {
			// The namespace may be shared, so it does not get the labels, such as a Pod Security level, that were meant for the operator's own.
			m.Objects[i] = newObject("v1", namespaceKind, "", namespace)
			continue
		}
		rewrite(object.Object, "", func(key, text string) string {
			if (key == "namespace" || key == "kubernetes.io/metadata.name") && text == from {
				return namespace
			}
			if name, ok := strings.CutPrefix(text, from+"/"); ok && strings.HasPrefix(key, injectAnnotation) {
				return namespace + "/" + name
			}
			return strings.ReplaceAll(text, "."+from+".svc", "."+namespace+".svc")
		})
	}
}

// rewrite changes every string in a value but those in schemas, telling change the key that it stands under.
func rewrite(value any, key string, change func(key, text string) string) any {
	switch value := value.(type) {
	case string:
		return change(key, value)
	case []any:
		for i := range value {
			value[i] = rewrite(value[i], key, change)
		}
	case map[string]any:
		for key := range value {
			if key != "openAPIV3Schema" {
				value[key] = rewrite(value[key], key, change)
			}
		}
	}
	return value
}

// container returns the operator's container. Changing it changes the Deployment.
func (m *Manifests) container() map[string]any {
	containers := children(m.Operator.Object, "spec", "template", "spec", "containers")
	return containers[slices.IndexFunc(containers, func(c map[string]any) bool { return c["name"] == m.Container })]
}

// loadToShip is Load for manifests that must name a real image, and not the scaffold's placeholder.
func loadToShip(p *project.Project, ref string) (*Manifests, error) {
	if ref != "" {
		if _, err := image.ParseReference(ref); err != nil {
			return nil, err
		}
	}
	m, err := Load(p, ref)
	if err != nil {
		return nil, err
	}
	if named := text(m.container(), "image"); ref == "" && slices.Contains([]string{"", "controller", "controller:latest"}, named) {
		return nil, fmt.Errorf("the operator's image in %s is only a placeholder; name the real one with --image", config.DefaultDir)
	}
	return m, nil
}

func (m *Manifests) find(kind, namespace, name string) (manifest.Object, bool) {
	for _, object := range m.Objects {
		if object.GetKind() == kind && object.GetNamespace() == namespace && object.GetName() == name {
			return object, true
		}
	}
	return manifest.Object{}, false
}

func newObject(apiVersion, kind, namespace, name string) manifest.Object {
	object := manifest.Object{Unstructured: &unstructured.Unstructured{}}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// child returns the map at a path, or nil. Changing it changes its parent.
func child(parent map[string]any, path ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(parent, path...)
	found, _ := value.(map[string]any)
	return found
}

// children is child for a list of maps.
func children(parent map[string]any, path ...string) (found []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(parent, path...)
	items, _ := value.([]any)
	for _, item := range items {
		if item, ok := item.(map[string]any); ok {
			found = append(found, item)
		}
	}
	return found
}

func text(parent map[string]any, path ...string) string {
	value, _, _ := unstructured.NestedString(parent, path...)
	return value
}
