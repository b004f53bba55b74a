package image

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"operon.dev/operon/internal/home"
)

// keepBuilt is how long a record outlives its last use.
const keepBuilt = 30 * 24 * time.Hour

// Program is how to run, as a process on this machine, an image that was built here.
type Program struct {
	// Path is an executable for this machine.
	Path string `json:"path"`
	// Names are the paths under which the image holds that program, such as /manager.
	Names []string `json:"names"`

	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Env        []string `json:"env,omitempty"`
	WorkingDir string   `json:"workingDir,omitempty"`

	// Layers hold what was added to the image beside the program. [Program.Files] reads them.
	Layers []Layer `json:"layers,omitempty"`
}

// Files returns what the image holds beside the program and its base, such as charts. It is often empty.
func (p Program) Files() (fs.FS, error) {
	scratch, err := OCI.Scratch(DefaultPlatform())
	if err != nil {
		return nil, err
	}
	img, err := Append(scratch, nil, p.Layers...)
	if err != nil {
		return nil, err
	}
	return Files(img)
}

func builtDir(h home.Home) string { return filepath.Join(h.Cache, "built") }

func builtLayerDir(h home.Home) string { return filepath.Join(builtDir(h), "layers") }

func builtPath(h home.Home, digest v1.Hash) string {
	return filepath.Join(builtDir(h), digest.Hex+".json")
}

// Built reports whether digest, "sha256:...", is on record as an image or index built under h whose program is still here.
func Built(h home.Home, digest string) (Program, bool) {
	hash, err := v1.NewHash(digest)
	if err != nil || h.Cache == "" {
		return Program{}, false
	}
	var program Program
	// The executable's directory is touched because the build cache keeps what was used last.
	if readJSON(builtPath(h, hash), &program) != nil || !exists(program.Path) ||
		touch(builtPath(h, hash)) != nil || touch(filepath.Dir(program.Path)) != nil {
		return Program{}, false
	}
	for i, layer := range program.Layers {
		program.Layers[i].Open = func() (io.ReadCloser, error) { return blobsIn(builtLayerDir(h))(layer.Digest) }
	}
	return program, true
}

// Record puts a and each of its images on record for [Built]. It takes the program's entrypoint, command,
// environment and directory from the images.
func Record(h home.Home, a Artifact, program Program) error {
	images, err := Images(a)
	if err != nil {
		return err
	}
	for _, layer := range program.Layers {
		if err := writeBlob(builtLayerDir(h), Blob{layer.Digest, layer.Size, layer.Open}); err != nil {
			return err
		}
	}
	record := func(a Artifact, img v1.Image) error {
		file, err := img.ConfigFile()
		if err != nil {
			return err
		}
		config := file.Config
		program.Entrypoint, program.Cmd, program.Env, program.WorkingDir = config.Entrypoint, config.Cmd, config.Env, config.WorkingDir
		digest, err := a.Digest()
		if err != nil {
			return err
		}
		return writeJSON(builtPath(h, digest), program)
	}
	for _, img := range images {
		if err := record(img, img); err != nil {
			return err
		}
	}
	defer sweepBuilt(h)
	return record(a, images[0])
}

// Extend adds files to each image of base, and edits its configuration as for [Append].
// If base is on record as built under h, so is the result.
func Extend(h home.Home, base Artifact, files []File, edit func(*v1.Config)) (Artifact, error) {
	layer, err := NewLayer(files)
	if err != nil {
		return nil, err
	}
	images, err := Images(base)
	if err != nil {
		return nil, err
	}
	for i := range images {
		if images[i], err = Append(images[i], edit, layer); err != nil {
			return nil, err
		}
	}
	extended, err := Index(images...)
	if err != nil {
		return nil, err
	}
	digest, err := base.Digest()
	if err != nil {
		return nil, err
	}
	if program, ok := Built(h, digest.String()); ok {
		program.Layers = append(slices.Clone(program.Layers), layer)
		err = Record(h, extended, program)
	}
	return extended, err
}

func sweepBuilt(h home.Home) {
	if !sweepIsDue(builtDir(h)) {
		return
	}
	needed := map[string]bool{}
	records, _ := filepath.Glob(filepath.Join(builtDir(h), "*.json"))
	for _, file := range records {
		var program Program
		if readJSON(file, &program) != nil || !exists(program.Path) || olderThan(file, keepBuilt) {
			_ = os.Remove(file)
			continue
		}
		for _, layer := range program.Layers {
			needed[layer.Digest.Hex] = true
		}
	}
	removeOldExcept(builtLayerDir(h), sweepInterval, needed)
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
