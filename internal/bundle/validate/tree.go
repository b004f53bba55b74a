package validate

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/image"
)

// Report is the verdict on one bundle, or on the package file of package manifests.
type Report struct {
	// Location is the directory or image.
	Location string   `json:"location"`
	Valid    bool     `json:"valid"`
	Findings Findings `json:"findings"`
}

// Suite is a further check. Its error means that it could not run.
type Suite func(context.Context, *bundle.Bundle) (Findings, error)

// All validates images, and every bundle and package manifest in or below directories.
func All(ctx context.Context, client *image.Client, dirsOrRefs []string, suites ...Suite) ([]Report, error) {
	var targets []target
	for _, name := range dirsOrRefs {
		found, err := targetsOf(name)
		if err != nil {
			return nil, err
		}
		targets = append(targets, found...)
	}
	reports := make([][]Report, len(targets))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, t := range targets {
		group.Go(func() (err error) {
			if err = ctx.Err(); err == nil {
				reports[i], err = t.validate(ctx, client, suites)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(reports...), nil
}

// target is a bundle's directory or image, or a directory of package manifests.
type target struct {
	location  string
	isPackage bool
}

func targetsOf(name string) ([]target, error) {
	local, err := bundle.IsDir(name)
	if err != nil || !local {
		return []target{{location: name}}, err
	}
	targets, err := findTargets(filepath.Clean(name))
	if err == nil && len(targets) == 0 {
		// Reading it will say what it lacks, unless it is a version of package manifests.
		targets = []target{{location: name}}
	}
	return targets, err
}

func findTargets(dir string) (targets []target, err error) {
	if looksLikeBundle(dir) {
		return []target{{location: dir}}, nil
	}
	if bundle.IsPackage(os.DirFS(dir)) {
		return []target{{location: dir, isPackage: true}}, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("look for bundles: %w", err)
	}
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			below, err := findTargets(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			targets = append(targets, below...)
		}
	}
	return targets, nil
}

// looksLikeBundle also holds for a bundle that lacks one half, but not for a project's config/manifests.
func looksLikeBundle(dir string) bool {
	named := func(subdir string, words ...string) bool {
		entries, _ := os.ReadDir(filepath.Join(dir, subdir))
		return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
			name := strings.ToLower(entry.Name())
			return !entry.IsDir() && slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
		})
	}
	return named(bundle.MetadataDir, "annotations") || named(bundle.ManifestsDir, "clusterserviceversion", "csv.") ||
		named(bundle.MetadataDir, "") && named(bundle.ManifestsDir, "")
}

func (t target) validate(ctx context.Context, client *image.Client, suites []Suite) ([]Report, error) {
	bundles, findings := t.read(ctx, client)
	var reports []Report
	if len(findings) > 0 {
		reports = append(reports, newReport(t.location, findings))
	}
	for _, b := range bundles {
		findings := Bundle(b)
		for _, suite := range suites {
			more, err := suite(ctx, b)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", b.Origin.Location, err)
			}
			findings = append(findings, more...)
		}
		reports = append(reports, newReport(b.Origin.Location, findings))
	}
	return reports, ctx.Err()
}

func (t target) read(ctx context.Context, client *image.Client) ([]*bundle.Bundle, Findings) {
	if !t.isPackage {
		b, err := bundle.Load(ctx, client, t.location)
		if err != nil {
			return nil, Unreadable(t.location, err)
		}
		return []*bundle.Bundle{b}, nil
	}
	p, err := bundle.ReadPackage(os.DirFS(t.location), t.location)
	if err != nil {
		return nil, Unreadable(t.location, err)
	}
	var findings Findings
	for _, fault := range p.Faults {
		finding := Unreadable(t.location, fault)[0]
		finding.Rule = "channel"
		findings = append(findings, finding)
	}
	return p.Bundles, findings
}

func newReport(location string, findings Findings) Report {
	return Report{Location: location, Valid: len(findings.Of(Error)) == 0, Findings: append(Findings{}, findings.sorted()...)}
}
