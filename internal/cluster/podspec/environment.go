// Package podspec works out the variables and files that a pod's spec gives its containers, as a kubelet does.
package podspec

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/kubectl/pkg/util/fieldpath"
	"k8s.io/kubectl/pkg/util/resource"
	"k8s.io/utils/ptr"
)

// Resolver has a pod and what it may refer to.
type Resolver struct {
	Pod *corev1.Pod
	// IP is the pod's address, and HostIP its node's.
	IP, HostIP string
	// Capacity stands in for the limits that a container does not set.
	Capacity  corev1.ResourceList
	Secret    func(name string) (*corev1.Secret, error)
	ConfigMap func(name string) (*corev1.ConfigMap, error)
	Token     func(*corev1.ServiceAccountTokenProjection) (string, error)
}

// Environment returns a container's own variables.
func (r Resolver) Environment(container *corev1.Container) (map[string]string, error) {
	env := map[string]string{}
	for _, from := range container.EnvFrom {
		var data map[string][]byte
		var err error
		if ref := from.ConfigMapRef; ref != nil {
			data, err = r.configMap(ref.Name, ref.Optional)
		} else if ref := from.SecretRef; ref != nil {
			data, err = r.secret(ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[from.Prefix+key] = string(value)
		}
	}
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = Expand(variable.Value, env)
		} else if value, found, err := r.valueFrom(variable.ValueFrom, container.Name); err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		} else if found {
			env[variable.Name] = value
		}
	}
	return env, nil
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// Expand replaces each $(NAME) that env defines, and each $$ with $.
func Expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, defined := env[match[2:len(match)-1]]; defined {
			return value
		}
		return match
	})
}

// ExpandAll is Expand for a command's words.
func ExpandAll(words []string, env map[string]string) (expanded []string) {
	for _, word := range words {
		expanded = append(expanded, Expand(word, env))
	}
	return expanded
}

// reader returns the content of a Secret or ConfigMap, which is empty if it is optional and absent.
type reader func(name string, optional *bool) (map[string][]byte, error)

func (r Resolver) valueFrom(source *corev1.EnvVarSource, container string) (value string, found bool, err error) {
	key := func(read reader, name, key string, optional *bool) (string, bool, error) {
		data, err := read(name, optional)
		value, found := data[key]
		if err == nil && !found && !ptr.Deref(optional, false) {
			err = fmt.Errorf("%q has no key %q", name, key)
		}
		return string(value), found, err
	}
	switch {
	case source.SecretKeyRef != nil:
		return key(r.secret, source.SecretKeyRef.Name, source.SecretKeyRef.Key, source.SecretKeyRef.Optional)
	case source.ConfigMapKeyRef != nil:
		return key(r.configMap, source.ConfigMapKeyRef.Name, source.ConfigMapKeyRef.Key, source.ConfigMapKeyRef.Optional)
	case source.FieldRef != nil:
		value, err = r.field(source.FieldRef.FieldPath)
	case source.ResourceFieldRef != nil:
		value, err = r.resourceField(source.ResourceFieldRef, container)
	default:
		err = fmt.Errorf("its source, %v, needs a real node", source)
	}
	return value, true, err
}

// field is the downward API.
func (r Resolver) field(path string) (string, error) {
	switch path {
	case "spec.nodeName":
		return r.Pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return r.Pod.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return r.HostIP, nil
	case "status.podIP", "status.podIPs":
		return r.IP, nil
	}
	return fieldpath.ExtractFieldPathAsString(r.Pod, path)
}

func (r Resolver) resourceField(selector *corev1.ResourceFieldSelector, container string) (string, error) {
	name := cmp.Or(selector.ContainerName, container)
	for _, containers := range [][]corev1.Container{r.Pod.Spec.InitContainers, r.Pod.Spec.Containers} {
		for _, c := range containers {
			if c.Name == name {
				limits := corev1.ResourceList{}
				maps.Copy(limits, r.Capacity)
				maps.Copy(limits, c.Resources.Limits)
				c.Resources.Limits = limits
				return resource.ExtractContainerResourceValue(selector, &c)
			}
		}
	}
	return "", fmt.Errorf("the pod has no container %q", name)
}

func (r Resolver) secret(name string, optional *bool) (map[string][]byte, error) {
	secret, err := r.Secret(name)
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return secret.Data, nil
}

func (r Resolver) configMap(name string, optional *bool) (map[string][]byte, error) {
	configMap, err := r.ConfigMap(name)
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data, nil
}

func unlessOptional(err error, optional *bool) error {
	if apierrors.IsNotFound(err) && ptr.Deref(optional, false) {
		return nil
	}
	return err
}
