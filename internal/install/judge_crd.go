package install

import (
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"

	"operon.dev/operon/internal/bundle"
)

func crdSubject(crd *CRD) string { return bundle.CRDKind + " " + crd.Name }

func judgeCRDs(old, next *bundle.Bundle, csv *v1alpha1.ClusterServiceVersion, live Live) []Finding {
	crds, err := CRDs(next, csv)
	if err != nil {
		return []Finding{{Blocker, CheckInstallable, csvSubject(csv), err.Error(), ""}}
	}
	var findings []Finding
	released := map[string]*CRD{}
	if old != nil {
		oldCRDs, err := CRDs(old, CSV(old, Target{Namespace: csv.Namespace}))
		if err != nil && live.CRDs == nil {
			findings = append(findings, Finding{Warning, CheckSchema, csvSubject(old.CSV), "its CRDs cannot be compared: " + err.Error(), ""})
		}
		for _, crd := range oldCRDs {
			released[crd.Name] = crd
		}
	}
	for _, crd := range crds {
		before := released[crd.Name]
		delete(released, crd.Name)
		if current, exists := live.CRDs[crd.Name]; exists {
			findings = slices.Concat(findings, judgeDefinition(current.CRD, crd), judgeSharing(current.CRD, crd, csv.Namespace), JudgeStored(current, crd))
		} else if before != nil {
			findings = slices.Concat(findings, judgeDefinition(before, crd), judgeStorageBlind(before, crd))
		}
	}
	for _, name := range sortedKeys(released) {
		findings = append(findings, Finding{Breaking, CheckAPIs, crdSubject(released[name]),
			"the new version no longer ships it; it stays in the cluster with its resources", "have users move off it first"})
	}
	return findings
}

// judgeDefinition compares what two definitions of a CRD promise to clients.
func judgeDefinition(old, next *CRD) []Finding {
	var findings []Finding
	add := func(severity Severity, check Check, reason, remedy string) {
		findings = append(findings, Finding{severity, check, crdSubject(next), reason, remedy})
	}
	const immutable = "Kubernetes forbids this, so keep it, or define a new CRD under another name"
	if old.Spec.Scope != next.Spec.Scope {
		add(Blocker, CheckAPIs, fmt.Sprintf("its scope changes from %s to %s", old.Spec.Scope, next.Spec.Scope), immutable)
	}
	if old.Spec.Names.Kind != next.Spec.Names.Kind {
		add(Blocker, CheckAPIs, fmt.Sprintf("its kind changes from %s to %s", old.Spec.Names.Kind, next.Spec.Names.Kind), immutable)
	}
	for _, version := range old.Spec.Versions {
		if !version.Served {
			continue
		}
		if !Serves(next, version.Name) {
			severity := Breaking
			if version.Deprecated {
				severity = Warning
			}
			add(severity, CheckAPIs, "version "+version.Name+" is no longer served", "mark a version as deprecated for a release, and move its clients, before it goes")
			continue
		}
		for _, name := range without(subresources(old, version.Name), subresources(next, version.Name)) {
			add(Breaking, CheckAPIs, "version "+version.Name+" loses its "+name+" subresource", "keep it")
		}
		for _, change := range compareSchemas(schemaOf(old, version.Name), schemaOf(next, version.Name), "") {
			add(change.severity, CheckSchema, version.Name+" "+change.String(), change.remedy)
		}
	}
	return findings
}

func subresources(crd *CRD, version string) []string {
	var names []string
	if all := Version(crd, version).Subresources; all != nil {
		if all.Status != nil {
			names = append(names, "status")
		}
		if all.Scale != nil {
			names = append(names, "scale")
		}
	}
	return names
}

// judgeSharing keeps an install from taking a version away from operators in other namespaces.
func judgeSharing(current, next *CRD, namespace string) []Finding {
	for _, other := range Alongside(current) {
		for _, version := range current.Spec.Versions {
			if namespace != "" && other.Namespace != namespace && version.Served && !Serves(next, version.Name) {
				return []Finding{{Blocker, CheckAPIs, crdSubject(next),
					fmt.Sprintf("version %s would no longer be served, and operator %s was installed with it", version.Name, other),
					"use a version of the operator that serves it, or uninstall the other one first"}}
			}
		}
	}
	return nil
}

// judgeStorageBlind tells what may happen to stored resources when the cluster is not known.
func judgeStorageBlind(old, next *CRD) []Finding {
	var findings []Finding
	if _, err := PlanMigration(old, next); err != nil {
		findings = append(findings, Finding{Blocker, CheckStoredVersions, crdSubject(next), err.Error(), bridgeRemedy})
	} else {
		for _, version := range old.Spec.Versions {
			if Version(next, version.Name) != nil {
				continue
			}
			severity := Warning
			if version.Storage {
				severity = Breaking
			}
			findings = append(findings, Finding{severity, CheckStoredVersions, crdSubject(next),
				"version " + version.Name + " is dropped; where resources were ever stored in it, Operon migrates them if that loses nothing, and OLM refuses the upgrade",
				"keep it in the CRD with served: false"})
		}
	}
	if ConvertsByWebhook(old) && !ConvertsByWebhook(next) && len(next.Spec.Versions) > 1 {
		findings = append(findings, Finding{Breaking, CheckConversion, crdSubject(next),
			"its conversion webhook is removed while it has several versions; the upgrade is refused wherever resources would lose fields",
			"keep the webhook until one version is left"})
	}
	return findings
}
