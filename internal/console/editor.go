package console

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/console/form"
	"operon.dev/operon/internal/console/instance"
)

// editor is a resource in a form or as YAML. All of its state travels with the page.
type editor struct {
	*visit
	API     instance.API
	Heading string
	// Action is what the button says, and empty in a preview.
	Action string
	// Back is where to go without saving, and Trail the way there.
	Back, Trail string
	Samples     []string
	Sample      int

	definition form.Definition

	Form    *form.Form
	AsYAML  bool
	Initial string
	UID     types.UID
	Fields  []*form.Field
	Faults  []fault
	Trouble *trouble
	Notice  string
	// Suggestions are names of objects, by the kind that a field refers to.
	Suggestions map[string][]string
	Same        equivalent
}

// fault is a problem with the place at which it is shown.
type fault struct {
	form.Problem
	Input string
	Line  int
}

// Closed returns the groups that the user has closed, which the page must remember though it draws them no more.
func (e *editor) Closed() (names []string) {
	for name, open := range e.Form.Open {
		if !open {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// open starts the form on an object, or takes it over from the page that was sent. It tells whether to save.
func (e *editor) open(object map[string]any) (save bool) {
	f := &form.Form{Definition: e.definition, Document: form.NewDocument(object), Initial: object, Open: map[string]bool{}}
	e.Form, e.AsYAML = f, e.Param("view") == "yaml"
	if !e.posted() {
		return false
	}
	if initial, err := form.Parse(e.FormValue("initial")); err == nil {
		f.Initial = initial.Object
	}
	for _, name := range e.PostForm["closed"] {
		f.Open[name] = false
	}
	for _, name := range e.PostForm["open"] {
		f.Open[name] = true
	}
	var err error
	if f.Document, err = form.Parse(e.FormValue("document")); err != nil {
		e.AsYAML, f.Problems = true, []form.Problem{{Message: err.Error()}}
		return false
	}
	action := e.FormValue("action")
	if !e.AsYAML {
		f.Enter(e.PostForm, action)
	}
	if view, ok := strings.CutPrefix(action, "view "); ok && len(f.Problems) == 0 {
		e.AsYAML = view == "yaml"
	}
	return action == "save" && len(f.Problems) == 0
}

// saved tells whether the resource was written.
func (e *editor) saved(err error) bool {
	if e.Trouble = troubleOf(err); errors.Is(err, instance.ErrConflict) {
		e.Trouble = &trouble{
			Icon: "alert", Title: "Someone else changed the same fields",
			Advice: "Nothing was saved. Their other changes are now merged into yours. Check the fields below, and save again to keep your values.",
		}
	}
	return err == nil && len(e.Form.Problems) == 0
}

func (c *Console) editorPage(e *editor, verb string) *page {
	e.subscriptions = subscriptions{} // Nothing may change under the user's hands.
	f := e.Form
	if !e.AsYAML {
		e.Fields = f.Fields()
	}
	for _, problem := range f.Problems {
		e.Faults = append(e.Faults, fault{problem, form.Showing(e.Fields, problem), f.Document.Line(problem.Field)})
	}
	e.Initial = form.NewDocument(f.Initial).Text
	object := unstructured.Unstructured{Object: f.Document.Object}
	if object.Object != nil {
		concealed, found := f.Definition.Conceal(object.Object)
		e.Same = equivalent{c.kubectl("", verb, "-f", cmp.Or(object.GetName(), "resource")+".yaml"), f.Document.With(concealed).Text, found}
	}
	if c.cluster != nil && !e.AsYAML {
		e.Suggestions = map[string][]string{}
		for _, refers := range form.Referred(e.Fields) {
			if kind, known := referredKind(refers); known {
				e.Suggestions[refers] = c.names(e.Context(), kind, cmp.Or(object.GetNamespace(), c.cluster.Namespace))
			}
		}
	}
	return &page{template: "editor", title: e.Heading, data: e}
}

// referredKind reads a descriptor's KIND or GROUP:VERSION:KIND.
func referredKind(text string) (schema.GroupVersionKind, bool) {
	switch parts := strings.Split(text, ":"); {
	case len(parts) == 3:
		return schema.GroupVersionKind{Group: strings.TrimPrefix(parts[0], "core"), Version: parts[1], Kind: parts[2]}, true
	case text == "StorageClass":
		return schema.GroupVersionKind{Group: "storage.k8s.io", Version: "v1", Kind: text}, true
	default:
		return corev1.SchemeGroupVersion.WithKind(text), len(parts) == 1
	}
}

// chooseSample returns the sample that the address asks for.
func (e *editor) chooseSample() map[string]any {
	samples := e.API.Samples()
	for i, sample := range samples {
		e.Samples = append(e.Samples, cmp.Or((&unstructured.Unstructured{Object: sample}).GetName(), strconv.Itoa(i+1)))
	}
	chosen, _ := strconv.Atoi(e.Param("sample"))
	e.Sample = min(max(chosen, 0), len(samples)-1)
	return samples[e.Sample]
}

// newEditor returns one for the API that the address names, which leads back to the page above.
func (c *Console) newEditor(v *visit) (*editor, apiView, error) {
	api, err := c.apiView(v)
	if err != nil {
		return nil, api, err
	}
	schema, err := api.API.Schema(v.Context(), c.cluster)
	return &editor{visit: v, API: api.API, Back: v.above(), definition: form.Define(schema, api.Namespaced, api.API.CRDDescription)}, api, err
}

func (c *Console) createPage(v *visit) (*page, error) {
	e, api, err := c.newEditor(v)
	if err != nil {
		return nil, err
	}
	e.Heading, e.Action, e.Trail = "Create "+api.API.Title(), "Create", api.Operator.Title()
	sample, watched := unstructured.Unstructured{Object: e.chooseSample()}, api.Operator.Watches()
	switch {
	case !api.Namespaced:
		sample.SetNamespace("")
	case len(watched) == 0 || slices.Contains(watched, c.cluster.Namespace):
		sample.SetNamespace(c.cluster.Namespace)
	default:
		sample.SetNamespace(watched[0])
	}
	if e.open(sample.Object) {
		if created, err := api.API.Create(v.Context(), c.cluster, e.Form); e.saved(err) {
			return &page{redirect: api.LinkTo(created)}, nil
		}
	}
	if namespace, _ := form.Lookup(e.Form.Document.Object, "metadata.namespace").(string); namespace != "" && len(watched) > 0 && !slices.Contains(watched, namespace) {
		e.Notice = "The operator does not watch namespace " + namespace + ", and will ignore a resource there. It watches " + strings.Join(watched, ", ") + "."
	}
	return c.editorPage(e, "create"), nil
}

func (c *Console) editPage(v *visit) (*page, error) {
	e, api, err := c.newEditor(v)
	if err != nil {
		return nil, err
	}
	key := keyAt(v)
	e.Heading, e.Action, e.Trail, e.UID = "Edit "+key.Name, "Save", key.Name, types.UID(v.Param("uid"))
	var object map[string]any
	if !v.posted() {
		resource, err := api.API.Get(v.Context(), c.cluster, key)
		if err != nil {
			return nil, err
		}
		object, e.UID = resource.Editable(), resource.GetUID()
	}
	if e.open(object) && e.saved(api.API.Update(v.Context(), c.cluster, key, e.UID, e.Form)) {
		return &page{redirect: e.Back}, nil
	}
	return c.editorPage(e, "apply"), nil
}

// trialPage shows the form that a cluster's users would get for an API of the preview.
func (c *Console) trialPage(v *visit) (*page, error) {
	pkg, err := c.packageView(v)
	if err != nil {
		return nil, err
	}
	api, err := apiAt(v, pkg.APIs)
	if err != nil {
		return nil, err
	}
	e := &editor{visit: v, API: api, Heading: "Try " + api.Title(), Back: pkg.Offer.Link(), Trail: pkg.Offer.Title()}
	e.Notice = "The catalog does not hold this API's schema, so the form has only the fields of the sample and the descriptors."
	var shape *form.Schema
	namespaced := true
	if record := c.preview.catalog.Package(pkg.Offer.Name).Bundle(pkg.Channel.CurrentCSV); record.HasObjects() {
		b, err := c.preview.unpack(record)
		if err != nil {
			return nil, err
		}
		for _, crd := range b.OfKind(bundle.CRDKind) {
			if crd.GetName() != api.Name {
				continue
			}
			if shape, err = form.SchemaOf(crd.Object, api.Version); err != nil {
				return nil, err
			}
			e.Notice, namespaced = "", form.Lookup(crd.Object, "spec.scope") != "Cluster"
		}
	}
	e.definition = form.Define(shape, namespaced, api.CRDDescription)
	e.open(e.chooseSample())
	return c.editorPage(e, "create"), nil
}
