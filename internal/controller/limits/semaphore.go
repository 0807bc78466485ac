package limits

import (
	"container/list"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// waiter is a [Waiter], or a test's stand-in for one.
type waiter interface{ Enqueue() }

// Semaphores limit the concurrent requests to each broker. A slot that becomes free is reserved for the first
// waiter in line, so that only one waiter is enqueued for it, and no new arrival takes it first.
type Semaphores struct {
	// idle is called when the last slot is released of a broker for which Busy reported true.
	idle func(types.NamespacedName)

	mu      sync.Mutex
	brokers map[types.NamespacedName]*semaphore
	tickets map[waiter]*ticket
}

type semaphore struct {
	broker                types.NamespacedName
	limit, held, reserved int
	queue                 list.List // of *ticket
	notifyIdle            bool
}

// A ticket is a waiter's place in line, or the slot that is reserved for it.
type ticket struct {
	waiter    waiter
	semaphore *semaphore
	// place is nil once a slot is reserved.
	place *list.Element
}

// NewSemaphores returns semaphores that call idle as [Semaphores.Busy] describes.
func NewSemaphores(idle func(types.NamespacedName)) *Semaphores {
	return &Semaphores{idle: idle, brokers: map[types.NamespacedName]*semaphore{}, tickets: map[waiter]*ticket{}}
}

// Acquire takes a slot, or puts w in line. When a slot is reserved for it, w is enqueued, and must then call Acquire or Leave.
func (all *Semaphores) Acquire(broker types.NamespacedName, limit int, w waiter) (release func(), ok bool) {
	return all.enter(broker, limit, w, true)
}

// Reserve is like Acquire, but only reserves the slot, until w acquires it or leaves.
func (all *Semaphores) Reserve(broker types.NamespacedName, limit int, w waiter) bool {
	_, ok := all.enter(broker, limit, w, false)
	return ok
}

func (all *Semaphores) enter(broker types.NamespacedName, limit int, w waiter, take bool) (release func(), ok bool) {
	var admitted []waiter
	defer func() { enqueueAll(admitted) }()
	all.mu.Lock()
	defer all.mu.Unlock()

	t := all.tickets[w]
	if t != nil && t.semaphore.broker != broker {
		admitted, t = all.withdraw(t), nil
	}
	s := all.brokers[broker]
	if s == nil {
		s = &semaphore{broker: broker}
		all.brokers[broker] = s
	}
	s.limit = limit
	switch {
	case t == nil:
		t = &ticket{waiter: w, semaphore: s}
		t.place = s.queue.PushBack(t)
		all.tickets[w] = t
	case t.place == nil && s.held >= limit: // The limit was lowered after the slot was reserved.
		s.reserved--
		t.place = s.queue.PushFront(t)
	}
	for _, other := range all.admit(s) {
		if other != w {
			admitted = append(admitted, other)
		}
	}
	if t.place != nil || !take {
		return nil, t.place == nil
	}
	delete(all.tickets, w)
	s.reserved--
	s.held++
	return sync.OnceFunc(func() { all.release(s) }), true
}

func (all *Semaphores) release(s *semaphore) {
	all.mu.Lock()
	s.held--
	idle := s.held == 0 && s.notifyIdle
	if idle {
		s.notifyIdle = false
	}
	admitted := all.admit(s)
	all.mu.Unlock()
	enqueueAll(admitted)
	if idle {
		all.idle(s.broker)
	}
}

// Leave takes w out of line, and passes on a slot that was reserved for it.
func (all *Semaphores) Leave(w waiter) {
	var admitted []waiter
	all.mu.Lock()
	if t := all.tickets[w]; t != nil {
		admitted = all.withdraw(t)
	}
	all.mu.Unlock()
	enqueueAll(admitted)
}

// Busy reports whether any of a broker's slots is held. If so, idle is called once none is.
func (all *Semaphores) Busy(broker types.NamespacedName) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.brokers[broker]
	if s == nil || s.held == 0 {
		return false
	}
	s.notifyIdle = true
	return true
}

// withdraw drops a ticket, and returns the waiters that get a slot as a result.
func (all *Semaphores) withdraw(t *ticket) []waiter {
	delete(all.tickets, t.waiter)
	if t.place != nil {
		t.semaphore.queue.Remove(t.place)
	} else {
		t.semaphore.reserved--
	}
	return all.admit(t.semaphore)
}

// admit reserves each free slot for a waiter, and drops a semaphore that nobody uses.
func (all *Semaphores) admit(s *semaphore) (admitted []waiter) {
	for s.held+s.reserved < s.limit && s.queue.Len() > 0 {
		t := s.queue.Remove(s.queue.Front()).(*ticket)
		t.place = nil
		s.reserved++
		admitted = append(admitted, t.waiter)
	}
	if s.held+s.reserved+s.queue.Len() == 0 {
		delete(all.brokers, s.broker)
	}
	return admitted
}

func enqueueAll(waiters []waiter) {
	for _, w := range waiters {
		w.Enqueue()
	}
}
