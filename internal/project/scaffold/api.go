package scaffold

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/kustomization"
)

// APIOptions describes a kind to add.
type APIOptions struct {
	KindOptions
	// Resource says whether to define the kind. If it is nil, all are defined but those that exist
	// already: in the project, in Kubernetes or in another module.
	Resource   *bool
	Controller bool
	Namespaced bool
}

// CreateAPI adds a kind, a controller for it, or both.
func CreateAPI(ctx context.Context, p *project.Project, o APIOptions) (Result, error) {
	d, err := start(p, o.KindOptions)
	if err != nil {
		return Result{}, err
	}
	r := d.known(o.KindOptions)
	_, foreign := o.foreign()
	define := !foreign && (r == nil || r.API != nil && (o.Force || r.Controller || !o.Controller))
	if o.Resource != nil {
		define = *o.Resource
	}
	switch {
	case define && o.ExternalPath != "":
		return Result{}, errors.New("a kind from --external-api-path is defined there: add --resource=false")
	case r != nil && !o.Force && (define && r.API != nil || o.Controller && r.Controller):
		return Result{}, fmt.Errorf("%s lists %s %s already: add --force to bring back missing files, or --resource=false for a controller alone", project.FileName, o.Kind, o.Version)
	case define:
		r, err = d.defineKind(r, o)
	case r == nil:
		r, err = d.adoptKind(ctx, o.KindOptions, o.Namespaced)
	}
	if err != nil {
		return Result{}, err
	}
	if o.Controller {
		d.addController(r)
	}
	d.registerScheme(*r)
	return d.commit()
}

func start(p *project.Project, o KindOptions) (*draft, error) {
	if language := p.Language(); language != "go" {
		return nil, fmt.Errorf("%s is a %s project, and only Go projects can have this", p.Dir, language)
	}
	return newDraft(p), o.validate()
}

// defineKind writes a kind's types and sample.
func (d *draft) defineKind(r *project.Resource, o APIOptions) (*project.Resource, error) {
	if r == nil || r.API == nil {
		entry := project.Resource{Group: o.Group, Domain: d.Domain, Version: o.Version, Kind: o.Kind, Plural: o.Plural}
		entry.API = &project.API{CRDVersion: "v1", Namespaced: o.Namespaced}
		if err := d.fitAmongOthers(&entry); err != nil {
			return nil, err
		}
		entry.Path = path.Join(d.Repo, d.apiDir(entry))
		if r == nil || r.Core || r.External {
			r = d.add(entry)
		} else {
			r.API, r.Path, r.Plural = entry.API, entry.Path, entry.Plural
		}
	}
	dir, versions := d.apiDir(*r), d.versions(*r)
	data := struct {
		kind
		Namespaced, Storage bool
		// GroupVersionVar is empty where the package has controller-runtime's scheme builder.
		GroupVersionVar string
	}{Resource: *r, Namespaced: r.API.Namespaced, Storage: versions[0].Version == r.Version}

	if file, _ := d.search(dir, `\bAddToScheme\s*=`); file == "" {
		d.create(path.Join(dir, "groupversion_info.go"), "api/groupversion_info.go", data)
	}
	if file, _ := d.search(dir, `scheme\.Builder\b`); file == "" {
		data.GroupVersionVar = "GroupVersion"
		if _, groups := d.search(dir, `(\w+)\s*=\s*schema\.GroupVersion\{`); groups != nil {
			data.GroupVersionVar = groups[1]
		}
	}
	if file, _ := d.search(dir, `(?m)^type `+r.Kind+`(List|Spec|Status)? `); file != "" && file != data.file(dir, "types") {
		return nil, fmt.Errorf("%s declares a type that the kind %s needs the name of: choose another kind, or rename the type", file, r.Kind)
	}
	d.create(data.file(dir, "types"), "api/types.go", data)
	if !data.Storage {
		d.markStorageVersion(versions)
		if !slices.ContainsFunc(versions, converts) {
			d.noticef("if the versions of %s come to differ, add `operon create webhook --conversion`", r.Kind)
		} else {
			d.addSpokes(&d.Resources[slices.IndexFunc(d.Resources, func(hub project.Resource) bool {
				return converts(hub) && hub.APIGroup() == r.APIGroup() && hub.Kind == r.Kind
			})], []string{r.Version})
		}
	}

	sample := strings.TrimPrefix(fmt.Sprintf("%s_%s_%s.yaml", r.Group, r.Version, strings.ToLower(r.Kind)), "_")
	d.create(path.Join(config.SamplesDir, sample), "api/sample.yaml", data)
	if d.Has(path.Join(config.SamplesDir, kustomization.FileName)) {
		d.list(config.SamplesDir, "resources", sample)
	}
	d.listGenerated("crd", fmt.Sprintf("%s_%s.yaml", r.APIGroup(), r.ResourceName()))
	return r, nil
}

func converts(r project.Resource) bool { return r.Webhooks != nil && r.Webhooks.Conversion }

// fitAmongOthers checks a new kind against the project's, and turns to a directory for each group at the second group.
func (d *draft) fitAmongOthers(r *project.Resource) error {
	if !strings.Contains(r.APIGroup(), ".") {
		return fmt.Errorf("the API group %q needs a dot: give --group, or set a domain in %s", r.APIGroup(), project.FileName)
	}
	for _, other := range d.Resources {
		switch {
		case other.API == nil:
		case other.APIGroup() != r.APIGroup():
			d.MultiGroup = true
		case other.Kind == r.Kind && (other.API.Namespaced != r.API.Namespaced || r.Plural != "" && r.Plural != other.ResourceName()):
			return fmt.Errorf("all versions of %s share a scope and a plural: give --namespaced=%t --plural %s", r.Kind, other.API.Namespaced, other.ResourceName())
		case other.Kind == r.Kind:
			r.Plural = other.Plural
		case other.ResourceName() == r.ResourceName() || strings.EqualFold(other.Kind, r.Kind):
			return fmt.Errorf("%s and %s would have the same name in the cluster: choose another kind or --plural", other.Kind, r.Kind)
		}
	}
	return nil
}

// markStorageVersion keeps objects stored in the first version, unless one is marked. A CRD with several must name one.
func (d *draft) markStorageVersion(versions []project.Resource) {
	// The comments between the previous declaration and the kind's.
	declaration := `(?m)^((?:\s*//.*\n|\s*\n)*)()type ` + versions[0].Kind + ` struct`
	for _, version := range versions {
		if _, groups := d.search(d.apiDir(version), declaration); groups != nil && strings.Contains(groups[1], "+kubebuilder:storageversion") {
			return
		}
	}
	if file, _ := d.search(d.apiDir(versions[0]), declaration); file != "" {
		d.editGo(file, func(f *goFile) {
			f.insert(regexp.MustCompile(`(?m)^()type `+versions[0].Kind+` struct`), "// +kubebuilder:storageversion")
		})
	}
}

// registerScheme adds a kind to the operator's scheme and to those of the test suites.
func (d *draft) registerScheme(r project.Resource) {
	d.editGo(d.MainFile(), func(f *goFile) { f.addScheme(kind{Resource: r}, "scheme") })
	dirs := []string{d.controllerRoot()}
	for _, other := range d.Resources {
		dirs = append(dirs, path.Join(d.controllerRoot(), other.Group))
	}
	for _, dir := range dirs {
		if suite := path.Join(dir, "suite_test.go"); markerPattern("scheme").Match(d.read(suite)) {
			d.editGo(suite, func(f *goFile) { f.addScheme(kind{Resource: r}, "scheme.Scheme") })
		}
	}
}

func (d *draft) controllerRoot() string {
	if d.legacyLayout() {
		return "controllers"
	}
	return "internal/controller"
}

func (d *draft) addController(r *project.Resource) {
	for _, other := range d.versions(*r) {
		if other.Controller && other.Version != r.Version {
			d.noticef("%s keeps its controller for %s, which sees the objects of every version", r.Kind, other.Version)
			return
		}
	}
	r.Controller = true
	dir := d.groupDir(d.controllerRoot(), *r)
	data := struct {
		kind
		Markers, HasConditions, Namespaced bool
		// ControllerName is set where the kind alone may not be unique.
		ControllerName, Root string
	}{kind: kind{*r, d.packageName(dir)}, Markers: !d.InfersRBAC(), Root: path.Join(slices.Repeat([]string{".."}, strings.Count(dir, "/")+1)...)}
	if r.API != nil {
		file, _ := d.search(d.apiDir(*r), `(?s)type `+r.Kind+`Status struct \{[^}]*Conditions\s+\[\]metav1\.Condition`)
		data.HasConditions, data.Namespaced = file != "", r.API.Namespaced
	}
	if d.MultiGroup {
		data.ControllerName = identifier(r.Group) + "_" + strings.ToLower(r.Kind)
	}
	if file, _ := d.search(dir, `type `+r.Kind+`Reconciler `); file != "" && !strings.Contains(string(d.read(file)), `"`+r.Path+`"`) {
		d.fail(fmt.Errorf("%s has a %sReconciler for another API group: run `operon edit --multigroup` to give each group a directory", file, r.Kind))
	}
	d.create(data.file(dir, "controller"), "api/controller.go", data)
	// Other scaffolds have test suites of their own make.
	if d.Native() {
		d.create(data.file(dir, "controller_test"), "api/controller_test.go", data)
		d.ensure(path.Join(dir, "suite_test.go"), "api/suite_test.go", data)
		for _, other := range d.Resources {
			d.registerScheme(other)
		}
	}

	name := data.Package
	if dir != d.controllerRoot() {
		name = identifier(r.Group, "controller")
	}
	d.editGo(d.MainFile(), func(f *goFile) {
		reconciler := fmt.Sprintf("%s.%sReconciler{", f.use(name, path.Join(d.Repo, dir)), r.Kind)
		call := "(&" + reconciler + "\nClient: mgr.GetClient(),\nScheme: mgr.GetScheme(),\n}).SetupWithManager(mgr)"
		f.add("builder", "&"+reconciler, f.orExit(call, "Cannot set up the "+r.Kind+" controller"))
	})
}

// SetMultiGroup says whether kinds added from now on get a directory for each group. It moves no file.
func SetMultiGroup(p *project.Project, on bool) (Result, error) {
	p.MultiGroup = on
	return newDraft(p).commit()
}
