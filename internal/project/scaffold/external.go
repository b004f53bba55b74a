package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
)

// adoptKind lists a kind of Kubernetes or of another module in the project.
func (d *draft) adoptKind(ctx context.Context, o KindOptions, namespaced bool) (*project.Resource, error) {
	r, ok := o.foreign()
	if !ok {
		return nil, fmt.Errorf("neither this project nor Kubernetes has %s %s in the group %q: define it with `operon create api --resource`, or name its Go package with --external-api-path", o.Kind, o.Version, o.Group)
	}
	if r.External {
		if !strings.Contains(r.APIGroup(), ".") {
			return nil, fmt.Errorf("the API group %q needs a dot: give the rest of it with --external-api-domain", r.APIGroup())
		}
		moduleDir, err := d.require(ctx, r.Path, o.ExternalModule)
		if err != nil {
			return nil, err
		}
		d.addExternalCRD(r, moduleDir, namespaced)
	}
	return d.add(r), nil
}

// require makes go.mod provide a package, and returns the directory of its module.
// The go command works on copies of go.mod and go.sum, which join the draft.
func (d *draft) require(ctx context.Context, pkg, module string) (string, error) {
	locate := []string{"list", "-deps", "-f", "{{if not .DepOnly}}{{.Module.Dir}}{{end}}"}
	if dir, err := d.runGo(ctx, append(locate, pkg)...); err == nil && module == "" {
		return dir, nil
	}
	scratch, err := os.MkdirTemp("", "operon-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	names := []string{"go.mod", "go.sum"}
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(scratch, name), d.read(name), 0o600); err != nil {
			return "", err
		}
	}
	if _, version, ok := strings.Cut(module, "@"); ok {
		module = pkg + "@" + version
	} else {
		module = pkg
	}
	copies := "-modfile=" + filepath.Join(scratch, "go.mod")
	if _, err := d.runGo(ctx, "get", copies, module); err != nil {
		return "", fmt.Errorf("%w\nCheck --external-api-path, or add its module to go.mod yourself", err)
	}
	dir, err := d.runGo(ctx, append(locate, copies, "-mod=mod", pkg)...)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		if d.files[name], err = os.ReadFile(filepath.Join(scratch, name)); err != nil {
			return "", err
		}
	}
	return dir, nil
}

func (d *draft) runGo(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = d.Dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %s", args[0], cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	return strings.TrimSpace(string(out)), nil
}

// addExternalCRD gives tests the kind's CRD: the one that its module ships, or else a stand-in.
func (d *draft) addExternalCRD(r project.Resource, moduleDir string, namespaced bool) {
	file := path.Join(config.ExternalCRDDir, fmt.Sprintf("%s_%s.yaml", r.APIGroup(), r.ResourceName()))
	if d.exists(file) {
		return
	}
	if crd := findCRD(moduleDir, r.ResourceName()+"."+r.APIGroup()); crd != nil {
		data, err := manifest.Marshal(*crd)
		d.fail(err)
		d.files[file] = fmt.Appendf(nil, "# From %s in the module of %s, for tests and trial runs.\n%s", crd.Source.File, r.Path, data)
	} else {
		d.noticef("the module of %s ships no CRD for %s, so %s is a stand-in that accepts any content", r.Path, r.Kind, file)
		d.create(file, "api/external_crd.yaml", struct {
			project.Resource
			Namespaced bool
		}{r, namespaced})
	}
	if !d.Native() {
		d.noticef("add %s to the CRDDirectoryPaths of your test suites", config.ExternalCRDDir)
	}
}

// findCRD searches a module for a whole v1 CRD, passing over patches and templates of the same name.
func findCRD(dir, name string) (found *manifest.Object) {
	if dir == "" {
		return nil
	}
	files := os.DirFS(dir)
	_ = fs.WalkDir(files, ".", func(file string, _ fs.DirEntry, _ error) error {
		if ext := path.Ext(file); ext != ".yaml" && ext != ".yml" {
			return nil
		}
		data, _ := fs.ReadFile(files, file)
		if !bytes.Contains(data, []byte(name)) {
			return nil
		}
		objects, _ := manifest.Parse(file, data)
		for _, object := range objects {
			spec, _ := object.Object["spec"].(map[string]any)
			if object.GetAPIVersion() == "apiextensions.k8s.io/v1" && object.GetName() == name && spec["versions"] != nil {
				// The module's conversion webhook does not run in tests.
				delete(spec, "conversion")
				delete(object.Object, "status")
				found = &object
				return fs.SkipAll
			}
		}
		return nil
	})
	return found
}
