package limits

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/chandler-catalog/chandler/internal/record"
)

const (
	// ActiveWorkers is enough to keep an API server busy. More would only hold more objects in memory, and
	// start on routine work that urgent work then has to wait behind.
	ActiveWorkers = 32
	// SpareWorkers are started in place of workers that wait for a slow broker, so that it delays no other broker.
	SpareWorkers = 512
	// ReleaseWorkerAfter is how long a broker call may take before a spare worker starts.
	ReleaseWorkerAfter = 50 * time.Millisecond
	// TimerPriority puts polls and retries behind users' changes, and ahead of the pass over all objects after a start.
	TimerPriority = -50
)

// A Queue is controller-runtime's priority queue, except that only ActiveWorkers get work at a time.
type Queue struct {
	priorityqueue.PriorityQueue[reconcile.Request]

	mu      sync.Mutex
	vacancy sync.Cond
	active  int
	// released holds the objects whose workers no longer count as active.
	released map[types.NamespacedName]bool
	closed   bool
}

// NewQueue wraps a priority queue.
func NewQueue(items priorityqueue.PriorityQueue[reconcile.Request]) *Queue {
	q := &Queue{PriorityQueue: items, released: map[types.NamespacedName]bool{}}
	q.vacancy.L = &q.mu
	return q
}

// PrioritizeChanged moves an object that changed while no controller was running ahead of the pass over all objects.
func (q *Queue) PrioritizeChanged(e event.CreateEvent) {
	if e.IsInInitialList && record.StatusOf(e.Object).ObservedGeneration != e.Object.GetGeneration() {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)})
	}
}

// GetWithPriority waits until fewer than ActiveWorkers are active, and then for an item.
func (q *Queue) GetWithPriority() (reconcile.Request, int, bool) {
	q.mu.Lock()
	for q.active >= ActiveWorkers && !q.closed {
		q.vacancy.Wait()
	}
	q.active++
	q.mu.Unlock()
	return q.PriorityQueue.GetWithPriority()
}

// Done starts no spare worker, because this worker asks for another item at once. Unused workers keep their stacks small.
func (q *Queue) Done(request reconcile.Request) {
	q.mu.Lock()
	if !q.released[request.NamespacedName] {
		q.active--
	}
	delete(q.released, request.NamespacedName)
	q.mu.Unlock()
	q.PriorityQueue.Done(request)
}

// ReleaseWorker stops counting an object's worker as active, so that a spare worker can start.
func (q *Queue) ReleaseWorker(name types.NamespacedName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.released[name] {
		q.released[name] = true
		q.active--
		q.vacancy.Signal()
	}
}

// ShutDown also ends the wait of the spare workers.
func (q *Queue) ShutDown() {
	q.PriorityQueue.ShutDown()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.vacancy.Broadcast()
}
