package console

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"al.essio.dev/pkg/shellescape"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/manager/packageapi"
	"operon.dev/operon/internal/manifest"
)

// review is a change before it is made. Its options and its button are one form, and the button carries a digest of
// the plan: a post whose options or cluster now give another plan changes nothing, and shows that one.
type review struct {
	// Action is what the button says.
	Action string
	// Back is where Cancel leads: the page of what would change.
	Back    string
	Plan    *admin.Plan
	Removal *admin.Removal
	// Trouble is why there is no plan, or why it cannot be carried out.
	Trouble  *trouble
	Digest   string
	Outdated bool
	Same     equivalent
}

func newReview(v *visit, action string) *review {
	return &review{Action: action, Back: v.above()}
}

// Blocked tells whether the plan has risks for which it is refused.
func (r *review) Blocked() bool { return r.Plan != nil && r.Plan.Err() != nil }

// Possible tells whether there is something to confirm. A cluster that did not answer may be asked again.
func (r *review) Possible() bool {
	return !r.Blocked() && (r.Plan == nil || !r.Plan.Idle()) && (r.Trouble == nil || r.Trouble.status == statusDisconnected)
}

// equivalent does from a shell what a button does.
type equivalent struct {
	Command, YAML string
	// Concealed tells that secret values were taken out of the YAML.
	Concealed bool
}

// confirmed tells whether the visit asks to carry out the very plan that it was shown.
func (r *review) confirmed(v *visit, plan any) bool {
	text, _ := json.Marshal(plan)
	r.Digest = fmt.Sprintf("%x", sha256.Sum256(text))
	r.Outdated = v.posted() && v.Param("reviewed") != r.Digest
	return v.posted() && !r.Outdated
}

// reviewPlan shows a plan or, once that is confirmed, applies it and returns the address of its progress.
func (c *Console) reviewPlan(v *visit, action string, plan func(context.Context, *admin.Client) (*admin.Plan, error)) (r *review, next string) {
	ctx := v.Context()
	r = newReview(v, action)
	manager, err := c.admin(ctx)
	var p *admin.Plan
	if err == nil {
		p, err = plan(ctx, manager)
	}
	if r.Trouble = troubleOf(err); err != nil {
		return r, ""
	}
	text, _ := manifest.Marshal(p.Objects...)
	r.Plan, r.Same = p, equivalent{Command: c.inContext(p.Command), YAML: string(text)}
	confirmed := r.confirmed(v, p)
	switch {
	case !r.Possible(): // The page shows each blocker in its place.
	case !confirmed:
		r.Trouble = troubleOf(manager.Rehearse(ctx, p))
	default:
		if r.Trouble = troubleOf(manager.Apply(ctx, p)); r.Trouble == nil {
			next = c.tasks.start(&task{Action: action, Namespace: p.Namespace, Package: p.Package, Plan: p}, func(ctx context.Context) error {
				_, err := manager.Wait(ctx, p, nil)
				return err
			})
		}
	}
	return r, next
}

// inContext makes a command act on the console's cluster, whatever the current context is by then.
func (c *Console) inContext(command string) string {
	if c.cluster == nil || c.cluster.Context == c.cluster.Config.Host {
		return command
	}
	return command + " --context " + shellescape.Quote(c.cluster.Context)
}

func (c *Console) kubectl(namespace string, words ...string) string {
	if namespace != "" {
		words = append(words, "-n", namespace)
	}
	return c.inContext("kubectl " + shellescape.QuoteCommand(words))
}

func approvalOf(v *visit) v1alpha1.Approval {
	return map[string]v1alpha1.Approval{"Automatic": v1alpha1.ApprovalAutomatic, "Manual": v1alpha1.ApprovalManual}[v.Param("approval")]
}

type installView struct {
	*packageView
	Review     *review
	Namespaces []string
}

func (c *Console) installPage(v *visit) (*page, error) {
	pkg, err := c.packageView(v)
	if err != nil {
		return nil, err
	}
	v.subscriptions = subscriptions{} // A plan must not change while it is being read.
	r, next := c.reviewPlan(v, "Install", func(ctx context.Context, manager *admin.Client) (*admin.Plan, error) {
		scope := v.Param("scope")
		if scope == string(v1alpha1.InstallModeTypeSingleNamespace) || scope == string(v1alpha1.InstallModeTypeMultiNamespace) {
			scope += "=" + v.Param("watch")
		}
		mode, err := admin.ParseInstallMode(scope)
		if err != nil {
			return nil, &trouble{Icon: "info", Title: "Say what the operator is to watch", Advice: "Name one namespace, or several with commas if the scope allows that."}
		}
		return manager.PlanInstall(ctx, admin.InstallRequest{
			Package: pkg.Offer.Name, Catalog: pkg.Offer.Source(), Channel: pkg.Channel.Name, Versions: v.Param("version"),
			Namespace: v.Param("namespace"), Mode: mode, Approval: approvalOf(v), AllowFieldLoss: v.Param("allowFieldLoss") != "",
		})
	})
	view := &installView{pkg, r, c.names(v.Context(), corev1.SchemeGroupVersion.WithKind("Namespace"), "")}
	return &page{template: "install", title: "Install " + pkg.Offer.Title(), data: view, redirect: next}, nil
}

type changeView struct {
	operatorView
	Heading string
	Review  *review
	// Channels are those of the operator's package, if its catalog still has it.
	Channels []packageapi.Channel
}

func (c *Console) changeView(v *visit, heading string) (*changeView, error) {
	operator, err := c.operatorView(v, "")
	if err != nil {
		return nil, err
	}
	v.subscriptions = subscriptions{}
	view := &changeView{operatorView: operator, Heading: heading}
	for _, p := range c.shelf.lookWithin(v.Context(), pageTime).packages {
		if p.Name == operator.Operator.Package && p.Catalog == operator.Operator.Catalog {
			view.Channels = p.Manifest.Status.Channels
		}
	}
	return view, nil
}

func (c *Console) upgradePage(v *visit) (*page, error) {
	view, err := c.changeView(v, "Upgrade")
	if err != nil {
		return nil, err
	}
	operator := view.Operator
	request := admin.UpgradeRequest{Versions: v.Param("version"), Unpin: v.Param("unpin") != "", AllowFieldLoss: v.Param("allowFieldLoss") != ""}
	// The form sends every setting, and the command is to name those that change.
	if channel := v.Param("channel"); channel != operator.Channel {
		request.Channel = channel
	}
	if approval := approvalOf(v); approval != operator.Approval {
		request.Approval = approval
	}
	var next string
	view.Review, next = c.reviewPlan(v, "Upgrade", func(ctx context.Context, manager *admin.Client) (*admin.Plan, error) {
		return manager.PlanUpgrade(ctx, operator.Operator, request)
	})
	if plan := view.Review.Plan; plan != nil && len(plan.Steps) == 0 {
		view.Review.Action = "Save"
		if request.Versions != "" {
			view.Heading = "Pin"
		}
	} else if plan != nil && operator.State == admin.NeedsApproval {
		view.Review.Action = "Approve"
	}
	return &page{template: "upgrade", title: "Upgrade " + operator.Title(), data: view, redirect: next}, nil
}

func (c *Console) rollbackPage(v *visit) (*page, error) {
	view, err := c.changeView(v, "Roll back")
	if err != nil {
		return nil, err
	}
	var next string
	view.Review, next = c.reviewPlan(v, "Roll back", func(ctx context.Context, manager *admin.Client) (*admin.Plan, error) {
		return manager.PlanRollback(ctx, view.Operator.Operator, admin.RollbackRequest{Version: v.Param("version"), AllowFieldLoss: v.Param("allowFieldLoss") != ""})
	})
	return &page{template: "rollback", title: "Roll back " + view.Operator.Title(), data: view, redirect: next}, nil
}

func (c *Console) uninstallPage(v *visit) (*page, error) {
	view, err := c.changeView(v, "Uninstall")
	if err != nil {
		return nil, err
	}
	r, operator := newReview(v, "Uninstall"), view.Operator
	view.Review = r
	result := &page{template: "uninstall", title: "Uninstall " + operator.Title(), data: view}
	options := admin.RemovalOptions{CRDs: v.Param("deleteCRDs") != "", Group: v.Param("deleteGroup") != ""}
	r.Removal, err = admin.PlanRemoval(v.Context(), c.cluster, operator.Operator, options)
	if err == nil {
		r.Same.Command = c.inContext(r.Removal.Command)
		err = c.rehearseRemoval(v.Context(), operator.Operator)
	}
	if r.Trouble = troubleOf(err); err == nil && r.confirmed(v, r.Removal) {
		result.redirect = c.tasks.start(&task{Action: r.Action, Namespace: operator.Namespace, Package: operator.Package, Removal: r.Removal},
			func(ctx context.Context) error { return r.Removal.Run(ctx, c.cluster, nil) })
	}
	return result, nil
}

// rehearseRemoval finds out early whether the user may uninstall.
func (c *Console) rehearseRemoval(ctx context.Context, operator admin.Operator) error {
	var objects []client.Object
	if operator.Subscription != nil {
		objects = append(objects, operator.Subscription)
	}
	for _, csv := range operator.CSVs {
		objects = append(objects, csv)
	}
	for _, object := range objects {
		if err := c.cluster.Delete(ctx, object, client.DryRunAll); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
