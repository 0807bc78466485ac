package remote

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/chandler-catalog/chandler/internal/controller/cluster"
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
	// longestLook is how long an object of the first pass may keep the next waiting. One that takes longer has made a request.
	longestLook = 2 * time.Millisecond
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
	// lane is held by leader, until leave is called.
	lane   chan struct{}
	leader types.NamespacedName
	leave  func()
}

func newQueue(items priorityqueue.PriorityQueue[reconcile.Request]) *queue {
	q := &queue{PriorityQueue: items, aside: map[types.NamespacedName]bool{}, lane: make(chan struct{}, 1), leave: func() {}}
	q.vacancy.L = &q.mu
	return q
}

// hurry puts what users did while no controller worked ahead of the first pass over all objects.
func (q *queue) hurry(e event.CreateEvent) {
	if e.IsInInitialList && cluster.StatusOf(e.Object).ObservedGeneration != e.Object.GetGeneration() {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(e.Object)})
	}
}

func (q *queue) GetWithPriority() (reconcile.Request, int, bool) {
	q.mu.Lock()
	for q.active >= activeWorkers && !q.closed {
		q.vacancy.Wait()
	}
	q.active++
	q.mu.Unlock()
	request, priority, shutdown := q.PriorityQueue.GetWithPriority()
	if priority == handler.LowPriority && !shutdown {
		q.lead(request.NamespacedName)
	}
	return request, priority, shutdown
}

// lead lets the objects of the first pass go one at a time. Most need no request, so all the workers
// together would keep the processors from whatever is new.
func (q *queue) lead(name types.NamespacedName) {
	q.lane <- struct{}{}
	leave := sync.OnceFunc(func() { <-q.lane })
	timer := time.AfterFunc(longestLook, leave)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.leader, q.leave = name, func() { timer.Stop(); leave() }
}

// Done wakes no spare, since the worker asks for more at once. Spares so keep their small stacks.
func (q *queue) Done(request reconcile.Request) {
	q.mu.Lock()
	if !q.aside[request.NamespacedName] {
		q.active--
	}
	delete(q.aside, request.NamespacedName)
	if q.leader == request.NamespacedName {
		q.leave()
	}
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
