package install

import (
	"slices"
	"strings"
)

// Severity says what a finding means for an upgrade.
type Severity string

// The severities, worst first.
const (
	// Blocker stops the upgrade: the manager refuses it, and the old version keeps running.
	Blocker Severity = "Blocker"
	// Breaking may break the operator's users, or stop the upgrade in a cluster with other data or settings.
	Breaking Severity = "Breaking"
	// Warning is for whoever approves the upgrade to look at.
	Warning Severity = "Warning"
	// Deferred is a check that cannot be made before the new version runs.
	Deferred Severity = "Deferred"
	// Notice is a change that the manager makes safely.
	Notice Severity = "Notice"
)

var severities = []Severity{Blocker, Breaking, Warning, Deferred, Notice}

// AtLeast reports whether s is as bad as other, or worse.
func (s Severity) AtLeast(other Severity) bool { return s.Compare(other) <= 0 }

// Compare orders severities, worst first.
func (s Severity) Compare(other Severity) int {
	return slices.Index(severities, s) - slices.Index(severities, other)
}

// Check names the kind of a finding, for programs.
type Check string

// The checks that Judge makes.
const (
	CheckInstallable     Check = "Installable"
	CheckKubeVersion     Check = "KubeVersion"
	CheckNativeAPIs      Check = "NativeAPIs"
	CheckModes           Check = "InstallModes"
	CheckPermissions     Check = "Permissions"
	CheckDeployments     Check = "Deployments"
	CheckAdmission       Check = "Webhooks"
	CheckAPIs            Check = "APIs"
	CheckSchema          Check = "Schema"
	CheckStoredVersions  Check = "StoredVersions"
	CheckStoredResources Check = "StoredResources"
	CheckFieldLoss       Check = "FieldLoss"
	CheckConversion      Check = "Conversion"
)

// Finding is one thing to know about an upgrade.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    Check    `json:"check"`
	// Subject is the object that the finding is about, as in "CustomResourceDefinition doos.example.com".
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
	Remedy  string `json:"remedy,omitempty"`
}

// String gives the finding on one line, without its severity.
func (f Finding) String() string {
	return strings.TrimSuffix(f.Subject+": "+f.Reason+"; "+f.Remedy, "; ")
}

// AtLeast returns the findings of a severity or worse.
func AtLeast(severity Severity, findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !f.Severity.AtLeast(severity) })
}
