package descriptors

import (
	"cmp"
	"go/ast"
	"go/token"
	"path"
	"strconv"

	crdmarkers "sigs.k8s.io/controller-tools/pkg/crd/markers"
	"sigs.k8s.io/controller-tools/pkg/markers"

	"operon.dev/operon/internal/gomod"
	"operon.dev/operon/internal/project"
	"operon.dev/operon/internal/project/source"
)

// typeIndex looks up the project's Go types by their syntax, parsing each package when it is first needed.
// It keeps its first error.
type typeIndex struct {
	tree      *source.Tree
	within    []*source.Package
	fset      *token.FileSet
	collector *markers.Collector
	parsed    map[string]*goPackage
	err       error
}

type goPackage struct {
	name    string
	markers markers.MarkerValues
	types   map[string]*goType
}

type goType struct {
	*markers.TypeInfo
	pkg *goPackage
}

func newTypeIndex(p *project.Project, dir string) (*typeIndex, error) {
	tree, err := source.Read(p.Dir)
	if err != nil {
		return nil, err
	}
	registry := &markers.Registry{}
	err = cmp.Or(crdmarkers.Register(registry),
		registry.Define(markerName, markers.DescribesType, kindMarker{}),
		registry.Define(markerName, markers.DescribesField, fieldMarker{}))
	return &typeIndex{
		tree: tree, within: tree.Match(tree.Dir, gomod.Resolve(tree.Dir, dir)+"/..."),
		fset: token.NewFileSet(), collector: &markers.Collector{Registry: registry}, parsed: map[string]*goPackage{},
	}, err
}

// pkg returns an empty package for one that lies outside the index.
func (x *typeIndex) pkg(importPath string) *goPackage {
	if pkg, ok := x.parsed[importPath]; ok {
		return pkg
	}
	pkg := &goPackage{types: map[string]*goType{}}
	x.parsed[importPath] = pkg
	for _, candidate := range x.within {
		if candidate.ImportPath == importPath {
			x.err = cmp.Or(x.err, x.parse(candidate, pkg))
		}
	}
	return pkg
}

func (x *typeIndex) parse(from *source.Package, into *goPackage) error {
	files, err := x.tree.Parse(x.fset, from)
	if err != nil || len(files) == 0 {
		return err
	}
	loaded, err := source.CollectMarkers(x.collector, x.fset, from.ImportPath, files)
	if err != nil {
		return err
	}
	into.name = files[0].Name.Name
	if into.markers, err = markers.PackageMarkers(x.collector, loaded); err != nil {
		return err
	}
	return markers.EachType(x.collector, loaded, func(info *markers.TypeInfo) { into.types[info.Name] = &goType{info, into} })
}

// kind finds a resource's type by the markers of its package, since paths in PROJECT go stale.
func (x *typeIndex) kind(resource project.Resource) *goType {
	for _, candidate := range x.within {
		if !candidate.Mentions("+groupName") {
			continue
		}
		pkg := x.pkg(candidate.ImportPath)
		version, _ := pkg.markers.Get("versionName").(string)
		if pkg.markers.Get("groupName") == resource.APIGroup() && cmp.Or(version, pkg.name) == resource.Version &&
			pkg.markers.Get("kubebuilder:skip") == nil && pkg.types[resource.Kind] != nil {
			return pkg.types[resource.Kind]
		}
	}
	return nil
}

// resolve follows a type expression of in's file to a struct of the index, and returns "[0]" for each list on the way.
func (x *typeIndex) resolve(in *goType, expression ast.Expr) (_ *goType, indexes string) {
	for seen := map[*goType]bool{}; ; {
		switch e := expression.(type) {
		case *ast.StarExpr:
			expression = e.X
			continue
		case *ast.ArrayType:
			expression, indexes = e.Elt, indexes+"[0]"
			continue
		case *ast.Ident:
			in = in.pkg.types[e.Name]
		case *ast.SelectorExpr:
			in = x.imported(in.RawFile, e.X.(*ast.Ident).Name).types[e.Sel.Name]
		default:
			return nil, ""
		}
		if in == nil || seen[in] {
			return nil, ""
		}
		if _, isStruct := in.RawSpec.Type.(*ast.StructType); isStruct {
			return in, indexes
		}
		seen[in], expression = true, in.RawSpec.Type
	}
}

func (x *typeIndex) imported(file *ast.File, name string) *goPackage {
	for _, spec := range file.Imports {
		importPath, _ := strconv.Unquote(spec.Path.Value)
		if spec.Name != nil && spec.Name.Name == name || spec.Name == nil && (path.Base(importPath) == name || x.pkg(importPath).name == name) {
			return x.pkg(importPath)
		}
	}
	return &goPackage{}
}
