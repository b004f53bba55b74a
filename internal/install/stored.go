package install

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// LiveCRD is a CRD in a cluster, with its resources.
type LiveCRD struct {
	CRD *CRD
	// Resources holds them by the version that they were read in: each of Fit.Versions. Those that fit may be left out.
	Resources map[string][]*unstructured.Unstructured
	// Unreadable says, by version, why the resources could not be listed.
	Unreadable map[string]string
	// LostInMigration holds, by resource, the fields that the conversion webhook would lose in a migration.
	// MigrationUntried says why the webhook could not be asked.
	LostInMigration  map[string][]string
	MigrationUntried string
	// Empty is true if the CRD is known to have no resources.
	Empty bool
}

// Fit tests stored resources against the CRD that is to replace theirs.
type Fit struct {
	trials []*trial
}

// NewFit works out which schemas of next the resources of current will meet.
func NewFit(current, next *CRD) *Fit {
	next = Upgraded(current, next)
	fit := &Fit{}
	add := func(from, to string, tolerant bool) {
		trial := &trial{from: from, to: to, source: schemaOf(current, from), next: schemaOf(next, to)}
		if tolerant && Version(current, to) != nil {
			trial.current = schemaOf(current, to)
		}
		if Serves(current, from) && (trial.current == nil || !equality.Semantic.DeepEqual(trial.current, trial.next)) {
			fit.trials = append(fit.trials, trial)
		}
	}
	had, will := ConvertsByWebhook(current), ConvertsByWebhook(next)
	stored := storedVersions(current)
	for _, version := range next.Spec.Versions {
		// A new webhook changes what the versions that are not stored will show.
		if version.Served && (had || !will || slices.Contains(stored, version.Name)) {
			add(version.Name, version.Name, true)
		}
	}
	if migration, _ := PlanMigration(current, next); migration != nil {
		if !had {
			for _, from := range migration.From {
				add(from, migration.To, false)
			}
		}
		stored = []string{migration.To}
	}
	if will {
		return fit
	}
	// With no webhook a resource is only relabelled, and loses what the other version's schema does not name.
	for _, from := range stored {
		for _, to := range next.Spec.Versions {
			if to.Name != from && (to.Storage || had && to.Served) {
				add(from, to.Name, !had && to.Name == StorageVersion(current))
			}
		}
	}
	return fit
}

// Versions returns those in which the resources must be read.
func (f *Fit) Versions() []string {
	var versions []string
	for _, trial := range f.trials {
		versions = append(versions, trial.from)
	}
	return sortedSet(versions)
}

// Misfit is what is wrong with a resource under one version's new schema.
type Misfit struct {
	// Version is the one whose schema the resource does not fit.
	Version string
	// Invalid holds validation errors, and Lost and LostStatus the paths of the fields that would be dropped.
	Invalid, Lost, LostStatus []string
}

// Test returns what would go wrong with a resource that was read in a version.
func (f *Fit) Test(version string, resource *unstructured.Unstructured) []Misfit {
	var misfits []Misfit
	for _, trial := range f.trials {
		if trial.from != version {
			continue
		}
		if misfit := trial.run(resource.Object); len(misfit.Invalid)+len(misfit.Lost)+len(misfit.LostStatus) > 0 {
			misfits = append(misfits, misfit)
		}
	}
	return misfits
}

// JudgeStored returns what replacing a CRD in a cluster would do to its resources.
func JudgeStored(live LiveCRD, next *CRD) []Finding {
	current := live.CRD
	next = Upgraded(current, next)
	var findings []Finding
	add := func(severity Severity, check Check, reason, remedy string) {
		findings = append(findings, Finding{severity, check, crdSubject(next), reason, remedy})
	}
	migration, err := PlanMigration(current, next)
	if err != nil && !live.Empty {
		add(Blocker, CheckStoredVersions, err.Error(), bridgeRemedy)
		return findings
	}
	losesConversion := ConvertsByWebhook(current) && !ConvertsByWebhook(next)

	fit := NewFit(current, next)
	for _, version := range sortedKeys(live.Unreadable) {
		reason := fmt.Sprintf("its resources cannot be read as %s: %s", version, live.Unreadable[version])
		if ConvertsByWebhook(current) && !losesConversion && migration == nil {
			// The new version may be the very fix for a broken webhook.
			add(Deferred, CheckStoredResources, reason, "they are checked when they are next written")
		} else {
			add(Blocker, CheckStoredResources, reason, "make them readable, so that the change can be checked")
		}
	}
	for _, version := range fit.Versions() {
		for _, resource := range live.Resources[version] {
			for _, misfit := range fit.Test(version, resource) {
				findings = append(findings, misfit.findings(resource, version, migration != nil, losesConversion)...)
			}
		}
	}
	for _, subject := range sortedKeys(live.LostInMigration) {
		findings = append(findings, Finding{Blocker, CheckStoredVersions, subject,
			fmt.Sprintf("risk of data loss updating its CRD: converted to %s it would lose %s", migration.To, listed(live.LostInMigration[subject])),
			"remove those fields, or stay with a version that keeps " + strings.Join(migration.From, ", ")})
	}
	if live.MigrationUntried != "" {
		// A version that never ran must not stand in the way of a rollback.
		add(Deferred, CheckStoredVersions, "the conversion of its resources cannot be tried out: "+live.MigrationUntried, "while the webhook is down, none that needs it is rewritten")
	}
	if migration != nil && len(AtLeast(Blocker, findings)) == 0 {
		from := strings.Join(migration.From, ", ")
		add(Warning, CheckStoredVersions, fmt.Sprintf("stored version %s is dropped, so every resource is first rewritten as %s; rollback ends here for releases that know only %s",
			from, migration.To, from), "back up the resources if you may need to go back further")
	}
	if ConvertsByWebhook(next) && !live.Empty {
		for _, version := range next.Spec.Versions {
			converted := ConvertsByWebhook(current) && Serves(current, version.Name)
			if version.Served && !converted && !slices.Contains(storedVersions(current), version.Name) {
				add(Deferred, CheckStoredResources, "its resources cannot be checked as "+version.Name+" until the new conversion webhook runs", "")
			}
		}
	}
	return findings
}

func (m Misfit) findings(resource *unstructured.Unstructured, readAs string, migrating, losesConversion bool) []Finding {
	subject := resourceSubject(resource)
	lose := func(fields []string) string { return "as " + m.Version + " it would lose " + listed(fields) }
	var findings []Finding
	if len(m.Invalid) > 0 {
		findings = append(findings, Finding{Blocker, CheckStoredResources, subject,
			"error validating existing CRs against new CRD's schema " + m.Version + ": " + listed(m.Invalid), "correct or delete the resource"})
	}
	all := slices.Concat(m.Lost, m.LostStatus)
	switch relabelled := readAs != m.Version; {
	case len(all) == 0:
	case relabelled && losesConversion:
		findings = append(findings, Finding{Blocker, CheckConversion, subject, "with the conversion webhook off, " + lose(all), "use a version that keeps the webhook, or delete the resource"})
	case relabelled && migrating:
		findings = append(findings, Finding{Blocker, CheckStoredVersions, subject, "risk of data loss updating its CRD: stored version " + readAs + " is dropped, and " + lose(all),
			"upgrade first to a version that converts it, or remove those fields"})
	case len(m.Lost) > 0:
		findings = append(findings, Finding{Blocker, CheckFieldLoss, subject, lose(all),
			"remove those fields from it, or annotate the InstallPlan with " + AllowFieldLossAnnotation + "=true"})
	default:
		findings = append(findings, Finding{Warning, CheckFieldLoss, subject, lose(all), ""})
	}
	return findings
}

func resourceSubject(resource *unstructured.Unstructured) string {
	return resource.GetKind() + " " + strings.TrimPrefix(Key(resource).String(), "/")
}

// listed joins the first few items.
func listed(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
