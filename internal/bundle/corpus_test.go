package bundle_test

import (
	"os"
	"path/filepath"
	"testing"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/testenv"
)

func TestCorpusPackageManifestsRead(t *testing.T) {
	dirs, _ := filepath.Glob(testenv.Corpus(t, "operatorhub", "*"))
	packages, versions, faulty := 0, 0, map[string]int{}
	for _, dir := range dirs {
		if !bundle.IsPackage(os.DirFS(dir)) {
			continue
		}
		p, err := bundle.ReadPackage(os.DirFS(dir), dir)
		if err != nil {
			t.Error(err)
			continue
		}
		packages, versions = packages+1, versions+len(p.Bundles)
		if len(p.Faults) > 0 {
			faulty[p.Name] = len(p.Faults)
		}
	}
	if packages != 154 || versions != 786 {
		t.Errorf("read %d packages with %d versions, want 154 with 786", packages, versions)
	}
	if len(faulty) != 1 || faulty["hive-operator"] != 2 {
		t.Errorf("faults by package: %v, want only hive-operator's two missing heads", faulty)
	}
}
