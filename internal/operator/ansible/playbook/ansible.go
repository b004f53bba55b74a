// Package playbook runs ansible-playbook and reports what came of it.
package playbook

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	content "operon.dev/operon/internal/project/ansible"
)

// plugins holds the callback that reports a run's events, and the operator_sdk.util collection.
//
//go:embed plugins
var plugins embed.FS

// Ansible is this machine's installation, with Operon's plugins added.
type Ansible struct {
	// Roles and Collections are the directories that it searches.
	Roles, Collections []string

	program string
	// dir is private. It holds the plugins, and the inputs of the runs in progress.
	dir string
	env []string
}

// Open finds Ansible and reads its settings. The caller closes it.
func Open(ctx context.Context) (_ *Ansible, err error) {
	program, err := exec.LookPath("ansible-playbook")
	if err != nil {
		return nil, content.ErrMissing
	}
	dir, err := os.MkdirTemp("", "operon-ansible-")
	if err != nil {
		return nil, fmt.Errorf("runs need a temporary directory that they can write to: %w", err)
	}
	a := &Ansible{program: program, dir: dir}
	defer func() {
		if err != nil {
			_ = a.Close()
		}
	}()
	files, _ := fs.Sub(plugins, "plugins")
	if err := os.CopyFS(dir, files); err != nil {
		return nil, err
	}
	// A pod's user may have no name and no home that it can write to. What the pod sets itself comes later, and wins.
	a.env = append([]string{
		"USER=ansible", "ANSIBLE_HOME=" + a.path("home"), "ANSIBLE_LOCAL_TEMP=" + a.path("tmp"), "ANSIBLE_REMOTE_TMP=" + a.path("tmp"),
		"ANSIBLE_NOCOLOR=1", "ANSIBLE_RETRY_FILES_ENABLED=0",
	}, os.Environ()...)
	settings, err := a.settings(ctx)
	if err != nil {
		return nil, err
	}
	workingDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	a.Roles = append([]string{filepath.Join(workingDir, "roles")}, settings["DEFAULT_ROLES_PATH"]...)
	if os.Getenv("ANSIBLE_ROLES_PATH") != "" {
		a.Roles = append(a.Roles[1:], a.Roles[0])
	}
	a.Collections = slices.Concat([]string{a.path("collections")}, settings["COLLECTIONS_PATHS"], []string{filepath.Join(workingDir, "collections")})
	a.env = append(a.env,
		"ANSIBLE_COLLECTIONS_PATH="+joinPaths(a.Collections),
		"ANSIBLE_CALLBACK_PLUGINS="+joinPaths(append(settings["DEFAULT_CALLBACK_PLUGIN_PATH"], a.path("callback"))),
	)
	return a, nil
}

// Close removes the temporary files.
func (a *Ansible) Close() error { return os.RemoveAll(a.dir) }

func (a *Ansible) path(name string) string { return filepath.Join(a.dir, name) }

func joinPaths(paths []string) string { return strings.Join(paths, string(filepath.ListSeparator)) }

var (
	listSetting = regexp.MustCompile(`(?m)^(\w+)\(.*\) = \[(.*)\]$`)
	quoted      = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
)

// settings returns the settings that are lists. They are read so that Operon's paths add to those of an ansible.cfg.
func (a *Ansible) settings(ctx context.Context) (map[string][]string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(filepath.Dir(a.program), "ansible-config"), "dump")
	// The default paths start in the user's own directory.
	cmd.Env = slices.DeleteFunc(slices.Clone(a.env), func(v string) bool { return v == "ANSIBLE_HOME="+a.path("home") })
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, problems.String())
	}
	settings := map[string][]string{}
	for _, setting := range listSetting.FindAllStringSubmatch(string(out), -1) {
		for _, item := range quoted.FindAllStringSubmatch(setting[2], -1) {
			settings[setting[1]] = append(settings[setting[1]], item[1]+item[2])
		}
	}
	return settings, nil
}
