package helm

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"operon.dev/operon/internal/manifest"
)

const (
	redacted = "REDACTED"
	// Data shorter than minSecret, such as "true", would be found all over a text. It is hidden only in its Secret.
	minSecret = 5
	// maxManifest keeps a resource well within what the API server stores.
	maxManifest = 512 << 10
)

// Secrets also hold names, such as "admin" under admin-user, which occur all over a release as ordinary words.
var (
	nameKey       = regexp.MustCompile(`((^|[-_.])(?i:user|username|host|hostname|database|db|name|namespace|type)|[a-z](User|Username|Host|Database|Name))$`)
	credentialKey = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|cred`)
	ordinaryWord  = regexp.MustCompile(`^[a-z]+([-_.][a-z]+)*$`)
)

// redactor keeps the data of Secrets out of what others may read.
type redactor struct {
	// data is true for each text whose copies are hidden too.
	data map[string]bool
}

func isSecret(content map[string]any) bool {
	return content["kind"] == "Secret" && content["apiVersion"] == "v1"
}

// learn takes note of the data of a Secret, or of a list of them, both plain and encoded.
func (r *redactor) learn(content map[string]any) {
	items, _ := content["items"].([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		r.learn(fields)
	}
	if !isSecret(content) {
		return
	}
	if r.data == nil {
		r.data = map[string]bool{}
	}
	for _, field := range []string{"data", "stringData"} {
		values, _ := content[field].(map[string]any)
		for key, value := range values {
			text := fmt.Sprint(value)
			encoded := base64.StdEncoding.EncodeToString([]byte(text))
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && field == "data" {
				text, encoded = string(decoded), text
			}
			isName := nameKey.MatchString(key) && !credentialKey.MatchString(key) && ordinaryWord.MatchString(text)
			for _, form := range []string{text, strings.TrimSpace(text), encoded} {
				r.data[form] = r.data[form] || !isName && len(form) >= minSecret && form != redacted
			}
		}
	}
}

// holds reports whether text is, or is part of, a Secret's data.
func (r *redactor) holds(text string) bool {
	for secret := range r.data {
		if text != "" && (secret == text || len(text) >= minSecret && strings.Contains(secret, text)) {
			return true
		}
	}
	return false
}

func (r *redactor) hide(text string) string {
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Keys(r.data), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }) {
		if r.data[secret] {
			pairs = append(pairs, secret, redacted)
		}
	}
	if pairs == nil {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// manifest returns a release's manifest with no data in its Secrets, nor any copy of that in a value of another object.
func (r *redactor) manifest(text string) string {
	if strings.Contains(text, "Secret") || r.data != nil {
		documents := releaseutil.SplitManifests(text)
		keys := slices.Collect(maps.Keys(documents))
		sort.Sort(releaseutil.BySplitManifestsOrder(keys))
		var out strings.Builder
		for _, key := range keys {
			out.WriteString("---\n" + strings.TrimSpace(r.document(documents[key])) + "\n")
		}
		text = out.String()
	}
	if len(text) > maxManifest {
		text = text[:max(strings.LastIndex(text[:maxManifest], "\n---\n"), 0)] + "\n# There is more, which `helm get manifest` shows.\n"
	}
	return text
}

func (r *redactor) document(text string) string {
	objects, err := manifest.Parse("", []byte(text))
	if err != nil {
		return "# This could not be read."
	}
	changed := false
	for _, o := range objects {
		for key, value := range o.Object {
			switch values, _ := value.(map[string]any); {
			case isSecret(o.Object) && (key == "data" || key == "stringData"):
				for name := range values {
					values[name] = redacted
				}
				if changed = true; values == nil {
					delete(o.Object, key)
				}
			case key == "metadata":
				// Names stay, as they say what to uninstall.
				r.hideWithin(values["annotations"], &changed)
			case key != "kind" && key != "apiVersion":
				o.Object[key] = r.hideWithin(value, &changed)
			}
		}
	}
	if !changed {
		return text
	}
	data, _ := manifest.Marshal(objects...) // They came from YAML.
	if source, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(source, "# Source: ") {
		return source + "\n" + strings.TrimPrefix(string(data), "---\n")
	}
	return strings.TrimPrefix(string(data), "---\n")
}

func (r *redactor) hideWithin(value any, changed *bool) any {
	switch value := value.(type) {
	case string:
		for secret, hidden := range r.data {
			if hidden && strings.Contains(value, secret) {
				*changed = true
				return r.hide(value)
			}
		}
	case map[string]any:
		for key, item := range value {
			value[key] = r.hideWithin(item, changed)
		}
	case []any:
		for i, item := range value {
			value[i] = r.hideWithin(item, changed)
		}
	}
	return value
}
