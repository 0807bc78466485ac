package limits

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestNamespacesTakeTurnsAtTheBudget(t *testing.T) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	var budget Budget
	waker := &Enqueuer{queue: queue}
	reserve := func(namespace, name string) (end func(), ok bool) {
		ctx, end := budget.Begin(t.Context(), Waiter{waker, types.NamespacedName{Namespace: namespace, Name: name}})
		err := Reserve(ctx)
		if refused := errors.Is(err, ErrOverBudget); refused != AwaitsBudget(ctx) {
			t.Fatalf("Reserve gave %v, and AwaitsBudget disagrees", err)
		} else if refused {
			end()
		}
		return end, err == nil
	}

	end, _ := reserve("greedy", "first")
	for _, name := range []string{"a", "gone", "b", "a"} {
		if _, ok := reserve("greedy", name); ok {
			t.Fatal("a namespace got a second slot")
		}
	}
	for i := range budgetSlots - 1 {
		if _, ok := reserve(fmt.Sprint("other", i), "db"); !ok {
			t.Fatal("a free slot was refused")
		}
	}
	if _, ok := reserve("late", "db"); ok {
		t.Fatal("there are more slots than the budget has")
	}
	// A reconcile that asks for no slot gives up its place.
	_, leave := budget.Begin(t.Context(), Waiter{waker, types.NamespacedName{Namespace: "greedy", Name: "gone"}})
	leave()

	var served []string
	for end(); queue.Len() > 0; end() {
		next, _ := queue.Get()
		queue.Done(next)
		var ok bool
		if end, ok = reserve(next.Namespace, next.Name); !ok {
			t.Fatalf("%s was woken, and has no slot", next)
		}
		served = append(served, next.String())
	}
	if want := []string{"late/db", "greedy/a", "greedy/b"}; !slices.Equal(served, want) {
		t.Errorf("served %v, want %v", served, want)
	}
}
