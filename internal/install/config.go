package install

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Config is an administrator's changes to every Deployment of an operator.
type Config struct {
	NodeSelector map[string]string            `json:"nodeSelector,omitzero"`
	Tolerations  []corev1.Toleration          `json:"tolerations,omitempty"`
	Resources    *corev1.ResourceRequirements `json:"resources,omitempty"`
	EnvFrom      []corev1.EnvFromSource       `json:"envFrom,omitempty"`
	Env          []corev1.EnvVar              `json:"env,omitempty"`
	Volumes      []corev1.Volume              `json:"volumes,omitempty"`
	VolumeMounts []corev1.VolumeMount         `json:"volumeMounts,omitempty"`
	Affinity     *corev1.Affinity             `json:"affinity,omitempty"`
	Annotations  map[string]string            `json:"annotations,omitempty"`
}

// apply changes a Deployment, which shares memory with the config afterwards. Init containers stay as they are.
func (c Config) apply(deployment *appsv1.Deployment) {
	template := &deployment.Spec.Template
	deployment.Annotations = Merged(withoutOwnKeys(c.Annotations), deployment.Annotations)
	template.Annotations = Merged(c.Annotations, template.Annotations)

	pod := &template.Spec
	pod.Tolerations = appendNew(pod.Tolerations, c.Tolerations)
	pod.Volumes = replaceByName(pod.Volumes, c.Volumes, volumeName)
	pod.Affinity = overrideAffinity(pod.Affinity, c.Affinity)
	if c.NodeSelector != nil {
		pod.NodeSelector = c.NodeSelector
	}
	for i := range pod.Containers {
		container := &pod.Containers[i]
		container.Env = replaceByName(container.Env, c.Env, envName)
		container.EnvFrom = appendNew(container.EnvFrom, c.EnvFrom)
		container.VolumeMounts = replaceByName(container.VolumeMounts, c.VolumeMounts, mountName)
		if c.Resources != nil {
			container.Resources = *c.Resources
		}
	}
}

func envName(v corev1.EnvVar) string        { return v.Name }
func volumeName(v corev1.Volume) string     { return v.Name }
func mountName(m corev1.VolumeMount) string { return m.Name }

// replaceByName puts the overrides of each name where the first item of that name stood, or else at the end.
// A name may repeat on either side, as that of a volume with several mounts does.
func replaceByName[T any](items, overrides []T, name func(T) string) []T {
	pending := map[string][]T{}
	for _, override := range overrides {
		pending[name(override)] = append(pending[name(override)], override)
	}
	var result []T
	for _, item := range slices.Concat(items, overrides) {
		if replacements, overridden := pending[name(item)]; overridden {
			result, pending[name(item)] = append(result, replacements...), nil
		} else {
			result = append(result, item)
		}
	}
	return result
}

func appendNew[T any](items, more []T) []T {
	for _, item := range more {
		if !slices.ContainsFunc(items, func(have T) bool { return equality.Semantic.DeepEqual(have, item) }) {
			items = append(items, item)
		}
	}
	return items
}

func overrideAffinity(affinity, override *corev1.Affinity) *corev1.Affinity {
	if override == nil {
		return affinity
	}
	if affinity == nil || *override == (corev1.Affinity{}) {
		affinity = &corev1.Affinity{}
	}
	result := corev1.Affinity{
		NodeAffinity:    overridePart(affinity.NodeAffinity, override.NodeAffinity),
		PodAffinity:     overridePart(affinity.PodAffinity, override.PodAffinity),
		PodAntiAffinity: overridePart(affinity.PodAntiAffinity, override.PodAntiAffinity),
	}
	if result == (corev1.Affinity{}) {
		return nil
	}
	return &result
}

// overridePart keeps part if there is no override, and clears it if the override is empty.
func overridePart[T any](part, override *T) *T {
	switch {
	case override == nil:
		return part
	case equality.Semantic.DeepEqual(override, new(T)):
		return nil
	}
	return override
}
