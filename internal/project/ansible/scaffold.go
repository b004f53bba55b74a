package ansible

import (
	"context"
	"embed"
	"io/fs"
	"path"
	"strings"

	"github.com/spf13/pflag"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
)

//go:embed templates
var templates embed.FS

type scaffolder struct{ role, playbook bool }

// Scaffolder adds --generate-role and --generate-playbook.
func (Plugin) Scaffolder(flags *pflag.FlagSet) plugin.Scaffolder {
	var s scaffolder
	flags.BoolVar(&s.role, "generate-role", false, "Ansible: write a role for the kind, as is done if no playbook is asked for")
	flags.BoolVar(&s.playbook, "generate-playbook", false, "Ansible: write a playbook for the kind")
	return &s
}

func (*scaffolder) Init() map[string][]byte {
	return map[string][]byte{requirementsFile: template(requirementsFile, "")}
}

func (s *scaffolder) API(_ context.Context, p *project.Project, r *project.Resource, _ home.Home) (plugin.API, error) {
	name := strings.ToLower(r.Kind)
	api := plugin.API{Files: map[string][]byte{}, Watch: "role: " + name + "\n", Sample: "greeting: Hello\n", Columns: []apiextensionsv1.CustomResourceColumnDefinition{
		{Name: "Successful", Type: "string", JSONPath: `.status.conditions[?(@.type=="Successful")].status`},
		{Name: "Failure", Type: "string", JSONPath: `.status.conditions[?(@.type=="Failure")].message`, Priority: 1},
		{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
	}}
	role, play := path.Join("roles", name), "playbook.yml"
	switch {
	case s.playbook && !s.role:
	case p.Has(role):
		play, api.Sample = "playbook_with_role.yml", ""
		api.Notices = append(api.Notices, role+" exists, and is used as it is: put its variables in the sample's spec")
	default:
		play = "playbook_with_role.yml"
		files, _ := fs.Glob(templates, "templates/role/*/*")
		for _, file := range files {
			file = strings.TrimPrefix(file, "templates/role/")
			api.Files[path.Join(role, file)] = template("role/"+file, name)
		}
	}
	if s.playbook {
		file := path.Join("playbooks", name+".yml")
		api.Files[file], api.Watch = template(play, name), "playbook: "+file+"\n"
	}
	api.Watch += "snakeCaseParameters: false\n"
	if !r.API.Namespaced {
		for file, text := range api.Files {
			api.Files[file] = []byte(strings.ReplaceAll(string(text), `"{{ ansible_operator_meta.namespace }}"`, "default"))
		}
	}
	return api, nil
}

// template fills in a file by plain replacement, since its braces are Ansible's.
func template(file, name string) []byte {
	text, _ := templates.ReadFile("templates/" + file)
	return []byte(strings.ReplaceAll(string(text), "NAME", name))
}
