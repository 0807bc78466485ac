package limits

import (
	"slices"
	"sync"
)

// An InstanceLock lets one object at a time change an instance. The instance's bindings take the same lock,
// because a broker may count a bind as a change to the instance. Its zero value is ready for use.
type InstanceLock struct {
	mu    sync.Mutex
	locks map[string]*lock
}

// lock is the lock of one instance.
type lock struct {
	// caller is the object whose reconcile is making calls now.
	caller *Waiter
	// operations are the objects for which the broker runs an asynchronous operation. A delete does not wait
	// for those, so that an operation that never ends cannot block the revocation of credentials.
	operations []Waiter
	waiting    []lockRequest
}

type lockRequest struct {
	waiter  Waiter
	deletes bool
}

// blocker returns the object that a request must wait for, or nil.
func (l *lock) blocker(request lockRequest) *Waiter {
	if l.caller != nil && *l.caller != request.waiter {
		return l.caller
	}
	if !request.deletes && len(l.operations) > 0 && !slices.Contains(l.operations, request.waiter) {
		return &l.operations[0]
	}
	return nil
}

func (il *InstanceLock) of(instance string) *lock {
	if il.locks == nil {
		il.locks = map[string]*lock{}
	}
	if il.locks[instance] == nil {
		il.locks[instance] = &lock{}
	}
	return il.locks[instance]
}

// TryLock gives w the lock, or puts w in line and returns the object that it waits for.
func (il *InstanceLock) TryLock(instance string, w Waiter, deletes bool) (Waiter, bool) {
	il.mu.Lock()
	defer il.mu.Unlock()
	l, request := il.of(instance), lockRequest{w, deletes}
	blocker := l.blocker(request)
	if blocker == nil {
		l.caller = &w
		return w, true
	}
	if i := slices.IndexFunc(l.waiting, func(other lockRequest) bool { return other.waiter == w }); i >= 0 {
		l.waiting[i] = request
	} else {
		l.waiting = append(l.waiting, request)
	}
	return *blocker, false
}

// Done is called at the end of w's reconcile. w stays in line if it waits, and blocks all but deletes if it is
// operating. The first object in line that can go on is enqueued. It calls Done too, and so enqueues the next.
func (il *InstanceLock) Done(instance string, w Waiter, waits, operating bool) {
	il.mu.Lock()
	defer il.mu.Unlock()
	l := il.of(instance)
	if l.caller != nil && *l.caller == w {
		l.caller = nil
	}
	l.operations = slices.DeleteFunc(l.operations, func(other Waiter) bool { return other == w })
	if operating {
		l.operations = append(l.operations, w)
	}
	if !waits {
		l.waiting = slices.DeleteFunc(l.waiting, func(other lockRequest) bool { return other.waiter == w })
	}
	if i := slices.IndexFunc(l.waiting, func(next lockRequest) bool { return l.blocker(next) == nil }); i >= 0 {
		l.waiting[i].waiter.Enqueue()
	}
	if l.caller == nil && len(l.operations) == 0 && len(l.waiting) == 0 {
		delete(il.locks, instance)
	}
}
