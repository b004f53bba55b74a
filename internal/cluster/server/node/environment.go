package node

import (
	"fmt"
	"maps"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/kubernetes/pkg/api/v1/resource"
	"k8s.io/kubernetes/pkg/fieldpath"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
	"k8s.io/utils/ptr"
)

// environment returns the variables of the container as a kubelet sets them, over those of its image.
func (c *container) environment() (map[string]string, error) {
	server, err := url.Parse(c.pod.node.host.Server.Host)
	if err != nil {
		return nil, err
	}
	env := map[string]string{"KUBERNETES_SERVICE_HOST": server.Hostname(), "KUBERNETES_SERVICE_PORT": server.Port()}
	for _, from := range c.spec.EnvFrom {
		var data map[string][]byte
		if ref := from.ConfigMapRef; ref != nil {
			data, err = c.pod.configMap(ref.Name, ref.Optional)
		} else if ref := from.SecretRef; ref != nil {
			data, err = c.pod.secret(ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			env[from.Prefix+key] = string(value)
		}
	}
	for _, variable := range c.spec.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = expand(variable.Value, env)
		} else if value, found, err := c.valueFrom(variable.ValueFrom); err != nil {
			return nil, fmt.Errorf("variable %s: %w", variable.Name, err)
		} else if found {
			env[variable.Name] = value
		}
	}
	all := map[string]string{"HOSTNAME": c.pod.name.Name}
	for _, variable := range c.program.Env {
		name, value, _ := strings.Cut(variable, "=")
		all[name] = value
	}
	maps.Copy(all, env)
	return all, nil
}

// expand replaces each $(NAME).
func expand(text string, env map[string]string) string {
	return expansion.Expand(text, expansion.MappingFuncFor(env))
}

func (c *container) valueFrom(source *corev1.EnvVarSource) (value string, found bool, err error) {
	key := func(read func(string, *bool) (map[string][]byte, error), name, key string, optional *bool) (string, bool, error) {
		data, err := read(name, optional)
		value, found := data[key]
		if err == nil && !found && !ptr.Deref(optional, false) {
			err = fmt.Errorf("couldn't find key %s in %q", key, name)
		}
		return string(value), found, err
	}
	switch {
	case source.SecretKeyRef != nil:
		return key(c.pod.secret, source.SecretKeyRef.Name, source.SecretKeyRef.Key, source.SecretKeyRef.Optional)
	case source.ConfigMapKeyRef != nil:
		return key(c.pod.configMap, source.ConfigMapKeyRef.Name, source.ConfigMapKeyRef.Key, source.ConfigMapKeyRef.Optional)
	case source.FieldRef != nil:
		value, err = c.pod.field(source.FieldRef.FieldPath)
	case source.ResourceFieldRef != nil:
		value, err = c.pod.resourceField(source.ResourceFieldRef, c.spec.Name)
	default:
		err = fmt.Errorf("the embedded cluster does not support its source, %v", source)
	}
	return value, true, err
}

// field is the downward API.
func (p *pod) field(path string) (string, error) {
	object := p.object.Load()
	switch path {
	case "spec.nodeName":
		return nodeName, nil
	case "spec.serviceAccountName":
		return object.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return loopback.String(), nil
	case "status.podIP", "status.podIPs":
		return p.ip.String(), nil
	}
	return fieldpath.ExtractFieldPathAsString(object, path)
}

func (p *pod) resourceField(selector *corev1.ResourceFieldSelector, container string) (string, error) {
	if selector.ContainerName != "" {
		container = selector.ContainerName
	}
	return resource.ExtractResourceValueByContainerNameAndNodeAllocatable(selector, p.object.Load(), container, capacity)
}

func (p *pod) secret(name string, optional *bool) (map[string][]byte, error) {
	secret, err := p.node.secrets.Secrets(p.name.Namespace).Get(name)
	if err != nil {
		return nil, unlessOptional(err, optional)
	}
	return secret.Data, nil
}

func (p *pod) configMap(name string, optional *bool) (map[string][]byte, error) {
	configMap, err := p.node.configMaps.ConfigMaps(p.name.Namespace).Get(name)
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
