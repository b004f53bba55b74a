package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/content"
)

// ErrNotInstalled is the error for a package that has neither a Subscription nor a CSV where it was looked for.
var ErrNotInstalled = errors.New("not installed")

// Operator is one package in one namespace, with the objects that stand for it.
type Operator struct {
	Package, Namespace string
	// Subscription is nil for a CSV that was applied by hand or has lost it.
	Subscription *v1alpha1.Subscription
	// Plan is the one that the Subscription refers to, if that exists.
	Plan *v1alpha1.InstallPlan
	// CSVs has several during an upgrade. The newest of the chain comes first.
	CSVs []*v1alpha1.ClusterServiceVersion
}

// CSV returns the newest ClusterServiceVersion, or nil.
func (o Operator) CSV() *v1alpha1.ClusterServiceVersion {
	if len(o.CSVs) == 0 {
		return nil
	}
	return o.CSVs[0]
}

// Operators returns those of a namespace, or of all if it is empty, by namespace and package.
func Operators(ctx context.Context, cluster *kube.Cluster, namespace string) ([]Operator, error) {
	var (
		subscriptions v1alpha1.SubscriptionList
		plans         v1alpha1.InstallPlanList
		csvs          v1alpha1.ClusterServiceVersionList
	)
	originals, _ := labels.Parse("!" + install.CopiedFromLabel)
	in := client.InNamespace(namespace)
	err := cluster.List(ctx, &subscriptions, in)
	if meta.IsNoMatchError(err) {
		return nil, ErrNoManager
	}
	if err == nil {
		err = errors.Join(cluster.List(ctx, &plans, in), cluster.List(ctx, &csvs, in, client.MatchingLabelsSelector{Selector: originals}))
	}
	if err != nil {
		return nil, fmt.Errorf("list the operators of context %s: %w", cluster.Context, err)
	}
	return assemble(subscriptions.Items, plans.Items, csvs.Items), nil
}

// visibleOperators is Operators, but keeps to the context's namespace for a user who may not look into all.
func visibleOperators(ctx context.Context, cluster *kube.Cluster, namespace string) ([]Operator, error) {
	operators, err := Operators(ctx, cluster, namespace)
	if namespace == "" && apierrors.IsForbidden(err) {
		return Operators(ctx, cluster, cluster.Namespace)
	}
	return operators, err
}

// FindOperator returns the installed package of that name. With no namespace it must be in exactly one.
func FindOperator(ctx context.Context, cluster *kube.Cluster, namespace, pkg string) (Operator, error) {
	operators, err := visibleOperators(ctx, cluster, namespace)
	if err != nil {
		return Operator{}, err
	}
	return pick(operators, namespace, pkg)
}

func pick(operators []Operator, namespace, pkg string) (Operator, error) {
	operators = slices.DeleteFunc(slices.Clone(operators), func(o Operator) bool { return o.Package != pkg })
	switch {
	case len(operators) == 0 && namespace == "":
		return Operator{}, fmt.Errorf("package %s is %w; 'operon status' lists what is", pkg, ErrNotInstalled)
	case len(operators) == 0:
		return Operator{}, fmt.Errorf("package %s is %w in namespace %s; 'operon status' lists what is", pkg, ErrNotInstalled, namespace)
	case operators[0].Namespace != operators[len(operators)-1].Namespace:
		return Operator{}, fmt.Errorf("package %s is installed in several namespaces, such as %s and %s; choose one with --namespace",
			pkg, operators[0].Namespace, operators[len(operators)-1].Namespace)
	}
	return operators[0], nil
}

func assemble(subscriptions []v1alpha1.Subscription, plans []v1alpha1.InstallPlan, csvs []v1alpha1.ClusterServiceVersion) []Operator {
	planByName := map[client.ObjectKey]*v1alpha1.InstallPlan{}
	for i := range plans {
		planByName[client.ObjectKeyFromObject(&plans[i])] = &plans[i]
	}
	var operators []Operator
	byPackage, packageByCSV := map[client.ObjectKey]int{}, map[client.ObjectKey]string{}
	for i := range subscriptions {
		sub := &subscriptions[i]
		if sub.Spec == nil {
			continue
		}
		key := func(name string) client.ObjectKey { return client.ObjectKey{Namespace: sub.Namespace, Name: name} }
		operator := Operator{Package: sub.Spec.Package, Namespace: sub.Namespace, Subscription: sub}
		if ref := sub.Status.InstallPlanRef; ref != nil {
			operator.Plan = planByName[key(ref.Name)]
		}
		packageByCSV[key(sub.Status.InstalledCSV)], packageByCSV[key(sub.Status.CurrentCSV)] = operator.Package, operator.Package
		if _, taken := byPackage[key(operator.Package)]; !taken {
			byPackage[key(operator.Package)] = len(operators)
		}
		operators = append(operators, operator)
	}
	for i := range csvs {
		csv := &csvs[i]
		key := client.ObjectKey{Namespace: csv.Namespace, Name: cmp.Or(packageByCSV[client.ObjectKeyFromObject(csv)], packageOf(csv), csv.Name)}
		if _, known := byPackage[key]; !known {
			byPackage[key] = len(operators)
			operators = append(operators, Operator{Package: key.Name, Namespace: key.Namespace})
		}
		operators[byPackage[key]].CSVs = append(operators[byPackage[key]].CSVs, csv)
	}
	for _, operator := range operators {
		newestFirst(operator.CSVs)
	}
	slices.SortStableFunc(operators, func(a, b Operator) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Package, b.Package))
	})
	return operators
}

// newestFirst moves the CSV that no other replaces to the front. Versions cannot tell, as a rollback goes down.
func newestFirst(csvs []*v1alpha1.ClusterServiceVersion) {
	for i, csv := range csvs {
		if !slices.ContainsFunc(csvs, func(other *v1alpha1.ClusterServiceVersion) bool { return other.Spec.Replaces == csv.Name }) {
			csvs[0], csvs[i] = csvs[i], csvs[0]
			return
		}
	}
}

// packageOf returns the package that a CSV was installed from, or "" if it was applied by hand.
func packageOf(csv *v1alpha1.ClusterServiceVersion) string { return factsOf(csv).Package }

// factsOf returns the properties that a CSV was installed with.
func factsOf(csv *v1alpha1.ClusterServiceVersion) catalog.Facts {
	properties, _ := content.ParseProperties(csv.Annotations[install.PropertiesAnnotation])
	facts, _ := catalog.ParseFacts(properties)
	return facts
}
