package manager

import (
	"context"
	"errors"

	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"

	"operon.dev/operon/internal/manager/catalogsource"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/copiedcsv"
	"operon.dev/operon/internal/manager/csv"
	"operon.dev/operon/internal/manager/installplan"
	"operon.dev/operon/internal/manager/operator"
	"operon.dev/operon/internal/manager/operatorcondition"
	"operon.dev/operon/internal/manager/operatorgroup"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manager/packageserver"
	"operon.dev/operon/internal/manager/subscription"
)

func setupControllers(ctx context.Context, mgr ctrl.Manager, store *content.Store, options Options) error {
	own, err := newOwnCache(mgr, options.Namespace)
	if err != nil {
		return err
	}
	keeper, err := owned.New(ctx, mgr, options.Namespace, store)
	if err != nil {
		return err
	}
	if options.PackageAddress != "" {
		err = packageserver.Setup(mgr, packageserver.Deps{Store: store, Own: own, Namespace: options.Namespace, Address: options.PackageAddress})
	}
	return errors.Join(err,
		catalogsource.Setup(mgr, catalogsource.Deps{Store: store, Settings: own}),
		subscription.Setup(mgr, store),
		installplan.Setup(mgr, keeper),
		csv.Setup(ctx, mgr, keeper),
		operatorgroup.Setup(ctx, mgr, keeper),
		operatorcondition.Setup(mgr),
		copiedcsv.Setup(ctx, mgr, keeper),
		operator.Setup(ctx, mgr, keeper),
	)
}
