package remote

import (
	"slices"
	"sync"

	"github.com/chandler-catalog/chandler/internal/controller/cluster"
)

// Turns lets one object at a time change an instance, its bindings included, because brokers may
// count a bind as a change to the instance. Its zero value is ready for use.
type Turns struct {
	mu    sync.Mutex
	turns map[string]*turn
}

type turn struct {
	// caller is making calls now.
	caller *cluster.Waiter
	// operations have work running at the broker. A delete does not wait for those, so that an
	// operation that never ends cannot put off a revocation.
	operations []cluster.Waiter
	line       []inLine
}

type inLine struct {
	cluster.Waiter
	deletes bool
}

func (t *turn) blocker(w inLine) *cluster.Waiter {
	if t.caller != nil && *t.caller != w.Waiter {
		return t.caller
	}
	if !w.deletes && len(t.operations) > 0 && !slices.Contains(t.operations, w.Waiter) {
		return &t.operations[0]
	}
	return nil
}

func (ts *Turns) of(instance string) *turn {
	if ts.turns == nil {
		ts.turns = map[string]*turn{}
	}
	if ts.turns[instance] == nil {
		ts.turns[instance] = &turn{}
	}
	return ts.turns[instance]
}

// take gives w the turn, or puts it in line and returns whom it waits for.
func (ts *Turns) take(instance string, w cluster.Waiter, deletes bool) (cluster.Waiter, bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t, entry := ts.of(instance), inLine{w, deletes}
	blocker := t.blocker(entry)
	if blocker == nil {
		t.caller = &w
		return w, true
	}
	if i := slices.IndexFunc(t.line, func(other inLine) bool { return other.Waiter == w }); i >= 0 {
		t.line[i] = entry
	} else {
		t.line = append(t.line, entry)
	}
	return *blocker, false
}

// done ends w's reconcile, and wakes the first in line that can go. That one calls done in turn,
// so no wake-up is lost.
func (ts *Turns) done(instance string, w cluster.Waiter, waits, operating bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.of(instance)
	if t.caller != nil && *t.caller == w {
		t.caller = nil
	}
	t.operations = slices.DeleteFunc(t.operations, func(other cluster.Waiter) bool { return other == w })
	if operating {
		t.operations = append(t.operations, w)
	}
	if !waits {
		t.line = slices.DeleteFunc(t.line, func(other inLine) bool { return other.Waiter == w })
	}
	if i := slices.IndexFunc(t.line, func(next inLine) bool { return t.blocker(next) == nil }); i >= 0 {
		t.line[i].Wake()
	}
	if t.caller == nil && len(t.operations) == 0 && len(t.line) == 0 {
		delete(ts.turns, instance)
	}
}
