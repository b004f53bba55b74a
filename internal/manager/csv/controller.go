// Package csv runs ClusterServiceVersions: it checks their group and requirements, keeps their Deployments, webhooks
// and RBAC as they should be, hands over from one version to the next, and cleans up after one that is deleted.
//
// A reconcile observes (observe.go), decides (decide.go, which is pure) and acts (install.go, restore.go, remove.go).
package csv

import (
	"context"
	"errors"
	"time"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
)

// CSV is short for the API type.
type CSV = v1alpha1.ClusterServiceVersion

// cacheLag is how long to wait after a write that a stale cache made fail.
const cacheLag = 20 * time.Millisecond

type reconciler struct{ *owned.Keeper }

// pass is one reconcile of a CSV that exists.
type pass struct {
	reconciler
	snapshot
	// saved is the CSV's status as the cluster has it.
	saved *v1alpha1.ClusterServiceVersionStatus
	// again is how soon to come back for what no event will tell of.
	again time.Duration
}

func (p *pass) comeBackIn(wait time.Duration) {
	if wait > 0 && (p.again == 0 || wait < p.again) {
		p.again = wait
	}
}

func (r reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	csv := &CSV{}
	if err := r.Cache.Get(ctx, request.NamespacedName, csv); apierrors.IsNotFound(err) {
		return r.cleanUp(ctx, request.NamespacedName)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if csv.DeletionTimestamp != nil {
		return reconcile.Result{}, r.releaseFinalizer(ctx, csv)
	}
	p := &pass{reconciler: r, csv: csv, saved: csv.Status.DeepCopy()}
	err := p.run(ctx)
	switch {
	case ctx.Err() != nil:
		return reconcile.Result{}, nil
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.again}, nil
}

func (p *pass) run(ctx context.Context) error {
	if usable, err := p.Usable(ctx, p.csv.Namespace); !usable {
		return err
	}
	if err := p.observe(ctx); err != nil {
		return err
	}
	if err := p.mark(ctx); err != nil {
		return err
	}
	// What cannot be restored, as when its registry is down, is tried again but holds up nothing else.
	var restoring error
	if p.mayRestore() {
		restoring = p.restore(ctx)
	}
	if p.admitted() {
		if err := p.observeRequirements(ctx); err != nil {
			return err
		}
	}

	decision := decide(p.snapshot)
	var acting error
	switch decision.action {
	case retire:
		return p.retire(ctx, decision.state)
	case evict:
		acting = p.evict(ctx)
	case maintain:
		// A conflict means that the successor has begun.
		if acting = p.install(ctx).err; errors.As(acting, new(*owned.ConflictError)) {
			acting = nil
		}
	case run:
		outcome := p.install(ctx)
		if apierrors.IsConflict(outcome.err) || apierrors.IsAlreadyExists(outcome.err) {
			return outcome.err
		}
		decision.state, acting = conclude(p.csv, outcome, time.Now()), outcome.err
		if decision.phase == v1alpha1.CSVPhaseSucceeded {
			if err := p.supersede(ctx); err != nil {
				return err
			}
		}
	}
	// Users' roles are left to the pass that the phase Succeeded brings about, so that CSVs which wait for theirs go first.
	hadSucceeded := p.csv.Status.Phase == v1alpha1.CSVPhaseSucceeded
	if err := p.report(ctx, decision.state); err != nil {
		return err
	}
	switch phase := p.csv.Status.Phase; {
	case phase == v1alpha1.CSVPhaseInstalling && p.csv.Status.LastTransitionTime != nil:
		p.comeBackIn(time.Until(p.csv.Status.LastTransitionTime.Add(installTimeout + time.Second)))
	case phase == v1alpha1.CSVPhaseSucceeded && hadSucceeded && acting == nil:
		acting = p.grantUsers(ctx)
	case decision.reason == v1alpha1.CSVReasonRequirementsNotMet && p.unwatchedUnmet:
		// Watching all RBAC and discovery for these few would cost every cluster more than asking again does.
		acting = errors.New(decision.message)
	}
	return errors.Join(acting, restoring)
}

// mark gives the CSV the labels and annotations that follow from its spec, its Subscription and its group.
func (p *pass) mark(ctx context.Context) error {
	before := p.csv.DeepCopy()
	p.csv.Labels = install.Merged(p.csv.Labels, install.CSVLabels(p.csv))
	if p.subscription != nil && p.subscription.Spec != nil && p.subscription.Status.InstalledCSV == p.csv.Name {
		p.csv.Labels[install.ComponentLabel(install.OperatorName(p.subscription.Spec.Package, p.csv.Namespace))] = ""
	}
	if p.target.Group != "" {
		p.csv.Annotations = install.Merged(p.csv.Annotations, p.target.Annotations())
	}
	if equality.Semantic.DeepEqual(before.ObjectMeta, p.csv.ObjectMeta) {
		return nil
	}
	return p.Direct.Patch(ctx, p.csv, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// report moves the CSV to a state, by way of those that lie between, in one write and with an event for each.
func (p *pass) report(ctx context.Context, to state) error {
	status, now := &p.csv.Status, metav1.Now()
	var announce []state
	for _, step := range path(p.csv, to) {
		step.message = owned.Shorten(step.message, messageLimit)
		if step != stateOf(p.csv) {
			announce = append(announce, step)
			p.csv.SetPhase(step.phase, step.reason, step.message, &now)
		}
	}
	if equality.Semantic.DeepEqual(status, p.saved) {
		return nil
	}
	// Asking for the metadata alone spares decoding the whole CSV again.
	written := owned.NewRef(install.CSVKind, p.csv.Namespace, p.csv.Name).Metadata()
	patch := []map[string]any{
		{"op": "add", "path": "/metadata/resourceVersion", "value": p.csv.ResourceVersion},
		{"op": "add", "path": "/status", "value": status},
	}
	if err := p.Direct.Status().Patch(ctx, written, owned.JSONPatch(patch)); err != nil {
		return client.IgnoreNotFound(err)
	}
	p.csv.ResourceVersion, p.saved = written.ResourceVersion, status.DeepCopy()
	for _, step := range announce {
		p.Event(p.csv, step.phase == v1alpha1.CSVPhaseFailed, string(step.reason), step.message)
	}
	owned.AwaitCache(ctx, p.Cache, p.csv)
	return nil
}
