package limits

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// budgetSlots is how many reconciles may hold a large input at once. Each holds a few MiB.
const budgetSlots = 4

// ErrNoSlot ends a reconcile that needs a slot of the [Budget] and has to wait for one. It is no
// failure: the object is woken when its turn comes.
var ErrNoSlot = errors.New("waiting for memory to work on a large input")

// A Budget shares out the memory for large inputs, as slots. A namespace has one slot at most, and
// namespaces take turns, so that none can starve another. An object that waits holds no worker and
// no input. The zero value is ready for use.
type Budget struct {
	mu sync.Mutex
	// holders has, by namespace, the object that holds a slot or has been woken to take one.
	holders map[string]Waiter
	// lines has the objects that wait, by namespace.
	lines map[string][]Waiter
	// turns lists the namespaces that have a line and no slot, in the order in which they get one.
	turns []string
}

// A budgetUser is one reconcile's part in the budget.
type budgetUser struct {
	budget *Budget
	waiter Waiter
	// refused lasts for the whole reconcile, so that one that lacked an input is always repeated.
	refused atomic.Bool
}

type budgetUserKey struct{}

// Begin returns the context for one reconcile, in which [Reserve] works. The reconcile must call end,
// which gives back its slot, or its place in line unless it still wants that.
func (b *Budget) Begin(ctx context.Context, w Waiter) (_ context.Context, end func()) {
	t := &budgetUser{budget: b, waiter: w}
	return context.WithValue(ctx, budgetUserKey{}, t), func() {
		if !t.refused.Load() {
			b.leave(w)
		}
	}
}

// Reserve gives the context's reconcile a slot until it ends, or returns [ErrNoSlot]. It never blocks,
// and may be called again. Outside a reconcile of an instance or a binding it does nothing.
func Reserve(ctx context.Context) error {
	t, ok := ctx.Value(budgetUserKey{}).(*budgetUser)
	if !ok || !t.refused.Load() && t.budget.take(t.waiter) {
		return nil
	}
	t.refused.Store(true)
	return ErrNoSlot
}

// AwaitsSlot reports whether the context's reconcile was refused a slot, and so will be repeated.
func AwaitsSlot(ctx context.Context) bool {
	t, ok := ctx.Value(budgetUserKey{}).(*budgetUser)
	return ok && t.refused.Load()
}

func (b *Budget) take(w Waiter) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.holders == nil {
		b.holders, b.lines = map[string]Waiter{}, map[string][]Waiter{}
	}
	namespace := w.Name.Namespace
	holder, held := b.holders[namespace]
	switch line := b.lines[namespace]; {
	case held && holder == w:
		return true
	case !held && len(b.holders) < budgetSlots: // Nobody waits who could have had this slot.
		b.holders[namespace] = w
		return true
	case !slices.Contains(line, w):
		if !held && len(line) == 0 {
			b.turns = append(b.turns, namespace)
		}
		b.lines[namespace] = append(line, w)
	}
	return false
}

func (b *Budget) leave(w Waiter) {
	if next, ok := b.handOn(w); ok {
		next.Enqueue()
	}
}

// handOn takes w out of the budget, and returns who gets the slot that it had.
func (b *Budget) handOn(w Waiter) (next Waiter, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	namespace := w.Name.Namespace
	if b.holders[namespace] != w {
		b.leaveLine(w)
		return next, false
	}
	delete(b.holders, namespace)
	if len(b.lines[namespace]) > 0 {
		b.turns = append(b.turns, namespace)
	}
	if len(b.turns) == 0 {
		return next, false
	}
	namespace, b.turns = b.turns[0], b.turns[1:]
	next = b.lines[namespace][0]
	b.leaveLine(next)
	b.holders[namespace] = next
	return next, true
}

func (b *Budget) leaveLine(w Waiter) {
	namespace := w.Name.Namespace
	line := b.lines[namespace]
	switch at := slices.Index(line, w); {
	case at < 0:
	case len(line) > 1:
		b.lines[namespace] = slices.Delete(line, at, at+1)
	default:
		delete(b.lines, namespace)
		b.turns = slices.DeleteFunc(b.turns, func(waiting string) bool { return waiting == namespace })
	}
}
