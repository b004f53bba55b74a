package gobuild

import (
	"archive/zip"
	"bytes"
	"os/exec"
	"testing"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/version"
)

func TestRuntimeIsBuiltOnceFromItsModuleVersion(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	module := []byte("module " + version.Module + "\n\ngo 1.22\n")
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for name, data := range map[string][]byte{"go.mod": module, "cmd/operon-runtime/main.go": []byte("package main\n\nfunc main() { print(123) }\n")} {
		file, err := writer.Create(version.Module + "@v1.2.3/" + name)
		check(err)
		_, err = file.Write(data)
		check(err)
	}
	check(writer.Close())
	proxy := t.TempDir()
	_, err := atomicfs.WriteFiles(proxy+"/"+version.Module+"/@v", map[string][]byte{
		"v1.2.3.info": []byte(`{"Version": "v1.2.3"}`), "v1.2.3.mod": module, "v1.2.3.zip": archive.Bytes(),
	})
	check(err)
	for name, value := range map[string]string{"GOPROXY": "file://" + proxy, "GONOPROXY": "none", "GOSUMDB": "off", "GOMODCACHE": t.TempDir(), "GOFLAGS": "-modcacherw"} {
		t.Setenv(name, value)
	}

	h := home.At(t.TempDir())
	for range 2 {
		source, err := moduleSource(h, "v1.2.3")
		check(err)
		built, err := compile(t.Context(), source, HostPlatform(), contents{Names: []string{RuntimePath}})
		check(err)
		if out, err := exec.Command(built.program()).CombinedOutput(); string(out) != "123" {
			t.Errorf("the program printed %q (%v)", out, err)
		}
		t.Setenv("PATH", "") // The second time needs no Go.
	}
}
