package owned

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AwaitCache gives the cache a moment to show the update of an object. A pass that began sooner would repeat the
// write, and a conflict costs the API server as much as a success. The object is of the type that the cache holds.
func AwaitCache(ctx context.Context, cache client.Reader, written client.Object) {
	cached := written.DeepCopyObject().(client.Object)
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Second, true, func(ctx context.Context) (bool, error) {
		err := cache.Get(ctx, client.ObjectKeyFromObject(written), cached, client.UnsafeDisableDeepCopy)
		return !older(cached.GetResourceVersion(), written.GetResourceVersion()), err
	})
}
