// Package infer finds the permissions that an operator's Go code needs. It
// follows values from main to each call that reaches the API server. What it
// cannot know it reports; it never guesses a type and never grants a wildcard.
package infer

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/rbac/infer/flow"
	"operon.dev/operon/internal/rbac/infer/source"
)

// Options say which program to read.
type Options struct {
	// Dir is the project's directory. Positions are relative to it.
	Dir string
	// Main is the directory of the main package, relative to Dir.
	Main string
	// Tags are build tags.
	Tags []string
	// CacheDir keeps what is learnt about dependencies, and nothing else. Without it every run takes seconds.
	CacheDir string
}

// A CodeError says that the project's code does not compile.
type CodeError = source.CodeError

// A Scope is where a permission must hold.
type Scope string

// The scopes, for a ClusterRole and for a Role.
const (
	Cluster      Scope = "cluster"
	OwnNamespace Scope = "own namespace"
)

// A Position is a line of the project.
type Position struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.File, other.File), cmp.Compare(p.Line, other.Line))
}

// A Site is a call and what there is to say about it.
type Site struct {
	Position
	// Via is the call that handed the object to the helper at Position, if another function did.
	Via *Position `json:"via,omitempty"`
	Why string    `json:"why"`
}

func (s Site) String() string {
	if s.Via != nil {
		return fmt.Sprintf("%s: %s (called from %s)", s.Position, s.Why, s.Via)
	}
	return fmt.Sprintf("%s: %s", s.Position, s.Why)
}

func (s Site) compare(other Site) int {
	none := &Position{}
	return cmp.Or(s.Position.compare(other.Position), cmp.Or(s.Via, none).compare(*cmp.Or(other.Via, none)), cmp.Compare(s.Why, other.Why))
}

// A Need is a permission and the line that needs it.
type Need struct {
	Site
	Rule  rbacv1.PolicyRule `json:"rule"`
	Scope Scope             `json:"scope"`
}

func (n Need) compare(other Need) int {
	return cmp.Or(n.Site.compare(other.Site), rbac.Compare(n.Rule, other.Rule), cmp.Compare(n.Scope, other.Scope))
}

// A Result is what the code needs, in the order of its lines.
type Result struct {
	Needs []Need
	// Unknown lists the calls whose needs could not be told. A marker must cover each.
	// Those that carry CoveredMarker are left out.
	Unknown []Site
	// Sites counts the calls that need permissions, and Resolved those of them with nothing unknown.
	Sites, Resolved int
}

// Rules returns the least rules that meet the needs of one scope. Those for
// OwnNamespace leave out what the Cluster ones already allow.
func (r *Result) Rules(scope Scope) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, need := range r.Needs {
		if need.Scope == scope {
			rules = append(rules, need.Rule)
		}
	}
	if scope == OwnNamespace {
		return rbac.Missing(r.Rules(Cluster), rules)
	}
	return rbac.Merge(rules)
}

// Infer reads the program and returns what it needs.
func Infer(ctx context.Context, options Options) (*Result, error) {
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	program, err := source.Load(ctx, dir, options.Main, options.Tags, options.CacheDir)
	if err != nil {
		return nil, fmt.Errorf("finding permissions: %w", err)
	}
	var result *Result
	err = flow.Run(ctx, program.Main, libraries(program), func(analysis *flow.Analysis) {
		result = read(program, analysis)
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(result.Needs, Need.compare)
	result.Needs = slices.CompactFunc(result.Needs, func(a, b Need) bool { return a.compare(b) == 0 })
	slices.SortFunc(result.Unknown, Site.compare)
	result.Unknown = slices.CompactFunc(result.Unknown, func(a, b Site) bool { return a.compare(b) == 0 })
	result.Unknown = slices.DeleteFunc(result.Unknown, func(site Site) bool {
		return IsCovered(dir, site.Position) || site.Via != nil && IsCovered(dir, *site.Via)
	})
	return result, nil
}

// CoveredMarker, in a comment on a call's line or by itself on the line above,
// says that the author has granted what the call needs.
const CoveredMarker = "+operon:rbac:covered"

// IsCovered reports whether the line at a position, or the one above, has CoveredMarker in a comment.
func IsCovered(dir string, at Position) bool {
	text, _ := os.ReadFile(filepath.Join(dir, at.File)) // a line that cannot be read has no marker
	lines := strings.Split("\n"+string(text), "\n")
	if at.Line < 1 || at.Line >= len(lines) {
		return false
	}
	above := strings.TrimSpace(lines[at.Line-1])
	return strings.Contains(lines[at.Line], CoveredMarker) || (strings.HasPrefix(above, "//") || strings.HasPrefix(above, "#") || strings.HasPrefix(above, "{{")) && strings.Contains(above, CoveredMarker)
}
