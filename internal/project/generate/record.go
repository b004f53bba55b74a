package generate

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"operon.dev/operon/internal/atomicfs"
	"operon.dev/operon/internal/version"
)

// record is what a stage last made, and from what. It is a cache: without it the stage runs again.
type record struct {
	Fingerprint string `json:"fingerprint"`
	// Digests is keyed by absolute path.
	Digests  map[string]string `json:"digests"`
	Warnings []string          `json:"warnings,omitempty"`
}

func newRecord(fingerprint string, output *output) record {
	r := record{Fingerprint: fingerprint, Digests: map[string]string{}, Warnings: output.warnings}
	for file, data := range output.files {
		r.Digests[file] = digest(data)
	}
	return r
}

// intact reports whether every file is still as it was generated.
func (r record) intact() bool {
	for file := range r.Digests {
		if !r.holds(file) {
			return false
		}
	}
	return true
}

func (r record) holds(file string) bool {
	data, err := os.ReadFile(file)
	return err == nil && digest(data) == r.Digests[file]
}

func (g *generator) fingerprint(stage stage) (string, error) {
	inputs := []any{g.tree.Fingerprint(stage.inputs), stage.settings, g.project.Plugins, version.Operon()}
	// Builds from source all have the same version.
	if program, err := os.Executable(); err == nil {
		if info, err := os.Stat(program); err == nil {
			inputs = append(inputs, info.Size(), info.ModTime())
		}
	}
	for _, name := range []string{"GOFLAGS", "GOOS", "GOARCH", "GOWORK"} {
		inputs = append(inputs, os.Getenv(name))
	}
	for _, job := range stage.jobs {
		header, err := job.header()
		if err != nil {
			return "", err
		}
		inputs = append(inputs, job, header)
	}
	data, err := json.Marshal(inputs)
	return digest(data), err
}

func (g *generator) recordFile(stage stage) string {
	return filepath.Join(g.options.Home.Cache, "generate", fmt.Sprintf("%.32s-%s.json", digest([]byte(g.tree.Dir)), stage.name))
}

func (g *generator) loadRecord(stage stage) (r record) {
	if g.options.Home.Cache == "" {
		return record{}
	}
	if data, err := os.ReadFile(g.recordFile(stage)); err != nil || json.Unmarshal(data, &r) != nil {
		return record{}
	}
	return r
}

func (g *generator) saveRecord(stage stage, r record) error {
	if g.options.Home.Cache == "" {
		return nil
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicfs.WriteFile(g.recordFile(stage), data, 0o644)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
