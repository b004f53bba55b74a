package infer

import (
	"go/types"
	"slices"
	"strings"

	"operon.dev/operon/internal/rbac/infer/flow"
)

// expansions are the hand-written methods of client-go's typed clients: their subresource and verb.
var expansions = map[string][2]string{
	"GetLogs": {"log", "get"}, "Bind": {"binding", "create"}, "ProxyGet": {"proxy", "get"}, "Finalize": {"finalize", "update"},
	"Evict": {"eviction", "create"}, "EvictV1": {"eviction", "create"}, "EvictV1beta1": {"eviction", "create"},
	"CreateWithEventNamespace": {"", "create"}, "UpdateWithEventNamespace": {"", "update"},
	"PatchWithEventNamespace": {"", "patch"}, "Search": {"", "list"}, "DeleteCollection": {"", "deletecollection"},
}

// clientsetRule covers generated clientsets and informers, client-go's and anybody's.
func clientsetRule(r *reader, call flow.Call) func(site) {
	facts := r.program.Facts[call.Package]
	if generated := facts != nil && facts.Client || strings.Contains(call.Package, "/typed/"); !generated {
		return nil
	}
	switch {
	case call.Name == "ForResource":
		return site.needResourceInformer
	case strings.HasSuffix(call.Type, "Informer") && (call.Name == "Informer" || call.Name == "Lister"):
		return func(s site) { s.needInformer(s.known(s.informed(s.declared(s.Type)))) }
	case call.Receiver == nil && strings.HasPrefix(call.Name, "New") && strings.Contains(call.Name, "Informer") && !strings.Contains(call.Name, "Factory"):
		name, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(call.Name, "New"), "Filtered"), "Informer")
		return func(s site) { s.needInformer(s.known(s.informed(s.declared(name + "Informer")))) }
	case !strings.HasSuffix(call.Type, "Interface") && !strings.HasSuffix(call.Type, "Expansion"):
		return nil
	}
	// The accessors of groups and resources have one result; requests return an error or a request.
	if results := call.Signature.Results(); results.Len() == 1 && expansions[call.Name] == [2]string{} && results.At(0).Type().String() != "error" {
		return nil
	}
	return site.needTypedCall
}

// declared returns a type of the package that is called.
func (s site) declared(name string) types.Type {
	var pkg *types.Package
	if method := s.Site.Common().Method; method != nil {
		found, _, _ := types.LookupFieldOrMethod(s.Receiver.Type(), true, nil, s.Name)
		pkg = found.Pkg()
	} else if imported := s.program.Main.Prog.ImportedPackage(s.Package); imported != nil {
		pkg = imported.Pkg
	}
	if pkg == nil || pkg.Scope().Lookup(name) == nil {
		return nil
	}
	return pkg.Scope().Lookup(name).Type()
}

// resultOf returns the first result of a type's method, or nil.
func resultOf(t types.Type, method string) types.Type {
	if t == nil {
		return nil
	}
	found, _, _ := types.LookupFieldOrMethod(t, true, nil, method)
	if fn, ok := found.(*types.Func); ok && fn.Signature().Results().Len() > 0 {
		return fn.Signature().Results().At(0).Type()
	}
	return nil
}

func (r *reader) informed(informer types.Type) []kind {
	if list, ok := resultOf(resultOf(informer, "Lister"), "List").(*types.Slice); ok {
		return r.typed(list.Elem())
	}
	return unknownKind("the informer has no lister")
}

// served returns the kind that a typed client such as DeploymentInterface is for.
func (r *reader) served(client types.Type) []kind {
	if _, name := flow.TypeName(client); name == "EvictionInterface" {
		return []kind{{name: "Pod", plural: "pods"}}
	}
	for _, method := range []string{"Get", "Create", "List"} {
		if object := resultOf(client, method); object != nil {
			return r.typed(object)
		}
	}
	return unknownKind("the client has no Get, Create or List")
}

// typedRequest returns the subresource and verb of a method such as Get, UpdateStatus or CreateToken.
func typedRequest(method string) (subresource, verb string) {
	if expansion, ok := expansions[strings.TrimSuffix(method, "WithContext")]; ok {
		return expansion[0], expansion[1]
	}
	for prefix, verb := range clientVerbs {
		if rest, ok := strings.CutPrefix(method, prefix); ok {
			return strings.ToLower(rest), verb
		}
	}
	return "", ""
}

func (s site) needTypedCall() {
	client := s.Receiver.Type()
	if pkg, _ := flow.TypeName(client); pkg != s.Package { // behind an interface of the program's own
		if origins := s.origins(s.Receiver); len(origins) == 1 {
			client = origins[0].Type()
		}
	}
	s.needRequest(s.known(s.served(client)))
}

// needRequest covers one method of a typed or dynamic client.
func (s site) needRequest(kinds []kind) {
	subresource, verb := typedRequest(s.Name)
	if verb == "" {
		s.unknown(callName(s.Call)+" makes a request of an unknown sort", nil)
		return
	}
	if last := len(s.Args) - 1; s.Signature.Variadic() && subresource == "" {
		if items := s.Items(s.origins(s.Args[last])); len(items) > 0 {
			for _, subresource := range s.constants(s.texts(items), "subresource") {
				for _, k := range kinds {
					s.needOn(k, subresource, "'s "+subresource, verb)
				}
			}
			return
		}
	}
	for _, k := range kinds {
		if subresource != "" {
			s.needOn(k, subresource, "", verb)
			continue
		}
		apply := s.Name == "Apply" || s.Name == "Patch" && s.isApply(s.origins(s.Arg(2)))
		for _, object := range s.sentObjects() {
			k.object = object
			s.needWrite(k, verb, apply)
		}
	}
}

// sentObjects returns the origins of the object in a request's body, or a single nil.
func (s site) sentObjects() []*flow.Node {
	for _, arg := range s.Args {
		if _, pointer := arg.Type().Underlying().(*types.Pointer); pointer && len(s.origins(arg)) > 0 {
			return s.origins(arg)
		}
	}
	return []*flow.Node{nil}
}

func isDynamic(call flow.Call) bool {
	return (call.Package == clientGo+"/dynamic" || call.Package == clientGo+"/metadata") && call.Type == "ResourceInterface"
}

// dynamicRule covers the clients and informers that are told their resource.
func dynamicRule(_ *reader, call flow.Call) func(site) {
	switch {
	case isDynamic(call):
		return func(s site) { s.needRequest(s.known(s.dynamicResources(s.origins(s.Receiver)))) }
	case call.Package == clientGo+"/dynamic/dynamicinformer" || call.Package == clientGo+"/metadata/metadatainformer":
		if resourceArgument(call) >= 0 {
			return site.needResourceInformer
		}
	case call.Package == clientGo+"/scale" && call.Type == "ScaleInterface":
		return func(s site) {
			for _, k := range s.known(s.named(s.origins(s.Arg(1)), "Resource")) {
				s.needOn(k, "scale", "'s scale", clientVerbs[s.Name])
			}
		}
	case call.Package == clientGo+"/tools/cache" && strings.HasSuffix(call.Name, "ListWatchFromClient"):
		return func(s site) {
			s.needInformer(s.known(pair(s.restGroups(s.origins(s.Arg(0))), s.texts(s.origins(s.Arg(1))), "Resource")))
		}
	}
	return nil
}

func resourceArgument(call flow.Call) int {
	return slices.IndexFunc(slices.Collect(call.Signature.Params().Variables()), func(parameter *types.Var) bool {
		_, name := flow.TypeName(parameter.Type())
		return name == "GroupVersionResource"
	})
}

func (s site) needResourceInformer() {
	s.needInformer(s.known(s.named(s.origins(s.Arg(resourceArgument(s.Call))), "Resource")))
}

func (r *reader) dynamicResources(clients []*flow.Node) []kind {
	return each(r, "dynamic", clients, func(n *flow.Node) []kind {
		for _, call := range r.Calls(n) {
			switch call.Name {
			case "Namespace":
				return r.dynamicResources(r.Origins(call.Receiver, n.Frame))
			case "Resource":
				return r.named(r.Origins(call.Arg(0), n.Frame), "Resource")
			}
		}
		if _, null := n.Constant(); null {
			return nil
		}
		return unknownKind("the client comes out of a library")
	})
}
