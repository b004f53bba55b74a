package source

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"

	"golang.org/x/tools/go/packages"
	"sigs.k8s.io/controller-tools/pkg/loader"
	"sigs.k8s.io/controller-tools/pkg/markers"
)

// CollectMarkers reads the markers of parsed files into a collector, and returns the package to ask it about.
// The package has no types or imports, which is what spares a call of the go command.
func CollectMarkers(collector *markers.Collector, fset *token.FileSet, importPath string, files []*ast.File) (*loader.Package, error) {
	pkg := &loader.Package{Package: &packages.Package{ID: importPath, PkgPath: importPath, Syntax: append([]*ast.File{}, files...)}}
	_, err := collector.MarkersInPackage(pkg)
	return pkg, withPositions(fset, err)
}

func withPositions(fset *token.FileSet, err error) error {
	if list, ok := errors.AsType[loader.ErrList](err); ok {
		for i := range list {
			list[i] = withPositions(fset, list[i])
		}
		return errors.Join(list...)
	}
	if positioned, ok := errors.AsType[loader.PositionedError](err); ok {
		return fmt.Errorf("%s: invalid marker: %w", fset.Position(positioned.Pos), err)
	}
	return err
}
