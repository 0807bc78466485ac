package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/metrics"
	"github.com/chandler-catalog/chandler/internal/record"
)

const (
	// A hanging broker occupies one worker until its time-out, and idle workers cost almost nothing.
	workers = 256
	// debounce is the delay that merges a burst of events into one reconcile.
	debounce = 200 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds two controllers to a manager: one for brokers, and one for the finalizers on their Secrets.
func Setup(mgr ctrl.Manager, c *kube.Cluster, pool *connection.Pool, m *metrics.Metrics) error {
	if err := mgr.Add(pool); err != nil {
		return err
	}
	r := &reconciler{cluster: c, pool: pool, metrics: m, memory: memory{failures: lru.New(maxFailures)}}
	pool.Notify = r.enqueueWithSecrets
	options := func(workers int) controller.Options {
		backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, 5*time.Minute)
		return controller.Options{MaxConcurrentReconciles: workers, RateLimiter: backoff}
	}
	brokers := ctrl.NewControllerManagedBy(mgr).Named("broker").
		WithOptions(options(workers)).
		WatchesRawSource(c.Brokers).
		Watches(&v1.ServiceBroker{}, onChange(r.brokerChanged)).
		Watches(&v1.ServiceClass{}, onChange(r.entryChanged)).
		Watches(&v1.ServicePlan{}, onChange(r.entryChanged)).
		Watches(&v1.ServiceInstance{}, kube.SkipInitialList(onChange(r.enqueueBrokerOfUser))).
		Watches(&v1.ServiceBinding{}, kube.SkipInitialList(onChange(r.enqueueBrokerOfUser)))
	for _, source := range c.SecretSources(kube.SkipInitialList(onChange(r.enqueueBrokersOfSecret))) {
		brokers = brokers.WatchesRawSource(source)
	}
	secrets := ctrl.NewControllerManagedBy(mgr).Named("broker-secret").
		WithOptions(options(4)).
		WatchesRawSource(&r.secretQueue).
		Watches(&v1.ServiceBroker{}, onChange(r.enqueueSecretsOfBroker)).
		Watches(&v1.ServiceInstance{}, kube.SkipInitialList(onChange(r.enqueueSecretsOfUser))).
		Watches(&v1.ServiceBinding{}, kube.SkipInitialList(onChange(r.enqueueSecretsOfUser)))
	for _, source := range c.SecretSources(onChange(r.secretChanged)) {
		secrets = secrets.WatchesRawSource(source)
	}
	return errors.Join(brokers.Complete(r), secrets.Complete(reconcile.Func(r.reconcileSecret)))
}

func (r *reconciler) enqueueWithSecrets(broker types.NamespacedName) {
	r.cluster.Brokers.Enqueue(broker)
	for _, secret := range r.cachedSecretsOf(context.Background(), broker) {
		r.secretQueue.Enqueue(secret)
	}
}

// A change is a watch event. before is nil for a creation, and after is nil for a deletion.
type change struct {
	before, after client.Object
	queue         queue
	// initial is set if the object comes from the informer's first list.
	initial bool
}

func (c change) name() types.NamespacedName { return client.ObjectKeyFromObject(c.versions()[0]) }

func (c change) versions() []client.Object {
	return slices.DeleteFunc([]client.Object{c.before, c.after}, func(obj client.Object) bool { return obj == nil })
}

func (c change) enqueueAfter(name types.NamespacedName, wait time.Duration) {
	c.queue.AddAfter(reconcile.Request{NamespacedName: name}, wait)
}

func onChange(handle func(context.Context, change)) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) {
			handle(ctx, change{after: e.Object, queue: q, initial: e.IsInInitialList})
		},
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) {
			handle(ctx, change{before: e.Object, queue: q})
		},
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) {
			if e.ObjectOld.GetResourceVersion() != e.ObjectNew.GetResourceVersion() {
				handle(ctx, change{before: e.ObjectOld, after: e.ObjectNew, queue: q})
			}
		},
	}
}

func (r *reconciler) brokerChanged(_ context.Context, c change) {
	if c.before != nil && (c.after == nil || c.before.GetGeneration() != c.after.GetGeneration() ||
		r.cluster.Shard.Selects(c.before) != r.cluster.Shard.Selects(c.after) ||
		c.before.GetAnnotations()[v1.RetryAnnotation] != c.after.GetAnnotations()[v1.RetryAnnotation]) {
		r.memory.interrupt(c.name())
	}
	c.enqueueAfter(c.name(), 0)
}

// entryChanged passes the event to the tracker of the entry's broker, or of both brokers if an edit changed spec.broker.
func (r *reconciler) entryChanged(_ context.Context, c change) {
	var brokers []string
	for _, obj := range c.versions() {
		broker, _, _ := identify(obj)
		brokers = append(brokers, broker)
	}
	for i, broker := range slices.Compact(brokers) {
		name := types.NamespacedName{Namespace: c.name().Namespace, Name: broker}
		state := r.memory.find(name)
		switch {
		case state == nil && c.after == nil:
		case state == nil || i > 0:
			// This broker may delete the entry as unexpected. The delay lets the entry's real broker restore it first.
			if state != nil {
				state.tracker.observe(keyOf(c.after), c.before, c.after)
			}
			c.enqueueAfter(name, debounce)
		case state.tracker.observe(keyOf(c.versions()[0]), c.before, c.after):
			c.enqueueAfter(name, 0)
		}
	}
}

func (r *reconciler) enqueueBrokersOfSecret(ctx context.Context, c change) {
	brokers, _ := brokersUsingSecret(ctx, r.cluster.Client, c.name()) // The cache fails only on shutdown.
	for _, broker := range brokers {
		r.memory.interrupt(broker)
		c.enqueueAfter(broker, 0)
	}
}

// useOf returns the broker and the index keys of an instance or a binding. Both are empty if it uses no broker.
func (r *reconciler) useOf(user client.Object) (types.NamespacedName, []kube.Key) {
	if user == nil {
		return types.NamespacedName{}, nil
	}
	broker := record.UseOf(user).Broker
	if broker.Name == "" {
		return types.NamespacedName{}, nil
	}
	return types.NamespacedName(broker), slices.DeleteFunc(r.cluster.Keys(user), func(key kube.Key) bool { return key == kube.UnsettledKey })
}

// brokersAffected returns the brokers whose use has changed, which for most events is none.
func (r *reconciler) brokersAffected(c change) []types.NamespacedName {
	if c.before != nil && c.after != nil && record.Encoded(c.before) == record.Encoded(c.after) {
		return nil
	}
	oldBroker, oldKeys := r.useOf(c.before)
	newBroker, newKeys := r.useOf(c.after)
	if slices.Equal(oldKeys, newKeys) {
		return nil
	}
	return slices.DeleteFunc([]types.NamespacedName{oldBroker, newBroker}, func(n types.NamespacedName) bool { return n.Name == "" })
}

func (r *reconciler) enqueueBrokerOfUser(_ context.Context, c change) {
	for _, broker := range r.brokersAffected(c) {
		c.enqueueAfter(broker, debounce)
	}
}

// enqueueSecretsOfUser enqueues a Secret at once if it lacks the finalizer, and debounces otherwise.
func (r *reconciler) enqueueSecretsOfUser(ctx context.Context, c change) {
	for _, broker := range r.brokersAffected(c) {
		for _, name := range r.cachedSecretsOf(ctx, broker) {
			if secret, err := r.cluster.SecretMeta(ctx, name); err == nil && !slices.Contains(secret.Finalizers, v1.Finalizer) {
				c.enqueueAfter(name, 0)
			} else {
				c.enqueueAfter(name, debounce)
			}
		}
	}
}

func (r *reconciler) cachedSecretsOf(ctx context.Context, broker types.NamespacedName) []types.NamespacedName {
	var b v1.ServiceBroker
	if r.cluster.Client.Get(ctx, broker, &b, client.UnsafeDisableDeepCopy) != nil {
		return nil // The broker's own events enqueue its Secrets when it is created or deleted.
	}
	return secretsOf(&b)
}

func (r *reconciler) enqueueSecretsOfBroker(_ context.Context, c change) {
	for _, obj := range c.versions() {
		for _, name := range secretsOf(obj.(*v1.ServiceBroker)) {
			c.enqueueAfter(name, 0)
		}
	}
}

// secretChanged ignores the many Secrets that have no finalizer and that no broker refers to. At startup it skips the search
// for brokers, since each broker's own event enqueues its Secrets.
func (r *reconciler) secretChanged(ctx context.Context, c change) {
	switch {
	case c.after == nil:
	case slices.Contains(c.after.GetFinalizers(), v1.Finalizer):
		c.enqueueAfter(c.name(), 0)
	case !c.initial:
		if brokers, _ := brokersUsingSecret(ctx, r.cluster.Client, c.name()); len(brokers) > 0 {
			c.enqueueAfter(c.name(), 0)
		}
	}
}
