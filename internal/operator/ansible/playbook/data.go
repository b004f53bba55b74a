package playbook

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// Ansible 2.19 and later guess the type of a scalar anew under !unsafe, quoted or not. Text that could pass for a
// number, date, boolean or null goes untagged instead: it has none of the characters that make a template.
var passesForOtherType = regexp.MustCompile(`^(?i:|~|null|yes|no|true|false|on|off|<<|=|[!&*]|[-+]?\.(inf|nan)|[-+.0-9][-+0-9a-fxotz_.: \t]*)\n?$`)

var templateStart = regexp.MustCompile(`\{[{%#]`)

// encodeData writes JSON values as a file of variables in which Ansible takes no text for a template.
// It is YAML because Ansible's JSON reader gives meaning to keys such as __ansible_vault.
func encodeData(vars map[string]any) ([]byte, error) {
	var e dataEncoder
	e.out = append(e.out, '{')
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		e.out = strconv.AppendQuoteToASCII(append(e.out, "\n ? "...), name)
		e.out = append(e.out, " : "...)
		e.value(vars[name])
		e.out = append(e.out, ',')
	}
	return append(e.out, "\n}\n"...), e.err
}

type dataEncoder struct {
	out []byte
	err error
}

// value reports whether it wrote a tagged value.
func (e *dataEncoder) value(value any) (tagged bool) {
	switch value := value.(type) {
	case nil:
		e.out = append(e.out, "null"...)
	case bool, int, int64:
		e.out = fmt.Append(e.out, value)
	case float64:
		e.out = fmt.Appendf(e.out, `!!float "%g"`, value)
	case string:
		if tagged = !passesForOtherType.MatchString(value); tagged {
			e.out = append(e.out, "!unsafe "...)
		}
		e.out = strconv.AppendQuoteToASCII(e.out, value)
	case []any:
		e.out = append(e.out, '[')
		for _, item := range value {
			tagged = e.value(item) || tagged
			e.out = append(e.out, ", "...)
		}
		e.out = append(e.out, ']')
	case map[string]any:
		tagged = e.mapping(value)
	default:
		e.err = fmt.Errorf("a variable holds a %T, which is not JSON", value)
	}
	return tagged
}

func (e *dataEncoder) mapping(mapping map[string]any) (tagged bool) {
	keys := slices.Sorted(maps.Keys(mapping))
	e.out = append(e.out, '{')
	for _, key := range keys {
		// Without the question mark a key may have no more than 1024 characters.
		e.out = append(e.out, "? "...)
		e.value(key)
		e.out = append(e.out, " : "...)
		tagged = e.value(mapping[key]) || tagged
		e.out = append(e.out, ", "...)
	}
	e.out = append(e.out, '}')
	// Ansible before 2.19 looks only at a map's values to tell whether what is made from it may be evaluated.
	if i := slices.IndexFunc(keys, templateStart.MatchString); i >= 0 && !tagged {
		e.err = fmt.Errorf("the key %q looks like a template, and in a map with no text among its values Ansible might evaluate it: rename the key", keys[i])
	}
	return tagged
}
