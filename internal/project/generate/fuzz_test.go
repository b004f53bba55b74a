package generate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzMakefile(f *testing.F) {
	f.Add("OPTIONS ?= crd:maxDescLen=0\nA += $(A)\nmanifests: generate\n\t$(CONTROLLER_GEN) $(OPTIONS) paths=\"./...\" \\\n\toutput:crd:artifacts:config=crds && echo\n")
	f.Add("include Makefile Makefile Makefile Makefile Makefile\n")
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") && strings.ContainsAny(text, "/$") {
			return // It might name any file of this machine.
		}
		if err := os.WriteFile(filepath.Join(dir, "Makefile"), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, _, err := makefileJobs(dir); err != nil && !strings.Contains(err.Error(), "Makefile") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
