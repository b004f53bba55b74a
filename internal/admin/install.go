package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/manifests"
	"operon.dev/operon/internal/resolve"
)

const suggestedNamespaceAnnotation = "operatorframework.io/suggested-namespace"

// InstallRequest asks for a package. Only its name is needed.
type InstallRequest struct {
	Package string
	// Versions is a version or range to install and hold.
	Versions string
	Channel  string
	// Catalog may lack its namespace. It defaults to the one of highest priority that has the package.
	Catalog types.NamespacedName
	// Namespace defaults to what defaultNamespace says.
	Namespace string
	Mode      InstallMode
	// Approval is that of later upgrades.
	Approval v1alpha1.Approval
	// AllowFieldLoss is for CRDs, left by an earlier install, whose resources have fields that this version drops.
	AllowFieldLoss bool
}

// SplitVersions reads PACKAGE[@RANGE].
func SplitVersions(text string) (pkg, versions string, err error) {
	pkg, versions, held := strings.Cut(text, "@")
	if versions = strings.TrimSpace(versions); pkg == "" || held && versions == "" {
		return "", "", fmt.Errorf("%q is not PACKAGE or PACKAGE@RANGE", text)
	}
	_, err = resolve.ParseRange(versions)
	return pkg, versions, err
}

func withVersions(pkg, versions string) string { return strings.TrimSuffix(pkg+"@"+versions, "@") }

// PlanInstall works out what installing a package takes. For one that is installed as asked, the plan is idle.
func (c *Client) PlanInstall(ctx context.Context, r InstallRequest) (*Plan, error) {
	if _, err := resolve.ParseRange(r.Versions); err != nil {
		return nil, err
	}
	offers, err := c.offers(ctx, &r)
	if err != nil {
		return nil, err
	}
	if r.Namespace == "" {
		r.Namespace = c.defaultNamespace(ctx, offers[0], r.Mode)
	}
	s, err := c.observe(ctx, r.Namespace)
	if err != nil {
		return nil, err
	}
	p, err := c.begin(ctx, r.Namespace, r.Package)
	if err != nil {
		return nil, err
	}
	offer, err := choose(offers, s, p.operator.Subscription)
	if err != nil {
		return nil, err
	}
	if s.source(offer.Source()) == nil {
		return nil, fmt.Errorf("catalog %s serves only its own namespace; install there with --namespace %s, or put the catalog in the global namespace", offer.Catalog, offer.Source().Namespace)
	}
	if r.Catalog = offer.Source(); r.Channel == "" {
		r.Channel = channelFor(offer, r.Versions, p.operator.Subscription)
	}
	p.Command = commandLine(slices.Concat([]string{"install", withVersions(r.Package, r.Versions), "-n", r.Namespace, "--catalog", offer.Catalog, "--channel", r.Channel},
		option("--install-mode", r.Mode.String()), option("--approval", strings.ToLower(string(r.Approval))), switched("--allow-field-loss", r.AllowFieldLoss))...)
	if offer.Deprecated != "" {
		p.notef("package %s is deprecated: %s", r.Package, offer.Deprecated)
	}
	return p, c.planInstall(ctx, p, s, r)
}

// begin starts a plan for a package that may be installed already.
func (c *Client) begin(ctx context.Context, namespace, pkg string) (*Plan, error) {
	if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
		return nil, fmt.Errorf("%q cannot name a namespace: %s", namespace, problems[0])
	}
	operator, err := FindOperator(ctx, c.Cluster, namespace, pkg)
	if errors.Is(err, ErrNotInstalled) {
		operator, err = Operator{Package: pkg, Namespace: namespace}, nil
	}
	return &Plan{Package: pkg, Namespace: namespace, operator: operator, awaitsIdle: true}, err
}

func (c *Client) planInstall(ctx context.Context, p *Plan, s *scene, r InstallRequest) error {
	p.allowFieldLoss = r.AllowFieldLoss
	s.claimHandApplied(&p.operator, r.Catalog)
	sub, err := c.subscriptionFor(p, s, r)
	if err != nil {
		return err
	}
	var hops []resolve.Plan
	csv := p.operator.CSV()
	// Asking again for what runs must not approve an upgrade that waits.
	if csv == nil || p.operator.Subscription == nil && sub.GetInstallPlanApproval() != v1alpha1.ApprovalManual {
		route, err := s.walk(sub)
		if err != nil {
			return err
		}
		if hops = route.hops; route.blocked != nil {
			p.notef("a higher version is left out: %s", reasonOf(route.blocked))
		}
	}
	if csv == nil {
		first := own(slices.Concat(hops...), p.Package)
		if first == nil {
			return fmt.Errorf("namespace %s has %s under another name; see 'operon status -n %s'", p.Namespace, p.Package, p.Namespace)
		}
		if c.Flavor == OLM && r.Versions != "" {
			sub.Spec.StartingCSV = first.Name
		}
		if csv, err = c.csvOf(ctx, s, first.Offer); err != nil {
			return err
		}
	}
	placement, err := Place(ctx, c.Cluster, p.Namespace, p.Package, csv, r.Mode)
	if err != nil {
		return err
	}
	s.target, p.groundwork = placement.Target, slices.Concat(placement.Objects, p.groundwork)
	return c.follow(ctx, p, s, sub, hops)
}

// claimHandApplied gives an operator that has no CSV one that was applied by hand, if the catalog lists its name.
func (s *scene) claimHandApplied(operator *Operator, catalog types.NamespacedName) {
	for i, csv := range s.CSVs {
		if source := s.source(catalog); operator.CSV() == nil && source != nil && source.Content != nil && source.Content.Operator(operator.Package, csv.Name) != nil {
			operator.CSVs = append(operator.CSVs, &s.CSVs[i])
		}
	}
}

// subscriptionFor returns the Subscription that a request asks for. It changes one that exists only while nothing runs.
func (c *Client) subscriptionFor(p *Plan, s *scene, r InstallRequest) (*v1alpha1.Subscription, error) {
	existing := p.operator.Subscription
	sub := existing.DeepCopy()
	if existing == nil {
		sub = &v1alpha1.Subscription{
			ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: objectName(p.Package)},
			Spec:       &v1alpha1.SubscriptionSpec{Package: p.Package, InstallPlanApproval: v1alpha1.ApprovalAutomatic},
		}
		if slices.ContainsFunc(s.Subscriptions, func(other v1alpha1.Subscription) bool { return other.Name == sub.Name }) {
			sub.Name += "-" + install.ShortHash(p.Package)
		}
		if csv := p.operator.CSV(); csv != nil && c.Flavor == OLM {
			return nil, fmt.Errorf("%s runs in namespace %s without a Subscription, and OLM cannot adopt it; remove it first with '%s'", csv.Name, p.Namespace, p.operator.command("uninstall"))
		} else if csv != nil {
			p.notef("%s runs already, and the new Subscription adopts it", csv.Name)
		}
	}
	settings{r.Catalog, r.Channel, r.Versions, r.Approval}.set(sub)
	if p.subscription = sub; existing != nil && p.operator.CSV() != nil && p.editsSubscription() {
		return nil, fmt.Errorf("%s is installed in namespace %s already, with other settings; change them with '%s'", p.operator.CSV().Name, p.Namespace, p.operator.command("upgrade"))
	}
	return sub, c.holdUnderOLM(p, sub, r.Approval)
}

// csvOf returns an offer's CSV or, if its bundle cannot be read, what the catalog says of it.
func (c *Client) csvOf(ctx context.Context, s *scene, offer resolve.Offer) (*v1alpha1.ClusterServiceVersion, error) {
	b, err := c.fetch(ctx, s, offer, nil)
	if err == nil {
		s.bundles = map[string]*bundle.Bundle{offer.Name: b}
		return b.CSV, nil
	}
	if listing, listErr := c.Catalog(ctx, s.Namespace, types.NamespacedName{Namespace: offer.Source.Namespace, Name: offer.Source.Name}, offer.Package); listErr == nil {
		if pkg := listing.Package(offer.Package); pkg != nil && pkg.Bundle(offer.Name) != nil {
			if csv, listErr := pkg.CSV(pkg.Bundle(offer.Name)); listErr == nil {
				return csv, nil
			}
			if csv, listErr := pkg.DefaultCSV(); listErr == nil {
				return csv, nil
			}
		}
	}
	return nil, err
}

// offers returns the catalogs' listings of a package. If the request names no namespace, it gives it the one in which
// the package is installed already, if there is just one.
func (c *Client) offers(ctx context.Context, r *InstallRequest) ([]Package, error) {
	if r.Namespace == "" {
		if operator, err := FindOperator(ctx, c.Cluster, "", r.Package); err == nil {
			r.Namespace = operator.Namespace
		}
	}
	from := cmp.Or(r.Namespace, c.Cluster.Namespace)
	for _, namespace := range []string{from, metav1.NamespaceAll} {
		offers, err := c.packagesNamed(ctx, namespace, r.Package)
		if err != nil && namespace == from {
			return nil, err
		}
		offers = slices.DeleteFunc(offers, func(p Package) bool { return !names(r.Catalog, p.Source()) })
		if len(offers) > 0 {
			return offers, nil
		}
	}
	return nil, c.notOffered(ctx, from, *r)
}

// names tells whether a catalog is the wanted one, of which any part may be left open.
func names(wanted, catalog types.NamespacedName) bool {
	return cmp.Or(wanted.Name, catalog.Name) == catalog.Name && cmp.Or(wanted.Namespace, catalog.Namespace) == catalog.Namespace
}

func (c *Client) notOffered(ctx context.Context, namespace string, r InstallRequest) error {
	where := "no catalog has"
	if r.Catalog.Name != "" {
		where = "no catalog named " + strings.TrimPrefix(r.Catalog.String(), "/") + " has"
	}
	text := fmt.Sprintf("%s package %s", where, r.Package)
	packages, _ := c.Packages(ctx, namespace)
	if similar := Match(packages, r.Package); len(similar) > 0 {
		text += fmt.Sprintf("; the nearest is %s in catalog %s", similar[0].Name, similar[0].Catalog)
	}
	for _, problem := range c.CatalogProblems(ctx, namespace) {
		text += "; " + problem
	}
	return errors.New(text + "; 'operon search' lists what there is")
}

// defaultNamespace returns where a package goes unless the user says: beside a catalog that serves only its own
// namespace, else in the context's namespace, the one that the package suggests, "operators" if it is to watch all
// namespaces, or one named after it.
func (c *Client) defaultNamespace(ctx context.Context, p Package, mode InstallMode) string {
	everywhere := slices.Contains(p.Head.InstallModes, v1alpha1.InstallMode{Type: v1alpha1.InstallModeTypeAllNamespaces, Supported: true}) &&
		cmp.Or(mode.Type, v1alpha1.InstallModeTypeAllNamespaces) == v1alpha1.InstallModeTypeAllNamespaces
	namespace := strings.ReplaceAll(objectName(p.Name), ".", "-")
	switch suggested := p.Head.Annotations[suggestedNamespaceAnnotation]; {
	case c.Cluster.Namespace != metav1.NamespaceDefault:
		namespace = c.Cluster.Namespace
	case len(validation.IsDNS1123Label(suggested)) == 0 && !strings.HasPrefix(suggested, "kube-"):
		namespace = suggested
	case everywhere:
		namespace = manifests.OperatorsNamespace
	}
	seen, err := c.packagesNamed(ctx, namespace, p.Name)
	if err == nil && !slices.ContainsFunc(seen, func(other Package) bool { return other.Catalog == p.Catalog }) {
		return p.Source().Namespace
	}
	return namespace
}

// choose takes the catalog that is subscribed to already, or else the one of highest priority. A tie is the user's to
// settle: two catalogs may well have different software under one name.
func choose(offers []Package, s *scene, existing *v1alpha1.Subscription) (Package, error) {
	priority := map[string]int{}
	for _, source := range s.Catalogs {
		priority[source.Key().String()] = source.Object.Spec.Priority
	}
	if i := slices.IndexFunc(offers, func(p Package) bool { return existing != nil && p.Source() == catalogOf(existing) }); i >= 0 {
		return offers[i], nil
	}
	slices.SortStableFunc(offers, func(a, b Package) int { return cmp.Compare(priority[b.Catalog], priority[a.Catalog]) })
	if len(offers) > 1 && priority[offers[0].Catalog] == priority[offers[1].Catalog] {
		return Package{}, fmt.Errorf("catalogs %s and %s both have package %s; choose one with --catalog", offers[0].Catalog, offers[1].Catalog, offers[0].Name)
	}
	return offers[0], nil
}

// channelFor returns the default channel, unless only another has a version in range.
func channelFor(p Package, versions string, existing *v1alpha1.Subscription) string {
	if existing != nil {
		return existing.Spec.Channel
	}
	wanted, _ := resolve.ParseRange(versions)
	var fitting []string
	for _, channel := range p.Channels {
		for _, version := range p.Versions[channel] {
			if v, err := semver.Parse(version); err == nil && wanted.Contains(v) {
				fitting = append(fitting, channel)
			}
		}
	}
	if len(fitting) == 0 || slices.Contains(fitting, p.DefaultChannel) {
		return p.DefaultChannel
	}
	return fitting[0]
}

func reasonOf(err error) string {
	if unsatisfiable := (*resolve.Unsatisfiable)(nil); errors.As(err, &unsatisfiable) {
		return unsatisfiable.Reason
	}
	return err.Error()
}

var notInName = regexp.MustCompile(`[^a-z0-9.]+`)

// objectName returns a package's name as one that Kubernetes takes.
func objectName(pkg string) string {
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(pkg), "-"), "-.")
}
