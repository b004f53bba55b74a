package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/home"
	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/image/gobuild"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/plugin"
)

// maxSampleLines is the most default values that a sample repeats. Each one stops following the chart's default.
const maxSampleLines = 100

type scaffolder struct {
	chart   reference
	useHTTP bool
}

// Scaffolder implements plugin.Plugin.
func (Plugin) Scaffolder(flags *pflag.FlagSet) plugin.Scaffolder {
	s := &scaffolder{}
	flags.StringVar(&s.chart.name, "helm-chart", "", "`chart`: a directory, an archive, a URL, REPO/NAME or oci://REFERENCE (default: Helm's starter chart)")
	flags.StringVar(&s.chart.repository, "helm-chart-repo", "", "`URL` of the repository that has --helm-chart")
	flags.StringVar(&s.chart.version, "helm-chart-version", "", "version or range of versions of --helm-chart (default: the latest)")
	flags.BoolVar(&s.useHTTP, "use-http", false, "reach a chart's registry by plain HTTP")
	return s
}

func (*scaffolder) Init() map[string][]byte { return nil }

var notInKind = regexp.MustCompile(`[^A-Za-z0-9]+`)

func (s *scaffolder) API(ctx context.Context, p *project.Project, r *project.Resource, h home.Home) (api plugin.API, err error) {
	c, err := s.load(ctx, r.Kind, h)
	if err != nil {
		return api, err
	}
	found, err := inspect(c)
	if err != nil {
		return api, fmt.Errorf("chart %s: %w", c.Name(), err)
	}
	if r.Group, r.Version = cmp.Or(r.Group, "charts"), cmp.Or(r.Version, "v1alpha1"); r.Kind == "" {
		for _, word := range strings.Fields(notInKind.ReplaceAllString(c.Name(), " ")) {
			r.Kind += strings.ToUpper(word[:1]) + word[1:]
		}
	}
	dir := path.Join(ChartsDir, c.Name())
	api.Files = map[string][]byte{}
	if p.Has(dir) {
		api.Notices = append(api.Notices, dir+" exists, and is used as it is")
	} else {
		for _, file := range c.Raw {
			api.Files[path.Join(dir, file.Name)] = file.Data
		}
	}
	if api.Spec, err = specSchema(c, found); err != nil {
		return api, fmt.Errorf("chart %s: %w", c.Name(), err)
	}
	api.Status, api.Columns, api.Watch = statusSchema(), columns, "chart: "+dir+"\n"
	if r.API.Namespaced {
		allow := AllowedBy(found, kindsOf(c).clusterScoped)
		if api.Watch += allow.yaml(); readsAllSecrets(allow) {
			api.Notices = append(api.Notices, "the chart looks up Secrets in all namespaces: narrow allow.lookups in watches.yaml unless all who may edit a "+r.Kind+" may read them")
		}
	} else {
		api.Watch += "releaseNamespace: default\n"
	}
	sample, err := yaml.Marshal(c.Values)
	if lines := strings.Count(string(sample), "\n"); len(c.Values) > 0 && lines <= maxSampleLines {
		api.Sample = "# The chart's defaults. What is left out here follows " + dir + "/values.yaml.\n" + string(sample)
	}
	return api, err
}

func (a *Allow) yaml() string {
	text := "# What a resource may have the operator make and look up outside its own namespace.\nallow:\n"
	for i, list := range [][]Reach{a.Objects, a.Lookups} {
		if text += "  " + []string{"objects", "lookups"}[i] + ":"; list == nil {
			text += " []"
		}
		for _, r := range list {
			text += "\n  - " + r.String()
		}
		text += "\n"
	}
	return text
}

func (s *scaffolder) load(ctx context.Context, kind string, h home.Home) (*chart.Chart, error) {
	switch {
	case s.chart.name != "":
		f := fetcher{image.NewClient(image.Options{Home: h, UseHTTP: s.useHTTP})}
		return f.chart(ctx, s.chart, 0)
	case s.chart.repository+s.chart.version != "":
		return nil, errors.New("--helm-chart-repo and --helm-chart-version need --helm-chart")
	case kind == "" || notInKind.MatchString(kind):
		return nil, errors.New("name a chart with --helm-chart, or a kind to start one for, such as --kind Memcached")
	}
	return starter(ctx, strings.ToLower(kind), h)
}

// starter returns the chart that `helm create` makes.
func starter(ctx context.Context, name string, h home.Home) (*chart.Chart, error) {
	program, err := gobuild.HostRuntime(ctx, h)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "operon-chart-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if out, err := exec.CommandContext(ctx, program, Plugin{}.Runtime().Command(), "create", name, dir).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("start a chart: %w\n%s", err, out)
	}
	return loader.Load(filepath.Join(dir, name))
}

// withFiles returns a chart that has more files.
func withFiles(c *chart.Chart, more []*archive.BufferedFile) (*chart.Chart, error) {
	for _, file := range c.Raw {
		more = append(more, &archive.BufferedFile{Name: file.Name, Data: file.Data})
	}
	return loader.LoadFiles(more)
}

var columns = []apiextensionsv1.CustomResourceColumnDefinition{
	{Name: "Ready", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].status`},
	{Name: "Reason", Type: "string", JSONPath: `.status.conditions[?(@.type=="Ready")].reason`},
	{Name: "Revision", Type: "integer", JSONPath: ".status.deployedRelease.revision"},
	{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
}

func statusSchema() *props {
	text := func(description string) props { return props{Type: "string", Description: description} }
	return &props{Type: "object", Description: "What the operator has observed.", XPreserveUnknownFields: new(true), Properties: map[string]props{
		"observedGeneration": {Type: "integer", Description: "The generation of the spec that the conditions are about."},
		"deployedRelease": {Type: "object", Description: "The Helm release.", Properties: map[string]props{
			"name": text("Its name."), "manifest": text("Its objects, without the data of Secrets."),
			"revision": {Type: "integer", Description: "The revision that is deployed."},
		}},
		"conditions": {Type: "array", Description: "Initialized, Deployed and Ready, and ReleaseFailed or Irreconcilable while there is a fault.",
			Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &props{Type: "object", XPreserveUnknownFields: new(true), Properties: map[string]props{
				"type": text("What the condition is about."), "status": text("True or False."), "reason": text("Why, in one word."),
				"message": text("Why, for people."), "lastTransitionTime": text("When the status last changed."),
			}}}},
	}}
}
