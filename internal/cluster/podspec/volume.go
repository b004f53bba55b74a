package podspec

import (
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// AccountDir is where a container finds its service account's token and namespace.
const AccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// Files is the content of a volume, by relative path.
type Files map[string][]byte

// Volume returns the files that a volume projects. It is nil for a volume that projects none, such as an emptyDir.
func (r Resolver) Volume(volume corev1.Volume) (Files, error) {
	sources := projections(volume)
	if sources == nil {
		return nil, nil
	}
	files := Files{}
	for _, source := range sources {
		if err := r.project(source, files); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// projections restates a volume as a projected one.
func projections(volume corev1.Volume) []corev1.VolumeProjection {
	switch {
	case volume.Projected != nil:
		return volume.Projected.Sources
	case volume.Secret != nil:
		name := corev1.LocalObjectReference{Name: volume.Secret.SecretName}
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: name, Items: volume.Secret.Items, Optional: volume.Secret.Optional}}}
	case volume.ConfigMap != nil:
		source := volume.ConfigMap
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: source.LocalObjectReference, Items: source.Items, Optional: source.Optional}}}
	case volume.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}}}
	}
	return nil
}

func (r Resolver) project(source corev1.VolumeProjection, files Files) (err error) {
	var value string
	switch {
	case source.Secret != nil:
		return files.addKeys(r.secret, source.Secret.Name, source.Secret.Items, source.Secret.Optional)
	case source.ConfigMap != nil:
		return files.addKeys(r.configMap, source.ConfigMap.Name, source.ConfigMap.Items, source.ConfigMap.Optional)
	case source.ServiceAccountToken != nil:
		value, err = r.Token(source.ServiceAccountToken)
		files[source.ServiceAccountToken.Path] = []byte(value)
		return err
	case source.DownwardAPI != nil:
		for _, item := range source.DownwardAPI.Items {
			if item.FieldRef != nil {
				value, err = r.field(item.FieldRef.FieldPath)
			} else if item.ResourceFieldRef != nil {
				value, err = r.resourceField(item.ResourceFieldRef, "")
			}
			if err != nil {
				return err
			}
			files[item.Path] = []byte(value)
		}
		return nil
	}
	return errors.New("only Secrets, ConfigMaps, tokens and the downward API can be projected without a real node")
}

func (f Files) addKeys(read reader, name string, items []corev1.KeyToPath, optional *bool) error {
	data, err := read(name, optional)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		maps.Copy(f, data)
	}
	for _, item := range items {
		if value, found := data[item.Key]; found {
			f[item.Path] = value
		} else if !ptr.Deref(optional, false) {
			return fmt.Errorf("%q has no key %q", name, item.Key)
		}
	}
	return nil
}
