package suites

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/image"
)

const (
	multiarchName = "multiarch"
	archLabel     = "operatorframework.io/arch."
	osLabel       = "operatorframework.io/os."
)

// multiarch compares the platforms that the CSV claims with those that its images have. It needs no container engine.
func multiarch(client *image.Client) validate.Suite {
	return func(ctx context.Context, b *bundle.Bundle) (findings validate.Findings, _ error) {
		at := validate.InCSV(b, "metadata.labels")
		report := func(severity validate.Severity, remedy, format string, args ...any) {
			findings = append(findings, validate.Finding{Severity: severity, Rule: multiarchName, Source: at, Message: fmt.Sprintf(format, args...), Remedy: remedy})
		}
		claimed := claimedPlatforms(b.CSV.Labels)
		available := map[string][]string{}
		for _, ref := range b.Images() {
			platforms, err := platformsOf(ctx, client, ref)
			if err != nil {
				report(validate.Warning, "push it, or log in to its registry", "the platforms of %s are not checked: %v", ref, err)
				continue
			}
			available[ref] = platforms
			if missing := without(claimed, platforms); len(missing) > 0 {
				report(validate.Error, "build it for them, or correct the labels "+archLabel+"* and "+osLabel+"*",
					"the CSV claims %s, which %s lacks", strings.Join(missing, ", "), ref)
			}
		}
		for _, deployment := range b.CSV.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
			pod := deployment.Spec.Template.Spec
			if len(pod.Containers) > 0 {
				if unclaimed := without(available[pod.Containers[0].Image], claimed); len(unclaimed) > 0 {
					report(validate.Warning, "add labels such as "+archLabel+"arm64: supported, or such clusters will not list the operator",
						"%s also runs on %s, which the CSV does not claim", pod.Containers[0].Image, strings.Join(unclaimed, ", "))
				}
			}
			if !choosesArchitecture(pod) {
				report(validate.Warning, "require a node affinity on "+corev1.LabelArchStable,
					"in a mixed cluster, deployment %s may land on a node that its images do not run on", deployment.Name)
			}
		}
		return findings, ctx.Err()
	}
}

// claimedPlatforms returns "os/architecture" pairs. As in OLM, a CSV without labels is for linux/amd64.
func claimedPlatforms(labels map[string]string) (platforms []string) {
	supported := func(prefix, otherwise string) (names []string) {
		for key, value := range labels {
			if name, ok := strings.CutPrefix(key, prefix); ok && value == "supported" {
				names = append(names, name)
			}
		}
		if len(names) == 0 {
			return []string{otherwise}
		}
		return names
	}
	for _, system := range supported(osLabel, "linux") {
		for _, architecture := range supported(archLabel, "amd64") {
			platforms = append(platforms, system+"/"+architecture)
		}
	}
	slices.Sort(platforms)
	return platforms
}

func platformsOf(ctx context.Context, client *image.Client, ref string) (platforms []string, err error) {
	artifact, err := client.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	images, err := image.Images(artifact)
	if err != nil {
		return nil, err
	}
	for _, img := range images {
		config, err := img.ConfigFile()
		if err != nil {
			return nil, err
		}
		platforms = append(platforms, config.OS+"/"+config.Architecture)
	}
	slices.Sort(platforms)
	return slices.Compact(platforms), nil
}

func without(list, others []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(others, item) })
}

func choosesArchitecture(pod corev1.PodSpec) bool {
	if pod.NodeSelector[corev1.LabelArchStable] != "" {
		return true
	}
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil || pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	return slices.ContainsFunc(pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Key == corev1.LabelArchStable })
	})
}
