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

// fanOutDelay folds a catalog's many events into a few passes over the unsettled objects.
const fanOutDelay = 20 * time.Millisecond

// unsettled is a queue key that stands for every object under cluster.UnsettledKey.
var unsettled = types.NamespacedName{Name: "(unsettled)"}

// Builder returns a controller for the loop, with the watches that both kinds need.
func (l *Reconciler) Builder(mgr ctrl.Manager) *builder.Builder {
	b := ctrl.NewControllerManagedBy(mgr).
		Named(string(l.kind)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: limits.ActiveWorkers + limits.SpareWorkers,
			NewQueue: func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
				l.queue = limits.NewQueue(priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = limiter }))
				return l.queue
			},
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstFailureWait, lastFailureWait),
		}).
		For(l.body.New(), builder.WithPredicates(predicate.Funcs{DeleteFunc: l.track}, l.sightings, predicate.Funcs{CreateFunc: l.hurry})).
		WatchesRawSource(l.waker).
		Watches(&v1.ServiceBroker{}, l.catalogHandler(), builder.WithPredicates(predicate.Funcs{UpdateFunc: l.brokerChanged})).
		Watches(&v1.ServiceClass{}, l.catalogHandler()).
		Watches(&v1.ServicePlan{}, l.catalogHandler()).
		Watches(&corev1.Namespace{}, kube.EnqueueRelated(l.inNamespace), builder.WithPredicates(namespaceChanged)).
		WatchesRawSource(source.Kind[client.Object](l.MetadataCache, kube.Partial("ConfigMap"), l.Dependents(kube.ConfigMapKey)))
	for _, secrets := range l.SecretSources(l.Dependents(kube.SecretKey)) {
		b = b.WatchesRawSource(secrets)
	}
	return b
}

func (l *Reconciler) track(e event.DeleteEvent) bool {
	if tracker, ok := l.body.(Tracker); ok {
		tracker.Deleted(e.Object)
	}
	return true
}

// hurry comes after the sightings, since a worker may take the object at once.
func (l *Reconciler) hurry(e event.CreateEvent) bool {
	l.queue.PrioritizeChanged(e)
	return true
}

func (l *Reconciler) brokerChanged(e event.UpdateEvent) bool {
	old, okOld := e.ObjectOld.(*v1.ServiceBroker)
	now, okNew := e.ObjectNew.(*v1.ServiceBroker)
	return !okOld || !okNew || old.Generation != now.Generation || len(old.Finalizers) != len(now.Finalizers) ||
		l.Shard.Holds(old) != l.Shard.Holds(now) ||
		brokerTrigger(old) != brokerTrigger(now) || (old.Status.Catalog == nil) != (now.Status.Catalog == nil) ||
		condition.Headline(old.Status.CommonStatus).Reason != condition.Headline(now.Status.CommonStatus).Reason
}

var namespaceChanged = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		return !maps.Equal(e.ObjectOld.GetLabels(), e.ObjectNew.GetLabels()) ||
			!maps.Equal(e.ObjectOld.GetAnnotations(), e.ObjectNew.GetAnnotations())
	},
}

// catalogHandler wakes what uses a broker, class or plan, and what may be waiting for one.
func (l *Reconciler) catalogHandler() handler.EventHandler {
	return kube.EnqueueRelated(func(ctx context.Context, obj client.Object) []reconcile.Request {
		if _, broker := obj.(*v1.ServiceBroker); broker || l.kind == record.Instance {
			l.waker.EnqueueAfter(unsettled, fanOutDelay)
		}
		if keys := l.Keys(obj); len(keys) > 0 {
			return l.Requests(ctx, keys[len(keys)-1])
		}
		return l.Requests(ctx, kube.BrokerKey(client.ObjectKeyFromObject(obj)))
	})
}

// Dependents returns a handler that wakes the objects filed under a changed object's name.
func (l *Reconciler) Dependents(keyOf func(types.NamespacedName) kube.Key) handler.EventHandler {
	return kube.EnqueueRelated(func(ctx context.Context, obj client.Object) []reconcile.Request {
		return l.Requests(ctx, keyOf(client.ObjectKeyFromObject(obj)))
	})
}

func (l *Reconciler) newList() client.ObjectList {
	if l.kind == record.Binding {
		return &v1.ServiceBindingList{}
	}
	return &v1.ServiceInstanceList{}
}

// Requests returns a request for each of the loop's objects under a key.
func (l *Reconciler) Requests(ctx context.Context, key kube.Key) []reconcile.Request {
	list := l.newList()
	return requestsFor(ctx, list, l.List(ctx, list, key))
}

func (l *Reconciler) inNamespace(ctx context.Context, namespace client.Object) []reconcile.Request {
	list := l.newList()
	return requestsFor(ctx, list, l.Client.List(ctx, list, client.InNamespace(namespace.GetName()), client.UnsafeDisableDeepCopy))
}

func requestsFor(ctx context.Context, list client.ObjectList, err error) []reconcile.Request {
	var requests []reconcile.Request
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(item.(client.Object))})
			return nil
		})
	}
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "finding what to wake")
	}
	return requests
}

func (l *Reconciler) wakeAll(ctx context.Context, key kube.Key) {
	for _, request := range l.Requests(ctx, key) {
		l.waker.Enqueue(request.NamespacedName)
	}
}
