package helm

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// wholeLists has the lists that a patch replaces, by the texts that stand for them while it is worked out.
//
// A strategic merge tells items apart by one key, and so loses or mixes those that share it: one port for both TCP and
// UDP, or a variable that is set twice.
type wholeLists map[string][]any

// take puts a text in the place of each such list of modified, and of live if that needs no change.
func (w wholeLists) take(original, modified, live map[string]any, meta strategicpatch.LookupPatchMeta) {
	for name, value := range modified {
		switch value := value.(type) {
		case map[string]any:
			was, _ := original[name].(map[string]any)
			if is, ok := live[name].(map[string]any); ok {
				if inner, _, err := meta.LookupPatchMetadataForStruct(name); err == nil {
					w.take(was, value, is, inner)
				}
			}
		case []any:
			was, _ := original[name].([]any)
			is, _ := live[name].([]any)
			inner, merge, err := meta.LookupPatchMetadataForSlice(name)
			key := merge.GetPatchMergeKey()
			if err != nil || key == "" || is == nil {
				continue
			}
			before, wanted, present := byKey(was, key), byKey(value, key), byKey(is, key)
			if len(before) == len(was) && len(wanted) == len(value) {
				for id, item := range wanted {
					w.take(before[id], item, present[id], inner)
				}
				continue
			}
			text := rand.Text()
			modified[name], w[text] = text, append(slices.Clip(value), map[string]any{"$patch": "replace"})
			if holds(is, value) && (was == nil || reflect.DeepEqual(was, value)) {
				live[name] = text
			}
		}
	}
}

// restore puts the lists into a patch.
func (w wholeLists) restore(patch []byte) ([]byte, error) {
	for text, list := range w {
		data, err := json.Marshal(list)
		if err != nil {
			return nil, err
		}
		patch = bytes.Replace(patch, []byte(strconv.Quote(text)), data, 1)
	}
	return patch, nil
}

func byKey(items []any, key string) map[string]map[string]any {
	found := make(map[string]map[string]any, len(items))
	for _, item := range items {
		fields, _ := item.(map[string]any)
		found[fmt.Sprint(fields[key])] = fields
	}
	return found
}

// holds reports whether live is what is wanted, but for further fields.
func holds(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, value := range wanted {
			if !holds(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, wanted, holds)
	}
	return wanted == nil || live == wanted
}
