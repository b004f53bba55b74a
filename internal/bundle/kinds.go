package bundle

// The two kinds that every tool treats specially.
const (
	CSVKind = "ClusterServiceVersion"
	CRDKind = "CustomResourceDefinition"
)

// namespacedKinds holds every kind that a bundle may carry. OLM matches them by kind alone, whatever the group.
var namespacedKinds = map[string]bool{
	CSVKind:                 true,
	"ConfigMap":             true,
	"NetworkPolicy":         true,
	"PodDisruptionBudget":   true,
	"PodMonitor":            true,
	"PrometheusRule":        true,
	"Role":                  true,
	"RoleBinding":           true,
	"Secret":                true,
	"Service":               true,
	"ServiceAccount":        true,
	"ServiceMonitor":        true,
	"VerticalPodAutoscaler": true,

	CRDKind:              false,
	"ClusterRole":        false,
	"ClusterRoleBinding": false,
	"ConsoleCLIDownload": false,
	"ConsoleLink":        false,
	"ConsolePlugin":      false,
	"ConsoleQuickStart":  false,
	"ConsoleYAMLSample":  false,
	"PriorityClass":      false,
}

// Allowed reports whether a bundle may carry objects of this kind.
func Allowed(kind string) bool {
	_, allowed := namespacedKinds[kind]
	return allowed
}

// Namespaced reports whether objects of an allowed kind live in a namespace.
func Namespaced(kind string) bool { return namespacedKinds[kind] }
