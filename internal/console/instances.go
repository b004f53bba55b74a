package console

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"operon.dev/operon/internal/console/form"
	"operon.dev/operon/internal/console/instance"
)

const (
	instancesShown = 100
	suggestions    = 200
	// noNamespace stands in the address of a cluster-scoped resource.
	noNamespace = "-"
)

// apiView is what the pages of an API share.
type apiView struct {
	operatorView
	API        instance.API
	Namespaced bool
}

func apiAt(v *visit, apis []instance.API) (instance.API, error) {
	if i := slices.IndexFunc(apis, func(api instance.API) bool { return api.ID() == v.PathValue("api") }); i >= 0 {
		return apis[i], nil
	}
	return instance.API{}, missing("The operator has no API " + v.PathValue("api") + ".")
}

func (c *Console) apiView(v *visit) (view apiView, err error) {
	if view.operatorView, err = c.operatorView(v, v.PathValue("api")); err != nil {
		return view, err
	}
	if view.API, err = apiAt(v, view.Operator.APIs()); err == nil {
		view.Namespaced, err = view.API.Namespaced(c.cluster)
	}
	return view, err
}

func (a apiView) Link() string {
	return link("operators", a.Operator.Namespace, a.Operator.Package, "apis", a.API.ID())
}

func (a apiView) LinkTo(r instance.Resource) string {
	return a.Link() + link(cmp.Or(r.GetNamespace(), noNamespace), r.GetName())[1:]
}

func (c *Console) instancesPage(v *visit) (*page, error) {
	api, err := c.apiView(v)
	if err != nil {
		return nil, err
	}
	view := struct {
		apiView
		Resources []instance.Resource
		More      string
		// Only is the one namespace that is listed for want of rights in the others.
		Only    string
		Trouble *trouble
	}{apiView: api}
	namespaces, limit := api.Operator.Watches(), limitOf(v, instancesShown)
	if len(namespaces) == 0 || !api.Namespaced {
		namespaces = []string{metav1.NamespaceAll}
	}
	resources, more, err := api.API.List(v.Context(), c.cluster, namespaces, limit)
	if own := c.cluster.Namespace; apierrors.IsForbidden(err) && api.Namespaced && (namespaces[0] == metav1.NamespaceAll || slices.Contains(namespaces, own)) {
		namespaces, view.Only = []string{own}, own
		resources, more, err = api.API.List(v.Context(), c.cluster, namespaces, limit)
	}
	for _, namespace := range namespaces {
		v.watch(namespace, api.API.GVK())
	}
	if view.Resources, view.Trouble = resources, troubleOf(err); more {
		view.More = v.With("limit", strconv.Itoa(2*limit))
	}
	return &page{template: "instances", title: api.API.Title(), data: view}, nil
}

// resourceView is what the pages of a resource share.
type resourceView struct {
	apiView
	Resource instance.Resource
}

func keyAt(v *visit) client.ObjectKey {
	return client.ObjectKey{Namespace: strings.TrimPrefix(v.PathValue("in"), noNamespace), Name: v.PathValue("name")}
}

func (c *Console) resourceView(v *visit) (view resourceView, err error) {
	if view.apiView, err = c.apiView(v); err == nil {
		v.watch(keyAt(v).Namespace, view.API.GVK())
		view.Resource, err = view.API.Get(v.Context(), c.cluster, keyAt(v))
	}
	return view, err
}

type instanceView struct {
	resourceView
	Facts []fact
	Owned []instance.Owned
	// Hidden are the kinds that are missing from Owned for want of rights.
	Hidden []string
	List   eventList
	Same   equivalent
}

// fact is a value that a descriptor points out.
type fact struct{ Label, Value, Link string }

func (c *Console) instancePage(v *visit) (*page, error) {
	resource, err := c.resourceView(v)
	if err != nil {
		return nil, err
	}
	view, r := &instanceView{resourceView: resource}, resource.Resource
	kinds := instance.OwnableKinds(c.cluster, view.Operator.Operator.CSV())
	v.watch(r.GetNamespace(), kinds...)
	view.Owned, view.Hidden = r.Owns(v.Context(), c.cluster, kinds)
	related := map[types.UID]bool{r.GetUID(): true}
	for _, owned := range view.Owned {
		related[owned.UID] = true
	}
	view.List = c.events(v, cmp.Or(r.GetNamespace(), metav1.NamespaceDefault), func(object corev1.ObjectReference) bool { return related[object.UID] })

	shown := r.Shown()
	if v.Param("reveal") == "" {
		shown, view.Same.Concealed = form.Define(nil, view.Namespaced, view.API.CRDDescription).Conceal(shown)
	}
	view.Same.Command, view.Same.YAML = c.kubectl(r.GetNamespace(), "get", view.API.ID(), r.GetName(), "-o", "yaml"), form.NewDocument(shown).Text
	view.Facts = factsOf(view.API, shown)
	return &page{template: "instance", title: r.GetName(), data: view}, nil
}

func factsOf(api instance.API, object map[string]any) (facts []fact) {
	add := func(label, field string) {
		value := form.Lookup(object, field)
		if value == nil || field == "status.conditions" {
			return
		}
		text, isText := value.(string)
		if !isText {
			encoded, _ := yaml.Marshal(value)
			text = strings.TrimSpace(string(encoded))
		}
		facts = append(facts, fact{cmp.Or(label, form.Label(field[strings.LastIndex(field, ".")+1:])), text, webLink(text)})
	}
	for _, d := range api.SpecDescriptors {
		add(d.DisplayName, "spec."+d.Path)
	}
	for _, d := range api.StatusDescriptors {
		add(d.DisplayName, "status."+d.Path)
	}
	if len(facts) == 0 { // Few CSVs have descriptors.
		for _, section := range []string{"spec", "status"} {
			fields, _ := object[section].(map[string]any)
			for _, key := range slices.Sorted(maps.Keys(fields)) {
				if _, nested := fields[key].(map[string]any); !nested {
					add("", section+"."+key)
				}
			}
		}
	}
	return facts
}

func (c *Console) deletePage(v *visit) (*page, error) {
	resource, err := c.resourceView(v)
	if err != nil {
		return nil, err
	}
	v.subscriptions = subscriptions{}
	r, object := newReview(v, "Delete"), resource.Resource
	r.Same.Command = c.kubectl(object.GetNamespace(), "delete", resource.API.ID(), object.GetName())
	options := []client.DeleteOption{client.Preconditions{UID: new(object.GetUID())}}
	confirmed := r.confirmed(v, object.GetUID())
	if !confirmed {
		options = append(options, client.DryRunAll)
	}
	if r.Trouble = troubleOf(c.cluster.Delete(v.Context(), object.Unstructured, options...)); confirmed && r.Trouble == nil {
		return &page{redirect: resource.Link()}, nil
	}
	owned, _ := object.Owns(v.Context(), c.cluster, instance.OwnableKinds(c.cluster, resource.Operator.Operator.CSV()))
	return &page{template: "delete", title: "Delete " + object.GetName(), data: struct {
		resourceView
		Review *review
		Owned  []instance.Owned
	}{resource, r, owned}}, nil
}

// names returns some objects' names to suggest, or none if the user may not list them.
func (c *Console) names(ctx context.Context, kind schema.GroupVersionKind, namespace string) (names []string) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(kind)
	_ = c.cluster.List(ctx, list, client.InNamespace(namespace), client.Limit(suggestions))
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}
