package limits

import (
	"container/list"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// waiter is a comparable handle on an object that can be reconciled again.
type waiter interface{ Enqueue() }

// Semaphores limit the open requests to each broker. A freed slot is set aside for the first waiter,
// so each slot wakes one waiter and no newcomer overtakes it.
type Semaphores struct {
	// idle is told when a broker that was found busy no longer is.
	idle func(types.NamespacedName)

	mu      sync.Mutex
	brokers map[types.NamespacedName]*semaphore
	tickets map[waiter]*ticket
}

type semaphore struct {
	broker                types.NamespacedName
	limit, held, setAside int
	queue                 list.List // of *ticket
	watched               bool
}

type ticket struct {
	waiter    waiter
	semaphore *semaphore
	// place is nil once a slot is set aside.
	place *list.Element
}

func NewSemaphores(idle func(types.NamespacedName)) *Semaphores {
	return &Semaphores{idle: idle, brokers: map[types.NamespacedName]*semaphore{}, tickets: map[waiter]*ticket{}}
}

func (gs *Semaphores) Acquire(broker types.NamespacedName, limit int, w waiter) (release func(), ok bool) {
	return gs.enter(broker, limit, w, true)
}

// Reserve is like acquire, but only sets the slot aside, until w acquires it or leaves.
func (gs *Semaphores) Reserve(broker types.NamespacedName, limit int, w waiter) bool {
	_, ok := gs.enter(broker, limit, w, false)
	return ok
}

func (gs *Semaphores) enter(broker types.NamespacedName, limit int, w waiter, take bool) (release func(), ok bool) {
	var woken []waiter
	defer func() { wake(woken) }()
	gs.mu.Lock()
	defer gs.mu.Unlock()

	t := gs.tickets[w]
	if t != nil && t.semaphore.broker != broker {
		woken, t = gs.withdraw(t), nil
	}
	g := gs.brokers[broker]
	if g == nil {
		g = &semaphore{broker: broker}
		gs.brokers[broker] = g
	}
	g.limit = limit
	switch {
	case t == nil:
		t = &ticket{waiter: w, semaphore: g}
		t.place = g.queue.PushBack(t)
		gs.tickets[w] = t
	case t.place == nil && g.held >= limit: // The limit was lowered after the wake-up.
		g.setAside--
		t.place = g.queue.PushFront(t)
	}
	for _, other := range gs.admit(g) {
		if other != w {
			woken = append(woken, other)
		}
	}
	if t.place != nil || !take {
		return nil, t.place == nil
	}
	delete(gs.tickets, w)
	g.setAside--
	g.held++
	return sync.OnceFunc(func() { gs.release(g) }), true
}

func (gs *Semaphores) release(g *semaphore) {
	gs.mu.Lock()
	g.held--
	idle := g.held == 0 && g.watched
	if idle {
		g.watched = false
	}
	woken := gs.admit(g)
	gs.mu.Unlock()
	wake(woken)
	if idle {
		gs.idle(g.broker)
	}
}

func (gs *Semaphores) Leave(w waiter) {
	var woken []waiter
	gs.mu.Lock()
	if t := gs.tickets[w]; t != nil {
		woken = gs.withdraw(t)
	}
	gs.mu.Unlock()
	wake(woken)
}

func (gs *Semaphores) Busy(broker types.NamespacedName) bool {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.brokers[broker]
	if g == nil || g.held == 0 {
		return false
	}
	g.watched = true
	return true
}

// withdraw drops a ticket, and returns who gets the slot that was set aside for it.
func (gs *Semaphores) withdraw(t *ticket) []waiter {
	delete(gs.tickets, t.waiter)
	if t.place != nil {
		t.semaphore.queue.Remove(t.place)
	} else {
		t.semaphore.setAside--
	}
	return gs.admit(t.semaphore)
}

// admit sets each free slot aside for a waiter, and forgets a gate that nobody uses.
func (gs *Semaphores) admit(g *semaphore) (admitted []waiter) {
	for g.held+g.setAside < g.limit && g.queue.Len() > 0 {
		t := g.queue.Remove(g.queue.Front()).(*ticket)
		t.place = nil
		g.setAside++
		admitted = append(admitted, t.waiter)
	}
	if g.held+g.setAside+g.queue.Len() == 0 {
		delete(gs.brokers, g.broker)
	}
	return admitted
}

func wake(waiters []waiter) {
	for _, w := range waiters {
		w.Enqueue()
	}
}
