package source

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/types"
	"regexp"
	"strings"
)

// deepCopyFile may be missing, stale or being written, so it is never read.
const deepCopyFile = "zz_generated.deepcopy.go"

var deepCopyMarker = regexp.MustCompile(`\+(kubebuilder:object:|k8s:deepcopy-gen)`)

// deepCopyStubs declares the methods that generated code would add to files.
func deepCopyStubs(pkg string, files []*ast.File) []byte {
	written := map[string]bool{}
	var specs []*ast.TypeSpec
	for _, file := range files {
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				if decl.Recv != nil && len(decl.Recv.List) == 1 {
					written[strings.TrimPrefix(types.ExprString(decl.Recv.List[0].Type), "*")+"."+decl.Name.Name] = true
				}
			case *ast.GenDecl:
				for _, spec := range decl.Specs {
					if spec, ok := spec.(*ast.TypeSpec); ok && spec.TypeParams == nil && !spec.Assign.IsValid() {
						specs = append(specs, spec)
					}
				}
			}
		}
	}
	var methods bytes.Buffer
	objects := false
	for _, spec := range specs {
		name := spec.Name.Name
		declare := func(receiver, method, signature string) {
			if !written[name+"."+method] {
				fmt.Fprintf(&methods, "func (%s) %s%s\n", receiver, method, signature)
			}
		}
		receiver := "*" + name
		switch spec.Type.(type) {
		case *ast.InterfaceType, *ast.StarExpr, *ast.FuncType:
			continue
		case *ast.MapType, *ast.ArrayType:
			receiver = name
		case *ast.StructType, *ast.Ident, *ast.SelectorExpr:
			objects = true
			declare(receiver, "DeepCopyObject", "() deepcopyruntime.Object")
		}
		declare(receiver, "DeepCopy", "() "+receiver)
		declare(receiver, "DeepCopyInto", "(*"+name+")")
	}
	header := "package " + pkg + "\n"
	if objects {
		header += `import deepcopyruntime "k8s.io/apimachinery/pkg/runtime"` + "\n"
	}
	return append([]byte(header), methods.Bytes()...)
}
