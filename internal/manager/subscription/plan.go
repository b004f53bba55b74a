package subscription

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/resolve"
)

// Annotations of a plan.
const (
	// newestAnnotation names the package's highest version when the plan was made.
	newestAnnotation = "operon.dev/newest-known"
	// dependenciesAnnotation lists, as JSON, the specs of the Subscriptions that the plan's dependencies are still to get.
	dependenciesAnnotation = "operon.dev/pending-subscriptions"
)

func (p *pass) newPlan(in *intent, generation int) *v1alpha1.InstallPlan {
	plan := &v1alpha1.InstallPlan{
		Namespace: p.Namespace, Name: planName(in),
		Labels: map[string]string{install.ManagedLabel: "true"}, Annotations: map[string]string{},
		Spec: v1alpha1.InstallPlanSpec{ClusterServiceVersionNames: in.names(), Approval: v1alpha1.ApprovalManual, Generation: generation},
	}
	if in.automatic() {
		plan.Spec.Approval, plan.Spec.Approved = v1alpha1.ApprovalAutomatic, true
	}
	for _, v := range in.owners {
		plan.OwnerReferences = append(plan.OwnerReferences, metav1.OwnerReference{
			APIVersion: v1alpha1.SubscriptionCRDAPIVersion, Kind: v1alpha1.SubscriptionKind, Name: v.Name, UID: v.UID,
		})
		if label := install.ComponentLabel(install.OperatorName(v.Spec.Package, p.Namespace)); len(validation.IsQualifiedName(label)) == 0 {
			plan.Labels[label] = ""
		}
		if v.rollback {
			plan.Annotations[install.RollbackAnnotation] = v.request.Exactly.Version.String()
		}
	}
	if first := in.owners[0]; first.request.Exactly == nil {
		plan.Annotations[newestAnnotation] = first.newest()
	}
	var specs []v1alpha1.SubscriptionSpec
	for _, c := range in.changes {
		if c.Request == "" {
			specs = append(specs, v1alpha1.SubscriptionSpec{
				Package: c.Package, Channel: c.Channel, StartingCSV: c.Name, InstallPlanApproval: v1alpha1.ApprovalAutomatic,
				CatalogSource: c.Source.Name, CatalogSourceNamespace: c.Source.Namespace,
			})
		}
	}
	if len(specs) > 0 {
		plan.Annotations[dependenciesAnnotation] = formatSpecs(specs)
	}
	setLookups(plan, in.lookups)
	return plan
}

// planName is the same in every pass until the plan completes, so that a stale cache cannot make it twice.
func planName(in *intent) string {
	hash := sha256.New()
	for _, v := range in.owners {
		fmt.Fprintln(hash, v.UID)
		if i := slices.IndexFunc(v.plans, func(p *v1alpha1.InstallPlan) bool { return p.Status.Phase == v1alpha1.InstallPlanPhaseComplete }); i >= 0 {
			fmt.Fprintln(hash, v.plans[i].UID)
		}
	}
	for _, l := range in.lookups {
		fmt.Fprintln(hash, l.Identifier, l.Replaces, l.Path, l.Properties, l.CatalogSourceRef.Namespace, l.CatalogSourceRef.Name)
	}
	return "install-" + strings.ToLower(base32.StdEncoding.EncodeToString(hash.Sum(nil))[:8])
}

func setLookups(plan *v1alpha1.InstallPlan, lookups []v1alpha1.BundleLookup) {
	plan.Status.BundleLookups, plan.Status.CatalogSources = lookups, nil
	if plan.Spec.Approved {
		plan.Status.Phase = v1alpha1.InstallPlanPhaseInstalling // That spares the plan and its Subscription a write each.
	}
	for _, l := range lookups {
		plan.EnsureCatalogSource(l.CatalogSourceRef.Name)
	}
}

func formatSpecs(specs []v1alpha1.SubscriptionSpec) string {
	text, _ := json.Marshal(specs) // They hold only text.
	return string(text)
}

// dependencies are the Subscriptions to make for what a plan has installed.
type dependencies struct {
	plan   *v1alpha1.InstallPlan
	create []*v1alpha1.Subscription
	// pending are the rest. What is made leaves the plan's list, so that a user can delete it for good.
	pending []v1alpha1.SubscriptionSpec
}

var notInName = regexp.MustCompile(`[^a-z0-9.-]+`)

func (p *pass) dependencies() []dependencies {
	var all []dependencies
	for i := range p.Plans {
		d := dependencies{plan: &p.Plans[i]}
		var specs []v1alpha1.SubscriptionSpec
		if json.Unmarshal([]byte(d.plan.Annotations[dependenciesAnnotation]), &specs) != nil {
			continue
		}
		for _, spec := range specs {
			// Whoever may approve the plan can write this list, and need not be one who may make Subscriptions.
			spec.Config = nil
			switch {
			case !slices.ContainsFunc(d.plan.Status.BundleLookups, func(l v1alpha1.BundleLookup) bool { return describes(l, spec) }), !p.running[spec.StartingCSV]:
				d.pending = append(d.pending, spec)
			case !slices.ContainsFunc(p.views, func(v *view) bool { return v.Spec.Package == spec.Package }):
				name := strings.Join([]string{spec.Package, spec.Channel, spec.CatalogSource, spec.CatalogSourceNamespace}, "-")
				d.create = append(d.create, &v1alpha1.Subscription{Spec: &spec,
					Namespace: p.Namespace, Name: notInName.ReplaceAllString(strings.ToLower(name), "-"),
					Labels: map[string]string{install.ManagedLabel: "true"}, Annotations: map[string]string{GeneratedByAnnotation: d.plan.Name}})
			}
		}
		if len(d.pending) < len(specs) {
			all = append(all, d)
		}
	}
	return all
}

// describes reports whether a lookup is that of the bundle which a Subscription starts with.
func describes(lookup v1alpha1.BundleLookup, spec v1alpha1.SubscriptionSpec) bool {
	properties, _ := content.ParseProperties(lookup.Properties)
	o, err := resolve.NewOperator(lookup.Identifier, properties)
	source := lookup.CatalogSourceRef
	return err == nil && o.Name == spec.StartingCSV && o.Package == spec.Package &&
		source != nil && source.Name == spec.CatalogSource && source.Namespace == spec.CatalogSourceNamespace
}
