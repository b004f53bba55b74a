package manifest

import (
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// HasExtension reports whether a file's name, in any letter case, ends as that of YAML or JSON.
func HasExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// Decode is a lenient As, which reads objects as OLM's tools do: field names match in any letter case,
// and an unquoted number or boolean passes where text is expected.
func (o Object) Decode(typed any) error {
	data, err := json.Marshal(o.Object)
	if err != nil {
		return o.Errorf("%w", err)
	}
	err = json.Unmarshal(data, typed)
	if mismatch := (*json.UnmarshalTypeError)(nil); errors.As(err, &mismatch) {
		err = yaml.Unmarshal(data, typed)
	}
	if err != nil {
		return o.Errorf("%w", err)
	}
	return nil
}
