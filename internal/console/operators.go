package console

import (
	"cmp"
	"slices"
	"strings"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/console/instance"
	"operon.dev/operon/internal/install"
)

// installed is an operator as the console shows it.
type installed struct {
	admin.Status
	// Offer is the address of its package in the catalog, if it is still there.
	Offer string
}

func (c *Console) present(s admin.Status) installed {
	operator := installed{Status: s}
	packages := c.shelf.current.Load().packages
	if i := slices.IndexFunc(packages, func(p admin.Package) bool { return p.Name == s.Package && p.Catalog == s.Catalog }); i >= 0 {
		operator.Offer = offer{Package: packages[i]}.Link()
	}
	return operator
}

func (o installed) Link() string { return link("operators", o.Namespace, o.Package) }

func (o installed) Title() string {
	if csv := o.Operator.CSV(); csv != nil {
		return cmp.Or(csv.Spec.DisplayName, o.Package)
	}
	return o.Package
}

// Watches returns the namespaces that the operator watches. None means all, or that it is not known yet.
func (o installed) Watches() []string {
	if csv := o.Operator.CSV(); csv != nil {
		return strings.FieldsFunc(csv.Annotations[install.TargetNamespacesAnnotation], func(r rune) bool { return r == ',' })
	}
	return nil
}

func (o installed) APIs() []instance.API {
	if csv := o.Operator.CSV(); csv != nil {
		return instance.APIs(csv.Spec.CustomResourceDefinitions, csv.Spec.APIServiceDefinitions, csv.Annotations)
	}
	return nil
}

// watchOperators leaves out copied CSVs, of which a cluster may have thousands.
func (v *visit) watchOperators(namespace string) {
	v.watch(namespace, subscriptionKind, installPlanKind)
	v.watches = append(v.watches, watch{csvKind, namespace, "!" + install.CopiedFromLabel})
}

type operatorsView struct {
	*visit
	Operators []installed
	// Attention is the number of those that wait for a person.
	Attention int
}

func (c *Console) operatorsPage(v *visit) (*page, error) {
	s, _ := c.stockFor(v, 0) // for icons
	v.watchOperators(s.namespace)
	statuses, err := admin.Statuses(v.Context(), c.cluster, "")
	if err != nil {
		return nil, err
	}
	view := &operatorsView{visit: v}
	for _, status := range statuses {
		view.Operators = append(view.Operators, c.present(status))
		v.watch(status.Namespace, deploymentKind)
		if status.State == admin.Stuck || status.State == admin.NeedsApproval {
			view.Attention++
		}
	}
	return &page{template: "operators", title: "Installed operators", data: view}, nil
}

// operatorView is what all of an operator's pages share.
type operatorView struct {
	*visit
	Operator installed
	// Tab is the last part of the address of the tab that is open.
	Tab string
}

func (c *Console) operatorView(v *visit, tab string) (operatorView, error) {
	namespace := v.PathValue("namespace")
	v.watchOperators(namespace)
	v.watch(namespace, deploymentKind, podKind, operatorGroupKind)
	v.await(c.shelf.current.Load().replaced)
	operator, err := admin.FindOperator(v.Context(), c.cluster, namespace, v.PathValue("package"))
	if err != nil {
		return operatorView{}, err
	}
	status, err := admin.Diagnose(v.Context(), c.cluster, operator)
	return operatorView{v, c.present(status), tab}, err
}

func (c *Console) operatorPage(v *visit) (*page, error) {
	view, err := c.operatorView(v, "")
	return &page{template: "operator", title: view.Operator.Title(), data: view}, err
}
