// Package ansible is the kind of project whose logic is Ansible roles and playbooks. It scaffolds them, reads from
// their tasks what permissions they need, and says what goes into the image.
package ansible

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"operon.dev/operon/internal/project/watches"
)

// Watch is an entry of watches.yaml.
type Watch struct {
	watches.Watch
	Content
	Finalizer *Finalizer `json:"finalizer"`

	ManageStatus                *bool `json:"manageStatus"`
	SnakeCaseParameters         *bool `json:"snakeCaseParameters"`
	WatchClusterScopedResources bool  `json:"watchClusterScopedResources"`
	WatchAnnotationsChanges     bool  `json:"watchAnnotationsChanges"`
	// MarkUnsafe has no effect: text from a resource is never evaluated.
	MarkUnsafe         *bool `json:"markUnsafe"`
	MaxRunnerArtifacts int   `json:"maxRunnerArtifacts"`
	// Blacklist has the kinds of dependents that are not watched.
	Blacklist []schema.GroupVersionKind `json:"blacklist"`
}

// Content is what runs: the playbook if there is one, and else the role.
type Content struct {
	Playbook string         `json:"playbook"`
	Role     string         `json:"role"`
	Vars     map[string]any `json:"vars"`
}

// Finalizer is what runs before a resource may go.
type Finalizer struct {
	Name string `json:"name"`
	Content
}

// ManagesStatus reports whether the runtime writes conditions.
func (w *Watch) ManagesStatus() bool { return w.ManageStatus == nil || *w.ManageStatus }

// ConvertsKeys reports whether the spec's keys are also given in snake case.
func (w *Watch) ConvertsKeys() bool { return w.SnakeCaseParameters == nil || *w.SnakeCaseParameters }

func (w *Watch) contents() []*Content {
	if w.Finalizer == nil {
		return []*Content{&w.Content}
	}
	return []*Content{&w.Content, &w.Finalizer.Content}
}

var environmentVariable = regexp.MustCompile(`\$\{(\w+)\}|\$(\w+)`)

// ReadWatches reads a watches.yaml, with the environment's variables filled in. Those that are unset stay as they are.
func ReadWatches(file string) ([]Watch, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	data = environmentVariable.ReplaceAllFunc(data, func(reference []byte) []byte {
		if value, ok := os.LookupEnv(strings.Trim(string(reference), "${}")); ok {
			return []byte(value)
		}
		return reference
	})
	entries, err := watches.Parse[Watch](file, data)
	for _, w := range entries {
		switch f := w.Finalizer; {
		case w.Playbook == "" && w.Role == "":
			return nil, w.Source.Errorf("%s needs a role or a playbook", w.Kind)
		case f != nil && f.Name == "":
			return nil, w.Source.Errorf("the finalizer of %s needs a name, such as %s/finalizer", w.Kind, cmp.Or(w.Group, "example.com"))
		case f != nil && f.Playbook == "" && f.Role == "" && len(f.Vars) == 0:
			return nil, w.Source.Errorf("the finalizer of %s needs a role, a playbook or vars", w.Kind)
		}
	}
	return entries, err
}

// SearchPath says where content is looked for.
type SearchPath struct {
	// Dir is what relative paths start from.
	Dir                string
	Roles, Collections []string
}

// Locate makes the paths of the entry's playbooks and roles absolute. A role in a collection keeps its name.
func (w *Watch) Locate(in SearchPath) error {
	for _, c := range w.contents() {
		if c.Playbook != "" {
			if c.Playbook = in.absolute(c.Playbook); !exists(c.Playbook) {
				return w.Source.Errorf("the playbook %s does not exist", c.Playbook)
			}
		} else if c.Role != "" {
			found, tried := in.FindRole(c.Role)
			if found == "" {
				return w.Source.Errorf("the role %s is in none of %s", c.Role, strings.Join(tried, ", "))
			}
			if !strings.HasSuffix(found, collectionRole(c.Role)) || collectionRole(c.Role) == "" {
				c.Role = found
			}
		}
	}
	return nil
}

// FindRole returns a role's directory, or else the places where it is not.
func (in SearchPath) FindRole(name string) (dir string, tried []string) {
	if filepath.IsAbs(name) {
		tried = []string{name}
	} else {
		for _, dir := range in.Collections {
			if role := collectionRole(name); role != "" {
				tried = append(tried, filepath.Join(strings.TrimSuffix(in.absolute(dir), "ansible_collections"), role))
			}
		}
		for _, dir := range in.Roles {
			tried = append(tried, filepath.Join(in.absolute(dir), name), filepath.Join(in.absolute(dir), "roles", name))
		}
	}
	if i := slices.IndexFunc(tried, exists); i >= 0 {
		return tried[i], nil
	}
	return "", tried
}

// collectionRole returns where a role named namespace.collection.role lies, or "" for another name.
func collectionRole(name string) string {
	if parts := strings.Split(name, "."); len(parts) == 3 && !strings.Contains(name, "/") {
		return filepath.Join("ansible_collections", parts[0], parts[1], "roles", parts[2])
	}
	return ""
}

func (in SearchPath) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(in.Dir, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
