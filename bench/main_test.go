// Package bench_test times Operon beside the peers that are on PATH. docs/performance.md gives the method.
package bench_test

import (
	"testing"

	"operon.dev/operon/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
