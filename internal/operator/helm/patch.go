package helm

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// patchFor returns the patch that gives an object what the chart wants and takes away what it wanted before, or nil
// if there is nothing to do. What others have added stays. With no before, as in a repair, nothing is taken away.
func patchFor(before, wanted *object, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	modified := withoutBlanks(wanted.Object, false)
	original := modified
	if before != nil {
		original = withoutBlanks(before.Object, false)
	}
	patchType, patch, err := threeWay(wanted.GroupVersionKind(), original, modified, live.Object)
	if err != nil || string(patch) == "{}" {
		return "", nil, err
	}
	// The patch is for the very object whose owner was checked.
	var fields map[string]json.RawMessage
	metadata := map[string]any{}
	if err := json.Unmarshal(patch, &fields); err != nil {
		return "", nil, err
	}
	if held := fields["metadata"]; held != nil {
		if err := json.Unmarshal(held, &metadata); err != nil {
			return "", nil, err
		}
	}
	metadata["uid"] = live.GetUID()
	if fields["metadata"], err = json.Marshal(metadata); err != nil {
		return "", nil, err
	}
	patch, err = json.Marshal(fields)
	return patchType, patch, err
}

// threeWay returns a strategic merge patch for a built-in kind, and a plain one for any other.
func threeWay(kind schema.GroupVersionKind, original, modified, live map[string]any) (types.PatchType, []byte, error) {
	var meta strategicpatch.LookupPatchMeta
	whole := wholeLists{}
	if typed, err := scheme.Scheme.New(kind); err == nil {
		if meta, err = strategicpatch.NewPatchMetaFromStruct(typed); err != nil {
			return "", nil, err
		}
		modified, live = runtime.DeepCopyJSON(modified), runtime.DeepCopyJSON(live)
		whole.take(original, modified, live, meta)
	}
	var texts [3][]byte
	for i, content := range []map[string]any{original, modified, live} {
		var err error
		if texts[i], err = json.Marshal(content); err != nil {
			return "", nil, err
		}
	}
	if meta == nil {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(texts[0], texts[1], texts[2])
		return types.MergePatchType, patch, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(texts[0], texts[1], texts[2], meta, true)
	if err == nil {
		patch, err = whole.restore(patch)
	}
	return types.StrategicMergePatchType, patch, err
}

// withoutBlanks leaves out the nulls, empty texts and empty lists with which a chart holds a place for others to
// fill, such as an aggregated role's rules or a Service's address. In a map of texts, an empty one is a value.
func withoutBlanks(content map[string]any, texts bool) map[string]any {
	result := make(map[string]any, len(content))
	for key, value := range content {
		switch typed := value.(type) {
		case nil:
			continue
		case string:
			if typed == "" && !texts {
				continue
			}
		case map[string]any:
			value = withoutBlanks(typed, slices.Contains([]string{"data", "labels", "annotations", "nodeSelector", "matchLabels"}, key))
		case []any:
			if len(typed) == 0 {
				continue
			}
			items := slices.Clone(typed)
			for i, item := range items {
				if fields, ok := item.(map[string]any); ok {
					items[i] = withoutNulls(fields)
				}
			}
			value = items
		}
		result[key] = value
	}
	return result
}

// withoutNulls is for the items of a list, which may be replaced whole, and so must keep their empty values.
func withoutNulls(content map[string]any) map[string]any {
	result := maps.Clone(content)
	maps.DeleteFunc(result, func(_ string, value any) bool { return value == nil })
	return result
}

// storedForm turns a Secret's stringData into the data that the API server makes of it, so that it can be compared.
func storedForm(o *unstructured.Unstructured) {
	texts, _ := o.Object["stringData"].(map[string]any)
	if texts == nil || !isSecret(o.Object) {
		return
	}
	data, _ := o.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range texts {
		if text, ok := value.(string); ok || value == nil {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(texts, key)
		}
	}
	if o.Object["data"] = data; len(texts) == 0 {
		delete(o.Object, "stringData")
	}
}
