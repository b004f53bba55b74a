package installplan

import (
	"context"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manager/preflight"
	"operon.dev/operon/internal/manifest"
)

// preview notes, for whoever is to approve the plan, what would stop it and what could not be undone.
func (a *attempt) preview(ctx context.Context, possible bool) {
	if !possible {
		return
	}
	for _, part := range a.parts {
		if err := a.judge(ctx, part); err != nil {
			a.notes = append(a.notes, "as things stand it would fail: "+err.Error())
		}
	}
}

// check returns an error, having changed nothing, unless the whole plan can be carried out.
func (a *attempt) check(ctx context.Context) error {
	for _, part := range a.parts {
		if err := a.judge(ctx, part); err != nil {
			return err
		}
		if err := a.heedVeto(ctx, part); err != nil {
			return err
		}
		served, err := a.servedNow(part)
		if err != nil {
			return err
		}
		// A first install with the manager's rights has nothing to spoil, and is spared the time.
		if len(part.predecessors) > 0 || len(part.live.CRDs) > 0 || a.group.IsServiceAccountSpecified() {
			if err := a.rehearse(ctx, part, served); err != nil {
				return err
			}
		}
	}
	return nil
}

// judge reads stored resources with the install's own rights, so that a plan's status shows no one else's data.
func (a *attempt) judge(ctx context.Context, part *part) (err error) {
	if part.live, err = preflight.GatherFor(ctx, a.client, a.Config, part.bundle, part.target); err != nil {
		return err
	}
	var old *bundle.Bundle
	if len(part.predecessors) > 0 {
		old = &bundle.Bundle{CSV: a.csvs.Named(part.predecessors[0])}
	}
	var blockers []string
	for _, finding := range install.Judge(old, part.bundle, part.live) {
		allowed := finding.Check == install.CheckFieldLoss && install.IsSet(a.plan, install.AllowFieldLossAnnotation)
		switch {
		case finding.Severity == install.Blocker && !allowed:
			blockers = append(blockers, finding.String())
		case finding.Severity == install.Deferred:
			a.notes = append(a.notes, "deferred: "+finding.String())
		case slices.Contains([]install.Check{install.CheckStoredVersions, install.CheckFieldLoss, install.CheckDeployments}, finding.Check):
			a.notes = append(a.notes, finding.Subject+": "+finding.Reason)
		}
	}
	if len(blockers) > 0 {
		return refuse("%s cannot be installed safely: %s", part.csv.Name, strings.Join(blockers, "\n"))
	}
	return nil
}

// heedVeto holds the plan back while the running version refuses an upgrade whose CRDs it could not work with.
// Any other plan runs, as in OLM, and its CSV waits.
func (a *attempt) heedVeto(ctx context.Context, part *part) error {
	veto, err := a.Veto(ctx, a.plan.Namespace, part.predecessors)
	if veto != "" && slices.ContainsFunc(part.crds, func(crd *install.CRD) bool {
		live, exists := part.live.CRDs[crd.Name]
		return exists && install.Disrupts(live.CRD, crd)
	}) {
		return holdUp("operator is not upgradeable: %s", veto)
	}
	return err
}

// servedNow returns the part's objects whose APIs the cluster has already. The plan's CRDs must bring the others.
func (a *attempt) servedNow(p *part) ([]manifest.Object, error) {
	var served []manifest.Object
	for _, object := range p.objects {
		api := object.GroupVersionKind()
		if now, err := preflight.Served(a.Direct, api); err != nil {
			return nil, err
		} else if now {
			served = append(served, object)
		} else if !slices.ContainsFunc(a.parts, func(other *part) bool { return preflight.Defines(other.crds, api) }) {
			return nil, refuse("%s ships %s, but the cluster does not serve %s of %s; install what provides that API, or choose another version of the operator",
				p.csv.Name, object, api.Kind, api.GroupVersion())
		}
	}
	return served, nil
}

// rehearse has the API server try all that the part will write, now and when its CSV is installed.
func (a *attempt) rehearse(ctx context.Context, part *part, objects []manifest.Object) error {
	csv := part.csv.DeepCopy()
	csv.UID = a.plan.UID // Owner references must have one.
	if existing := a.csvs.Named(csv.Name); existing != nil {
		csv.UID = existing.UID
	}
	// A CSV that cannot run here says so itself. For an upgrade, Judge has refused already.
	if workload, err := install.Workload(csv, part.target); err == nil && part.target.CheckInstallModes(csv) == nil {
		reach, err := a.Placeable(ctx, part.grant.Reach(csv, part.target.TargetNamespaces))
		if err != nil {
			return err
		}
		objects = slices.Concat(objects, reach, workload)
	}
	return owned.Parallel(len(part.crds)+2, func(i int) error {
		switch i - len(part.crds) {
		case 0:
			return client.IgnoreAlreadyExists(a.client.Create(ctx, part.csv.DeepCopy(), client.DryRunAll))
		case 1:
			request := a.request(part, csv)
			request.DryRun = true
			_, err := a.Apply(ctx, request, objects)
			if conflict := (*owned.ConflictError)(nil); errors.As(err, &conflict) {
				if len(part.predecessors) == 0 && !a.group.IsServiceAccountSpecified() {
					return nil // The CSV will fail with the reason that clients know.
				}
				return &refusal{err}
			}
			return err
		}
		crd := part.crds[i]
		_, err := a.WriteCRD(ctx, a.client, part.live.CRDs[crd.Name].CRD, crd, true)
		if onlyAboutStoredVersions(err) {
			return nil // Migration comes first.
		}
		return err
	})
}

func onlyAboutStoredVersions(err error) bool {
	var status *apierrors.StatusError
	return apierrors.IsInvalid(err) && errors.As(err, &status) && status.ErrStatus.Details != nil &&
		!slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool {
			return !strings.HasPrefix(cause.Field, "status.storedVersions")
		})
}
