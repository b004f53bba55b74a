package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/cluster/podspec"
	"operon.dev/operon/internal/cluster/process"
	"operon.dev/operon/internal/workflow/deploy"
)

var (
	loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	// electionFlag is dropped: there is one copy of the operator, and a restart would wait for the lease of the last.
	electionFlag = regexp.MustCompile(`^--?(leader-elect|enable-leader-election)(=.*)?$`)
)

// podOf returns the pod that the operator's Deployment would make, with the operator as its only container.
func podOf(m *deploy.Manifests) (*corev1.Pod, error) {
	var deployment appsv1.Deployment
	if err := m.Operator.As(&deployment); err != nil {
		return nil, err
	}
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Namespace, pod.Name = m.Namespace(), deployment.Name+"-local"
	pod.Spec.ServiceAccountName = cmp.Or(pod.Spec.ServiceAccountName, "default")
	pod.Spec.Containers = slices.DeleteFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name != m.Container })
	return pod, nil
}

// recipe is all that a start of the operator depends on.
type recipe struct {
	program fs.FileInfo
	edition int
	pod     *corev1.Pod
	env     map[string]string
	volumes map[string]podspec.Files
}

func (r recipe) equal(other recipe) bool {
	// go build replaces the file when it links, and only touches it otherwise.
	same := os.SameFile(r.program, other.program)
	r.program, other.program = nil, nil
	return same && reflect.DeepEqual(r, other)
}

// recipe reads what the pod refers to. Its certificates are this session's, and never reach the cluster.
func (s *session) recipe(ctx context.Context, b *built, pod *corev1.Pod, certificates []*deploy.Certificate) (r recipe, err error) {
	resolver := podspec.Resolver{
		Pod: pod, IP: loopback.String(), HostIP: loopback.String(),
		Secret: func(name string) (*corev1.Secret, error) {
			if slices.ContainsFunc(certificates, func(c *deploy.Certificate) bool { return c.Secret == name }) {
				return &corev1.Secret{Data: s.keys}, nil
			}
			return s.Cluster.Core.Secrets(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		},
		ConfigMap: func(name string) (*corev1.ConfigMap, error) {
			return s.Cluster.Core.ConfigMaps(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
		},
		Token: func(*corev1.ServiceAccountTokenProjection) (string, error) {
			return "", errors.New("a projected token needs a pod; use 'operon up' or 'operon deploy'")
		},
	}
	container := &pod.Spec.Containers[0]
	r = recipe{program: b.program, edition: b.edition, pod: pod, volumes: map[string]podspec.Files{}}
	if r.env, err = resolver.Environment(container); err != nil {
		return r, fmt.Errorf("the operator's environment: %w", err)
	}
	for _, volume := range pod.Spec.Volumes {
		if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
			if r.volumes[volume.Name], err = resolver.Volume(volume); err != nil {
				return r, fmt.Errorf("the operator's volume %s: %w", volume.Name, err)
			}
		}
	}
	return r, nil
}

func (s *session) start(r recipe) error {
	container := r.pod.Spec.Containers[0].DeepCopy()
	// Scratch space at /tmp would hide a project that lies there, and TMPDIR gives the same.
	container.VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.MountPath == "/tmp" && len(r.volumes[m.Name]) == 0
	})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: accountVolume, MountPath: podspec.AccountDir})
	for name, content := range r.volumes {
		dir := podspec.VolumeDir(s.dir, name)
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if _, err := atomicfs.WriteFiles(dir, content); err != nil {
			return err
		}
	}
	files, err := podspec.NewFilesystem(s.dir, container, r.env, nil)
	if err != nil {
		return err
	}
	temp, err := files.Dir("/tmp")
	if err != nil {
		return err
	}

	// The user's own variables go over the Deployment's, as this is their machine, but cannot change who the operator is.
	var env []string
	for _, name := range slices.Sorted(maps.Keys(r.env)) {
		env = append(env, name+"="+files.Translate(r.env[name]))
	}
	env = append(env, os.Environ()...)
	env = append(env, "KUBECONFIG="+s.account.kubeconfig, "TMPDIR="+temp, "TMP="+temp, "KUBERNETES_SERVICE_HOST=")
	if s.NoWebhooks {
		env = append(env, "ENABLE_WEBHOOKS=false")
	}
	written, filled := arguments(container, r.env, files.Translate)

	s.account.forgetDenials()
	s.Progress.Infof("Running %s as service account %s/%s", strings.Join(slices.Concat(s.builder.command, written, s.Args), " "), r.pod.Namespace, r.pod.Spec.ServiceAccountName)
	s.started = r
	s.operator, err = process.Start(process.Spec{
		Path: s.builder.output, Args: slices.Concat(s.builder.command, filled, s.Args), Env: env, Dir: s.builder.dir, Output: s.Output,
		Redirect: view{files, &s.ports},
	})
	return err
}

// arguments returns a container's as they are written, and as the operator gets them. Only the former may be shown,
// since a $(VARIABLE) may come from a Secret.
func arguments(container *corev1.Container, env map[string]string, translate func(string) string) (written, filled []string) {
	for _, arg := range slices.Concat(container.Command[min(1, len(container.Command)):], container.Args) {
		if expanded := podspec.Expand(arg, env); !electionFlag.MatchString(expanded) {
			written, filled = append(written, arg), append(filled, translate(expanded))
		}
	}
	return written, filled
}

// view is what the operator sees of this machine, where its system calls can be redirected.
type view struct {
	*podspec.Filesystem
	*ports
}
