package install

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"operon.dev/operon/internal/bundle"
)

// Live holds facts about a cluster. The zero value means that none is known.
type Live struct {
	// KubeVersion is the server's, such as "v1.34.1".
	KubeVersion string
	// Target is where the operator runs or is to run.
	Target *Target
	// MissingAPIs are those of the new CSV's nativeAPIs that the cluster does not serve.
	MissingAPIs []metav1.GroupVersionKind
	// CRDs holds, by name, those of the new bundle that the cluster has.
	CRDs map[string]LiveCRD
}

// Judge returns what replacing one bundle with another would break or change, worst first. It judges rollbacks too.
// The old bundle is nil for a first install, and needs nothing but its CSV if live holds the CRDs.
func Judge(old, next *bundle.Bundle, live Live) []Finding {
	target := cmp.Or(live.Target, &Target{})
	csv := CSV(next, *target)
	findings := judgeInstallable(next, csv, live)
	if old == nil {
		// Nothing runs that a refusal would protect: the CSV is made, and waits or fails with the cause.
		for i := range findings {
			findings[i].Severity = Breaking
		}
	} else {
		findings = slices.Concat(findings, judgeModes(old.CSV, csv), judgeDeployments(old.CSV, csv),
			judgeWebhooks(old.CSV, csv), judgeAPIServices(old.CSV, csv), judgePermissions(old, next))
	}
	if _, err := Shipped(next, csv); err != nil {
		findings = append(findings, Finding{Blocker, CheckInstallable, csvSubject(csv), err.Error(), ""})
	}
	findings = append(findings, judgeCRDs(old, next, csv, live)...)
	slices.SortStableFunc(findings, func(a, b Finding) int { return a.Severity.Compare(b.Severity) })
	return findings
}

func csvSubject(csv *v1alpha1.ClusterServiceVersion) string { return bundle.CSVKind + " " + csv.Name }

func judgeInstallable(next *bundle.Bundle, csv *v1alpha1.ClusterServiceVersion, live Live) []Finding {
	var findings []Finding
	add := func(check Check, err error, remedy string) {
		if err != nil {
			findings = append(findings, Finding{Blocker, check, csvSubject(next.CSV), err.Error(), remedy})
		}
	}
	add(CheckInstallable, CheckStrategy(csv), "")
	add(CheckAdmission, CheckWebhooks(csv), "")
	if live.Target != nil {
		add(CheckModes, live.Target.CheckInstallModes(csv), "change the OperatorGroup's targets to suit "+strings.Join(supportedModes(csv), " or "))
	}
	if live.KubeVersion != "" {
		add(CheckKubeVersion, CheckMinKubeVersion(csv, live.KubeVersion), "upgrade the cluster first")
	}
	for _, api := range live.MissingAPIs {
		add(CheckNativeAPIs, fmt.Errorf("it needs %s of %s, which the cluster does not serve", api.Kind, metav1.GroupVersion{Group: api.Group, Version: api.Version}),
			"enable that API, or choose another version of the operator")
	}
	return findings
}

// CheckMinKubeVersion returns an error if a server is older than a CSV demands. A suffix such as "-gke.1" does not count.
func CheckMinKubeVersion(csv *v1alpha1.ClusterServiceVersion, server string) error {
	if csv.Spec.MinKubeVersion == "" {
		return nil
	}
	want, err := semver.ParseTolerant(csv.Spec.MinKubeVersion)
	if err != nil {
		return fmt.Errorf("minKubeVersion %q is not a version: %w", csv.Spec.MinKubeVersion, err)
	}
	release, _, _ := strings.Cut(server, "-")
	have, err := semver.ParseTolerant(release)
	if err != nil {
		return fmt.Errorf("the server's version %q cannot be read: %w", server, err)
	}
	if have.LT(want) {
		return fmt.Errorf("CSV version requirement not met: minKubeVersion (%s) > server version (%s)", csv.Spec.MinKubeVersion, server)
	}
	return nil
}

func judgeModes(old, next *v1alpha1.ClusterServiceVersion) []Finding {
	var findings []Finding
	for _, mode := range without(supportedModes(old), supportedModes(next)) {
		findings = append(findings, Finding{Breaking, CheckModes, csvSubject(next), "install mode " + mode + " is no longer supported",
			"keep it, or installs in that mode cannot upgrade"})
	}
	return findings
}

func judgeDeployments(old, next *v1alpha1.ClusterServiceVersion) []Finding {
	var findings []Finding
	deployments := next.Spec.InstallStrategy.StrategySpec.DeploymentSpecs
	for _, before := range old.Spec.InstallStrategy.StrategySpec.DeploymentSpecs {
		subject := DeploymentKind.Kind + " " + before.Name
		switch at := slices.IndexFunc(deployments, func(d v1alpha1.StrategyDeploymentSpec) bool { return d.Name == before.Name }); {
		case at < 0:
			findings = append(findings, Finding{Notice, CheckDeployments, subject, "it is removed once the new version has succeeded", ""})
		case !equality.Semantic.DeepEqual(before.Spec.Selector, deployments[at].Spec.Selector):
			findings = append(findings, Finding{Warning, CheckDeployments, subject,
				"its selector changes, which Kubernetes forbids, so Operon replaces the Deployment and the operator is down meanwhile",
				"keep the selector or rename the Deployment if the bundle is also for OLM, which cannot make this upgrade"})
		}
	}
	return findings
}

func judgeWebhooks(old, next *v1alpha1.ClusterServiceVersion) []Finding {
	admission := func(csv *v1alpha1.ClusterServiceVersion) map[string]v1alpha1.WebhookDescription {
		webhooks := map[string]v1alpha1.WebhookDescription{}
		for _, webhook := range csv.Spec.WebhookDefinitions {
			if webhook.Type != v1alpha1.ConversionWebhook {
				webhooks[string(webhook.Type)+" "+webhook.GenerateName] = webhook
			}
		}
		return webhooks
	}
	before, after := admission(old), admission(next)
	var findings []Finding
	const remedy = "check that it accepts the resources that exist"
	for _, subject := range sortedKeys(after) {
		was, existed := before[subject]
		now := after[subject]
		if !existed {
			findings = append(findings, Finding{Warning, CheckAdmission, subject, "it is new, and intercepts " + intercepted(now), remedy})
		} else if intercepted(was) != intercepted(now) {
			findings = append(findings, Finding{Warning, CheckAdmission, subject, "it now intercepts " + intercepted(now) + ", in place of " + intercepted(was), remedy})
		}
		if existed && failsOpen(was) && !failsOpen(now) {
			findings = append(findings, Finding{Warning, CheckAdmission, subject, "it now refuses requests while the operator is down", ""})
		}
	}
	for _, subject := range without(sortedKeys(before), sortedKeys(after)) {
		findings = append(findings, Finding{Notice, CheckAdmission, subject, "it is removed", ""})
	}
	return findings
}

func failsOpen(webhook v1alpha1.WebhookDescription) bool {
	return webhook.FailurePolicy != nil && *webhook.FailurePolicy == "Ignore"
}

func intercepted(webhook v1alpha1.WebhookDescription) string {
	var requests []string
	for _, rule := range webhook.Rules {
		var operations []string
		for _, operation := range rule.Operations {
			operations = append(operations, strings.ToLower(string(operation)))
		}
		requests = append(requests, strings.Join(sortedSet(operations), ", ")+" of "+strings.Join(sortedSet(rule.Resources), ", "))
	}
	return cmp.Or(strings.Join(sortedSet(requests), " and "), "nothing")
}

func judgeAPIServices(old, next *v1alpha1.ClusterServiceVersion) []Finding {
	var findings []Finding
	for _, service := range old.GetOwnedAPIServiceDescriptions() {
		if !next.OwnsAPIService(service.GetName()) {
			findings = append(findings, Finding{Breaking, CheckAPIs, APIServiceKind.Kind + " " + service.GetName(), "it is removed", "keep serving it until its clients have moved"})
		}
	}
	return findings
}
