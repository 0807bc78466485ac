// Package broker reconciles ServiceBrokers. It stores each broker's catalog as ServiceClasses and ServicePlans, called
// entries here, and keeps a finalizer on a broker and its Secrets while it has users: instances and bindings.
package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/controller/metrics"
)

type reconciler struct {
	cluster *kube.Cluster
	pool    *connection.Pool
	metrics *metrics.Metrics
	memory  memory
	// secretQueue enqueues requests for reconcileSecret.
	secretQueue limits.Enqueuer
	// cacheCheck lets one call of cacheIsCurrent run at a time.
	cacheCheck sync.Mutex
}

// Reconcile brings one broker's shard assignment, finalizer, entries and status up to date, in that order. It is cheap
// unless a fetch is due or an entry has drifted, so any event may enqueue it.
func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	err := r.reconcile(ctx, req.NamespacedName)
	if _, inStatus := errors.AsType[*condition.Problem](err); !inStatus {
		r.warnOnce(ctx, req.NamespacedName, err)
	}
	return ctrl.Result{}, err
}

func (r *reconciler) reconcile(ctx context.Context, name types.NamespacedName) error {
	fetchCtx, done := r.memory.interruptible(ctx, name)
	defer done()
	waiter, waitingForSlot := limits.Waiter{Enqueuer: r.cluster.Brokers, Name: name}, false
	defer func() {
		if !waitingForSlot {
			r.pool.Leave(waiter)
		}
	}()

	b := &v1.ServiceBroker{}
	if err := r.cluster.Client.Get(ctx, name, b); apierrors.IsNotFound(err) {
		return r.cleanUpEntries(ctx, name)
	} else if err != nil {
		return err
	}

	// Only the shard that holds the broker goes further.
	if !r.cluster.Shard.Holds(b) {
		return ignoreStaleCache(r.reconcileAssignment(ctx, b))
	}
	if r.leaseRetryDue(b) {
		if err := r.assign(ctx, b); err != nil {
			return ignoreStaleCache(err)
		}
	}

	// A deleted broker that still has users is reconciled like any other.
	if !b.DeletionTimestamp.IsZero() {
		if finalized, err := r.finalize(ctx, b); finalized || err != nil {
			return ignoreStaleCache(err)
		}
	} else if r.pool.Serves(b.Namespace) {
		if err := r.setFinalizer(ctx, r.cluster.Brokers, b, true); err != nil {
			return r.reportFinalizerFailure(ctx, b, ignoreStaleCache(err))
		}
	}

	// These steps need no call, so they work while the broker is down. A failure does not stop the fetch.
	state := r.memory.stateOf(b)
	retryErr := errors.Join(r.correctDrift(ctx, b, state), r.applyEditedOffers(ctx, b, state))

	conn, err := r.pool.Get(ctx, b)
	connProblem, _ := errors.AsType[*condition.Problem](err)
	switch {
	case connProblem != nil && connProblem.Stalled:
		// Drop the back-off, so that a corrected spec or Secret is tried at once.
		state.lastConnection, state.retry, state.failure = nil, nil, nil
	case connProblem != nil:
		retryErr = errors.Join(retryErr, connProblem)
	case !b.Spec.Suspend && r.fetchDue(b, conn, state):
		// The first fetch may be slow, so a new broker gets a status before it.
		if len(b.Status.Conditions) == 0 {
			if err := r.setConditions(ctx, b, condition.Report{Problem: fetching}); err != nil {
				return ignoreStaleCache(err)
			}
		}
		release, ok := r.pool.AcquireFetch(b, waiter)
		if waitingForSlot = !ok; ok {
			defer release()
			r.fetch(ctx, fetchCtx, b, conn, state)
		}
	}
	return errors.Join(retryErr, ignoreStaleCache(r.updateStatus(ctx, b, conn, connProblem, state)))
}

// ignoreStaleCache drops the errors that mean that the cache is behind. The event that updates it enqueues the object again.
func ignoreStaleCache(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// forget drops the state, the connection and the metrics of a broker that this shard no longer works for.
func (r *reconciler) forget(name types.NamespacedName) {
	r.memory.brokers.Delete(name)
	r.pool.Forget(name)
	r.metrics.Forget(name)
}

func (r *reconciler) requeueAt(b *v1.ServiceBroker, at time.Time) {
	r.cluster.Brokers.EnqueueAfter(client.ObjectKeyFromObject(b), time.Until(at))
}
