package manifests

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The ports of the manager's pod.
const (
	HealthPort   = 8081
	MetricsPort  = 8443
	PackagesPort = 5443
)

// Labels are on the manager's own objects, and select its pods.
func Labels() map[string]string { return map[string]string{"app.kubernetes.io/name": Name} }

func (o Options) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.Namespace, Name: Name, Labels: Labels()}
}

func deployment(options Options) *appsv1.Deployment {
	selector := &metav1.LabelSelector{MatchLabels: Labels()}
	pod := corev1.PodSpec{
		ServiceAccountName: Name,
		NodeSelector:       map[string]string{corev1.LabelOSStable: "linux"},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
				Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{LabelSelector: selector, TopologyKey: corev1.LabelHostname},
			}},
		}},
		Volumes:    []corev1.Volume{{Name: "tmp", EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		Containers: []corev1.Container{container(options)},
	}
	for _, name := range options.ImagePullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return &appsv1.Deployment{ObjectMeta: options.meta(), Spec: appsv1.DeploymentSpec{
		Replicas: &options.Replicas, Selector: selector,
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: Labels()}, Spec: pod},
	}}
}

func container(options Options) corev1.Container {
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	probe := func(path string, period, failures int32) *corev1.Probe {
		return &corev1.Probe{
			HTTPGet:       &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(HealthPort)},
			PeriodSeconds: period, FailureThreshold: failures, TimeoutSeconds: 5,
		}
	}
	args := []string{
		"manager",
		fmt.Sprintf("--health-probe-bind-address=:%d", HealthPort),
		fmt.Sprintf("--metrics-bind-address=:%d", MetricsPort),
		fmt.Sprintf("--secure-port=%d", PackagesPort),
	}
	if options.GlobalCatalogNamespace != options.Namespace {
		args = append(args, "--global-catalog-namespace="+options.GlobalCatalogNamespace)
	}
	return corev1.Container{
		Name: "manager", Image: options.Image, Command: []string{"/bin/operon-runtime"}, Args: args,
		Env: []corev1.EnvVar{field("POD_NAMESPACE", "metadata.namespace"), field("POD_UID", "metadata.uid")},
		Ports: []corev1.ContainerPort{
			{Name: "health", ContainerPort: HealthPort, Protocol: corev1.ProtocolTCP},
			{Name: "metrics", ContainerPort: MetricsPort, Protocol: corev1.ProtocolTCP},
			{Name: "packages", ContainerPort: PackagesPort, Protocol: corev1.ProtocolTCP},
		},
		ReadinessProbe: probe("/readyz", 1, 5),
		LivenessProbe:  probe("/healthz", 20, 6),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("96Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		VolumeMounts:             []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func service(options Options) *corev1.Service {
	return &corev1.Service{ObjectMeta: options.meta(), Spec: corev1.ServiceSpec{
		Selector: Labels(),
		Ports: []corev1.ServicePort{
			{Name: "packages", Protocol: corev1.ProtocolTCP, Port: PackagesPort, TargetPort: intstr.FromInt32(PackagesPort)},
			{Name: "metrics", Protocol: corev1.ProtocolTCP, Port: MetricsPort, TargetPort: intstr.FromInt32(MetricsPort)},
		},
	}}
}

func disruptionBudget(options Options) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: options.meta(), Spec: policyv1.PodDisruptionBudgetSpec{
		MaxUnavailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: Labels()},
	}}
}
