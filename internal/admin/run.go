package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/bundle/validate"
	"operon.dev/operon/internal/catalog"
	"operon.dev/operon/internal/image"
)

// RunRequest asks for one bundle to be installed from a catalog made for it.
type RunRequest struct {
	// Bundle is an image or a directory.
	Bundle string
	// Namespace defaults to the context's or, for an upgrade, to the one that has the package.
	Namespace string
	Mode      InstallMode
	// Registry is a HOST[:PORT][/PATH] to copy the bundle to. A directory needs one, except on the embedded cluster.
	Registry string
	Images   image.Options
	// IndexImage is a catalog to take dependencies from. Over OLM it also holds the opm that serves the bundle.
	IndexImage string
	// PullSecret names a Secret in the namespace with which to pull these images.
	PullSecret string
	// Server is used only over OLM.
	Server         ServerOptions
	AllowFieldLoss bool
}

// release is a bundle and where the cluster is to pull it from.
type release struct {
	*bundle.Bundle
	image string
	// push puts the image there. It is nil if it is there already.
	push func(context.Context) error
}

// PlanRun works out the install of a bundle that is in no catalog.
func (c *Client) PlanRun(ctx context.Context, r RunRequest) (*Plan, error) {
	rel, err := c.load(ctx, r)
	if err != nil {
		return nil, err
	}
	p, err := c.begin(ctx, cmp.Or(r.Namespace, c.Cluster.Namespace), rel.Package)
	if err != nil {
		return nil, err
	}
	own, err := c.ownCatalog(ctx, p.Namespace, rel, "", r)
	if err != nil {
		return nil, err
	}
	if csv := p.operator.CSV(); csv != nil && (csv.Name != rel.Name() || !own.current) {
		return nil, fmt.Errorf("%s is installed in namespace %s already; move on to a higher version with 'operon run bundle-upgrade', or remove it with 'operon cleanup %s -n %s'",
			csv.Name, p.Namespace, p.Package, p.Namespace)
	}
	s, err := c.observe(ctx, p.Namespace, own.sources...)
	if err != nil {
		return nil, err
	}
	own.join(p, s)
	p.Command = commandLine(slices.Concat([]string{"run", "bundle", r.Bundle, "-n", p.Namespace}, option("--install-mode", r.Mode.String()))...)
	return p, c.planInstall(ctx, p, s, InstallRequest{Package: rel.Package, Catalog: own.key(), Channel: own.channel, Mode: r.Mode, AllowFieldLoss: r.AllowFieldLoss})
}

// PlanRunUpgrade works out the upgrade of an installed operator, wherever it came from, to a bundle that is in no catalog.
func (c *Client) PlanRunUpgrade(ctx context.Context, r RunRequest) (*Plan, error) {
	rel, err := c.load(ctx, r)
	if err != nil {
		return nil, err
	}
	operator, err := FindOperator(ctx, c.Cluster, cmp.Or(r.Namespace, c.Cluster.Namespace), rel.Package)
	if errors.Is(err, ErrNotInstalled) && r.Namespace == "" {
		operator, err = FindOperator(ctx, c.Cluster, "", rel.Package)
	}
	csv := operator.CSV()
	if errors.Is(err, ErrNotInstalled) || err == nil && csv == nil {
		return nil, fmt.Errorf("package %s is %w; install it with 'operon run bundle'", rel.Package, ErrNotInstalled)
	} else if err != nil {
		return nil, err
	}
	replaces := csv.Name
	if csv.Name == rel.Name() {
		replaces = csv.Spec.Replaces // The command is run again.
	}
	own, err := c.ownCatalog(ctx, operator.Namespace, rel, replaces, r)
	if err != nil {
		return nil, err
	}
	if again := csv.Name == rel.Name() && own.current; !again && (csv.Name == rel.Name() || rel.Version().LTE(csv.Spec.Version.Version)) {
		return nil, fmt.Errorf("%s is no higher than the installed %s; raise the bundle's version and name, or start afresh with 'operon cleanup %s -n %s'",
			rel.Name(), csv.Name, operator.Package, operator.Namespace)
	}
	p, s, err := c.reopen(ctx, operator, own.sources...)
	if err != nil {
		return nil, err
	}
	own.join(p, s)
	if was := catalogOf(operator.Subscription); was != own.key() {
		p.notef("the Subscription leaves catalog %s; to return, run '%s --catalog %s --channel %s'", was, operator.command("upgrade"), was, cmp.Or(operator.Subscription.Spec.Channel, "CHANNEL"))
	}
	if csv.Name != rel.Name() && !own.declared.Upgrades(csv.Name, csv.Spec.Version.Version) {
		p.notef("%s does not say that it replaces or skips %s, so a catalog has to link the two", rel.Name(), csv.Name)
	}
	p.Command, p.awaitsIdle = commandLine("run", "bundle-upgrade", r.Bundle, "-n", p.Namespace), true
	return p, c.planUpgrade(ctx, p, s, UpgradeRequest{Catalog: own.key(), Channel: own.channel, Unpin: true, AllowFieldLoss: r.AllowFieldLoss})
}

// load reads and validates a request's bundle, and settles where the cluster gets it.
func (c *Client) load(ctx context.Context, r RunRequest) (*release, error) {
	isDir, err := bundle.IsDir(r.Bundle)
	if err != nil {
		return nil, err
	}
	rel := &release{image: r.Bundle}
	if !isDir {
		// What is read must be what the cluster gets, even if the tag moves.
		if rel.image, err = c.images.Digest(ctx, r.Bundle); err != nil {
			return nil, err
		}
	}
	if rel.Bundle, err = bundle.Load(ctx, c.images, rel.image); err != nil {
		return nil, err
	}
	if err := validate.Content(rel.Bundle).Err(); err != nil {
		return nil, err
	}
	registry := strings.TrimSuffix(r.Registry, "/")
	if registry == "" {
		if !isDir {
			if _, err = c.images.Published(ctx, rel.image); err == nil {
				return rel, nil
			}
		}
		if registry = embeddedRegistry(r.Images.Home, c.Cluster); registry == "" {
			return nil, fmt.Errorf("%s is in no registry from which the cluster could pull it; push it, or name one to copy it to with --registry", r.Bundle)
		}
	}
	artifact, err := rel.Image()
	if err != nil {
		return nil, err
	}
	repository := registry + "/" + objectName(rel.Package) + "-bundle"
	rel.push = func(ctx context.Context) error {
		_, err := PushByContent(ctx, c.images, repository, artifact, false)
		return err
	}
	rel.image, err = image.Pinned(repository, artifact)
	return rel, err
}

// listed returns the catalog of just a release, in which it replaces a CSV or none, and the edges that it declares itself.
func (rel *release) listed(replaces string) (only *catalog.Catalog, declared catalog.Entry, err error) {
	addition, err := catalog.Describe(rel.Bundle, rel.image)
	if err != nil {
		return nil, declared, err
	}
	channel := cmp.Or(rel.DefaultChannel, append(slices.Clone(rel.Channels), "stable")[0])
	only = catalog.New(&catalog.Package{Name: rel.Package, DefaultChannel: channel, Icon: addition.Icon}, addition.Bundle)
	only.PutEntry(rel.Package, channel, catalog.Entry{Name: rel.Name(), Replaces: replaces})
	return only, addition.Entry(), only.Validate()
}

// claim refuses to take over a CatalogSource that someone else made.
func claim(existing *v1alpha1.CatalogSource, pkg string) error {
	if existing == nil || madeFor(existing, pkg) {
		return nil
	}
	return fmt.Errorf("CatalogSource %s was not made by 'operon run bundle', so it is left alone; delete it, or choose another namespace with --namespace", client.ObjectKeyFromObject(existing))
}
