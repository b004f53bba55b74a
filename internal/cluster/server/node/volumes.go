package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"
	"k8s.io/utils/ptr"
)

// volumes guards a pod's volume directories, and the tokens in them.
type volumes struct {
	sync.Mutex
	tokens map[string]token
}

type token struct {
	value   string
	renewAt time.Time
}

type files map[string]volumeutil.FileProjection

func (p *pod) volumeDir(name string) string { return filepath.Join(p.dir, "volumes", name) }

// writeVolumes brings the volumes up to date, atomically as a kubelet does. One that projects nothing is an empty directory.
func (p *pod) writeVolumes(ctx context.Context) error {
	p.volumes.Lock()
	defer p.volumes.Unlock()
	var errs []error
	for _, volume := range p.object.Load().Spec.Volumes {
		if err := p.writeVolume(ctx, volume); err != nil {
			errs = append(errs, fmt.Errorf("MountVolume.SetUp failed for volume %q: %w", volume.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (p *pod) writeVolume(ctx context.Context, volume corev1.Volume) error {
	dir := p.volumeDir(volume.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	sources := projections(volume)
	if sources == nil {
		return nil
	}
	content := files{}
	for _, source := range sources {
		if err := p.project(ctx, volume.Name, source, content); err != nil {
			return err
		}
	}
	writer, err := volumeutil.NewAtomicWriter(dir, p.name.String())
	if err != nil {
		return err
	}
	return writer.Write(content, nil)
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

func (p *pod) project(ctx context.Context, volume string, source corev1.VolumeProjection, content files) error {
	switch {
	case source.Secret != nil:
		return content.addKeys(p.secret, source.Secret.Name, source.Secret.Items, source.Secret.Optional)
	case source.ConfigMap != nil:
		return content.addKeys(p.configMap, source.ConfigMap.Name, source.ConfigMap.Items, source.ConfigMap.Optional)
	case source.ServiceAccountToken != nil:
		value, err := p.token(ctx, volume, source.ServiceAccountToken)
		content.add(source.ServiceAccountToken.Path, []byte(value))
		return err
	case source.DownwardAPI != nil:
		for _, item := range source.DownwardAPI.Items {
			var value string
			var err error
			if item.FieldRef != nil {
				value, err = p.field(item.FieldRef.FieldPath)
			} else {
				value, err = p.resourceField(item.ResourceFieldRef, "")
			}
			if err != nil {
				return err
			}
			content.add(item.Path, []byte(value))
		}
		return nil
	}
	return errors.New("the embedded cluster projects only Secrets, ConfigMaps, tokens and the downward API")
}

// add ignores the pod's file modes: they are meant for another user than the one that everything runs as here.
func (f files) add(path string, data []byte) {
	f[path] = volumeutil.FileProjection{Data: data, Mode: 0o700}
}

func (f files) addKeys(read func(string, *bool) (map[string][]byte, error), name string, items []corev1.KeyToPath, optional *bool) error {
	data, err := read(name, optional)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		for key, value := range data {
			f.add(key, value)
		}
	}
	for _, item := range items {
		if value, found := data[item.Key]; found {
			f.add(item.Path, value)
		} else if !ptr.Deref(optional, false) {
			return fmt.Errorf("%q has no key %q", name, item.Key)
		}
	}
	return nil
}

// token returns a token that is bound to the pod, and renews it halfway through its life.
func (p *pod) token(ctx context.Context, volume string, source *corev1.ServiceAccountTokenProjection) (string, error) {
	key := volume + "/" + source.Path
	if held := p.volumes.tokens[key]; time.Now().Before(held.renewAt) {
		return held.value, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: source.ExpirationSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.name.Name, UID: p.uid},
	}}
	if source.Audience != "" {
		request.Spec.Audiences = []string{source.Audience}
	}
	request, err := p.node.client.CoreV1().ServiceAccounts(p.name.Namespace).CreateToken(ctx, p.object.Load().Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	if p.volumes.tokens == nil {
		p.volumes.tokens = map[string]token{}
	}
	// Counted from the expiry, the time is the wall clock's, which goes on while a laptop sleeps.
	expiry := request.Status.ExpirationTimestamp.Time
	p.volumes.tokens[key] = token{value: request.Status.Token, renewAt: expiry.Add(-time.Until(expiry) / 2)}
	return request.Status.Token, nil
}
