package limits

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A Enqueuer puts objects on a loop's queue. It is a source for that loop to watch, and never blocks.
type Enqueuer struct {
	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
}

// Start implements source.Source.
func (w *Enqueuer) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = queue
	return nil
}

func (w *Enqueuer) String() string { return "wake-ups" }

// Enqueue asks for an object to be reconciled.
func (w *Enqueuer) Enqueue(name types.NamespacedName) { w.EnqueueAfter(name, 0) }

// EnqueueAfter asks for an object to be reconciled later. Before the loop starts it does nothing,
// because a loop begins by reconciling everything.
func (w *Enqueuer) EnqueueAfter(name types.NamespacedName, wait time.Duration) {
	w.mu.Lock()
	queue := w.queue
	w.mu.Unlock()
	if queue != nil {
		queue.AddAfter(reconcile.Request{NamespacedName: name}, wait)
	}
}

// A Waiter is an object that waits for its turn. It can be a map key.
type Waiter struct {
	Enqueuer *Enqueuer
	Name     types.NamespacedName
}

// Enqueue asks for the object to be reconciled.
func (w Waiter) Enqueue() { w.Enqueuer.Enqueue(w.Name) }
