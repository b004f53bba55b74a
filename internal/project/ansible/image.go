package ansible

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/watches"
)

// galaxyStep matches the RUN line that installs requirements.yml, with the chmod that follows it in scaffolded Dockerfiles.
var galaxyStep = regexp.MustCompile(`^\s*ansible-galaxy (collection )?install( --?[a-z-]+)* (-r|--requirements-file) \S*requirements\.yml( --?[a-z-]+)*(\s*&&\s*chmod [^&;|]*)?\s*$`)

// Image returns the roles, the playbooks and what requirements.yml lists. The base supplies Ansible, except in an
// image for the embedded cluster, where the machine does.
func (k Plugin) Image(ctx context.Context, p *project.Project, o plugin.ImageOptions) (plugin.Contents, error) {
	entries, err := ReadWatches(p.Path(watches.FileName))
	if err != nil {
		return plugin.Contents{}, err
	}
	local := o.Embedded && o.Base == ""
	contents := plugin.Contents{
		Sources: []string{"roles", "playbooks", "collections", "ansible.cfg", "library", "module_utils", "filter_plugins", "lookup_plugins", "action_plugins"},
		// Dockerfiles rely on these, which the old runtime's image sets.
		Env: []string{"USER_NAME=ansible", "USER_UID=1001"},
		// What a RUN installs in the base would not be used either.
		Replaces: func(command string) bool { return local || galaxyStep.MatchString(command) },
		Base: func(from string) (string, error) {
			switch {
			case local:
				return "", nil
			case from == "":
				return "", errors.New("an Ansible operator needs an image that has ansible-core and Python's kubernetes client: " +
					"name one with --base, such as quay.io/operator-framework/ansible-operator")
			}
			return from, nil
		},
	}
	for _, w := range entries {
		for _, c := range w.contents() {
			for _, source := range []string{c.Playbook, c.Role} {
				source = filepath.ToSlash(filepath.Clean(strings.TrimPrefix(source, k.Runtime().Home()+"/")))
				if source != "." && filepath.IsLocal(source) {
					contents.Sources = append(contents.Sources, source)
				}
			}
		}
	}
	contents.Files, err = requiredFiles(ctx, p, o.Home, k.Runtime().Home(), local)
	return contents, err
}
