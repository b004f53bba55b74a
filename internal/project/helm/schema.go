package helm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"operon.dev/operon/internal/project/helm/survey"
)

type props = apiextensionsv1.JSONSchemaProps

// maxSchemaDepth is where a schema that refers to itself is cut off. Anything is taken below it.
const maxSchemaDepth = 12

// specSchema describes a chart's values. Helm fills in the defaults and enforces the chart's own schema, so this one
// has no defaults, requires nothing and prunes nothing. Null, with which a user removes a default, is valid everywhere.
func specSchema(c *chart.Chart, s *survey.Survey) (*props, error) {
	b := &schemaBuilder{loose: s.Loose, comments: map[string]string{}, declared: map[string]declaration{}}
	if err := b.read(c, ""); err != nil {
		return nil, err
	}
	spec := b.build("", survey.Defaults(c), declaration{}, 0)
	spec.Description = strings.TrimSpace("The values of the Helm chart " + c.Name() + ". " + c.Metadata.Description)
	return &spec, nil
}

type schemaBuilder struct {
	// All three are keyed by the paths of values.
	loose    map[string]bool
	comments map[string]string
	declared map[string]declaration
}

func (b *schemaBuilder) read(c *chart.Chart, path string) error {
	for key, sub := range survey.Subcharts(c) {
		b.comments[child(path, key)] = "The values of the subchart " + sub.Name() + "."
		if err := b.read(sub, child(path, key)); err != nil {
			return fmt.Errorf("subchart %s: %w", sub.Name(), err)
		}
	}
	for _, file := range c.Raw {
		if file.Name == "values.yaml" {
			readComments(file.Data, path, b.comments)
		}
	}
	if len(c.Schema) > 0 {
		var root map[string]any
		if err := json.Unmarshal(c.Schema, &root); err != nil {
			return fmt.Errorf("values.schema.json: %w", err)
		}
		b.declared[path] = declaration{fields: root, root: root}
	}
	return nil
}

func child(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func (b *schemaBuilder) build(path string, fallback any, d declaration, depth int) props {
	if own, ok := b.declared[path]; ok {
		d = own
	}
	d = d.resolved(0)
	types := d.types(0)
	if types == nil && !b.loose[path] {
		types = typesOf(path[strings.LastIndex(path, ".")+1:], fallback)
	}
	if depth == 0 {
		types = []string{"object"}
	}
	p := props{Nullable: true, Description: b.describe(path, fallback, d)}
	switch {
	case slices.Equal(types, []string{"integer", "string"}):
		p.XIntOrString = true
	case slices.Equal(types, []string{"integer", "number"}):
		p.Type = "number"
	case len(types) == 1:
		p.Type = types[0]
		d.constrain(&p)
	default:
		p.XPreserveUnknownFields = new(true)
	}
	if p.Type == "array" {
		items := props{Nullable: true, XPreserveUnknownFields: new(true)}
		if declared := d.field("items"); declared.fields != nil && depth < maxSchemaDepth {
			items = b.build(path+"[]", nil, declared, depth+1)
		}
		p.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: &items}
	}
	if p.Type != "object" && p.XPreserveUnknownFields == nil {
		return p
	}
	p.XPreserveUnknownFields = new(true)
	defaults, _ := fallback.(map[string]any)
	declared := d.field("properties")
	keys := slices.Collect(maps.Keys(defaults))
	if depth < maxSchemaDepth {
		keys = slices.AppendSeq(keys, maps.Keys(declared.fields))
	}
	for _, key := range keys {
		if p.Properties == nil {
			p.Properties = map[string]props{}
		}
		if _, done := p.Properties[key]; !done {
			p.Properties[key] = b.build(child(path, key), defaults[key], declared.field(key), depth+1)
		}
	}
	return p
}

func (b *schemaBuilder) describe(path string, fallback any, d declaration) string {
	declared, _ := d.fields["description"].(string)
	title, _ := d.fields["title"].(string)
	return cmp.Or(strings.TrimSpace(declared), b.comments[path], title, "The chart's value "+path+".") + defaultNote(path, fallback)
}

var sensitiveKey = regexp.MustCompile(`(?i)(password|secret|token|key)$`)

func defaultNote(path string, fallback any) string {
	const longest = 60
	switch fallback.(type) {
	case nil, map[string]any, []any:
		return ""
	}
	// A CRD is for all to read.
	if data, err := json.Marshal(fallback); err == nil && len(data) <= longest && fallback != "" && !sensitiveKey.MatchString(path) {
		return " (default: " + string(data) + ")"
	}
	return ""
}

// A default shows only one of the types that a value may have. These are the keys of which Kubernetes takes several.
var (
	anyScalarKey   = regexp.MustCompile(`(^|[a-z_-])(Tag|Version|Memory|Storage|Size|Value)$|^(tag|version|cpu|memory|storage|ephemeral-storage|size|value)$|(?i:cpu)$`)
	intOrStringKey = regexp.MustCompile(`(?i)(port|available|surge|timeout|interval|period|duration|ttl|retention|password|user|group|id|mode|level)$`)
	countKey       = regexp.MustCompile(`(?i)(replicas|count|seconds|threshold|limit|percentage|retries)$`)
	listKey        = regexp.MustCompile(`(?i)(tolerations|env|envs|envfrom|vars|volumes|mounts|containers|args|secrets|constraints|aliases|ports|hosts|rules|objects|manifests|sidecars|relabelings|ranges|ips)$`)
	mapKey         = regexp.MustCompile(`(?i)(annotations|labels|selector|affinity|resources|context|env|vars|args|objects|manifests)$`)
	numeric        = regexp.MustCompile(`^[0-9.]+[A-Za-z%]{0,2}$`)
)

// typesOf guesses, in order, the types of a value from its default. None means any.
func typesOf(key string, fallback any) []string {
	if number, ok := fallback.(json.Number); ok {
		fallback, _ = number.Float64()
	}
	switch fallback := fallback.(type) {
	case bool:
		return []string{"boolean"}
	case map[string]any:
		if len(fallback) > 0 || !listKey.MatchString(key) {
			return []string{"object"}
		}
	case []any:
		if len(fallback) > 0 || !mapKey.MatchString(key) {
			return []string{"array"}
		}
	case float64:
		switch whole := fallback == math.Trunc(fallback); {
		case anyScalarKey.MatchString(key):
		case whole && intOrStringKey.MatchString(key):
			return []string{"integer", "string"}
		case whole && countKey.MatchString(key):
			return []string{"integer"}
		default:
			return []string{"number"}
		}
	case string:
		switch {
		case anyScalarKey.MatchString(key) || fallback == "true" || fallback == "false":
		case fallback == "" || numeric.MatchString(fallback) || intOrStringKey.MatchString(key):
			return []string{"integer", "string"}
		default:
			return []string{"string"}
		}
	}
	return nil
}
