package ansible

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// reserved matches the variables that steer Ansible itself, such as the program that it takes for Python.
var reserved = regexp.MustCompile(`^(_?ansible_|inventory_(hostname|hostname_short|dir|file)$)`)

// variables returns what a run is told of a resource, and the keys of its spec that got no variable of their own.
func variables(resource *unstructured.Unstructured, convert bool) (vars map[string]any, withheld []string) {
	resource = resource.DeepCopy()
	resource.SetManagedFields(nil)
	spec, _ := resource.Object["spec"].(map[string]any)
	vars = map[string]any{}
	maps.Copy(vars, spec)
	if convert {
		converted := snakeCaseKeys(spec).(map[string]any)
		maps.Copy(vars, converted)
		// A role cannot name "my-key", so it gets my_key as well.
		for _, key := range slices.Sorted(maps.Keys(spec)) {
			name := snakeCase(key)
			if _, taken := vars[name]; !taken && identifier.MatchString(name) {
				vars[name] = converted[key]
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if reserved.MatchString(name) {
			delete(vars, name)
			withheld = append(withheld, name)
		}
	}
	delete(vars, "")
	whole := resourceVariable(resource)
	vars["ansible_operator_meta"] = map[string]any{"name": resource.GetName(), "namespace": resource.GetNamespace()}
	vars[whole], vars[whole+"_spec"] = resource.Object, spec
	return vars, withheld
}

// resourceVariable names the variable that holds the whole resource, such as _cache_example_com_memcached.
func resourceVariable(resource *unstructured.Unstructured) string {
	kind := resource.GroupVersionKind()
	return strings.NewReplacer(".", "_", "-", "_").Replace("_" + kind.Group + "_" + strings.ToLower(kind.Kind))
}
