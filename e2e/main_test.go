// Package e2e_test uses Operon's programs from outside. Tests named TestAnyCluster also run on a real cluster.
package e2e_test

import (
	"testing"

	"operon.dev/operon/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
