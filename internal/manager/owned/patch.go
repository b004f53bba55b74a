package owned

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// MergePatch returns a JSON merge patch, in which nil removes a field.
func MergePatch(fields map[string]any) client.Patch { return patch{types.MergePatchType, fields} }

// JSONPatch returns a JSON patch.
func JSONPatch(operations []map[string]any) client.Patch {
	return patch{types.JSONPatchType, operations}
}

type patch struct {
	kind    types.PatchType
	content any
}

func (p patch) Type() types.PatchType              { return p.kind }
func (p patch) Data(client.Object) ([]byte, error) { return json.Marshal(p.content) }
