package reconciler

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/record"
)

// requeueUnsettledKey is a queue key that names no object. Reconciling it enqueues every object that is not yet in
// its wanted state. A catalog import causes many events, which the queue merges into this one key.
var requeueUnsettledKey = types.NamespacedName{Name: "(unsettled)"}

// requeueUnsettledDelay is how long those events are collected.
const requeueUnsettledDelay = 20 * time.Millisecond

// Builder returns a controller builder with the watches that both kinds need.
func (r *Reconciler) Builder(mgr ctrl.Manager) *builder.Builder {
	notifyHandler := predicate.Funcs{DeleteFunc: func(e event.DeleteEvent) bool {
		r.handler.OnDeleteEvent(e.Object)
		return true
	}}
	prioritizeChanged := predicate.Funcs{CreateFunc: func(e event.CreateEvent) bool {
		r.queue.PrioritizeChanged(e)
		return true
	}}
	b := ctrl.NewControllerManagedBy(mgr).
		Named(string(r.kind)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: limits.ActiveWorkers + limits.SpareWorkers,
			NewQueue: func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
				r.queue = limits.NewQueue(priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = limiter }))
				return r.queue
			},
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](minFailureDelay, maxFailureDelay),
		}).
		// The tracker must see an event before prioritizeChanged enqueues the object.
		For(r.handler.NewObject(), builder.WithPredicates(notifyHandler, r.tracker, prioritizeChanged)).
		WatchesRawSource(r.enqueuer).
		Watches(&v1.ServiceBroker{}, kube.EnqueueRelated(r.forCatalog), builder.WithPredicates(predicate.Funcs{UpdateFunc: r.brokerChanged})).
		Watches(&v1.ServiceClass{}, kube.EnqueueRelated(r.forCatalog)).
		Watches(&v1.ServicePlan{}, kube.EnqueueRelated(r.forCatalog)).
		Watches(&corev1.Namespace{}, kube.EnqueueRelated(r.forNamespace), builder.WithPredicates(namespaceChanged)).
		WatchesRawSource(source.Kind[client.Object](r.deps.Cluster.MetadataCache, kube.Partial("ConfigMap"), r.EnqueueDependents(kube.ConfigMapKey)))
	for _, secrets := range r.deps.Cluster.SecretSources(r.EnqueueDependents(kube.SecretKey)) {
		b = b.WatchesRawSource(secrets)
	}
	return b
}

// brokerChanged passes only the updates of a broker that can affect its instances and bindings.
func (r *Reconciler) brokerChanged(e event.UpdateEvent) bool {
	before, after, shard := e.ObjectOld.(*v1.ServiceBroker), e.ObjectNew.(*v1.ServiceBroker), r.deps.Cluster.Shard
	return before.Generation != after.Generation || len(before.Finalizers) != len(after.Finalizers) || shard.Holds(before) != shard.Holds(after) ||
		connectionDigest(before) != connectionDigest(after) || (before.Status.Catalog == nil) != (after.Status.Catalog == nil) ||
		condition.Headline(before.Status.CommonStatus).Reason != condition.Headline(after.Status.CommonStatus).Reason
}

var namespaceChanged = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		return !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels()) ||
			!maps.Equal(e.ObjectOld.GetAnnotations(), e.ObjectNew.GetAnnotations())
	},
}

// forCatalog returns the objects that use a changed broker, class or plan. It also enqueues requeueUnsettledKey,
// for the objects that may have been waiting: instances after any such change, and bindings only after a broker's.
func (r *Reconciler) forCatalog(ctx context.Context, obj client.Object) []reconcile.Request {
	if _, broker := obj.(*v1.ServiceBroker); broker || r.kind == record.Instance {
		r.enqueuer.EnqueueAfter(requeueUnsettledKey, requeueUnsettledDelay)
	}
	// For a class or a plan, use its most specific index key, which is the last. For a broker, use BrokerKey.
	if keys := r.deps.Cluster.Keys(obj); len(keys) > 0 {
		return r.Requests(ctx, keys[len(keys)-1])
	}
	return r.Requests(ctx, kube.BrokerKey(client.ObjectKeyFromObject(obj)))
}

func (r *Reconciler) forNamespace(ctx context.Context, namespace client.Object) []reconcile.Request {
	list := r.newList()
	return requestsFor(ctx, list, r.deps.Cluster.Client.List(ctx, list, client.InNamespace(namespace.GetName()), client.UnsafeDisableDeepCopy))
}

// EnqueueDependents returns an event handler that enqueues the objects indexed under the changed object's key.
func (r *Reconciler) EnqueueDependents(keyOf func(types.NamespacedName) kube.Key) handler.EventHandler {
	return kube.EnqueueRelated(func(ctx context.Context, obj client.Object) []reconcile.Request {
		return r.Requests(ctx, keyOf(client.ObjectKeyFromObject(obj)))
	})
}

// EnqueueAll enqueues the objects of this reconciler's kind that are indexed under a key.
func (r *Reconciler) EnqueueAll(ctx context.Context, key kube.Key) {
	for _, request := range r.Requests(ctx, key) {
		r.enqueuer.Enqueue(request.NamespacedName)
	}
}

// Requests returns a request for each object of this reconciler's kind that is indexed under a key.
func (r *Reconciler) Requests(ctx context.Context, key kube.Key) []reconcile.Request {
	list := r.newList()
	return requestsFor(ctx, list, r.deps.Cluster.List(ctx, list, key))
}

func (r *Reconciler) newList() client.ObjectList {
	if r.kind == record.Binding {
		return &v1.ServiceBindingList{}
	}
	return &v1.ServiceInstanceList{}
}

// requestsFor returns a request for each item of a list. err is the error from listing it, which is only logged.
func requestsFor(ctx context.Context, list client.ObjectList, err error) []reconcile.Request {
	var requests []reconcile.Request
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "listing the objects to enqueue")
	}
	return requests
}
