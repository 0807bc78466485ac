package limits

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/chandler-catalog/chandler/internal/memlimit"
)

// budgetSlots is how many reconciles may hold a large input at once. Each holds a few MiB.
const budgetSlots = 4

// ErrOverBudget ends a reconcile that has to wait for a slot of the [Budget]. It is not a failure: the object
// is enqueued when it gets a slot.
var ErrOverBudget = errors.New("waiting for memory to work on a large input")

// A Budget divides the memory for large inputs into slots. A namespace has one slot at most, and namespaces
// are served round-robin, so that none can starve another. An object that waits holds neither a worker nor
// its input. The zero value is ready for use.
type Budget struct {
	mu sync.Mutex
	// holders has, by namespace, the object that holds a slot or has been enqueued to take one.
	holders map[string]Waiter
	// lines has the objects that wait, by namespace.
	lines map[string][]Waiter
	// rotation lists the namespaces that have a line and no slot, in the order in which they get one.
	rotation []string
}

// A budgetUser is one reconcile that may reserve a slot.
type budgetUser struct {
	budget *Budget
	waiter Waiter
	// refused stays set for the whole reconcile, so that a reconcile that missed an input is always repeated.
	refused atomic.Bool
}

type budgetUserKey struct{}

// Begin returns the context for one reconcile, in which [Reserve] works. The reconcile must call end,
// which releases its slot. It keeps its place in line only if it was refused a slot.
func (b *Budget) Begin(ctx context.Context, w Waiter) (_ context.Context, end func()) {
	user := &budgetUser{budget: b, waiter: w}
	return context.WithValue(ctx, budgetUserKey{}, user), func() {
		if !user.refused.Load() {
			b.leave(w)
		}
	}
}

// Reserve gives the context's reconcile a slot until it ends, or returns [ErrOverBudget]. It never blocks,
// and may be called again. Outside a reconcile of an instance or a binding it does nothing.
func Reserve(ctx context.Context) error {
	user, ok := ctx.Value(budgetUserKey{}).(*budgetUser)
	if !ok || !user.refused.Load() && user.budget.take(user.waiter) {
		return nil
	}
	user.refused.Store(true)
	return ErrOverBudget
}

// AwaitsBudget reports whether the context's reconcile was refused a slot, and so will be repeated.
func AwaitsBudget(ctx context.Context) bool {
	user, ok := ctx.Value(budgetUserKey{}).(*budgetUser)
	return ok && user.refused.Load()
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
	case !held && len(b.holders) < budgetSlots: // A slot is free only if no other namespace is waiting for one.
		b.holders[namespace] = w
		return true
	case !slices.Contains(line, w):
		if !held && len(line) == 0 {
			b.rotation = append(b.rotation, namespace)
		}
		b.lines[namespace] = append(line, w)
	}
	return false
}

func (b *Budget) leave(w Waiter) {
	if next, ok := b.passSlot(w); ok {
		next.Enqueue()
	}
}

// passSlot takes w out of the budget, and returns the waiter that gets its slot.
func (b *Budget) passSlot(w Waiter) (next Waiter, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	namespace := w.Name.Namespace
	if b.holders[namespace] != w {
		b.leaveLine(w)
		return next, false
	}
	delete(b.holders, namespace)
	if len(b.lines[namespace]) > 0 {
		b.rotation = append(b.rotation, namespace)
	}
	if len(b.rotation) == 0 {
		return next, false
	}
	namespace, b.rotation = b.rotation[0], b.rotation[1:]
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
		b.rotation = slices.DeleteFunc(b.rotation, func(waiting string) bool { return waiting == namespace })
	}
}

// ReserveIfLarge calls [Reserve] if size is more than memlimit.Large.
func ReserveIfLarge(ctx context.Context, size int) error {
	if size > memlimit.Large {
		return Reserve(ctx)
	}
	return nil
}
