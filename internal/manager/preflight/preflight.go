// Package preflight gathers from a cluster the facts that install.Judge needs. It only reads.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"operon.dev/operon/internal/bundle"
	"operon.dev/operon/internal/install"
	"operon.dev/operon/internal/manager/membership"
)

const (
	pageSize = 250
	// pageTimeout keeps a conversion webhook that hangs from holding up the check.
	pageTimeout = 30 * time.Second
	// misfitLimit is how many resources that do not fit are reported for each version of a CRD.
	misfitLimit = 20
)

// Gather returns the facts by which to judge installing a bundle in a namespace. The client must not be cached.
// If the namespace has no usable OperatorGroup, install modes go unchecked.
func Gather(ctx context.Context, c client.Client, config *rest.Config, next *bundle.Bundle, namespace string) (install.Live, error) {
	group, err := membership.Of(ctx, c, namespace)
	var target install.Target
	if err == nil {
		target, err = group.Target()
	}
	if problem := (*membership.Problem)(nil); errors.As(err, &problem) {
		live, err := GatherFor(ctx, c, config, next, install.Target{Namespace: namespace})
		live.Target = nil
		return live, err
	} else if err != nil {
		return install.Live{}, err
	}
	return GatherFor(ctx, c, config, next, target)
}

// GatherFor is Gather for a known target.
func GatherFor(ctx context.Context, c client.Client, config *rest.Config, next *bundle.Bundle, target install.Target) (install.Live, error) {
	live := install.Live{Target: &target, CRDs: map[string]install.LiveCRD{}}
	if next.CSV.Spec.MinKubeVersion != "" {
		var err error
		if live.KubeVersion, err = KubeVersion(ctx, config); err != nil {
			return live, err
		}
	}
	// Judge reports CRDs that cannot be read.
	crds, _ := install.CRDs(next, install.CSV(next, target))
	for _, api := range next.CSV.Spec.NativeAPIs {
		served, err := Served(c, schema.GroupVersionKind(api))
		if err != nil {
			return live, err
		}
		if !served && !Defines(crds, schema.GroupVersionKind(api)) {
			live.MissingAPIs = append(live.MissingAPIs, api)
		}
	}
	for _, crd := range crds {
		current := &install.CRD{}
		if err := c.Get(ctx, client.ObjectKeyFromObject(crd), current); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return live, fmt.Errorf("read CustomResourceDefinition %s: %w", crd.Name, err)
		}
		stored := Stored(ctx, c, current, crd)
		var err error
		if stored.LostInMigration, err = LostInMigration(ctx, c, config, current, crd); err != nil && !stored.Empty {
			stored.MigrationUntried = err.Error()
		}
		live.CRDs[crd.Name] = stored
	}
	return live, ctx.Err()
}

// KubeVersion returns the server's version.
func KubeVersion(ctx context.Context, config *rest.Config) (string, error) {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return "", err
	}
	version, err := server.ServerVersionWithContext(ctx)
	if err != nil {
		return "", fmt.Errorf("read the server's version: %w", err)
	}
	return version.GitVersion, nil
}

// Served reports whether the cluster serves an API.
func Served(c client.Client, api schema.GroupVersionKind) (bool, error) {
	_, err := c.RESTMapper().RESTMapping(api.GroupKind(), api.Version)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

// Defines reports whether one of the CRDs serves an API.
func Defines(crds []*install.CRD, api schema.GroupVersionKind) bool {
	return slices.ContainsFunc(crds, func(crd *install.CRD) bool {
		return crd.Spec.Group == api.Group && crd.Spec.Names.Kind == api.Kind && install.Serves(crd, api.Version)
	})
}

// Stored reads those resources of a CRD that next would affect. It keeps only some that do not fit, so that its
// memory does not grow with their number.
func Stored(ctx context.Context, reader client.Reader, current, next *install.CRD) install.LiveCRD {
	live := install.LiveCRD{CRD: current, Resources: map[string][]*unstructured.Unstructured{}, Unreadable: map[string]string{}}
	fit := install.NewFit(current, next)
	if migration, _ := install.PlanMigration(current, next); migration != nil || install.ConvertsByWebhook(current) || install.ConvertsByWebhook(next) {
		if live.Empty = isEmpty(ctx, reader, current); live.Empty {
			return live
		}
	}
	for _, version := range fit.Versions() {
		// Those that only lose status fields stop no upgrade, and must not crowd out those that do.
		kept := map[[2]bool]int{}
		err := Each(ctx, reader, current, version, func(resource *unstructured.Unstructured) error {
			misfits := fit.Test(version, resource)
			sort := [2]bool{
				slices.ContainsFunc(misfits, func(m install.Misfit) bool { return len(m.Invalid) > 0 }),
				slices.ContainsFunc(misfits, func(m install.Misfit) bool { return len(m.Lost) > 0 }),
			}
			if len(misfits) > 0 && kept[sort] < misfitLimit {
				kept[sort]++
				live.Resources[version] = append(live.Resources[version], resource.DeepCopy())
			}
			return nil
		})
		if err != nil {
			live.Unreadable[version] = err.Error()
		}
	}
	return live
}

func isEmpty(ctx context.Context, reader client.Reader, crd *install.CRD) bool {
	for _, version := range crd.Spec.Versions {
		if version.Served {
			page, err := list(ctx, reader, crd, version.Name, client.Limit(1))
			return err == nil && len(page.Items) == 0 && page.GetContinue() == ""
		}
	}
	return false
}

// Each visits every resource of a CRD, as read in one version.
func Each(ctx context.Context, reader client.Reader, crd *install.CRD, version string, visit func(*unstructured.Unstructured) error) error {
	return pages(ctx, reader, crd, version, func(resources []*unstructured.Unstructured) error {
		for _, resource := range resources {
			if err := visit(resource); err != nil {
				return err
			}
		}
		return nil
	})
}

func pages(ctx context.Context, reader client.Reader, crd *install.CRD, version string, visit func([]*unstructured.Unstructured) error) error {
	for token := ""; ; {
		page, err := list(ctx, reader, crd, version, client.Limit(pageSize), client.Continue(token))
		if err != nil {
			return err
		}
		resources := make([]*unstructured.Unstructured, len(page.Items))
		for i := range resources {
			resources[i] = &page.Items[i]
		}
		if err := visit(resources); err != nil {
			return err
		}
		if token = page.GetContinue(); token == "" {
			return nil
		}
	}
}

func list(ctx context.Context, reader client.Reader, crd *install.CRD, version string, options ...client.ListOption) (*unstructured.UnstructuredList, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	page := &unstructured.UnstructuredList{}
	page.SetGroupVersionKind(schema.GroupVersionKind{Group: crd.Spec.Group, Version: version, Kind: crd.Spec.Names.Kind + "List"})
	return page, reader.List(ctx, page, options...)
}
