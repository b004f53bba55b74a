package installplan

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/owned"
	"operon.dev/operon/internal/manager/preflight"
)

// settleTime lets every API server take up a CRD's new storage version; nothing tells when they have. They allow each
// other as long before they call a new CRD established.
const settleTime = 5 * time.Second

// migrate rewrites a CRD's resources if next drops a version that they may be stored in, and returns the CRD as it is
// then. The stored versions are trimmed last, so an attempt that is cut off is simply made again.
func (a *attempt) migrate(ctx context.Context, current, next *install.CRD) (*install.CRD, error) {
	c := a.client
	// Judge has let a migration with an error pass only if there are no resources.
	migration, _ := install.PlanMigration(current, next)
	if migration == nil {
		return current, nil
	}
	fail := func(err error) (*install.CRD, error) {
		return nil, fmt.Errorf("migrate %s to %s: %w", current.Name, migration.To, err)
	}
	bridge := migration.Bridge(current, next)
	if err := c.Update(ctx, bridge); err != nil {
		return fail(err)
	}
	select {
	case <-time.After(settleTime):
	case <-ctx.Done():
		return fail(ctx.Err())
	}
	// A webhook that was down for the check may be up by now.
	if lost, _ := preflight.LostInMigration(ctx, c, a.Config, bridge, next); len(lost) > 0 {
		return fail(errors.Join(fmt.Errorf("%d resources would lose fields", len(lost)),
			c.Patch(ctx, bridge, owned.MergePatch(map[string]any{"spec": map[string]any{"versions": current.Spec.Versions}}))))
	}
	if err := preflight.Each(ctx, c, bridge, migration.To, func(resource *unstructured.Unstructured) error {
		// Any write, even an empty one, stores the resource in the storage version.
		if err := c.Patch(ctx, resource, owned.MergePatch(map[string]any{})); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("rewrite %s %s: %w", resource.GetKind(), install.Key(resource), err)
		}
		return nil
	}); err != nil {
		return fail(err)
	}

	migrated := &install.CRD{}
	if err := c.Get(ctx, client.ObjectKeyFromObject(bridge), migrated); err != nil {
		return fail(err)
	}
	if migrated.Generation != bridge.Generation {
		return fail(fmt.Errorf("someone changed the CRD meanwhile"))
	}
	migrated.Status.StoredVersions = []string{migration.To}
	if err := c.Status().Update(ctx, migrated); err != nil {
		return fail(err)
	}
	return migrated, nil
}
