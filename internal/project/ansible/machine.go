package ansible

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// ErrMissing means that Ansible is not installed.
var ErrMissing = errors.New("ansible-playbook is not on PATH: install Ansible with `apt install ansible python3-kubernetes`, " +
	"or with `pipx install --include-deps ansible && pipx inject ansible kubernetes`; an image gets it from its --base")

// machine is where this machine's Ansible finds collections.
type machine struct {
	// configured are searched first. Bundled, beside Ansible's own code, is searched whatever HOME is.
	configured []string
	bundled    string
}

var location = regexp.MustCompile(`(?m)^\s*ansible (collection|python module) location = (.*)$`)

func findAnsible(ctx context.Context, dir string) (m machine, err error) {
	cmd := exec.CommandContext(ctx, "ansible-playbook", "--version")
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return m, ErrMissing
	} else if err != nil {
		return m, fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	for _, match := range location.FindAllStringSubmatch(string(out), -1) {
		if match[1] == "collection" {
			m.configured = filepath.SplitList(match[2])
		} else {
			m.bundled = filepath.Dir(match[2])
		}
	}
	return m, nil
}

// collection is an installed one.
type collection struct {
	Version      string            `json:"version"`
	Dependencies map[string]string `json:"dependencies"`

	dir     string
	bundled bool
}

// find returns the collection of a name that Ansible would use.
func (m machine) find(name string) (collection, bool) {
	for i, root := range append(m.configured[:len(m.configured):len(m.configured)], m.bundled) {
		dir := filepath.Join(strings.TrimSuffix(root, "ansible_collections"), collectionDir(name))
		var manifest struct {
			Info collection `json:"collection_info"`
		}
		if data, err := os.ReadFile(filepath.Join(dir, "MANIFEST.json")); err == nil && json.Unmarshal(data, &manifest) == nil {
			manifest.Info.dir, manifest.Info.bundled = dir, i == len(m.configured)
			return manifest.Info, true
		}
	}
	return collection{}, false
}

func collectionDir(name string) string {
	return "ansible_collections/" + strings.ReplaceAll(name, ".", "/")
}
