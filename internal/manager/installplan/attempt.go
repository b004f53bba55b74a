package installplan

import (
	"context"
	"errors"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manifest"
)

// attempt is one try at a plan. Each starts from what the cluster holds, so it can be cut off anywhere.
type attempt struct {
	reconciler
	// plan gathers the new status, and saved is the plan as the cluster has it.
	plan, saved *v1alpha1.InstallPlan
	// reported is the trouble that the plan had before.
	reported string
	notes    []string

	group membership.Group
	// client has the rights that bound the install.
	client client.Client
	csvs   owned.CSVs
	parts  []*part
}

// part is one bundle of a plan.
type part struct {
	lookup v1alpha1.BundleLookup
	bundle *bundle.Bundle
	digest string
	target install.Target

	csv  *v1alpha1.ClusterServiceVersion
	crds []*install.CRD
	// objects are the bundle's own, then its RBAC. Those of shared may be other operators' too.
	objects []manifest.Object
	shared  []owned.Ref
	grant   install.Grant

	// predecessors are the CSVs that this one takes the place of, nearest first.
	predecessors []string
	live         install.Live
	// made is true once the attempt has created the CSV.
	made bool
}

// load fetches the plan's bundles.
func (a *attempt) load(ctx context.Context) error {
	lookups := a.plan.Status.BundleLookups
	a.parts = make([]*part, len(lookups))
	return owned.Parallel(len(lookups), func(i int) error {
		lookup := lookups[i]
		lookup.Conditions = nil
		b, err := a.Bundle(ctx, a.plan.Namespace, lookup)
		if errors.Is(err, owned.ErrFetching) {
			return err
		}
		notePull(&lookups[i], err, metav1.Now())
		if err != nil {
			return &refusal{err}
		}
		if b.Name() != lookup.Identifier {
			return refuse("bundle %s holds %s, but the catalog lists it as %s; correct the catalog", lookup.Path, b.Name(), lookup.Identifier)
		}
		a.parts[i] = &part{lookup: lookup, bundle: b, digest: owned.ContentDigest(lookup, b), target: install.Target{Namespace: a.plan.Namespace}}
		return nil
	})
}

// observe reads the namespace, and returns an error if the plan cannot run there now.
func (a *attempt) observe(ctx context.Context) (err error) {
	if a.csvs, err = a.CSVsIn(ctx, a.plan.Namespace); err != nil {
		return err
	}
	for _, part := range a.parts {
		if err := a.place(ctx, part); err != nil {
			return err
		}
	}
	a.group, err = membership.Of(ctx, a.Cache, a.plan.Namespace)
	if problem := (*membership.Problem)(nil); errors.As(err, &problem) {
		return &holdup{problem}
	} else if err != nil {
		return err
	}
	target, err := a.group.Target()
	if err != nil {
		return &holdup{err}
	}
	for _, part := range a.parts {
		target.Config = part.target.Config
		part.target = target
	}
	if a.client, err = a.ClientFor(a.group); err != nil {
		return err
	}
	a.plan.Status.AttenuatedServiceAccountRef, err = a.ScopedAccount(ctx, a.group)
	if apierrors.IsNotFound(err) {
		return holdUp("OperatorGroup %s names service account %s, which does not exist; create it", a.group.Name, a.group.Spec.ServiceAccountName)
	}
	return err
}

// place finds what a part replaces, and whether its turn has come or has passed.
func (a *attempt) place(ctx context.Context, part *part) error {
	name := part.bundle.Name()
	part.predecessors = a.csvs.Predecessors(name, part.lookup.Replaces)
	if self := a.csvs.Named(name); self != nil && len(part.predecessors) > 0 {
		// A rollback to a version that is still there also succeeds whatever that one was replacing.
		part.predecessors = append(part.predecessors, a.csvs.Predecessors(name, self.Spec.Replaces)...)
	}

	component := install.ComponentLabel(install.OperatorName(part.bundle.Package, a.plan.Namespace))
	for i := range a.csvs {
		other := &a.csvs[i]
		if _, samePackage := other.Labels[component]; !samePackage || other.Name == name || slices.Contains(part.predecessors, other.Name) {
			continue
		}
		// The label is cut for long names, so the receipt has the last word.
		receipt, err := a.Receipts.Get(ctx, install.Key(other))
		if err != nil {
			return err
		}
		if receipt != nil && receipt.Package == part.bundle.Package && other.Status.Phase != v1alpha1.CSVPhaseDeleting {
			return refuse("%s is installed, and this plan does not replace it; the plan is out of date and can be deleted", other.Name)
		}
	}

	subscription, err := a.Subscription(ctx, types.NamespacedName{Namespace: a.plan.Namespace, Name: name}, part.bundle.Package)
	if err != nil {
		return err
	}
	part.target.Config = owned.ConfigOf(subscription)
	if len(part.predecessors) == 0 {
		return nil
	}
	replaced := a.csvs.Named(part.predecessors[0])
	if install.Paused(replaced) || subscription != nil && install.Paused(subscription) {
		return holdUp("upgrades of %s are paused; remove the annotation %s to go on", replaced.Name, install.PausedAnnotation)
	}
	receipt, err := a.Receipts.Get(ctx, install.Key(replaced))
	if err != nil {
		return err
	}
	earlier, err := a.UnfinishedPlan(ctx, receipt)
	if earlier != nil && earlier.UID != a.plan.UID && Running(earlier) {
		return holdUp("waiting for InstallPlan %s, which is installing %s", earlier.Name, replaced.Name)
	}
	return err
}

// render turns a part's bundle into objects.
func (a *attempt) render(part *part) (err error) {
	part.csv = install.CSV(part.bundle, part.target)
	part.csv.Spec.Replaces = part.lookup.Replaces
	if part.lookup.Properties != "" {
		part.csv.Annotations[install.PropertiesAnnotation] = part.lookup.Properties
	}
	if len(part.predecessors) > 0 {
		part.csv.Annotations[install.PreviousVersionAnnotation] = a.csvs.Named(part.predecessors[a.lastRan(part)]).Spec.Version.String()
	}
	if part.crds, err = install.CRDs(part.bundle, part.csv); err != nil {
		return err
	}
	if part.objects, err = install.Shipped(part.bundle, part.csv); err != nil {
		return err
	}
	part.grant = install.GrantOf(part.bundle)
	part.shared = owned.Refs(part.objects)
	for _, account := range part.grant.ServiceAccounts {
		part.shared = append(part.shared, owned.NewRef(install.ServiceAccountKind, a.plan.Namespace, account))
	}
	part.objects = append(part.objects, part.grant.Objects(part.csv)...)
	return nil
}

// lastRan returns the index of the nearest predecessor that has ever succeeded, or else of the nearest.
func (a *attempt) lastRan(part *part) int {
	return max(0, slices.IndexFunc(part.predecessors, func(name string) bool {
		return slices.ContainsFunc(a.csvs.Named(name).Status.Conditions, func(c v1alpha1.ClusterServiceVersionCondition) bool {
			return c.Phase == v1alpha1.CSVPhaseSucceeded
		})
	}))
}

func (a *attempt) request(part *part, csv *v1alpha1.ClusterServiceVersion) owned.Request {
	return owned.Request{Client: a.client, CSV: csv, Predecessors: part.predecessors, Shared: part.shared, Seize: true}
}
