package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"operon.dev/operon/internal/image"
	"operon.dev/operon/internal/kube"
	"operon.dev/operon/internal/manager/packageapi"
)

const (
	// startTime covers the moments in which the API server does not reach a manager that has just started or moved.
	startTime     = 20 * time.Second
	startInterval = 100 * time.Millisecond
)

// Client plans and makes changes through a cluster's lifecycle manager, with its user's rights.
// It is safe for concurrent use.
type Client struct {
	Cluster *kube.Cluster
	Flavor  Flavor

	api *packageapi.Client
	// images pulls bundles for previews over OLM, which hands out none.
	images *image.Client
	// served holds, by the CatalogSource's name, what OLM's catalog pods have answered.
	served sync.Map
}

// Open finds out who manages a cluster's operators, which takes no rights. The error is ErrNoManager if nobody does.
func Open(ctx context.Context, cluster *kube.Cluster, images *image.Client) (*Client, error) {
	api, err := packageapi.NewClient(cluster.Config)
	if err != nil {
		return nil, err
	}
	c := &Client{Cluster: cluster, Flavor: OLM, api: api, images: images}
	isOperon, err := patiently(ctx, func() (bool, error) { return api.IsOperon(ctx) })
	if isOperon {
		c.Flavor = Operon
	}
	if apierrors.IsNotFound(err) {
		// OLM works without its package server.
		if manager, _ := FindManager(ctx, cluster); manager.Flavor != OLM {
			return nil, ErrNoManager
		}
	} else if err != nil {
		return nil, fmt.Errorf("context %s: %w", cluster.Context, err)
	}
	return c, nil
}

// patiently repeats a request to the package API while the API server says that it is unavailable.
func patiently[T any](ctx context.Context, request func() (T, error)) (T, error) {
	for deadline := time.Now().Add(startTime); ; {
		answer, err := request()
		if !apierrors.IsServiceUnavailable(err) {
			return answer, err
		}
		if time.Now().After(deadline) {
			return answer, fmt.Errorf("the lifecycle manager does not answer: %w; 'operon olm status' says why", err)
		}
		select {
		case <-ctx.Done():
			return answer, errors.Join(err, context.Cause(ctx))
		case <-time.After(startInterval):
		}
	}
}
