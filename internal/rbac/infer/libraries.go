package infer

import (
	"go/types"
	"regexp"
	"strings"

	"golang.org/x/tools/go/ssa"

	"operon.dev/operon/internal/rbac/infer/flow"
	"operon.dev/operon/internal/rbac/infer/source"
)

const (
	controllerRuntime = "sigs.k8s.io/controller-runtime"
	clientPackage     = controllerRuntime + "/pkg/client"
	managerPackage    = controllerRuntime + "/pkg/manager"
	utilPackage       = controllerRuntime + "/pkg/controller/controllerutil"

	clientGo    = "k8s.io/client-go"
	restPackage = clientGo + "/rest"

	apiMachinery        = "k8s.io/apimachinery"
	metaPackage         = apiMachinery + "/pkg/apis/meta/v1"
	unstructuredPackage = metaPackage + "/unstructured"
)

// Steps under which the arguments of setters are kept.
const (
	setGVK        = "SetGroupVersionKind"
	setKind       = "SetKind"
	setAPIVersion = "SetAPIVersion"
)

func within(pkg, module string) bool { return pkg == module || strings.HasPrefix(pkg, module+"/") }

// isHelper reports whether a call is of controllerutil, parts of which the root package repeats.
func isHelper(call flow.Call) bool {
	return call.Package == utilPackage || call.Package == controllerRuntime
}

// libraries tells the flow analysis how the Kubernetes libraries pass values around.
func libraries(program *source.Program) flow.Config {
	return flow.Config{
		Follows: func(pkg *types.Package) bool { return program.Owns(pkg) && !program.Facts[pkg.Path()].Client },
		// What a library asks of a client it is given is counted where it is given.
		Calls: func(method *types.Func) bool { return method.Pkg() == nil || method.Pkg().Path() != clientPackage },
		Called: []string{
			"Default", "ValidateCreate", "ValidateUpdate", "ValidateDelete", "ConvertTo", "ConvertFrom",
			"InjectClient", "InjectAPIReader", "InjectCache", "InjectConfig", "Warmup",
		},
		Alias:   alias,
		Effects: effects,
	}
}

// isFluent reports whether a call sets something on its receiver and returns that.
func isFluent(call flow.Call) bool {
	results := call.Signature.Results()
	return call.Receiver != nil && results.Len() == 1 && types.Identical(results.At(0).Type(), call.Receiver.Type()) &&
		(call.Package == restPackage && call.Type == "Request" || strings.HasSuffix(call.Type, "ApplyConfiguration"))
}

func alias(call flow.Call) []ssa.Value {
	switch {
	case isFluent(call),
		call.Receiver != nil && (call.Name == "DeepCopy" || call.Name == "DeepCopyObject" || call.Name == "GetObjectKind"):
		return []ssa.Value{call.Receiver}
	case call.Package == "slices" && call.Name == "Concat":
		return literalElements(call.Arg(0))
	case call.Package == "slices" && call.Signature.Results().Len() == 1 && !types.IsInterface(call.Signature.Results().At(0).Type()):
		var lists []ssa.Value
		for _, arg := range call.Args {
			if result, ok := call.Signature.Results().At(0).Type().Underlying().(*types.Slice); ok && types.Identical(arg.Type().Underlying(), result) {
				lists = append(lists, arg)
			}
		}
		return lists
	case call.Package == "maps" && call.Name == "Clone",
		call.Package == apiMachinery+"/pkg/api/meta" && call.Name == "Accessor",
		call.Package == clientPackage && call.Name == "ApplyConfigurationFromUnstructured":
		return call.Args[:1]
	}
	return nil
}

var decoder = regexp.MustCompile(`Unmarshal|Decode|FromUnstructured|Convert|[sS]can|Var$|VarP$|^Parse|Process`)

func effects(a *flow.Analysis, call flow.Call) {
	fn := call.Site.Parent()
	write := func(target, value ssa.Value, steps ...string) {
		a.Through(target, fn, func(place *flow.Node, frame *flow.Frame) { a.Write(a.Part(whole(place), steps...), value, frame) })
	}
	overwrite := func(target ssa.Value) {
		if _, pointer := target.Type().Underlying().(*types.Pointer); pointer || types.IsInterface(target.Type()) {
			a.Through(target, fn, func(place *flow.Node, _ *flow.Frame) { a.Overwrite(place) })
		}
	}
	switch {
	case isFluent(call) && len(call.Args) > 0:
		write(call.Receiver, call.Arg(0), strings.TrimPrefix(call.Name, "With"))
	case call.Receiver != nil && len(call.Args) == 1 && (call.Name == setGVK || call.Name == setKind || call.Name == setAPIVersion):
		write(call.Receiver, call.Arg(0), call.Name)
	case call.Receiver != nil && len(call.Args) == 1 && call.Name == "SetUnstructuredContent":
		write(call.Receiver, call.Arg(0), "Object")
	case call.Receiver != nil && len(call.Args) == 1 && call.Name == "DeepCopyInto":
		write(call.Arg(0), call.Receiver)
	case call.Package == clientPackage && call.Type == "Reader", isHelper(call) && strings.HasPrefix(call.Name, "CreateOr"):
		overwrite(objectArgument(call))
	case decoder.MatchString(call.Name):
		for _, arg := range call.Args {
			overwrite(arg)
		}
		if call.Receiver != nil && strings.HasPrefix(call.Name, "Unmarshal") {
			overwrite(call.Receiver)
		}
	}
}

// whole returns the object whose embedded metadata n is, or else n.
func whole(n *flow.Node) *flow.Node {
	if n.Step == "TypeMeta" || n.Step == "ObjectMeta" {
		return n.Parent
	}
	return n
}

// objectArgument returns the first argument that is declared to be an API object, or nil.
func objectArgument(call flow.Call) ssa.Value {
	for i, arg := range call.Args {
		pkg, name := flow.TypeName(call.Signature.Params().At(i).Type())
		if (within(pkg, controllerRuntime) || within(pkg, apiMachinery)) && (name == "Object" || name == "ObjectList" || name == "ApplyConfiguration") {
			return arg
		}
	}
	return nil
}
