// Package reconciler reconciles ServiceInstances and ServiceBindings. It does what both kinds have in
// common, and calls a [Handler] for the rest. Start reading at [Reconciler.Reconcile].
package reconciler

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/controller/metrics"
	"github.com/chandler-catalog/chandler/internal/controller/requester"
	"github.com/chandler-catalog/chandler/internal/controller/tracker"
	"github.com/chandler-catalog/chandler/internal/record"
)

// shutdownGrace is how long a reconcile may continue after the controller is told to stop, so that it
// can still save a broker's reply.
const shutdownGrace = time.Second

// Dependencies are shared by the reconcilers of both kinds.
type Dependencies struct {
	Cluster     *kube.Cluster
	Connections *connection.Pool
	Locks       *limits.InstanceLock
	Load        *limits.Load
	Requesters  *requester.Policy
	Metrics     *metrics.Metrics
}

// A Handler does what differs between instances and bindings.
type Handler interface {
	// NewObject returns an empty object of the handler's kind.
	NewObject() client.Object
	// Reconcile finishes checking the record, calls [Request.RunEngine], and fills in the status fields of
	// its own kind. It does not write the object.
	Reconcile(context.Context, *Request) (Result, error)
	// WantedBroker resolves the spec to a broker, and returns an empty name if it cannot. It is called only
	// for an object that has nothing at a broker yet.
	WantedBroker(context.Context, *Request) types.NamespacedName
	// HandleVanished is called for an object that was removed before Chandler released its finalizer. It writes
	// receipts for an instance's ids, or logs a binding's. The reconciler calls it until it reports done.
	HandleVanished(context.Context, client.Object, record.Record) (done bool, err error)
	// AbandonUnreadable cleans up for an abandoned object whose record cannot be read. It is called again
	// until it reports done.
	AbandonUnreadable(context.Context, client.Object) (done bool, err error)
	// OnDeleteEvent is called by the watch as soon as an object is removed. It must not block.
	OnDeleteEvent(client.Object)
	// Forget drops what the handler remembers of an object that no longer exists, or has moved to another shard.
	Forget(context.Context, types.NamespacedName)
}

// A Reconciler reconciles one kind. Register it with [Reconciler.Builder].
type Reconciler struct {
	deps     Dependencies
	kind     record.Kind
	handler  Handler
	enqueuer *limits.Enqueuer
	queue    *limits.Queue
	tracker  *tracker.Tracker
}

// New returns the reconciler of a kind.
func New(deps Dependencies, kind record.Kind, enqueuer *limits.Enqueuer, handler Handler) *Reconciler {
	return &Reconciler{deps: deps, kind: kind, handler: handler, enqueuer: enqueuer, tracker: tracker.New(time.Now)}
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(shutdown context.Context, key ctrl.Request) (next ctrl.Result, err error) {
	if key.NamespacedName == requeueUnsettledKey {
		r.EnqueueAll(shutdown, kube.UnsettledKey)
		return ctrl.Result{}, nil
	}
	waiter := limits.Waiter{Enqueuer: r.enqueuer, Name: key.NamespacedName}
	shutdown, releaseBudget := r.deps.Cluster.Budget.Begin(shutdown, waiter)
	defer releaseBudget()
	ctx, cancel := withGrace(shutdown)
	defer cancel()
	req := &Request{
		Kind: r.kind, Name: key.NamespacedName, Object: r.handler.NewObject(),
		reconciler: r, cluster: r.deps.Cluster, state: r.tracker.Get(key.NamespacedName), waiter: waiter, shutdown: shutdown,
	}
	defer func() { next, err = req.end(ctx, next, err) }()

	// 1. Load the object, unless it is gone, belongs to another shard or is backing off.
	if next, loaded, err := req.load(ctx); !loaded {
		return next, err
	}

	// 2. Verify that the record can be read and belongs to this object.
	result, verified, err := req.verify(ctx)

	// 3. Run the handler. It applies the trust checks of its kind, and then runs the lifecycle engine.
	if verified {
		result, err = r.handler.Reconcile(ctx, req)
	}

	// 4. Save the record and the status, publish events, and remove the finalizer if a deletion is complete.
	return req.save(ctx, result, err)
}

// end runs last in every reconcile, and releases the locks. It replaces the result during a finalizer race,
// during a wait for the memory budget, and after a failure to handle a vanished object.
func (req *Request) end(ctx context.Context, next ctrl.Result, err error) (ctrl.Result, error) {
	defer req.releaseLimits()
	if req.objectGone {
		next, err = req.continueFinalizerRace(ctx, err)
	}
	switch {
	case limits.AwaitsBudget(ctx):
		// The memory budget enqueues the object when it has a free slot.
		return ctrl.Result{}, nil
	case req.vanishedErr != nil:
		return ctrl.Result{}, req.vanishedErr
	}
	return next, err
}

// requeue returns the error if there is one, and otherwise asks for another reconcile after a delay.
func requeue(after time.Duration, err error) (ctrl.Result, error) {
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// withGrace returns a context that ends shutdownGrace after its parent.
func withGrace(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(shutdownGrace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}
