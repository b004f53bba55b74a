package up

import (
	"context"
	"slices"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/admin"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manifest"
	"operon.dev/operon/internal/progress"
	"operon.dev/operon/internal/rbac"
	"operon.dev/operon/internal/workflow/deploy"
)

// deliver subscribes the cluster to the release, and sees it through to reconciled samples.
func (r *run) deliver(ctx context.Context, rel *release, result *Result) error {
	var samples []manifest.Object
	err := r.wait(ctx, "Subscribe", func(ctx context.Context, step *progress.Step) error {
		if rel.installed.CSV() == nil {
			if err := r.refuseRival(ctx); err != nil {
				return err
			}
		}
		placement, err := admin.Place(ctx, r.cluster, r.namespace, r.project.Name, rel.bundle.CSV, r.Mode)
		if err != nil {
			return err
		}
		samples = r.placeSamples(placement.Target)
		if rel.isNew && !r.DryRun {
			r.dropRemovedFields(ctx, samples)
		}
		changes, err := r.subscribe(ctx, rel, placement)
		result.Changes = append(result.Changes, changes...)
		step.Resultf("Subscription %s/%s", r.namespace, r.project.Name)
		return err
	})
	if err != nil || r.DryRun {
		return err
	}

	var csv *v1alpha1.ClusterServiceVersion
	previous := rel.installed.CSV()
	started := previous == nil || previous.Name != rel.bundle.Name() || len(rel.installed.CSVs) > 1
	err = r.wait(ctx, "Install", func(ctx context.Context, step *progress.Step) error {
		goal := admin.Goal{
			Namespace: r.namespace, Package: r.project.Name, CSV: rel.bundle.Name(),
			Flavor: r.manager.Flavor, AllowFieldLoss: r.AllowFieldLoss,
		}
		operator, err := admin.Await(ctx, r.cluster, goal, step)
		if err != nil {
			return err
		}
		csv = operator.CSV()
		step.Resultf("%s Succeeded", csv.Name)
		if slices.ContainsFunc(rel.installed.CSVs, func(old *v1alpha1.ClusterServiceVersion) bool { return losesPermissions(old, csv) }) {
			return r.restart(ctx, csv)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return r.wait(ctx, "Apply samples", func(ctx context.Context, step *progress.Step) (err error) {
		result.Samples, err = r.reconcileSamples(ctx, csv, samples, started, step)
		step.Resultf("%s", summary(result.Samples))
		return err
	})
}

func (r *run) refuseRival(ctx context.Context) error {
	manifests, err := deploy.Load(r.project, "")
	if err != nil {
		return err
	}
	return deploy.RefuseRival(ctx, r.cluster, manifests, deploy.FromBundle)
}

func (r *run) subscribe(ctx context.Context, rel *release, placement admin.Placement) ([]kube.Change, error) {
	pkg := r.project.Name
	source := &v1alpha1.CatalogSource{
		ObjectMeta: admin.MadeFor(pkg, r.namespace, catalogName(pkg)),
		Spec:       v1alpha1.CatalogSourceSpec{SourceType: v1alpha1.SourceTypeGrpc, Image: rel.catalogImage, DisplayName: pkg + " (operon up)"},
	}
	source.Annotations = map[string]string{versionAnnotation: rel.bundle.Version().String(), bundleAnnotation: rel.bundleDigest}
	objects := append(placement.Objects, install.Built(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.CatalogSourceKind), source))
	// Any other cluster must get other operators' CRDs from their owners.
	if r.embedded {
		external, err := deploy.Absent(ctx, r.cluster, r.config.ExternalCRDs)
		if err != nil {
			return nil, err
		}
		objects = append(objects, external...)
	}
	changes, err := r.cluster.ApplyAll(ctx, objects, r.DryRun)
	if err == nil && !r.DryRun {
		err = admin.AwaitCatalog(ctx, r.cluster, client.ObjectKeyFromObject(source))
	}
	if err != nil {
		return changes, err
	}
	subscription := &v1alpha1.Subscription{
		ObjectMeta: admin.MadeFor(pkg, r.namespace, pkg),
		Spec:       &v1alpha1.SubscriptionSpec{Package: pkg, Channel: channel, CatalogSource: source.Name, CatalogSourceNamespace: r.namespace},
	}
	subscribed, err := r.cluster.ApplyAll(ctx, []manifest.Object{install.Built(v1alpha1.SchemeGroupVersion.WithKind(v1alpha1.SubscriptionKind), subscription)}, r.DryRun)
	return append(changes, subscribed...), err
}

func losesPermissions(old, next *v1alpha1.ClusterServiceVersion) bool {
	was, is := old.Spec.InstallStrategy.StrategySpec, next.Spec.InstallStrategy.StrategySpec
	return slices.ContainsFunc(install.PermittedAccounts(old), func(account string) bool {
		clusterWide := install.Rules(is.ClusterPermissions, account)
		return !rbac.Covers(clusterWide, install.Rules(was.ClusterPermissions, account)...) ||
			!rbac.Covers(slices.Concat(clusterWide, install.Rules(is.Permissions, account)), install.Rules(was.Permissions, account)...)
	})
}

// restart replaces the operator's pods. A new version starts while its predecessor's roles still stand,
// so a permission that it needs but has dropped would otherwise be missed only hours later.
func (r *run) restart(ctx context.Context, csv *v1alpha1.ClusterServiceVersion) error {
	workload, err := admin.Workload(ctx, r.cluster, csv)
	for _, pod := range workload.Pods {
		if err == nil {
			err = client.IgnoreNotFound(r.cluster.Delete(ctx, &pod))
		}
	}
	return err
}
