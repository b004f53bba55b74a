package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/progress"
)

// Plan is a change to one operator, worked out as the manager will, and not yet made.
type Plan struct {
	Package   string `json:"package"`
	Namespace string `json:"namespace"`
	// From is the CSV that is installed now, if any, and To the one that the plan leads to. They may be the same.
	From string `json:"from,omitempty"`
	To   string `json:"to"`
	// Catalog to Held are the Subscription's settings afterwards.
	Catalog  string            `json:"catalog"`
	Channel  string            `json:"channel,omitempty"`
	Approval v1alpha1.Approval `json:"approval"`
	Held     string            `json:"held,omitempty"`
	// Watches are the namespaces that the operator watches. None means all.
	Watches []string `json:"watches,omitempty"`
	// Steps are the versions to install, each after its dependencies.
	Steps []Step `json:"steps"`
	// Later are the CSVs that will then wait for approvals of their own.
	Later []string `json:"later,omitempty"`
	Notes []string `json:"notes,omitempty"`
	// Changes are what Apply writes, and Objects those objects as they will be.
	Changes []kube.Change     `json:"changes"`
	Objects []manifest.Object `json:"-"`
	// Command does the same from a shell.
	Command string `json:"command"`

	operator Operator
	// groundwork is applied before the Subscription.
	groundwork   []manifest.Object
	subscription *v1alpha1.Subscription
	// setUp, if not nil, takes the place of applying the groundwork.
	setUp func(context.Context) error
	// alsoApproved are other packages' CSVs in the same InstallPlan, as OLM makes them.
	alsoApproved   []string
	allowFieldLoss bool
	isRollback     bool
	// awaitsIdle makes Wait wait for the operator even if there is no step, as after an install that was cut short.
	awaitsIdle bool
}

func (p *Plan) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// Idle tells whether there is nothing to write and nothing to install.
func (p *Plan) Idle() bool { return len(p.Steps) == 0 && len(p.Changes) == 0 }

// Err gives the findings for which Apply refuses the plan, if there are any.
func (p *Plan) Err() error {
	var reasons strings.Builder
	for _, step := range p.Steps {
		for _, blocker := range install.AtLeast(install.Blocker, step.Findings) {
			reasons.WriteString("\n  " + blocker.String())
		}
	}
	if reasons.Len() == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot be installed safely, so nothing was changed:%s", p.To, &reasons)
}

// record notes the Subscription that the plan ends with, and all that is to be written.
func (p *Plan) record(ctx context.Context, cluster *kube.Cluster, sub *v1alpha1.Subscription) {
	p.subscription = sub
	p.Catalog, p.Channel, p.Approval, p.Held = catalogOf(sub).String(), sub.Spec.Channel, sub.GetInstallPlanApproval(), sub.Annotations[install.VersionAnnotation]
	p.Objects, p.Changes = slices.Clone(p.groundwork), []kube.Change{}
	for _, object := range p.groundwork {
		// A user who may not try the change still gets to see it.
		change := cluster.Change(kube.Created, object.Unstructured)
		if tried, err := cluster.ApplyAll(ctx, []manifest.Object{object}, true); err == nil {
			change = tried[0]
		}
		if change.Action != kube.Unchanged {
			p.Changes = append(p.Changes, change)
		}
	}
	shown := &v1alpha1.Subscription{Namespace: sub.Namespace, Name: sub.Name, Labels: sub.Labels, Annotations: sub.Annotations, Spec: sub.Spec}
	p.Objects = append(p.Objects, install.Built(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.SubscriptionKind), shown))
	if p.operator.Subscription == nil {
		p.Changes = append(p.Changes, cluster.Change(kube.Created, sub))
	} else if p.editsSubscription() {
		p.Changes = append(p.Changes, cluster.Change(kube.Configured, sub))
	}
}

func (p *Plan) editsSubscription() bool {
	patch, _ := client.MergeFrom(p.operator.Subscription).Data(p.subscription)
	return string(patch) != "{}"
}

func (p *Plan) goal(flavor Flavor) Goal {
	goal := Goal{
		Namespace: p.Namespace, Package: p.Package, CSV: p.To, Flavor: flavor,
		Approved: slices.Clone(p.alsoApproved), AllowFieldLoss: p.allowFieldLoss, known: p.operator.Health(),
	}
	for _, step := range p.Steps {
		goal.Approved = append(goal.Approved, step.CSV)
	}
	return goal
}

// Rehearse returns the error that Apply would, as far as the API server can tell, and changes nothing.
func (c *Client) Rehearse(ctx context.Context, p *Plan) error {
	if err := p.Err(); err != nil {
		return err
	}
	if _, err := c.Cluster.ApplyAll(ctx, p.groundwork, true); err != nil {
		return err
	}
	// A namespace that was only rehearsed is not found.
	return client.IgnoreNotFound(p.write(ctx, client.NewDryRunClient(c.Cluster), c.Flavor))
}

// Apply writes a plan's changes and returns without waiting for their outcome. A plan that the manager makes only
// afterwards, and which needs approval, gets it from Wait.
func (c *Client) Apply(ctx context.Context, p *Plan) error {
	err := c.Rehearse(ctx, p)
	if err == nil && p.setUp != nil {
		err = p.setUp(ctx)
	} else if err == nil {
		_, err = c.Cluster.ApplyAll(ctx, p.groundwork, false)
	}
	if err != nil {
		return err
	}
	return p.write(ctx, c.Cluster, c.Flavor)
}

func (p *Plan) write(ctx context.Context, cluster client.Writer, flavor Flavor) (err error) {
	switch sub := p.subscription.DeepCopy(); {
	case p.operator.Subscription == nil:
		err = cluster.Create(ctx, sub)
	case p.editsSubscription():
		// The InstallPlan that waits now was made for the old settings.
		err = cluster.Patch(ctx, sub, client.MergeFrom(p.operator.Subscription))
	case len(p.Steps) > 0:
		return p.goal(flavor).unblock(ctx, cluster, p.operator.Plan)
	}
	if err != nil {
		return fmt.Errorf("write Subscription %s/%s: %w", p.Namespace, p.subscription.Name, err)
	}
	return nil
}

// Wait sees an applied plan through: it approves the steps that the plan showed, and no others, and returns once the
// last of them runs. It fails as soon as there is a cause to name. The step may be nil.
func (c *Client) Wait(ctx context.Context, p *Plan, step *progress.Step) (Status, error) {
	var operator Operator
	var err error
	if len(p.Steps) == 0 && !p.awaitsIdle {
		operator, err = FindOperator(ctx, c.Cluster, p.Namespace, p.Package)
	} else {
		operator, err = Await(ctx, c.Cluster, p.goal(c.Flavor), step)
	}
	if errors.Is(err, ErrStuck) && p.isRollback && operator.Plan != nil && operator.Plan.Status.Phase == v1alpha1.InstallPlanPhaseFailed && operator.Status().CSV == p.From {
		// The manager retries a refused plan, and would roll back unwatched on the day that the cause goes.
		if undoErr := c.Cluster.Patch(ctx, p.operator.Subscription.DeepCopy(), client.MergeFrom(p.subscription)); undoErr != nil {
			err = errors.Join(err, undoErr)
		} else {
			err = fmt.Errorf("%w\nThe rollback is called off, and %s stays", err, p.From)
		}
	}
	if err != nil {
		return operator.Status(), err
	}
	return Diagnose(ctx, c.Cluster, operator)
}

func catalogOf(sub *v1alpha1.Subscription) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(sub.Spec.CatalogSourceNamespace, sub.Namespace), Name: sub.Spec.CatalogSource}
}

// commandLine returns an operon command, quoted for a shell.
func commandLine(words ...string) string { return "operon " + shellescape.QuoteCommand(words) }

// option returns a flag with its value, or nothing if that is empty.
func option(flag, value string) []string {
	if value == "" {
		return nil
	}
	return []string{flag, value}
}

// switched returns a flag if it is on.
func switched(flag string, on bool) []string {
	if !on {
		return nil
	}
	return []string{flag}
}
