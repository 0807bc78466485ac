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
	// rewatchEvery is how often a kind that cannot be watched is tried, while some binding needs it.
	// No watch reports a new right, so this one request serves for a new type too.
	rewatchEvery = time.Second
	byLabel      = "label"
)

type (
	object    = unstructured.Unstructured
	wakeQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]
)

// errUntried stands for a failure that is too old to report.
var errUntried = errors.New("the controller has yet to watch this kind")

// Watches cache the labelled objects of the kinds in spec.expose. The manager's cache would not
// start without every type and every right.
type Watches struct{ services, slices, ingresses, monitors *kindWatch }

// NewWatches returns watches that start with the loop that is given their sources.
func NewWatches(c *kube.Cluster, api dynamic.Interface) *Watches {
	of := func(kind, group, resource string) *kindWatch {
		return &kindWatch{
			cluster: c, api: api, kind: kind, resource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource},
			tried: make(chan struct{}), err: errUntried,
		}
	}
	return &Watches{
		services:  of("Service", "", "services"),
		slices:    of("EndpointSlice", "discovery.k8s.io", "endpointslices"),
		ingresses: of("Ingress", "networking.k8s.io", "ingresses"),
		monitors:  of("ServiceMonitor", "monitoring.coreos.com", "servicemonitors"),
	}
}

// Sources wake a binding when one of its objects changes, or a kind that it needs comes or goes.
func (w *Watches) Sources() []source.SyncingSource {
	return []source.SyncingSource{w.services, w.slices, w.ingresses, w.monitors}
}

type kindWatch struct {
	cluster  *kube.Cluster
	api      dynamic.Interface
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
func (w *kindWatch) Start(ctx context.Context, queue wakeQueue) error {
	go func() {
		for ctx.Err() == nil {
			w.set(ctx, queue, nil, w.run(ctx, queue))
			w.awaitDemand(ctx, queue)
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

func (w *kindWatch) awaitDemand(ctx context.Context, queue wakeQueue) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(rewatchEvery):
		}
		if len(w.users(ctx)) > 0 {
			return
		}
		w.set(ctx, queue, nil, errUntried)
	}
}

// run keeps the store filled until the type or the right to watch it is gone.
func (w *kindWatch) run(ctx context.Context, queue wakeQueue) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// With the right to list alone, an informer would fill, and fail only then.
	probe, err := w.api.Resource(w.resource).Watch(ctx, metav1.ListOptions{LabelSelector: ownership.Label, ResourceVersion: "0"})
	if err != nil {
		return err
	}
	probe.Stop()

	api := w.api.Resource(w.resource)
	shrink := func(obj client.Object) {
		obj.SetManagedFields(nil)
		kube.Trim(obj)
	}
	informer := kube.NewInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			opts.LabelSelector = ownership.Label
			return api.List(ctx, opts)
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.LabelSelector = ownership.Label
			return api.Watch(ctx, opts)
		},
	}, &object{}, 0, toolscache.Indexers{byLabel: func(item any) ([]string, error) {
		obj := item.(*object)
		return []string{obj.GetNamespace() + "/" + obj.GetLabels()[ownership.Label]}, nil
	}}, shrink)
	wake := func(item any) { wakeOwner(queue, item) }
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: wake, DeleteFunc: wake, UpdateFunc: func(before, after any) { wake(before); wake(after) },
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

func wakeOwner(queue wakeQueue, item any) {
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

func (w *kindWatch) set(ctx context.Context, queue wakeQueue, store toolscache.Indexer, err error) {
	defer w.once.Do(func() { close(w.tried) })
	w.mu.Lock()
	changed := fmt.Sprint(w.err) != fmt.Sprint(err)
	w.store, w.err = store, err
	w.mu.Unlock()
	if changed {
		for _, b := range w.users(ctx) {
			queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: b.Namespace, Name: b.Name}})
		}
	}
}

// users returns the bindings that ask for the kind. The list fails only while the manager starts
// or stops, and a start reconciles everything.
func (w *kindWatch) users(ctx context.Context) []v1.ServiceBinding {
	var list v1.ServiceBindingList
	_ = w.cluster.List(ctx, &list, kube.ExposeKey(w.kind))
	return list.Items
}

// cached returns the objects with a binding's label, which must not be changed, or else why the
// kind is not watched.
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
