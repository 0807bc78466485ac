package limits

import (
	"slices"
	"sync"
)

// InstanceLock lets one object at a time change an instance, its bindings included, because brokers may
// count a bind as a change to the instance. Its zero value is ready for use.
type InstanceLock struct {
	mu    sync.Mutex
	locks map[string]*lock
}

type lock struct {
	// caller is making calls now.
	caller *Waiter
	// operations have work running at the broker. A delete does not wait for those, so that an
	// operation that never ends cannot put off a revocation.
	operations []Waiter
	waiting    []lockRequest
}

type lockRequest struct {
	Waiter
	deletes bool
}

func (t *lock) blocker(w lockRequest) *Waiter {
	if t.caller != nil && *t.caller != w.Waiter {
		return t.caller
	}
	if !w.deletes && len(t.operations) > 0 && !slices.Contains(t.operations, w.Waiter) {
		return &t.operations[0]
	}
	return nil
}

func (ts *InstanceLock) of(instance string) *lock {
	if ts.locks == nil {
		ts.locks = map[string]*lock{}
	}
	if ts.locks[instance] == nil {
		ts.locks[instance] = &lock{}
	}
	return ts.locks[instance]
}

// TryLock gives w the turn, or puts it in line and returns whom it waits for.
func (ts *InstanceLock) TryLock(instance string, w Waiter, deletes bool) (Waiter, bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, entry := ts.of(instance), lockRequest{w, deletes}
	blocker := t.blocker(entry)
	if blocker == nil {
		t.caller = &w
		return w, true
	}
	if i := slices.IndexFunc(t.waiting, func(other lockRequest) bool { return other.Waiter == w }); i >= 0 {
		t.waiting[i] = entry
	} else {
		t.waiting = append(t.waiting, entry)
	}
	return *blocker, false
}

// Done ends w's reconcile, and wakes the first in line that can go. That one calls done in turn,
// so no wake-up is lost.
func (ts *InstanceLock) Done(instance string, w Waiter, waits, operating bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.of(instance)
	if t.caller != nil && *t.caller == w {
		t.caller = nil
	}
	t.operations = slices.DeleteFunc(t.operations, func(other Waiter) bool { return other == w })
	if operating {
		t.operations = append(t.operations, w)
	}
	if !waits {
		t.waiting = slices.DeleteFunc(t.waiting, func(other lockRequest) bool { return other.Waiter == w })
	}
	if i := slices.IndexFunc(t.waiting, func(next lockRequest) bool { return t.blocker(next) == nil }); i >= 0 {
		t.waiting[i].Enqueue()
	}
	if t.caller == nil && len(t.operations) == 0 && len(t.waiting) == 0 {
		delete(ts.locks, instance)
	}
}
