package csv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	operatorsv1 "github.com/operator-framework/api/pkg/operators/v1"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
	"operon.dev/operon/internal/manager/owned"
)

// observe fills in the snapshot, all but the requirements.
func (p *pass) observe(ctx context.Context) error {
	csv := p.csv
	neighbours, err := p.CSVsIn(ctx, csv.Namespace)
	if err != nil {
		return err
	}
	p.predecessors, p.successors = neighbours.Predecessors(csv.Name, csv.Spec.Replaces), neighbours.Successors(csv.Name)
	p.rival = rivalOwner(csv, neighbours, p.predecessors)
	if err := p.observeReceipt(ctx); err != nil {
		return err
	}
	if p.veto, err = p.Veto(ctx, csv.Namespace, p.predecessors); err != nil {
		return err
	}
	if err := p.observeGroup(ctx); !errors.As(err, &p.rejection) && err != nil {
		return err
	}
	if p.target.Config = owned.ConfigOf(p.subscription); p.subscription == nil && p.receipt != nil {
		p.target.Config = p.receipt.Config
	}
	return nil
}

func (p *pass) observeReceipt(ctx context.Context) (err error) {
	key := install.Key(p.csv)
	if p.receipt, err = p.Receipts.Get(ctx, key); err != nil {
		return err
	}
	if p.plan, err = p.UnfinishedPlan(ctx, p.receipt); err != nil {
		return err
	}
	if p.receipt != nil && p.plan == nil && p.receipt.UID != "" && p.receipt.UID != p.csv.UID {
		// What was approved for a CSV that has been deleted is not for another of its name.
		if err := p.confirm(ctx); err != nil {
			return err
		}
		if _, err := p.forget(ctx, key, p.receipt); err != nil {
			return err
		}
		p.receipt = nil
	}
	var pkg string
	if p.receipt != nil {
		pkg = p.receipt.Package
	}
	p.subscription, err = p.Subscription(ctx, key, pkg)
	return err
}

func (p *pass) observeGroup(ctx context.Context) (err error) {
	if p.group, err = membership.Of(ctx, p.Cache, p.csv.Namespace); err != nil {
		return err
	}
	target, err := p.group.Target()
	if err != nil {
		return err
	}
	p.target = target
	if _, err := v1alpha1.NewInstallModeSet(p.csv.Spec.InstallModes); err != nil {
		return &membership.Problem{Reason: v1alpha1.CSVReasonInvalidInstallModes, Message: err.Error()}
	}
	if err := target.CheckInstallModes(p.csv); err != nil {
		return &membership.Problem{Reason: v1alpha1.CSVReasonUnsupportedOperatorGroup, Message: err.Error()}
	}
	for _, api := range apiNames(p.csv) {
		if holder, err := p.otherProvider(ctx, api); err != nil {
			return err
		} else if holder != "" {
			return &membership.Problem{Reason: v1alpha1.CSVReasonInterOperatorGroupOwnerConflict,
				Message: fmt.Sprintf("intersecting operatorgroups provide the same apis: %s has %s; remove one, or give the groups targets that do not overlap", holder, api)}
		}
		if p.group.Spec.StaticProvidedAPIs && !slices.Contains(p.group.ListedAPIs(), api) {
			return &membership.Problem{Reason: v1alpha1.CSVReasonCannotModifyStaticOperatorGroupProvidedAPIs,
				Message: fmt.Sprintf("static provided apis cannot be modified: add %s to the annotation %s of OperatorGroup %s", api, install.ProvidedAPIsAnnotation, p.group.Name)}
		}
	}
	return nil
}

func apiNames(csv *CSV) []string {
	var names []string
	for _, api := range install.ProvidedAPIs(csv) {
		names = append(names, install.APIName(api))
	}
	return names
}

// otherProvider names who has a better claim to an API in the group's namespaces, if anyone. It goes by the CSVs
// themselves, as the groups' annotations lag behind them.
func (p *pass) otherProvider(ctx context.Context, api string) (string, error) {
	var groups operatorsv1.OperatorGroupList
	if err := p.Cache.List(ctx, &groups, client.MatchingFields{dependencyIndex: reservedTag(api)}); err != nil {
		return "", err
	}
	var holders []string
	for i := range groups.Items {
		if group, err := membership.Resolve(ctx, p.Cache, &groups.Items[i]); err == nil && group.Namespace != p.csv.Namespace && group.Intersects(p.group) {
			holders = append(holders, "OperatorGroup "+install.Key(group).String())
		}
	}
	var providers v1alpha1.ClusterServiceVersionList
	if err := p.Cache.List(ctx, &providers, client.MatchingFields{dependencyIndex: api}, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	for i := range providers.Items {
		other := &providers.Items[i]
		if other.Namespace == p.csv.Namespace || membership.Rejected(other) || !outranks(other, p.csv) {
			continue
		}
		if group, err := membership.Of(ctx, p.Cache, other.Namespace); err == nil && group.Intersects(p.group) {
			holders = append(holders, "ClusterServiceVersion "+install.Key(other).String())
		}
	}
	if len(holders) == 0 {
		return "", nil
	}
	return slices.Min(holders), nil
}

// outranks settles which of two CSVs keeps an API: one that runs before one that waits, before one that has lost it
// already; then the older.
func outranks(a, b *CSV) bool {
	rank := func(csv *CSV) int {
		switch {
		case membership.Rejected(csv), csv.Status.Reason == v1alpha1.CSVReasonOwnerConflict:
			return 2
		case started(csv):
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(install.Key(a).String(), install.Key(b).String())) < 0
}

func rivalOwner(csv *CSV, neighbours owned.CSVs, predecessors []string) string {
	var claims []string
	for i := range neighbours {
		other := &neighbours[i]
		if other.Name == csv.Name || slices.Contains(predecessors, other.Name) || membership.Rejected(other) {
			continue
		}
		for _, crd := range csv.Spec.CustomResourceDefinitions.Owned {
			// One that is being replaced by an operator without the CRD lets go of it when it is deleted.
			if other.OwnsCRD(crd.Name) && outranks(other, csv) && other.Status.Phase != v1alpha1.CSVPhaseReplacing && other.Status.Phase != v1alpha1.CSVPhaseDeleting {
				claims = append(claims, fmt.Sprintf("conflicting CRD owner in namespace: %s owns %s; uninstall one of the two", other.Name, crd.Name))
			}
		}
	}
	if len(claims) == 0 {
		return ""
	}
	return slices.Min(claims)
}
