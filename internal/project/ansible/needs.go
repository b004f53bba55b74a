package ansible

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/watches"
	"operon.dev/operon/internal/rbac/infer"
)

// Needs reads the tasks of all the project's roles and playbooks, and the templates that they apply.
func (k Plugin) Needs(_ context.Context, p *project.Project) (*infer.Result, error) {
	entries, err := ReadWatches(p.Path(watches.FileName))
	if err != nil {
		return nil, err
	}
	r := &reader{project: p, plurals: plugin.PluralsOf(p)}
	roles, _ := filepath.Glob(globOf(filepath.Join(p.Path("roles"), unknown)))
	playbooks := slices.DeleteFunc(filesUnder(p.Path("playbooks")), func(file string) bool { return !manifest.HasExtension(file) })
	search := SearchPath{Dir: p.Dir, Roles: []string{"roles"}, Collections: []string{"collections"}}
	for _, w := range entries {
		r.watching = r.watching || w.WatchesDependents()
		for _, c := range w.contents() {
			// In the image the project is the home directory.
			playbook, role := strings.TrimPrefix(c.Playbook, k.Runtime().Home()+"/"), strings.Replace(c.Role, k.Runtime().Home()+"/", p.Dir+"/", 1)
			if dir, _ := search.FindRole(role); playbook != "" && exists(search.absolute(playbook)) {
				playbooks = append(playbooks, search.absolute(playbook))
			} else if playbook == "" && role != "" && dir != "" {
				roles = append(roles, dir)
			} else if playbook+role != "" && !coveredAt(w.Source) {
				at := infer.Position{File: watches.FileName, Line: w.Source.Line}
				r.result.Unknown = append(r.result.Unknown, infer.Site{Position: at, Why: c.Playbook + c.Role + " is not in the project, so its tasks are not seen"})
			}
		}
	}
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(roles))) {
		if err := r.readRole(dir); err != nil {
			return nil, err
		}
	}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(playbooks))) {
		dir := filepath.Dir(file)
		if err := r.readTasks(file, dir, scope{"playbook_dir": {{Value: dir}}}); err != nil {
			return nil, err
		}
	}
	r.needBound()
	return &r.result, nil
}

func coveredAt(source manifest.Source) bool {
	text, _ := readText(source.File)
	return taskFile{lines: strings.Split(text, "\n")}.covers(max(source.Line, 1), max(source.Line, 1))
}

// reader collects a project's needs.
type reader struct {
	project *project.Project
	plurals plugin.Plurals
	// watching says that the operator watches what tasks create.
	watching bool
	result   infer.Result
	// roles are the kinds and names of the RBAC roles that tasks write, and bindings what they bind.
	roles    [][2]string
	bindings []binding
}

func (r *reader) name(file string) string {
	return filepath.ToSlash(strings.TrimPrefix(file, r.project.Dir+string(os.PathSeparator)))
}

func (r *reader) readRole(dir string) error {
	s := scope{"role_path": {{Value: dir}}}
	variables := slices.Concat(filesUnder(filepath.Join(dir, "defaults")), filesUnder(filepath.Join(dir, "vars")))
	for _, file := range variables {
		if manifest.HasExtension(file) {
			node, _, err := readYAML(file, r.name(file))
			if s = s.with(node); err != nil {
				return err
			}
		}
	}
	for _, file := range slices.Concat(variables, filesUnder(filepath.Join(dir, "templates"))) {
		if text, err := readText(file); err == nil {
			r.readLookups(r.name(file), text, s)
		}
	}
	for _, file := range slices.Concat(filesUnder(filepath.Join(dir, "tasks")), filesUnder(filepath.Join(dir, "handlers"))) {
		if manifest.HasExtension(file) {
			if err := r.readTasks(file, dir, s); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) readTasks(file, home string, s scope) error {
	list, text, err := readYAML(file, r.name(file))
	if err != nil {
		return err
	}
	dirs := []string{filepath.Join(home, "templates"), filepath.Join(home, "files"), home, filepath.Dir(file)}
	if list != nil && list.Kind == yaml.SequenceNode {
		taskFile{name: r.name(file), lines: strings.Split(text, "\n"), dirs: dirs, visits: map[*yaml.Node]int{}}.tasksIn(list, s, r.judge)
	}
	r.readLookups(r.name(file), text, s)
	return nil
}

var (
	clusterLookup = regexp.MustCompile(`\b(?:lookup|query|q)\(\s*\\?['"](?:[a-z_]+\.[a-z]+\.)?k8s\\?['"]((?:[^()]|\([^()]*\))*)\)`)
	keyword       = regexp.MustCompile(`(\w+)\s*=\s*(?:\\?['"]([^'"\\]*)\\?['"]|([^\s,]+))`)
)

// readLookups treats each lookup of the cluster as the k8s_info task that would do the same.
func (r *reader) readLookups(name, text string, s scope) {
	file := taskFile{lines: strings.Split(text, "\n")}
	for _, at := range clusterLookup.FindAllStringSubmatchIndex(text, -1) {
		arguments, line := &yaml.Node{Kind: yaml.MappingNode}, strings.Count(text[:at[0]], "\n")+1
		for _, pair := range keyword.FindAllStringSubmatch(text[at[2]:at[3]], -1) {
			if pair[3] != "" {
				pair[2] = "{{ " + pair[3] + " }}"
			}
			arguments.Content = append(arguments.Content, &yaml.Node{Value: strings.TrimPrefix(pair[1], "resource_")}, &yaml.Node{Value: pair[2]})
		}
		if field(arguments, "cluster_info") == nil && !strings.HasPrefix(strings.TrimSpace(file.lines[line-1]), "#") {
			r.judge(task{File: name, Line: line, module: "k8s_info", arguments: arguments, scope: s, covered: file.covers(line, line)})
		}
	}
}
