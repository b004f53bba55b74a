package form

import (
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Merge joins two sets of changes to one resource. Where both changed a value differently it takes mine, and returns
// a Problem that shows theirs, unless that is secret. A list counts as one value.
func (d Definition) Merge(base, mine, theirs map[string]any) (merged map[string]any, conflicts []Problem) {
	shown, _ := d.Conceal(theirs)
	var merge func(p path, base, mine, theirs any) any
	merge = func(p path, base, mine, theirs any) any {
		if reflect.DeepEqual(base, mine) {
			return theirs
		}
		if reflect.DeepEqual(base, theirs) || reflect.DeepEqual(mine, theirs) {
			return mine
		}
		baseFields, _ := base.(map[string]any)
		myFields, isMine := mine.(map[string]any)
		theirFields, isTheirs := theirs.(map[string]any)
		if !isMine || !isTheirs {
			change := "removed this"
			if _, gone := theirs.(absent); !gone {
				change = "changed this to " + strings.TrimSpace(toYAML(p.get(shown)))
			}
			conflicts = append(conflicts, Problem{p.String(), "While you were editing, someone " + change})
			return mine
		}
		fields := map[string]any{}
		keys := slices.Concat(slices.Collect(maps.Keys(myFields)), slices.Collect(maps.Keys(theirFields)))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if value := merge(p.to(key), member(baseFields, key), member(myFields, key), member(theirFields, key)); value != (absent{}) {
				fields[key] = value
			}
		}
		return fields
	}
	return merge(nil, base, mine, theirs).(map[string]any), conflicts
}

// absent tells a missing key from a null.
type absent struct{}

func member(fields map[string]any, key string) any {
	if value, ok := fields[key]; ok {
		return value
	}
	return absent{}
}
