package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	helmproject "operon.dev/operon/internal/project/helm"
)

// procedure has what differs between an install and an upgrade.
type procedure struct {
	name      string
	pending   releasecommon.Status
	pre, post release.HookEvent
}

var (
	install = procedure{"Install", releasecommon.StatusPendingInstall, release.HookPreInstall, release.HookPostInstall}
	upgrade = procedure{"Upgrade", releasecommon.StatusPendingUpgrade, release.HookPreUpgrade, release.HookPostUpgrade}
)

// deploy installs or upgrades. Trying the same inputs again takes the same revision, so failures do not pile up.
func (j *job) deploy(ctx context.Context, h *history, resume bool) error {
	p, base := upgrade, h.deployed()
	if base == nil {
		// What an install that failed has made is kept for the next try.
		p, base = install, h.last()
	}
	earlier, err := j.objectsOf(base)
	if err != nil {
		return err
	}
	r := h.last()
	if !resume {
		if r, err = j.nextRecord(ctx, *h, p); err != nil {
			return err
		}
	}
	next, err := r.decode()
	if err != nil {
		return err
	}
	wanted, err := j.parse(next.Manifest)
	if err != nil {
		return err
	}
	hooks, err := j.hookObjects(next, p.pre, p.post)
	if err != nil {
		return err
	}
	if err := j.admit(slices.Concat(wanted, hooks)); err != nil {
		return err
	}
	how := write{fresh: len(*h) == 0, force: p == upgrade && j.annotated(upgradeForceAnnotation)}
	// A hook may clear away what a rehearsal would stop at.
	if p == upgrade && len(hooksFor(next, p.pre)) == 0 {
		if err := j.rehearse(ctx, earlier, wanted, how); err != nil {
			return err
		}
	}

	// With no hooks and nothing to go back to, a repair would finish an interrupted install, so one write will do.
	direct := how.fresh && len(hooks) == 0
	status, description := p.pending, p.name+" underway"
	if direct {
		status, description = releasecommon.StatusDeployed, p.name+" complete"
	}
	j.watchRecords(ctx)
	if err := j.save(ctx, r, status, description); err != nil {
		return err
	}
	if !resume {
		*h = append(*h, r)
	}
	states, err := j.carryOut(ctx, p, next, earlier, wanted, how)
	if err == nil && p == install && len(*h) > 1 {
		err = j.pruneFailed(ctx, (*h)[:len(*h)-1], wanted)
	}
	if err != nil {
		if p == upgrade {
			err = errors.Join(err, j.rollBack(ctx, next, base))
		}
		return errors.Join(err, j.save(ctx, r, releasecommon.StatusFailed, j.secrets.hide(fmt.Sprintf("%s failed: %v", p.name, err))))
	}
	if !direct {
		if err := j.save(ctx, r, releasecommon.StatusDeployed, p.name+" complete"); err != nil {
			return err
		}
	}
	j.remember(r, states)
	j.reportOverrides()
	return nil
}

func (j *job) objectsOf(r *record) ([]*object, error) {
	if r == nil {
		return nil, nil
	}
	decoded, err := r.decode()
	if err != nil {
		return nil, err
	}
	return j.recorded(decoded.Manifest)
}

func (j *job) nextRecord(ctx context.Context, h history, p procedure) (*record, error) {
	c, err := j.enabledChart()
	if err != nil {
		return nil, err
	}
	if err := j.installDefinitions(ctx, c); err != nil {
		return nil, err
	}
	revision, now := 1, time.Now()
	first := now
	if last := h.last(); last != nil {
		revision = last.revision() + 1
		if decoded, err := last.decode(); err == nil {
			first = decoded.Info.FirstDeployed
		}
	}
	next, err := j.render(ctx, c, revision, p == install, 0)
	if err != nil {
		return nil, err
	}
	next.Info.FirstDeployed, next.Info.LastDeployed = first, now
	return j.newRecord(next), nil
}

func (j *job) carryOut(ctx context.Context, p procedure, next *release.Release, earlier, wanted []*object, how write) ([]state, error) {
	if err := j.runHooks(ctx, next, p.pre); err != nil {
		return nil, err
	}
	states, err := j.apply(ctx, earlier, wanted, how)
	if err != nil {
		return nil, err
	}
	if err := j.prune(ctx, earlier, wanted); err != nil {
		return nil, err
	}
	return states, j.runHooks(ctx, next, p.post)
}

// pruneFailed removes what installs that failed have left, and the one that worked does not have.
func (j *job) pruneFailed(ctx context.Context, failed history, wanted []*object) error {
	for _, r := range failed {
		objects, _ := j.objectsOf(r) // One that cannot be read names nothing.
		if err := j.prune(ctx, objects, wanted); err != nil {
			return err
		}
	}
	return nil
}

// rollBack undoes an upgrade that did not finish. The deployed revision stays the one that it was.
func (j *job) rollBack(ctx context.Context, from *release.Release, to *record) error {
	target, err := to.decode()
	if err != nil {
		return err
	}
	earlier, err := j.recorded(from.Manifest)
	if err != nil {
		return err
	}
	wanted, err := j.recorded(target.Manifest)
	if err == nil {
		p := procedure{pre: release.HookPreRollback, post: release.HookPostRollback}
		_, err = j.carryOut(ctx, p, target, earlier, wanted, write{force: j.annotated(rollbackForceAnnotation)})
	}
	if err != nil {
		return fmt.Errorf("roll back to revision %d: %w", to.revision(), err)
	}
	return nil
}

// abandon closes a revision that a crash left pending, and whose inputs are no longer wanted.
func (j *job) abandon(ctx context.Context, h history) error {
	last := h.last()
	if last == nil || !last.status().IsPending() {
		return nil
	}
	pending, err := last.decode()
	if err != nil {
		return err
	}
	if deployed := h.deployed(); deployed != nil {
		err = j.rollBack(ctx, pending, deployed)
	}
	return errors.Join(err, j.save(ctx, last, releasecommon.StatusFailed, "Interrupted"))
}

// installDefinitions creates what is in crds/ and not in the cluster. As with Helm, it is never changed or removed.
func (j *job) installDefinitions(ctx context.Context, c *chart.Chart) error {
	for _, file := range c.CRDObjects() {
		objects, err := j.parse(string(file.File.Data))
		if err != nil {
			return fmt.Errorf("%s: %w", file.Filename, err)
		}
		for _, o := range objects {
			if err := j.installDefinition(ctx, o); err != nil {
				return fmt.Errorf("%s: %w", file.Filename, failed("install", o, err))
			}
		}
	}
	return nil
}

func (j *job) installDefinition(ctx context.Context, o *object) error {
	served := func(context.Context) (bool, error) {
		_, err := j.mapping(definedKind(o.Object).WithVersion(""))
		return err == nil, nil
	}
	isDefinition := o.kind() == helmproject.CRDKind
	mapping, err := j.mapping(o.GroupVersionKind())
	if err != nil {
		return err
	}
	if !clusterScoped(mapping) && o.GetNamespace() == "" {
		o.SetNamespace(j.namespace)
	}
	client := j.client(mapping, o.GetNamespace())
	if _, err = client.Get(ctx, o.GetName(), metav1.GetOptions{}); err == nil {
		return nil
	}
	// An operator that may not touch definitions can do without, if someone has installed them.
	if apierrors.IsForbidden(err) && isDefinition {
		if there, _ := served(ctx); there {
			return nil
		}
	}
	if _, err := client.Create(ctx, o.Unstructured, metav1.CreateOptions{FieldManager: fieldManager}); err != nil && !apierrors.IsAlreadyExists(err) || !isDefinition {
		return err
	}
	defer j.forgetCapabilities()
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, definitionPatience, true, served)
}

func (j *job) reportOverrides() {
	var settings []string
	for _, key := range slices.Sorted(maps.Keys(j.overrides)) {
		value := j.secrets.hide(j.overrides[key])
		if j.options.SuppressOverrideValues || j.secrets.holds(j.overrides[key]) {
			value = "****"
		}
		settings = append(settings, fmt.Sprintf("%s=%q", key, value))
	}
	if settings != nil {
		j.pass.Eventf(corev1.EventTypeWarning, "OverrideValuesInUse", "The operator's watches.yaml overrides these values: %s", strings.Join(settings, ", "))
	}
}
