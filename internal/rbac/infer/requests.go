package infer

import (
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
)

var restVerbs = map[string]string{"Post": "create", "Put": "update", "Patch": "patch", "Get": "get", "Delete": "delete", "Verb": ""}

// requestRule covers requests that are built by hand, such as a pod's exec.
func requestRule(_ *reader, call flow.Call) func(site) {
	if _, starts := restVerbs[call.Name]; !starts || call.Package != restPackage || call.Type != "Interface" && call.Type != "RESTClient" {
		return nil
	}
	return func(s site) {
		verbs := []string{restVerbs[s.Name]}
		if s.Site.Value() == nil || s.Name == "Verb" {
			s.unknown("a REST request with a verb of its own", nil)
			return
		}
		for _, request := range s.origins(s.Site.Value()) {
			part := func(name string) []*flow.Node { return s.Written(s.Part(request, name)) }
			subresources := []string{""}
			if given := s.Items(part("SubResource")); len(given) > 0 {
				subresources = s.constants(s.texts(given), "subresource")
				if s.webSockets && s.Name == "Post" {
					verbs = []string{"create", "get"} // a WebSocket opens with a GET
				}
			} else if len(part("Name")) == 0 && s.Name != "Post" {
				s.unknown("a REST request that names no object", nil)
				continue
			}
			for _, k := range s.known(pair(s.restGroups(s.origins(s.Receiver)), s.texts(part("Resource")), "Resource")) {
				for _, subresource := range subresources {
					s.needOn(k, subresource, strings.TrimSuffix("/"+subresource, "/"), verbs...)
				}
			}
		}
	}
}

// restGroups returns the API groups of REST clients.
func (r *reader) restGroups(clients []*flow.Node) []string {
	groups := each(r, "rest", clients, func(n *flow.Node) []string {
		for _, call := range r.Calls(n) {
			switch {
			case call.Name == "RESTClientForGVK":
				return kindTexts(r.named(r.Origins(call.Arg(0), n.Frame), ""), "Group")
			case call.Name == "RESTClient" && call.Receiver != nil:
				// A group's client gives its group away by the resources that it offers.
				for method := range types.NewMethodSet(call.Receiver.Type()).Methods() {
					offered := resultOf(call.Receiver.Type(), method.Obj().Name())
					if pkg, _ := flow.TypeName(offered); pkg == call.Package && resultOf(offered, "Get") != nil {
						return kindTexts(r.served(offered), "Group")
					}
				}
			}
		}
		return unknownText
	})
	if len(groups) == 0 {
		return unknownText
	}
	return groups
}

// handoverRule reports a client that is given to a library whose requests are not read.
func handoverRule(r *reader, call flow.Call) func(site) {
	facts := r.program.Facts[call.Package]
	if call.Name != "" && !isForeign(call.Package) || facts != nil && facts.Client || !slices.ContainsFunc(call.Args, isAccess) {
		return nil
	}
	return func(s site) {
		s.unknown(callName(call)+" is given access to the cluster; what it asks for is not read", nil)
	}
}

// handoverByField does the same for a library's struct, and covers the source.Kind of controller-runtime before 0.15.
func (r *reader) handoverByField(address *ssa.FieldAddr, value ssa.Value) func(site) {
	field := flow.Field(address)
	switch {
	case fieldName(address) == controllerRuntime+"/pkg/source.Kind.Type":
		return func(s site) { s.Name = "Watches"; s.needInformer(s.objects(value)) }
	case field.Pkg() != nil && !r.program.Owns(field.Pkg()) && isForeign(field.Pkg().Path()) && isAccess(value):
		return func(s site) {
			s.unknown(fieldName(address)+" is given access to the cluster; what it asks for is not read", nil)
		}
	}
	return nil
}

// isForeign reports whether a package is neither Go's nor one whose requests the rules know.
func isForeign(pkg string) bool {
	host, _, _ := strings.Cut(pkg, "/")
	known := within(pkg, controllerRuntime) || within(pkg, apiMachinery) || within(pkg, clientGo) && !within(pkg, clientGo+"/util/certificate")
	return strings.Contains(host, ".") && !known
}

// isAccess reports whether a value lets its holder make requests.
func isAccess(value ssa.Value) bool {
	pkg, name := flow.TypeName(value.Type())
	switch conversion := value.(type) {
	case *ssa.MakeInterface:
		return isAccess(conversion.X) || pkg == clientPackage && resultOf(value.Type(), "List") != nil
	case *ssa.ChangeInterface:
		return isAccess(conversion.X)
	}
	switch pkg {
	case clientPackage:
		return slices.Contains([]string{"Client", "Reader", "Writer", "WithWatch", "StatusClient"}, name)
	case managerPackage, controllerRuntime + "/pkg/cluster", controllerRuntime + "/pkg/cache":
		return name == "Manager" || name == "Cluster" || name == "Cache"
	case restPackage:
		return name == "Config" || name == "Interface"
	case clientGo + "/kubernetes", clientGo + "/dynamic", clientGo + "/metadata":
		return name == "Interface" || name == "Clientset" || name == "DynamicClient"
	case "k8s.io/cli-runtime/pkg/genericclioptions":
		return name == "ConfigFlags" || name == "RESTClientGetter"
	}
	_, records := eventGroups[pkg]
	return records && name == "EventRecorder" || within(pkg, clientGo+"/kubernetes/typed")
}
