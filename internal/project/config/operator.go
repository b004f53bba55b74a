package config

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"operon.dev/operon/internal/manifest"
)

// placeholderImage is the image name that scaffolds give the operator.
const placeholderImage = "controller"

// Operator returns the Deployment that runs the operator, and the name of the operator's container in it.
func (c *Config) Operator() (deployment manifest.Object, container string, err error) {
	deployment, fields, err := c.operator()
	container, _ = fields["name"].(string)
	return deployment, container, err
}

// operator finds the container named "manager", else the one with the placeholder image, else the only one
// beside the metrics proxy of older scaffolds.
func (c *Config) operator() (manifest.Object, map[string]any, error) {
	for _, matches := range []func(container map[string]any) bool{
		func(container map[string]any) bool { return container["name"] == "manager" },
		func(container map[string]any) bool {
			image, _ := container["image"].(string)
			return image == placeholderImage || strings.HasPrefix(image, placeholderImage+":")
		},
		func(container map[string]any) bool { return container["name"] != "kube-rbac-proxy" },
	} {
		var deployment manifest.Object
		var found []map[string]any
		for _, object := range c.Objects {
			for _, container := range containers(object, "containers") {
				if object.GetKind() == "Deployment" && matches(container) {
					deployment, found = object, append(found, container)
				}
			}
		}
		if len(found) == 1 {
			return deployment, found[0], nil
		}
	}
	return manifest.Object{}, nil, errors.New(`cannot tell which container is the operator: give exactly one container of a Deployment the name "manager"`)
}

// setImage covers the overlays that name an image themselves, which the edit of config/manager does not reach.
func (c *Config) setImage(image string) error {
	_, operator, err := c.operator()
	if err != nil {
		return err
	}
	previous := operator["image"]
	for _, object := range c.Objects {
		for _, container := range append(containers(object, "initContainers"), containers(object, "containers")...) {
			if container["image"] == previous {
				container["image"] = image
			}
		}
	}
	return nil
}

// containers returns a workload's containers; changing them changes the object.
func containers(workload manifest.Object, field string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", "template", "spec", field)
	items, _ := value.([]any)
	var result []map[string]any
	for _, item := range items {
		if container, ok := item.(map[string]any); ok {
			result = append(result, container)
		}
	}
	return result
}
