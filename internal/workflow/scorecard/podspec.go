package scorecard

import (
	"github.com/operator-framework/api/pkg/apis/scorecard/v1alpha3"
	corev1 "k8s.io/api/core/v1"
)

// The images that operator-sdk uses to unpack the bundle, and to keep a test's files until they are fetched.
const (
	DefaultUntarImage   = "quay.io/operator-framework/scorecard-untar@sha256:2e728c5e67a7f4dec0df157a322dd5671212e8ae60f69137463bd4fdfbff8747"
	DefaultStorageImage = "quay.io/operator-framework/scorecard-storage@sha256:a3bfda71281393c7794cabdd39c563fb050d3020fd0b642ea164646bdd39a0e2"
)

// Names that custom tests and cluster policies know from operator-sdk.
const (
	testName    = "scorecard-test"
	untarName   = "scorecard-untar"
	bundleName  = "scorecard-bundle"
	storageName = "scorecard-gather"
	archiveName = "bundle.tar.gz"
	runLabel    = "testrun"
)

func (r *podRunner) pod(test v1alpha3.TestConfiguration, storage string) *corev1.Pod {
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	spec := corev1.PodSpec{
		ServiceAccountName:            r.ServiceAccount,
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(1)),
		Volumes: []corev1.Volume{
			{Name: bundleName, ConfigMap: &corev1.ConfigMapVolumeSource{
				Name: r.configMap.Name,
			}},
			{Name: untarName, VolumeSource: scratch},
		},
		InitContainers: []corev1.Container{r.container(untarName, r.UntarImage, []string{"tar", "xzf", "/scorecard/" + archiveName, "-C", "/bundle"},
			corev1.VolumeMount{Name: bundleName, MountPath: "/scorecard", ReadOnly: true},
			corev1.VolumeMount{Name: untarName, MountPath: "/bundle"},
		)},
	}
	main := r.container(testName, test.Image, test.Entrypoint, corev1.VolumeMount{Name: untarName, MountPath: "/bundle", ReadOnly: true})
	main.Env = []corev1.EnvVar{{Name: "SCORECARD_NAMESPACE", Value: r.configMap.Namespace}}
	var sidecars []corev1.Container
	if storage != "" {
		mount := corev1.VolumeMount{Name: storageName, MountPath: storage}
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: storageName, VolumeSource: scratch})
		main.VolumeMounts, main.Env = append(main.VolumeMounts, mount), append(main.Env, corev1.EnvVar{Name: "SCORECARD_STORAGE", Value: storage})
		sidecars = append(sidecars, r.container(storageName, r.StorageImage, []string{"/bin/sh", "-c", "sleep 86400"}, mount))
	}
	spec.Containers = append([]corev1.Container{main}, sidecars...)
	return &corev1.Pod{Spec: spec,
		GenerateName: testName + "-",
		Namespace:    r.configMap.Namespace,
		Labels:       map[string]string{"app": testName, runLabel: r.configMap.Name}}
}

func (r *podRunner) container(name, image string, command []string, mounts ...corev1.VolumeMount) corev1.Container {
	container := corev1.Container{Name: name, Image: image, Command: command, ImagePullPolicy: corev1.PullIfNotPresent, VolumeMounts: mounts}
	if r.Restricted {
		container.SecurityContext = &corev1.SecurityContext{
			RunAsNonRoot:             new(true),
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}
	}
	return container
}
