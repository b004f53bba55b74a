package owned

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"operon.dev/operon/internal/install"
)

// tagIndex finds cached objects by the CSVs that they are for and by their component labels.
const tagIndex = "operon.tag"

// standardKinds are watched from the start. Others are watched once a bundle ships them.
var standardKinds = []schema.GroupVersionKind{
	install.DeploymentKind, install.ServiceKind, install.SecretKind, install.ServiceAccountKind, receiptKind,
	install.RoleKind, install.RoleBindingKind, install.ClusterRoleKind, install.ClusterRoleBindingKind,
	install.ValidatingWebhookKind, install.MutatingWebhookKind, install.APIServiceKind, ConditionKind,
}

// watches holds the kinds that are watched, and the controllers that hear of all of them.
type watches struct {
	mu        sync.Mutex
	kinds     []schema.GroupVersionKind
	listeners []func(schema.GroupVersionKind) error
	// crdChanged is closed, and replaced, on every change to a CRD.
	crdChanged chan struct{}
}

func (k *Keeper) startWatches(ctx context.Context) error {
	for _, kind := range standardKinds {
		if err := k.watch(ctx, kind); err != nil {
			return err
		}
	}
	if err := k.Cache.IndexField(ctx, &install.CRD{}, tagIndex, tags); err != nil {
		return err
	}
	crds, err := k.Cache.GetInformer(ctx, &install.CRD{})
	if err != nil {
		return err
	}
	k.watches.crdChanged = make(chan struct{})
	signal := func(any) {
		k.watches.mu.Lock()
		defer k.watches.mu.Unlock()
		close(k.watches.crdChanged)
		k.watches.crdChanged = make(chan struct{})
	}
	_, err = crds.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: signal, UpdateFunc: func(_, crd any) { signal(crd) }})
	return err
}

func tags(object client.Object) []string {
	all := install.ComponentLabels(object)
	for _, csv := range install.Alongside(object) {
		all = append(all, csv.String())
	}
	if csv, owned := install.OwnerOf(object, install.CSVKind.Kind); owned {
		all = append(all, csv.String())
	}
	return all
}

func (k *Keeper) watched() []schema.GroupVersionKind {
	k.watches.mu.Lock()
	defer k.watches.mu.Unlock()
	return k.watches.kinds
}

func (k *Keeper) watch(ctx context.Context, kind schema.GroupVersionKind) error {
	if slices.Contains(k.watched(), kind) {
		return nil
	}
	// A new informer syncs in moments. If it cannot, its kind must not get into the lists that every CSV needs.
	syncing, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	object, _ := cachedForm(kind)
	informer, err := k.Cache.GetInformer(syncing, object)
	if apierrors.IsTimeout(err) {
		return fmt.Errorf("the cluster does not list %s of %s; check what serves that API", kind.Kind, kind.GroupVersion())
	} else if err != nil {
		return err
	}
	w := &k.watches
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Contains(w.kinds, kind) {
		return nil
	}
	if err := k.Cache.IndexField(ctx, object, tagIndex, tags); err != nil {
		return wrap(err, "watch %s", kind.Kind)
	}
	if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(gone any) {
		if missed, is := gone.(toolscache.DeletedFinalStateUnknown); is {
			gone = missed.Obj
		}
		if object, known := gone.(client.Object); known {
			k.ledger.deleted(NewRef(kind, object.GetNamespace(), object.GetName()), object.GetUID())
		}
	}}); err != nil {
		return err
	}
	w.kinds = append(w.kinds, kind)
	for _, listen := range w.listeners {
		if err := listen(kind); err != nil {
			return err
		}
	}
	return nil
}

// Source reports changes to objects of every kind that operators own, kinds first met later included.
func (k *Keeper) Source(events handler.EventHandler) source.Source {
	return source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		listen := func(kind schema.GroupVersionKind) error {
			object, _ := cachedForm(kind)
			return source.Kind(k.Cache, object, events).Start(ctx, queue)
		}
		w := &k.watches
		w.mu.Lock()
		defer w.mu.Unlock()
		w.listeners = append(w.listeners, listen)
		for _, kind := range w.kinds {
			if err := listen(kind); err != nil {
				return err
			}
		}
		return nil
	})
}

// Found is a cached object, which must not be changed.
type Found struct {
	Ref
	Object client.Object
}

// Of returns the objects, CRDs aside, that are marked as a CSV's.
func (k *Keeper) Of(ctx context.Context, csv types.NamespacedName) ([]Found, error) {
	return k.Labelled(ctx, csv.String())
}

// Labelled returns the objects, CRDs aside, that have a component label.
func (k *Keeper) Labelled(ctx context.Context, label string) ([]Found, error) {
	var found []Found
	seen := map[types.UID]bool{} // A kind may be watched in several versions.
	for _, kind := range k.watched() {
		_, list := cachedForm(kind)
		if err := k.Cache.List(ctx, list, client.MatchingFields{tagIndex: label}); err != nil {
			return nil, err
		}
		if err := meta.EachListItem(list, func(item runtime.Object) error {
			if object := item.(client.Object); !seen[object.GetUID()] {
				seen[object.GetUID()] = true
				found = append(found, Found{NewRef(kind, object.GetNamespace(), object.GetName()), object})
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// CRDsTagged returns the cached CRDs that have a component label, or came with the CSV of a namespace/name.
func (k *Keeper) CRDsTagged(ctx context.Context, tag string) ([]install.CRD, error) {
	var crds install.CRDList
	err := k.Cache.List(ctx, &crds, client.MatchingFields{tagIndex: tag})
	return crds.Items, err
}
