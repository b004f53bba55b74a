package generate

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/controller-tools/pkg/crd"
	"sigs.k8s.io/controller-tools/pkg/deepcopy"
	"sigs.k8s.io/controller-tools/pkg/genall"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"
	"sigs.k8s.io/controller-tools/pkg/rbac"
	"sigs.k8s.io/controller-tools/pkg/webhook"

	"operon.dev/operon/internal/gomod"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/source"
)

// generators has controller-gen's generators under their names on its command line.
var generators = map[string]genall.Generator{
	"object":  deepcopy.Generator{},
	"crd":     crd.Generator{},
	"rbac":    rbac.Generator{},
	"webhook": webhook.Generator{},
}

// job is one generator with its options. The exported fields go into the fingerprint.
type job struct {
	Name      string
	Generator genall.Generator
	// Dir is where relative paths start.
	Dir      string
	Patterns []string
	Output   genall.OutputArtifacts
	// notice starts each file.
	notice string
}

// plan returns the jobs that the project's Makefile gives controller-gen or, if it gives none, the usual ones.
func plan(p *project.Project, dir string) (jobs []job, warnings []string, err error) {
	if jobs, warnings, err = makefileJobs(dir); err != nil || len(jobs) > 0 {
		return jobs, warnings, err
	}
	args := []string{"object", "crd", "rbac:roleName=manager-role", "webhook", "paths=./...", "output:crd:dir=" + project.CRDDir}
	if p.Has(project.BoilerplateFile) {
		args[0] += ":headerFile=" + project.BoilerplateFile
	}
	if options, _ := p.Plugins[project.PluginScaffold]["crdOptions"].(string); options != "" {
		args[1] += ":" + options
	}
	if jobs, _, err = parseJobs(dir, args); err != nil {
		return nil, nil, fmt.Errorf("%s: crdOptions: %w", project.FileName, err)
	}
	return jobs, warnings, nil
}

// OutputDir returns where the generator "crd" or "webhook" writes in a project, relative to it.
// It is empty if the project's Makefile does not run that generator.
func OutputDir(p *project.Project, generator string) (string, error) {
	jobs, _, err := plan(p, p.Dir)
	if jobs = jobsNamed(jobs, generator); len(jobs) == 0 {
		return "", err
	}
	dir, err := filepath.Rel(p.Dir, gomod.Resolve(jobs[0].Dir, string(jobs[0].Output.Config)))
	return filepath.ToSlash(dir), err
}

// optionRegistry knows the arguments of controller-gen, which have the syntax of markers.
var optionRegistry = sync.OnceValue(func() *markers.Registry {
	registry := &markers.Registry{}
	define := func(name string, value any) {
		_ = registry.Register(markers.Must(markers.MakeDefinition(name, markers.DescribesPackage, value)))
	}
	define("paths", genall.InputPaths(nil))
	for rule, value := range map[string]any{
		"artifacts": genall.OutputArtifacts{}, "dir": genall.OutputToDirectory(""), "none": genall.OutputToNothing, "stdout": genall.OutputToStdout,
	} {
		define("output:"+rule, value)
		for name := range generators {
			define("output:"+name+":"+rule, value)
		}
	}
	for name, generator := range generators {
		define(name, generator)
	}
	return registry
})

var (
	// retiredOption matches options for v1beta1 CRDs that are still in older Makefiles, and that v1 CRDs imply.
	retiredOption = regexp.MustCompile(`\b(trivialVersions=\w+|preserveUnknownFields=false),?`)
	// otherGenerator matches the arguments of the generators that Operon does not have.
	otherGenerator = regexp.MustCompile(`^(output:)?(applyconfiguration|schemapatch)\b`)
)

// parseJobs reads the arguments of one call of controller-gen, and returns those that it cannot honour as skipped.
func parseJobs(dir string, args []string) (jobs []job, skipped []string, err error) {
	var patterns []string
	outputs := map[string]genall.OutputRule{}
	for _, arg := range args {
		if otherGenerator.MatchString(arg) {
			skipped = append(skipped, arg)
			continue
		}
		option := "+" + strings.TrimRight(retiredOption.ReplaceAllString(strings.TrimPrefix(arg, "+"), ""), ":,")
		definition := optionRegistry().Lookup(option, markers.DescribesPackage)
		if definition == nil {
			return nil, nil, fmt.Errorf("unknown controller-gen option %q", arg)
		}
		value, err := definition.Parse(option)
		if err != nil {
			return nil, nil, fmt.Errorf("controller-gen option %q: %w", arg, err)
		}
		switch value := value.(type) {
		case genall.InputPaths:
			patterns = append(patterns, value...)
		case genall.Generator:
			jobs = append(jobs, job{Name: definition.Name, Generator: value, Dir: dir})
		case genall.OutputRule:
			outputs[definition.Name[:strings.LastIndex(definition.Name, ":")]] = value
		}
	}
	if len(patterns) == 0 {
		patterns = []string{"."}
	}
	var writing []job
	for _, job := range jobs {
		job.Patterns = patterns
		switch rule := cmp.Or(outputs["output:"+job.Name], outputs["output"]).(type) {
		case nil:
			job.Output.Config = genall.OutputToDirectory("config/" + job.Name)
		case genall.OutputArtifacts:
			job.Output = rule
		case genall.OutputToDirectory:
			job.Output = genall.OutputArtifacts{Config: rule, Code: rule}
		default:
			skipped = append(skipped, job.Name+", whose output goes to no file")
			continue
		}
		writing = append(writing, job)
	}
	return writing, skipped, nil
}

func jobsNamed(jobs []job, names ...string) []job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return !slices.Contains(names, j.Name) })
}

// packages returns the job's packages in which one of the words occurs, and its patterns for other modules.
func (j job) packages(tree *source.Tree, words ...string) (local []*source.Package, foreign []string) {
	for _, pattern := range j.Patterns {
		matched := tree.Match(j.Dir, pattern)
		switch {
		case len(matched) > 0:
		case !source.IsDirPattern(pattern):
			foreign = append(foreign, pattern)
		case strings.Contains(pattern, "vendor/"):
			_, importPath, _ := strings.Cut(pattern, "vendor/")
			foreign = append(foreign, importPath)
		}
		for _, pkg := range matched {
			if pkg.Mentions(words...) && !slices.Contains(local, pkg) {
				local = append(local, pkg)
			}
		}
	}
	return local, foreign
}

// header returns the text that the job puts on top of its files.
func (j job) header() ([]byte, error) {
	file := reflect.ValueOf(j.Generator).FieldByName("HeaderFile").String()
	if file == "" {
		return nil, nil
	}
	data, err := os.ReadFile(gomod.Resolve(j.Dir, file))
	if err != nil {
		return nil, fmt.Errorf("read the headerFile of %s: %w", j.Name, err)
	}
	return manifest.Text(data)
}

// OpenForRead gives the generator its header, the only file that it asks for.
func (j job) OpenForRead(string) (io.ReadCloser, error) {
	header, err := j.header()
	return io.NopCloser(bytes.NewReader(header)), err
}

// output is what a stage made.
type output struct {
	// files is keyed by absolute path.
	files    map[string][]byte
	warnings []string
}

// run runs the job's generator and keeps its files in memory.
func (j job) run(context genall.GenerationContext, into *output) error {
	context.InputRule, context.OutputRule = j, memoryRule{j, into.files}
	return j.Generator.Generate(&context)
}

type memoryRule struct {
	job   job
	files map[string][]byte
}

func (r memoryRule) Open(pkg *loader.Package, name string) (io.WriteCloser, error) {
	dir := string(r.job.Output.Config)
	if pkg != nil {
		dir = cmp.Or(string(r.job.Output.Code), filepath.Dir(pkg.GoFiles[0]))
	}
	file := &memoryFile{path: filepath.Join(gomod.Resolve(r.job.Dir, dir), name), files: r.files}
	file.WriteString(r.job.notice)
	return file, nil
}

type memoryFile struct {
	bytes.Buffer
	path  string
	files map[string][]byte
}

func (f *memoryFile) Close() error {
	f.files[f.path] = f.Bytes()
	return nil
}
