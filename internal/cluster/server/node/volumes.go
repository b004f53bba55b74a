package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumeutil "k8s.io/kubernetes/pkg/volume/util"

	"operon.dev/operon/internal/cluster/podspec"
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

// resolver reads what the pod refers to. Only a holder of the volumes' lock may have it make tokens.
func (p *pod) resolver(ctx context.Context) podspec.Resolver {
	return podspec.Resolver{
		Pod:       p.object.Load(),
		IP:        p.ip.String(),
		HostIP:    loopback.String(),
		Capacity:  capacity,
		Secret:    p.node.secrets.Secrets(p.name.Namespace).Get,
		ConfigMap: p.node.configMaps.ConfigMaps(p.name.Namespace).Get,
		Token:     func(source *corev1.ServiceAccountTokenProjection) (string, error) { return p.token(ctx, source) },
	}
}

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
	dir := podspec.VolumeDir(p.dir, volume.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	files, err := p.resolver(ctx).Volume(volume)
	if files == nil {
		return err
	}
	content := map[string]volumeutil.FileProjection{}
	for path, data := range files {
		// The pod's file modes are meant for another user than the one that everything runs as here.
		content[path] = volumeutil.FileProjection{Data: data, Mode: 0o700}
	}
	writer, err := volumeutil.NewAtomicWriter(dir, p.name.String())
	if err != nil {
		return err
	}
	return writer.Write(content, nil)
}

// token returns a token that is bound to the pod, and renews it halfway through its life.
func (p *pod) token(ctx context.Context, source *corev1.ServiceAccountTokenProjection) (string, error) {
	if held := p.volumes.tokens[source.String()]; time.Now().Before(held.renewAt) {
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
	p.volumes.tokens[source.String()] = token{value: request.Status.Token, renewAt: expiry.Add(-time.Until(expiry) / 2)}
	return request.Status.Token, nil
}
