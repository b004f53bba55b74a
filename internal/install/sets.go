package install

import (
	"maps"
	"slices"
)

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func sortedKeys[V any](entries map[string]V) []string { return slices.Sorted(maps.Keys(entries)) }

// without returns the items that are not among others.
func without(items, others []string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return slices.Contains(others, item) })
}
