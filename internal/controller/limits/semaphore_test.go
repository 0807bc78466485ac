package limits

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

var one, other = types.NamespacedName{Name: "one"}, types.NamespacedName{Name: "other"}

type object struct {
	id    int
	woken *[]int
}

func (o object) Enqueue() { *o.woken = append(*o.woken, o.id) }

func TestThousandsOfWaitersAreWokenOnceEachInOrder(t *testing.T) {
	const waiters = 5000
	var woken []int
	gs := NewSemaphores(nil)
	release, _ := gs.Acquire(one, 1, object{-1, &woken})
	for i := range 2 * waiters {
		if _, ok := gs.Acquire(one, 1, object{i % waiters, &woken}); ok {
			t.Fatal("passed a full gate")
		}
	}
	if _, ok := gs.Acquire(other, 1, object{-2, &woken}); !ok {
		t.Fatal("a full broker held up another")
	}
	release()
	release()
	if _, ok := gs.Acquire(one, 1, object{waiters, &woken}); ok {
		t.Fatal("a newcomer overtook a woken waiter")
	}
	for i := range waiters {
		if len(woken) != i+1 || woken[i] != i {
			t.Fatalf("at turn %d, %d were woken", i, len(woken))
		}
		if i%3 == 0 {
			gs.Leave(object{i, &woken})
		} else if release, ok := gs.Acquire(one, 1, object{i, &woken}); ok {
			release()
		}
	}
}

func TestNoWakeUpIsLostAndNoLimitIsPassed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var woken []int
		var releases []func()
		gs := NewSemaphores(nil)
		held := map[types.NamespacedName]int{}
		refused := map[int]bool{}
		acquire := func(id int, broker types.NamespacedName, limit int) {
			release, ok := gs.Acquire(broker, limit, object{id, &woken})
			if refused[id] = !ok; !ok {
				return
			}
			if held[broker]++; held[broker] > limit {
				t.Fatalf("%d slots held, of %d", held[broker], limit)
			}
			releases = append(releases, func() { held[broker]--; release() })
		}
		ids := rapid.IntRange(0, 7)
		t.Repeat(map[string]func(*rapid.T){
			"acquire": func(t *rapid.T) {
				acquire(ids.Draw(t, "id"), rapid.SampledFrom([]types.NamespacedName{one, other}).Draw(t, "broker"), rapid.IntRange(1, 3).Draw(t, "limit"))
			},
			"leave": func(t *rapid.T) {
				id := ids.Draw(t, "id")
				gs.Leave(object{id, &woken})
				refused[id] = false
			},
			"release": func(t *rapid.T) {
				if len(releases) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(releases)-1).Draw(t, "slot")
				releases[i]()
				releases = slices.Delete(releases, i, i+1)
			},
		})
		// From here on, only a wake-up brings a waiter back.
		for len(releases)+len(woken) > 0 {
			if len(releases) > 0 {
				releases[0]()
				releases = releases[1:]
				continue
			}
			id := woken[0]
			if woken = woken[1:]; refused[id] {
				acquire(id, one, 1)
			}
		}
		for id, waiting := range refused {
			if waiting {
				t.Errorf("%d waits for ever", id)
			}
		}
		if len(gs.brokers)+len(gs.tickets) != 0 {
			t.Errorf("%d gates and %d tickets are left", len(gs.brokers), len(gs.tickets))
		}
	})
}

func TestWhoeverFoundABrokerBusyHearsWhenItIsIdle(t *testing.T) {
	idle := 0
	gs := NewSemaphores(func(types.NamespacedName) { idle++ })
	first, _ := gs.Acquire(one, 2, object{id: 1})
	second, _ := gs.Acquire(one, 2, object{id: 2})
	if !gs.Busy(one) || gs.Busy(other) {
		t.Fatal("the wrong broker is busy")
	}
	if first(); idle != 0 {
		t.Fatal("idle while a slot is held")
	}
	if second(); idle != 1 || gs.Busy(one) {
		t.Fatalf("told %d times; busy: %t", idle, gs.Busy(one))
	}
}
