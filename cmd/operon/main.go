// Operon scaffolds, runs, publishes and installs Kubernetes operators.
package main

import (
	"os"

	"operon.dev/operon/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args))
}
