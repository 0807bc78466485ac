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
	// A hanging broker keeps one worker until its time-out, and idle workers cost next to nothing.
	workers = 256
	// gather folds a burst of instance events into one reconcile.
	gather = 200 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Setup adds the broker loop, and the loop that holds brokers' Secrets, to a manager.
func Setup(mgr ctrl.Manager, c *kube.Cluster, pool *connection.Pool, m *metrics.Metrics) error {
	if err := mgr.Add(pool); err != nil {
		return err
	}
	r := &reconciler{Cluster: c, pool: pool, metrics: m, failedWrites: lru.New(maxFailedWrites)}
	pool.Listen(r.wakeWithSecrets)
	limiter := func() workqueue.TypedRateLimiter[reconcile.Request] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, 5*time.Minute)
	}
	brokers := ctrl.NewControllerManagedBy(mgr).Named("broker").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: limiter()}).
		WatchesRawSource(c.Brokers).
		Watches(&v1.ServiceBroker{}, onChange(r.brokerChanged)).
		Watches(&v1.ServiceClass{}, onChange(r.entryChanged)).
		Watches(&v1.ServicePlan{}, onChange(r.entryChanged)).
		Watches(&v1.ServiceInstance{}, kube.SkipInitialList(onChange(r.wakeUsedBroker))).
		Watches(&v1.ServiceBinding{}, kube.SkipInitialList(onChange(r.wakeUsedBroker)))
	for _, source := range c.SecretSources(kube.SkipInitialList(onChange(r.wakeNamingBrokers))) {
		brokers = brokers.WatchesRawSource(source)
	}
	secrets := ctrl.NewControllerManagedBy(mgr).Named("broker-secret").
		WithOptions(controller.Options{MaxConcurrentReconciles: 4, RateLimiter: limiter()}).
		WatchesRawSource(&r.secrets).
		Watches(&v1.ServiceBroker{}, onChange(r.wakeNamedSecrets)).
		Watches(&v1.ServiceInstance{}, kube.SkipInitialList(onChange(r.wakeUsedSecrets))).
		Watches(&v1.ServiceBinding{}, kube.SkipInitialList(onChange(r.wakeUsedSecrets)))
	for _, source := range c.SecretSources(onChange(r.secretChanged)) {
		secrets = secrets.WatchesRawSource(source)
	}
	return errors.Join(brokers.Complete(r), secrets.Complete(reconcile.Func(r.holdSecret)))
}

func (r *reconciler) wakeWithSecrets(broker types.NamespacedName) {
	r.Brokers.Enqueue(broker)
	for _, secret := range r.cachedSecretsOf(context.Background(), broker) {
		r.secrets.Enqueue(secret)
	}
}

// A change is an event. Before is nil for a creation, and after for a deletion.
type change struct {
	before, after client.Object
	queue         queue
	// initial says that the object was there at the start.
	initial bool
}

func (c change) name() types.NamespacedName { return client.ObjectKeyFromObject(c.sides()[0]) }

func (c change) sides() []client.Object {
	return slices.DeleteFunc([]client.Object{c.before, c.after}, func(obj client.Object) bool { return obj == nil })
}

func (c change) wake(name types.NamespacedName, wait time.Duration) {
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
		r.Shard.Wants(c.before) != r.Shard.Wants(c.after) ||
		c.before.GetAnnotations()[v1.RetryAnnotation] != c.after.GetAnnotations()[v1.RetryAnnotation]) {
		r.memory.interrupt(c.name())
	}
	c.wake(c.name(), 0)
}

// entryChanged tells the entry's broker, or both if an edit has moved it to another.
func (r *reconciler) entryChanged(_ context.Context, c change) {
	var brokers []string
	for _, side := range c.sides() {
		broker, _, _ := describe(side)
		brokers = append(brokers, broker)
	}
	for i, broker := range slices.Compact(brokers) {
		name := types.NamespacedName{Namespace: c.name().Namespace, Name: broker}
		m := r.memory.find(name)
		switch {
		case m == nil && c.after == nil:
		case m == nil || i > 0:
			// The entry may be a stray, but its own broker gets the first chance to take it back.
			if m != nil {
				m.mirror.observe(keyOf(c.after), c.before, c.after)
			}
			c.wake(name, gather)
		case m.mirror.observe(keyOf(c.sides()[0]), c.before, c.after):
			c.wake(name, 0)
		}
	}
}

func (r *reconciler) wakeNamingBrokers(ctx context.Context, c change) {
	brokers, _ := brokersNaming(ctx, r.Client, c.name()) // The cache fails only on shutdown.
	for _, broker := range brokers {
		r.memory.interrupt(broker)
		c.wake(broker, 0)
	}
}

// use is the broker of an instance or a binding, and its keys. It is empty for one that uses none.
type use struct {
	broker types.NamespacedName
	keys   []kube.Key
}

func (r *reconciler) useOf(user client.Object) use {
	if user == nil {
		return use{}
	}
	broker := record.UseOf(user).Broker
	if broker.Name == "" {
		return use{}
	}
	keys := slices.DeleteFunc(r.Keys(user), func(key kube.Key) bool { return key == kube.UnsettledKey })
	return use{types.NamespacedName(broker), keys}
}

// brokersAffected returns the brokers whose use has changed, which for most events is none.
func (r *reconciler) brokersAffected(c change) []types.NamespacedName {
	if c.before != nil && c.after != nil && record.Encoded(c.before) == record.Encoded(c.after) {
		return nil
	}
	was, is := r.useOf(c.before), r.useOf(c.after)
	if slices.Equal(was.keys, is.keys) {
		return nil
	}
	return slices.DeleteFunc([]types.NamespacedName{was.broker, is.broker}, func(n types.NamespacedName) bool { return n.Name == "" })
}

func (r *reconciler) wakeUsedBroker(_ context.Context, c change) {
	for _, broker := range r.brokersAffected(c) {
		c.wake(broker, gather)
	}
}

// wakeUsedSecrets is prompt for a Secret that is not held yet, and gathers events for one that is.
func (r *reconciler) wakeUsedSecrets(ctx context.Context, c change) {
	for _, broker := range r.brokersAffected(c) {
		for _, name := range r.cachedSecretsOf(ctx, broker) {
			if secret, err := r.SecretMeta(ctx, name); err == nil && !slices.Contains(secret.Finalizers, v1.Finalizer) {
				c.wake(name, 0)
			} else {
				c.wake(name, gather)
			}
		}
	}
}

func (r *reconciler) cachedSecretsOf(ctx context.Context, broker types.NamespacedName) []types.NamespacedName {
	var b v1.ServiceBroker
	if r.Client.Get(ctx, broker, &b, client.UnsafeDisableDeepCopy) != nil {
		return nil // A broker's own events cover its coming and going.
	}
	return secretsOf(&b)
}

func (r *reconciler) wakeNamedSecrets(_ context.Context, c change) {
	for _, side := range c.sides() {
		for _, name := range secretsOf(side.(*v1.ServiceBroker)) {
			c.wake(name, 0)
		}
	}
}

// secretChanged passes over the many Secrets that are neither held nor named by a broker. At the start,
// each broker wakes those that it names.
func (r *reconciler) secretChanged(ctx context.Context, c change) {
	switch {
	case c.after == nil:
	case slices.Contains(c.after.GetFinalizers(), v1.Finalizer):
		c.wake(c.name(), 0)
	case !c.initial:
		if brokers, _ := brokersNaming(ctx, r.Client, c.name()); len(brokers) > 0 {
			c.wake(c.name(), 0)
		}
	}
}
