package install

import (
	"fmt"
	"slices"
	"strings"
)

const bridgeRemedy = "upgrade first to a version whose CRD has both, or delete the resources"

// Migration is a rewrite of all of a CRD's resources, after which stored versions can be dropped.
type Migration struct {
	// From are the stored versions that the new CRD lacks, and To is the one that the resources are rewritten in.
	From []string
	To   string
}

// PlanMigration returns the migration that must come before next replaces current, or nil if none is needed.
// The error says why there is no safe one.
func PlanMigration(current, next *CRD) (*Migration, error) {
	dropped := slices.DeleteFunc(storedVersions(current), func(version string) bool { return Version(next, version) != nil })
	if len(dropped) == 0 {
		return nil, nil
	}
	migration := &Migration{From: dropped, To: StorageVersion(current)}
	if Version(next, migration.To) == nil {
		migration.To = StorageVersion(next)
	}
	if ConvertsByWebhook(current) && Version(current, migration.To) == nil {
		return migration, fmt.Errorf("risk of data loss updating it: stored version %s is dropped, and the running conversion webhook does not know %s",
			strings.Join(dropped, ", "), migration.To)
	}
	return migration, nil
}

// Bridge returns the CRD under which the resources are rewritten. It serves all that current does, so that the
// running operator is not disturbed.
func (m Migration) Bridge(current, next *CRD) *CRD {
	bridge := current.DeepCopy()
	// With the old bundle's hash, the bridge would pass for an edit and be undone.
	bridge.Annotations = Merged(bridge.Annotations, map[string]string{HashAnnotation: "migrating"})
	if existing := Version(bridge, m.To); existing == nil {
		bridge.Spec.Versions = append(bridge.Spec.Versions, *Version(next, m.To).DeepCopy())
	} else if !ConvertsByWebhook(current) {
		// The dry run went by the new schema, which may keep fields that the current one drops.
		existing.Schema = Version(next, m.To).Schema.DeepCopy()
	}
	for i := range bridge.Spec.Versions {
		version := &bridge.Spec.Versions[i]
		version.Storage = version.Name == m.To
		version.Served = version.Served || version.Storage
	}
	return bridge
}

func storedVersions(crd *CRD) []string {
	return sortedSet(append(slices.Clone(crd.Status.StoredVersions), StorageVersion(crd)))
}

// Upgraded returns the spec that takes the place of current's. It is next's, but keeps the CA bundle of an unchanged
// conversion Service, and a conversion webhook that someone other than a bundle set up. One that an operator in another
// namespace serves stays too, until the new CSV is admitted and takes it over.
func Upgraded(current, next *CRD) *CRD {
	upgraded := *next
	switch {
	case !ConvertsByWebhook(current):
	case !ConvertsByWebhook(next):
		if current.Annotations[ConversionAnnotation] == "" && len(next.Spec.Versions) > 1 {
			upgraded.Spec.Conversion = current.Spec.Conversion
		}
	case convertedElsewhere(current, next):
		upgraded.Spec.Conversion = current.Spec.Conversion
		upgraded.Annotations = Merged(next.Annotations, map[string]string{ConversionAnnotation: current.Annotations[ConversionAnnotation]})
	case conversionService(next) != "" && conversionService(next) == conversionService(current):
		upgraded.Spec.Conversion = next.Spec.Conversion.DeepCopy()
		if authority := current.Spec.Conversion.Webhook.ClientConfig.CABundle; len(authority) > 0 {
			upgraded.Spec.Conversion.Webhook.ClientConfig.CABundle = authority
		}
	}
	return &upgraded
}

func convertedElsewhere(current, next *CRD) bool {
	here, _, _ := strings.Cut(next.Annotations[ConversionAnnotation], "/")
	there, _, _ := strings.Cut(current.Annotations[ConversionAnnotation], "/")
	return there != "" && here != there
}

// Disrupts reports whether next takes away a conversion or a stored version that the running operator relies on,
// or adds a conversion that it cannot serve.
func Disrupts(current, next *CRD) bool {
	next = Upgraded(current, next)
	migration, _ := PlanMigration(current, next)
	had, will := ConvertsByWebhook(current), ConvertsByWebhook(next)
	return migration != nil || had != will || had && conversionService(current) != conversionService(next)
}

func conversionService(crd *CRD) string {
	webhook := crd.Spec.Conversion.Webhook
	if webhook == nil || webhook.ClientConfig == nil || webhook.ClientConfig.Service == nil {
		return ""
	}
	return webhook.ClientConfig.Service.Namespace + "/" + webhook.ClientConfig.Service.Name
}
