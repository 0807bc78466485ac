// Package broker is the loop that mirrors each broker's catalog as classes and plans, and that
// holds a broker and its Secrets while they are in use.
package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/controller/metrics"
)

type reconciler struct {
	*kube.Cluster
	pool    *connection.Pool
	metrics *metrics.Metrics
	memory  memories
	// unplaced holds when each broker was first found between shards.
	unplaced sync.Map
	// awaited holds the lease.Holder that the log last named for each broker.
	awaited  sync.Map
	leveling sync.Mutex
	// leaseDroppedAt is when the API server last dropped status.lease from a write.
	leaseDroppedAt atomic.Pointer[time.Time]
	// secrets wakes the loop that holds brokers' Secrets.
	secrets limits.Enqueuer
	// failedWrites holds each finalizerWrite that is backed off from, and the causes that an event has told of.
	failedWrites *lru.Cache
}

// Reconcile is cheap unless a fetch is due or something needs mending, so anything may wake it.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (_ ctrl.Result, failure error) {
	defer func() {
		// A problem is in the status already.
		if _, shown := errors.AsType[*condition.Problem](failure); !shown {
			r.warn(ctx, req.NamespacedName, failure)
		}
	}()
	fetchCtx, done := r.memory.interruptible(ctx, req.NamespacedName)
	defer done()
	waiter, queued := limits.Waiter{Enqueuer: r.Brokers, Name: req.NamespacedName}, false
	defer func() {
		if !queued {
			r.pool.Leave(waiter)
		}
	}()
	b := &v1.ServiceBroker{}
	if err := r.Client.Get(ctx, req.NamespacedName, b); apierrors.IsNotFound(err) {
		return ctrl.Result{}, r.clearUp(ctx, req.NamespacedName)
	} else if err != nil {
		return ctrl.Result{}, err
	}

	if !r.Shard.Holds(b) {
		return ctrl.Result{}, settled(r.place(ctx, b))
	}
	if r.claimIsDue(b) {
		if err := r.claim(ctx, b); err != nil {
			return ctrl.Result{}, settled(err)
		}
	}
	if !b.DeletionTimestamp.IsZero() {
		if gone, err := r.letGo(ctx, b); gone || err != nil {
			return ctrl.Result{}, settled(err)
		}
	} else if r.pool.Serves(b.Namespace) {
		if err := r.setFinalizer(ctx, r.Brokers, b, true); err != nil {
			return ctrl.Result{}, r.sayUnheld(ctx, b, settled(err))
		}
	}

	m := r.memory.of(b)
	mendErr := errors.Join(r.mend(ctx, b, m), r.republish(ctx, b, m))
	conn, err := r.pool.Get(ctx, b)
	blocked, _ := errors.AsType[*condition.Problem](err)
	switch {
	case blocked != nil && !blocked.Stalled:
		mendErr = errors.Join(mendErr, blocked)
	case blocked == nil && !b.Spec.Suspend && r.due(b, conn, m):
		if err := r.announce(ctx, b); err != nil {
			return ctrl.Result{}, settled(err)
		}
		release, ok := r.pool.AcquireFetch(b, waiter)
		if queued = !ok; ok {
			defer release()
			r.refresh(ctx, fetchCtx, b, conn, m)
		}
	}
	if blocked != nil && blocked.Stalled {
		m.tried, m.retry, m.failure = nil, nil, nil // There is no try to wait for: the fix acts at once.
	}
	return ctrl.Result{}, errors.Join(mendErr, settled(r.report(ctx, b, conn, blocked, m)))
}

// settled drops the errors that mean that the cache is behind: its catching up wakes the loop.
func settled(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// letGo ends the deletion of a broker that nothing uses. It makes no call.
func (r *reconciler) letGo(ctx context.Context, b *v1.ServiceBroker) (gone bool, err error) {
	name := client.ObjectKeyFromObject(b)
	if !controllerutil.ContainsFinalizer(b, v1.Finalizer) {
		r.forget(name)
		return true, nil
	}
	if used, err := r.surelyUsed(ctx, name); used || err != nil {
		return false, err
	}
	r.forget(name)
	for _, kind := range []client.Object{&v1.ServiceClass{}, &v1.ServicePlan{}} {
		err := r.Client.DeleteAllOf(ctx, kind, client.InNamespace(b.Namespace), client.MatchingFields{"spec.broker": b.Name})
		if client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("deleting the broker's classes and plans: %w", err)
		}
	}
	return true, r.setFinalizer(ctx, r.Brokers, b, false)
}

// clearUp treats the entries of a broker that no longer exists as having left its catalog.
func (r *reconciler) clearUp(ctx context.Context, name types.NamespacedName) error {
	r.forget(name)
	r.unplaced.Delete(name)
	r.awaited.Delete(name)
	stored, err := r.stored(ctx, name)
	if err != nil || !r.Shard.TakesStrays() || len(stored.Classes)+len(stored.Plans) == 0 {
		return err
	}
	if err := r.APIReader.Get(ctx, name, &v1.ServiceBroker{}); !apierrors.IsNotFound(err) {
		return err
	}
	var none mirror
	none.expect(nil)
	return r.sweep(ctx, name, &none, entriesOf(stored))
}

func (r *reconciler) forget(name types.NamespacedName) {
	r.memory.forget(name)
	r.pool.Forget(name)
	r.metrics.Forget(name)
}

func (r *reconciler) wakeAt(b *v1.ServiceBroker, at time.Time) {
	r.Brokers.EnqueueAfter(client.ObjectKeyFromObject(b), time.Until(at))
}
