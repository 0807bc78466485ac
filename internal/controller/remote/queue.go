package remote

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// activeWorkers is enough to keep an API server busy. More would only hold more objects in
	// memory, and take work that is less urgent than the next to arrive.
	activeWorkers = 32
	// spareWorkers stand in for those that wait for a broker, so that one that hangs delays no other.
	spareWorkers = 512
	// stepAsideAfter is how long a worker waits for a broker before a spare stands in.
	stepAsideAfter = 50 * time.Millisecond
	// timerPriority puts polls and retries behind what users do, and ahead of the first pass after a start.
	timerPriority = -50
)

// A queue hands out work to only activeWorkers at a time.
type queue struct {
	priorityqueue.PriorityQueue[reconcile.Request]

	mu      sync.Mutex
	vacancy sync.Cond
	active  int
	// aside holds the objects whose workers no longer count as active.
	aside  map[types.NamespacedName]bool
	closed bool
}

func newQueue(items priorityqueue.PriorityQueue[reconcile.Request]) *queue {
	q := &queue{PriorityQueue: items, aside: map[types.NamespacedName]bool{}}
	q.vacancy.L = &q.mu
	return q
}

func (q *queue) GetWithPriority() (reconcile.Request, int, bool) {
	q.mu.Lock()
	for q.active >= activeWorkers && !q.closed {
		q.vacancy.Wait()
	}
	q.active++
	q.mu.Unlock()
	return q.PriorityQueue.GetWithPriority()
}

// Done wakes no spare, since the worker asks for more at once. Spares so keep their small stacks.
func (q *queue) Done(request reconcile.Request) {
	q.mu.Lock()
	if !q.aside[request.NamespacedName] {
		q.active--
	}
	delete(q.aside, request.NamespacedName)
	q.mu.Unlock()
	q.PriorityQueue.Done(request)
}

// stepAside lets a spare stand in for the worker that has an object.
func (q *queue) stepAside(name types.NamespacedName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.aside[name] {
		q.aside[name] = true
		q.active--
		q.vacancy.Signal()
	}
}

func (q *queue) ShutDown() {
	q.PriorityQueue.ShutDown()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.vacancy.Broadcast()
}
