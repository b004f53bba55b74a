package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"
	"k8s.io/apimachinery/pkg/util/validation"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"operon.dev/operon/internal/project"
)

// KindOptions names one version of a kind.
type KindOptions struct {
	// Group is the API group without the domain.
	Group, Version, Kind string
	// Plural is needed only where it is irregular.
	Plural string
	// ExternalPath is the Go package of a kind that another module defines, ExternalDomain the end of its
	// API group, and ExternalModule what to `go get` for it, if not the latest version.
	ExternalPath, ExternalDomain, ExternalModule string
	// Force goes on although PROJECT lists the thing already, to bring back files that are missing.
	Force bool
}

var versionName = regexp.MustCompile(`^v[0-9][a-z0-9]*$`)

func (o KindOptions) validate() error {
	switch {
	case o.Version == "" || o.Kind == "":
		return errors.New("name the kind with --group, --version and --kind, such as --group cache --version v1 --kind Memcached")
	case o.Group != "" && len(validation.IsDNS1123Subdomain(o.Group)) > 0:
		return fmt.Errorf("--group %q is not a DNS name in lower case, such as cache", o.Group)
	case !versionName.MatchString(o.Version):
		return fmt.Errorf("--version %q is not an API version, such as v1 or v1beta1", o.Version)
	case !token.IsIdentifier(o.Kind) || !token.IsExported(o.Kind) || len(validation.IsDNS1035Label(strings.ToLower(o.Kind+"List"))) > 0:
		return fmt.Errorf("--kind %q must be up to 59 letters and digits that start with a capital, such as Memcached", o.Kind)
	case o.Plural != "" && len(validation.IsDNS1035Label(o.Plural)) > 0:
		return fmt.Errorf("--plural %q must be lower-case letters and digits, such as memcacheds", o.Plural)
	case o.ExternalDomain != "" && len(validation.IsDNS1123Subdomain(o.ExternalDomain)) > 0:
		return fmt.Errorf("--external-api-domain %q is not a DNS name in lower case, such as io", o.ExternalDomain)
	case o.ExternalPath == "" && o.ExternalDomain+o.ExternalModule != "":
		return errors.New("name the kind's Go package with --external-api-path too")
	case o.ExternalPath != "":
		if err := module.CheckImportPath(o.ExternalPath); err != nil {
			return fmt.Errorf("--external-api-path: %w", err)
		}
	}
	return nil
}

// known returns the project's entry for the kind, or nil.
func (d *draft) known(o KindOptions) *project.Resource {
	for i, r := range d.Resources {
		if (r.Group == o.Group || r.APIGroup() == o.Group) && r.Version == o.Version && r.Kind == o.Kind && (o.ExternalPath == "" || o.ExternalPath == r.Path) {
			return &d.Resources[i]
		}
	}
	return nil
}

// foreign returns the entry for a kind of another module or of Kubernetes, if the options name one.
func (o KindOptions) foreign() (project.Resource, bool) {
	r := project.Resource{Group: o.Group, Version: o.Version, Kind: o.Kind, Plural: o.Plural}
	if o.ExternalPath != "" {
		r.External, r.Path, r.Domain = true, o.ExternalPath, o.ExternalDomain
		return r, true
	}
	for gvk, goType := range clientgoscheme.Scheme.AllKnownTypes() {
		group, domain, _ := strings.Cut(cmp.Or(gvk.Group, "core"), ".")
		if (group == o.Group || gvk.Group == o.Group) && gvk.Version == o.Version && gvk.Kind == o.Kind && isObject(goType) {
			r.Core, r.Path, r.Group, r.Domain = true, goType.PkgPath(), group, domain
			return r, true
		}
	}
	return r, false
}

func isObject(goType reflect.Type) bool {
	_, ok := goType.FieldByName("ObjectMeta")
	return ok
}

func (d *draft) add(r project.Resource) *project.Resource {
	d.Resources = append(d.Resources, r)
	return &d.Resources[len(d.Resources)-1]
}

// versions returns the entries of the project's own kind, one for each version.
func (d *draft) versions(r project.Resource) []project.Resource {
	return slices.DeleteFunc(slices.Clone(d.Resources), func(other project.Resource) bool {
		return other.API == nil || other.APIGroup() != r.APIGroup() || other.Kind != r.Kind
	})
}

// legacyLayout tells go/v3, which has main.go and controllers/ at the top, from go/v4.
func (d *draft) legacyLayout() bool {
	return d.MainFile() == "main.go" && !d.Has("internal/controller")
}

// apiDir is the directory of one of the project's own kinds.
func (d *draft) apiDir(r project.Resource) string {
	if dir, ok := strings.CutPrefix(r.Path, d.Repo+"/"); ok {
		return dir
	}
	for _, other := range d.Resources {
		if dir, ok := strings.CutPrefix(other.Path, d.Repo+"/"); ok && other.API != nil && other.APIGroup() == r.APIGroup() {
			return path.Join(path.Dir(dir), r.Version)
		}
	}
	if d.MultiGroup && d.legacyLayout() {
		return path.Join("apis", r.Group, r.Version)
	}
	return path.Join(d.groupDir("api", r), r.Version)
}

// groupDir gives each group a directory of its own below dir, once there are several.
func (d *draft) groupDir(dir string, r project.Resource) string {
	if d.MultiGroup {
		return path.Join(dir, r.Group)
	}
	return dir
}

// kind is what templates know about a resource.
type kind struct {
	project.Resource
	// Package is the name of the package that the file goes into.
	Package string
}

var notInIdentifier = regexp.MustCompile(`^[^a-z]+|[^a-z0-9]`)

func identifier(words ...string) string {
	return notInIdentifier.ReplaceAllString(strings.ToLower(strings.Join(words, "")), "")
}

// Alias is the name under which the kind's package is imported.
func (k kind) Alias() string {
	alias := identifier(cmp.Or(k.Group, k.Domain), k.Version)
	if alias == "metav1" {
		return identifier(k.APIGroup(), k.Version)
	}
	return alias
}

// takenNames are in use where the templates declare a variable for an object.
var takenNames = strings.Fields("admin admission before client context ctrl ctx d equality err fmt meta metav1 old op r ready req runtime t testing v")

// Var names a variable that holds an object of the kind.
func (k kind) Var() string {
	name := strings.ToLower(k.Kind)
	if token.IsKeyword(name) || types.Universe.Lookup(name) != nil || slices.Contains(takenNames, name) || name == k.Alias() {
		return "object"
	}
	return name
}

// file names one of the kind's Go files.
func (k kind) file(dir, suffix string) string {
	return path.Join(dir, strings.ToLower(k.Kind)+"_"+suffix+".go")
}
