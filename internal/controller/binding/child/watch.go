package child

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
)

const (
	// rewatchEvery is how often a failed watch is retried while a binding needs the kind. No event reports a newly granted
	// permission, so it has to poll, and the same request detects a newly installed CRD.
	rewatchEvery = time.Second
	byLabel      = "label"
)

type (
	object    = unstructured.Unstructured
	workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]
)

// errNotWatched is the state before the first attempt. It also replaces a failure that is too old to report.
var errNotWatched = errors.New("the controller has yet to watch this kind")

// Watches caches the labelled objects of the kinds in spec.expose. The manager's cache cannot be used, because it does not
// start if a CRD or a permission is missing.
type Watches struct{ services, slices, ingresses, monitors *kindWatch }

// NewWatches returns watches that start when the controller that is given their [Watches.Sources] does.
func NewWatches(c *kube.Cluster, api dynamic.Interface) *Watches {
	of := func(kind, group, resource string) *kindWatch {
		gvr := schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource}
		return &kindWatch{cluster: c, api: api.Resource(gvr), kind: kind, resource: gvr, tried: make(chan struct{}), err: errNotWatched}
	}
	return &Watches{
		services:  of("Service", "", "services"),
		slices:    of("EndpointSlice", "discovery.k8s.io", "endpointslices"),
		ingresses: of("Ingress", "networking.k8s.io", "ingresses"),
		monitors:  of("ServiceMonitor", "monitoring.coreos.com", "servicemonitors"),
	}
}

// Sources enqueue a binding when one of its objects changes, or when a kind that it needs becomes available or unavailable.
func (w *Watches) Sources() []source.SyncingSource {
	return []source.SyncingSource{w.services, w.slices, w.ingresses, w.monitors}
}

type kindWatch struct {
	cluster  *kube.Cluster
	api      dynamic.NamespaceableResourceInterface
	kind     string
	resource schema.GroupVersionResource
	// tried is closed once the first attempt has filled the store or failed.
	tried chan struct{}
	once  sync.Once

	mu sync.RWMutex
	// Either store or err is set.
	store toolscache.Indexer
	err   error
}

func (w *kindWatch) String() string { return "labelled " + w.resource.Resource }

// Start implements source.Source.
func (w *kindWatch) Start(ctx context.Context, queue workQueue) error {
	go func() {
		for ctx.Err() == nil {
			w.set(ctx, queue, nil, w.run(ctx, queue))
			w.waitUntilNeeded(ctx, queue)
		}
	}()
	return nil
}

// WaitForSync implements source.SyncingSource.
func (w *kindWatch) WaitForSync(ctx context.Context) error {
	select {
	case <-w.tried:
	case <-ctx.Done():
	}
	return nil
}

func (w *kindWatch) waitUntilNeeded(ctx context.Context, queue workQueue) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(rewatchEvery):
		}
		if len(w.bindings(ctx)) > 0 {
			return
		}
		w.set(ctx, queue, nil, errNotWatched)
	}
}

// run keeps the store filled until the CRD or the permission to watch it is removed.
func (w *kindWatch) run(ctx context.Context, queue workQueue) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Try a watch first: with only the permission to list, an informer would sync before it failed.
	probe, err := w.api.Watch(ctx, metav1.ListOptions{LabelSelector: ownership.Label, ResourceVersion: "0"})
	if err != nil {
		return err
	}
	probe.Stop()

	shrink := func(obj client.Object) {
		obj.SetManagedFields(nil)
		kube.Trim(obj)
	}
	informer := kube.NewInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			opts.LabelSelector = ownership.Label
			return w.api.List(ctx, opts)
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.LabelSelector = ownership.Label
			return w.api.Watch(ctx, opts)
		},
	}, &object{}, 0, toolscache.Indexers{byLabel: func(item any) ([]string, error) {
		obj := item.(*object)
		return []string{obj.GetNamespace() + "/" + obj.GetLabels()[ownership.Label]}, nil
	}}, shrink)
	enqueue := func(item any) { enqueueOwner(queue, item) }
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(before, after any) { enqueue(before); enqueue(after) },
	})
	err = errors.Join(err,
		informer.SetTransform(func(item any) (any, error) {
			if obj, ok := item.(*object); ok {
				shrink(obj)
			}
			return item, nil
		}),
		informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *toolscache.Reflector, err error) {
			if !informer.HasSynced() || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
				stop(err)
			}
		}))
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	select {
	case <-informer.HasSyncedChecker().Done():
		w.set(ctx, queue, informer.GetIndexer(), nil)
		<-ctx.Done()
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func enqueueOwner(queue workQueue, item any) {
	if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	if obj, ok := item.(*object); ok {
		name, owned := ownership.OwnerOf(obj)
		if !owned {
			name = types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetLabels()[ownership.Label]}
		}
		queue.Add(reconcile.Request{NamespacedName: name})
	}
}

func (w *kindWatch) set(ctx context.Context, queue workQueue, store toolscache.Indexer, err error) {
	defer w.once.Do(func() { close(w.tried) })
	w.mu.Lock()
	changed := fmt.Sprint(w.err) != fmt.Sprint(err)
	w.store, w.err = store, err
	w.mu.Unlock()
	if changed {
		for _, b := range w.bindings(ctx) {
			queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: b.Namespace, Name: b.Name}})
		}
	}
}

// bindings returns the bindings that ask for the kind. The list fails only while the manager starts
// or stops, and a start reconciles everything.
func (w *kindWatch) bindings(ctx context.Context) []v1.ServiceBinding {
	var list v1.ServiceBindingList
	_ = w.cluster.List(ctx, &list, kube.ExposeKey(w.kind))
	return list.Items
}

// cached returns the objects that have a binding's label, which must not be modified. It fails if the kind is not watched.
func (w *kindWatch) cached(owner Owner) ([]*object, error) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.err != nil {
		return nil, w.err
	}
	items, err := w.store.ByIndex(byLabel, owner.Binding.Namespace+"/"+ownership.LabelValue(owner.Binding))
	var objects []*object
	for _, item := range items {
		objects = append(objects, item.(*object))
	}
	return objects, err
}
