package deploy

import (
	"fmt"
	"maps"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"

	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/manifest"
)

// unlessPresent keeps a later install from replacing an object that users may have changed.
const unlessPresent = `{{ if not (and (.Capabilities.APIVersions.Has "%[1]s/%[2]s") (lookup %[1]q %[2]q %[3]q %[4]q)) -}}
%[5]s{{ end -}}
`

// WriteManagerChart writes the lifecycle manager as a Helm chart, whose uninstall leaves what 'olm uninstall' leaves.
func WriteManagerChart(o ChartOptions) (*Chart, error) {
	options := manifests.Options{Image: o.Image, Namespace: namespaceMark, Replicas: 2}
	foundation, err := manifests.Foundation(options)
	if err != nil {
		return nil, err
	}
	workload, err := manifests.Workload(options)
	if err != nil {
		return nil, err
	}
	m := &Manifests{Name: manifests.Name, Objects: workload, Container: "manager"}
	m.Operator, _ = m.find(deploymentKind, namespaceMark, manifests.Name)
	hooks := map[string][]byte{}
	for _, object := range foundation {
		if object.GroupVersionKind().Group != operatorsv1.GroupVersion.Group {
			keepOnUninstall(object)
			m.Objects = append(m.Objects, object)
			continue
		}
		// Helm checks a release's objects before it makes their CRDs, but a hook's only when that runs.
		annotate(object, "helm.sh/hook", "post-install")
		text, err := manifest.Marshal(object)
		if err != nil {
			return nil, err
		}
		hooks["templates/"+fileName(object)] = slices.Concat([]byte(generatedHeader),
			fmt.Appendf(nil, unlessPresent, object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName(), text))
	}
	files, err := m.chart(o.Version, "Operon's lifecycle manager, which serves OLM's APIs")
	if err != nil {
		return nil, err
	}
	maps.Copy(files, hooks)
	return writeChart(o.Dir, files)
}
