package scaffold

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/config"
	"operon.dev/operon/internal/project/plugin"
	"operon.dev/operon/internal/project/watches"
)

// PluginOptions describe a Helm or Ansible project, or a kind to add to one.
type PluginOptions struct {
	Runtime    plugin.Runtime
	Scaffolder plugin.Scaffolder
	// API is nil for a project that starts with no kind.
	API  *APIOptions
	Home home.Home
}

// InitPlugin is Init for a project without Go code.
func InitPlugin(ctx context.Context, dir string, options InitOptions, o PluginOptions) (*project.Project, Result, error) {
	d, err := newProject(dir, o.Runtime.Layout())
	if err != nil {
		return nil, Result{}, err
	}
	if err := options.completeNames(d.Dir); err != nil {
		return nil, Result{}, err
	}
	d.Domain, d.Name = options.Domain, options.Name
	data := initData{InitOptions: options, Scoped: true, Runtime: &o.Runtime}
	d.createAll("init", data, "cmd/main.go")
	d.createAll("plugin", data)
	d.list(path.Dir(plugin.ExtraRoleFile), "resources", path.Base(plugin.ExtraRoleFile))
	d.addFiles(o.Scaffolder.Init())
	if o.API != nil && d.err == nil {
		d.fail(d.addPluginAPI(ctx, o))
	}
	result, err := d.commit()
	return d.Project, result, err
}

// CreatePluginAPI is CreateAPI for a project without Go code.
func CreatePluginAPI(ctx context.Context, p *project.Project, o PluginOptions) (Result, error) {
	d := newDraft(p)
	d.fail(d.addPluginAPI(ctx, o))
	return d.commit()
}

func (d *draft) addFiles(files map[string][]byte) {
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if !d.exists(file) {
			d.files[file] = append([]byte{}, files[file]...)
		} else if !bytes.Equal(d.read(file), files[file]) {
			d.noticef("%s exists, and is kept as it is", file)
		}
	}
}

func (d *draft) addPluginAPI(ctx context.Context, o PluginOptions) error {
	k := o.API.KindOptions
	r := project.Resource{
		Group: k.Group, Domain: d.Domain, Version: k.Version, Kind: k.Kind, Plural: k.Plural,
		API: &project.API{CRDVersion: "v1", Namespaced: o.API.Namespaced},
	}
	api, err := o.Scaffolder.API(ctx, d.Project, &r, o.Home)
	if err != nil {
		return err
	}
	k.Group, k.Version, k.Kind = r.Group, r.Version, r.Kind
	if err := cmp.Or(k.validate(), d.fitAmongOthers(&r)); err != nil {
		return err
	}
	crd := fmt.Sprintf("%s_%s.yaml", r.APIGroup(), r.ResourceName())
	switch known := d.known(k); {
	case known != nil && !k.Force:
		return fmt.Errorf("%s lists %s %s already: add --force to bring back missing files", project.FileName, r.Kind, r.Version)
	case known == nil && len(d.versions(r)) > 0:
		return fmt.Errorf("%s has a version already, whose watch sees the objects of every version: add %s to %s", r.Kind, r.Version, path.Join(project.CRDDir, crd))
	case known == nil:
		d.add(r)
	}
	definition, err := definitionOf(r, api)
	if err != nil {
		return err
	}
	sample := strings.TrimPrefix(fmt.Sprintf("%s_%s_%s.yaml", r.Group, r.Version, strings.ToLower(r.Kind)), "_")
	spec := " {}\n"
	if api.Sample != "" {
		spec = "\n" + indent(api.Sample)
	}
	d.addFiles(api.Files)
	d.addFiles(map[string][]byte{
		path.Join(project.CRDDir, crd): definition,
		path.Join(config.SamplesDir, sample): fmt.Appendf(nil, "apiVersion: %s/%s\n%smetadata:\n  name: %s-sample\nspec:%s",
			r.APIGroup(), r.Version, field("kind", r.Kind), strings.ToLower(r.Kind), spec),
	})
	d.list(path.Dir(project.CRDDir), "resources", path.Join(path.Base(project.CRDDir), crd))
	if d.Has(path.Join(config.SamplesDir, "kustomization.yaml")) {
		d.list(config.SamplesDir, "resources", sample)
	}
	if d.notices = append(d.notices, api.Notices...); !d.InfersRBAC() {
		d.noticef("config/rbac/role.yaml is yours to keep: `operon check` shows what %s needs in it", r.Kind)
	}
	return d.addWatch(r, api.Watch)
}

var (
	watchMarker = regexp.MustCompile(`(?m)^#\s*\+kubebuilder:scaffold:watch`)
	emptyList   = regexp.MustCompile(`(?m)^\[\][ \t\r]*$\n?`)
)

func (d *draft) addWatch(r project.Resource, fields string) error {
	text, err := manifest.Text(d.read(watches.FileName))
	if err != nil {
		return err
	}
	entries, err := watches.Parse[watches.Watch](watches.FileName, text)
	if err != nil || slices.ContainsFunc(entries, func(w watches.Watch) bool { return w.Group == r.APIGroup() && w.Kind == r.Kind }) {
		return err
	}
	if text = emptyList.ReplaceAll(text, nil); len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	at := len(text)
	if marker := watchMarker.FindIndex(text); marker != nil {
		at = marker[0]
	}
	entry := "- " + field("group", r.APIGroup()) + indent(field("version", r.Version)+field("kind", r.Kind)+fields)
	text = slices.Insert(text, at, []byte(entry)...)
	if _, err := watches.Parse[watches.Watch](watches.FileName, text); err != nil {
		return fmt.Errorf("cannot add an entry to %s; write it as a list whose lines start with a dash: %w", watches.FileName, err)
	}
	d.files[watches.FileName] = text
	return nil
}

func field(key, value string) string {
	data, _ := yaml.Marshal(map[string]string{key: value}) // Text always can be.
	return string(data)
}

func indent(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.TrimRight("  "+line, " \n") + "\n")
	}
	return out.String()
}

func definitionOf(r project.Resource, api plugin.API) ([]byte, error) {
	open := func(description string) *apiextensionsv1.JSONSchemaProps {
		return &apiextensionsv1.JSONSchemaProps{Type: "object", Description: description, XPreserveUnknownFields: new(true)}
	}
	scope := apiextensionsv1.ClusterScoped
	if r.API.Namespaced {
		scope = apiextensionsv1.NamespaceScoped
	}
	object, err := manifest.From(&apiextensionsv1.CustomResourceDefinition{
		APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition",
		Name: r.ResourceName() + "." + r.APIGroup(),
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: r.APIGroup(), Scope: scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: r.Kind, ListKind: r.Kind + "List", Plural: r.ResourceName(), Singular: strings.ToLower(r.Kind)},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: r.Version, Served: true, Storage: true, AdditionalPrinterColumns: api.Columns,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{
					Type: "object", Description: r.Kind + " is one installation that the operator keeps as its spec says.",
					Properties: map[string]apiextensionsv1.JSONSchemaProps{
						"apiVersion": {Type: "string"}, "kind": {Type: "string"}, "metadata": {Type: "object"},
						"spec":   *cmp.Or(api.Spec, open("What is wanted.")),
						"status": *cmp.Or(api.Status, open("What the operator has observed.")),
					},
				}},
			}},
		},
	})
	if err != nil {
		return nil, err
	}
	return manifest.Marshal(object)
}
