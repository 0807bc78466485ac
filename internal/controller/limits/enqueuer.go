package limits

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// An Enqueuer adds objects to a controller's queue, and never blocks. The controller watches it as a source.
type Enqueuer struct {
	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
}

// Start implements source.Source.
func (e *Enqueuer) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queue = queue
	return nil
}

func (e *Enqueuer) String() string { return "enqueuer" }

// Enqueue asks for an object to be reconciled.
func (e *Enqueuer) Enqueue(name types.NamespacedName) { e.EnqueueAfter(name, 0) }

// EnqueueAfter asks for an object to be reconciled later. It does nothing before the controller
// has started, because a controller begins by reconciling every object.
func (e *Enqueuer) EnqueueAfter(name types.NamespacedName, wait time.Duration) {
	e.mu.Lock()
	queue := e.queue
	e.mu.Unlock()
	if queue != nil {
		queue.AddAfter(reconcile.Request{NamespacedName: name}, wait)
	}
}

// A Waiter is an object that can be put in line, and enqueued later. It can be a map key.
type Waiter struct {
	Enqueuer *Enqueuer
	Name     types.NamespacedName
}

// Enqueue asks for the object to be reconciled.
func (w Waiter) Enqueue() { w.Enqueuer.Enqueue(w.Name) }
