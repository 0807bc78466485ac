package cluster

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A Waker puts objects on a loop's queue. It is a source for that loop to watch, and never blocks.
type Waker struct {
	mu    sync.Mutex
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
}

// Start implements source.Source.
func (w *Waker) Start(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = queue
	return nil
}

func (w *Waker) String() string { return "wake-ups" }

// Wake asks for an object to be reconciled.
func (w *Waker) Wake(name types.NamespacedName) { w.WakeAfter(name, 0) }

// WakeAfter asks for an object to be reconciled later. Before the loop starts it does nothing,
// because a loop begins by reconciling everything.
func (w *Waker) WakeAfter(name types.NamespacedName, wait time.Duration) {
	w.mu.Lock()
	queue := w.queue
	w.mu.Unlock()
	if queue != nil {
		queue.AddAfter(reconcile.Request{NamespacedName: name}, wait)
	}
}

// A Waiter is an object that waits for its turn. It can be a map key.
type Waiter struct {
	Waker *Waker
	Name  types.NamespacedName
}

// Wake asks for the object to be reconciled.
func (w Waiter) Wake() { w.Waker.Wake(w.Name) }
