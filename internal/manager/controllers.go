package manager

import (
	"errors"

	ctrl "sigs.k8s.io/controller-runtime/pkg/manager"

	"operon.dev/operon/internal/manager/catalogsource"
	"operon.dev/operon/internal/manager/content"
	"operon.dev/operon/internal/manager/subscription"
)

func setupControllers(mgr ctrl.Manager, store *content.Store, options Options) error {
	settings, err := newSettingsCache(mgr, options.Namespace)
	if err != nil {
		return err
	}
	return errors.Join(
		catalogsource.Setup(mgr, catalogsource.Deps{Store: store, Settings: settings}),
		subscription.Setup(mgr, store),
	)
}
