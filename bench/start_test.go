package bench_test

import "testing"

func BenchmarkStart(b *testing.B) {
	for name, argument := range map[string]string{"version": "version", "help": "--help"} {
		b.Run(name, func(b *testing.B) {
			besideSDK(b, false, func(string) [][]string { return [][]string{{argument}} })
		})
	}
}
