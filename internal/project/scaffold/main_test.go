package scaffold_test

import (
	"os"
	"testing"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/generate"
	"operon.dev/operon/internal/project/projecttest"
)

const testImage = "localhost:5000/doo@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

// sharedHome lets the tests read the declarations of their dependencies once.
var sharedHome home.Home

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "operon-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	sharedHome = home.At(dir)
	os.Setenv("GOPROXY", "off")
	m.Run()
}

// generated runs generate, and returns what the project would put in a bundle.
func generated(t *testing.T, p projecttest.Project) *config.Config {
	t.Helper()
	result, err := generate.Run(t.Context(), p.Project, generate.Options{Home: sharedHome})
	if err != nil || len(result.Warnings) > 0 {
		t.Fatalf("generate: %v, warnings %q", err, result.Warnings)
	}
	c, err := config.Load(p.Project, config.Options{Bundle: true, Image: testImage})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// find returns the object that is named as in "Service metrics".
func find[T any](t *testing.T, c *config.Config, name string) (typed T) {
	t.Helper()
	for _, object := range c.Objects {
		if object.String() == name {
			if err := object.As(&typed); err != nil {
				t.Fatal(err)
			}
			return typed
		}
	}
	t.Fatalf("no %s among %v", name, c.Objects)
	return typed
}
