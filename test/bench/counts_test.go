package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// TestCounts is the small form of the benchmark. Its steps share a cluster, and go in turn because
// the API server counts everybody's writes.
func TestCounts(t *testing.T) {
	r := newRig(t)
	r.start()
	step := func(name string, test func(t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			whole := r.T
			defer func() { r.T = whole }()
			r.T = t
			test(t)
		})
	}
	const pairs = 50

	step("a pair takes at most 10 writes and 2 events", func(t *testing.T) {
		const unavoidable = 5
		got := r.burst(pairs, func() time.Duration { return 0 })
		if got.objects < unavoidable || got.objects > 10 || got.events > 2 {
			t.Errorf("a pair took %+v", got.writes)
		}
		if calls := r.changes(); calls != 2*(pairs+warmUp) {
			t.Errorf("%d calls for %d pairs", calls, pairs+warmUp)
		}
	})
	step("a restart writes nothing and changes nothing", func(t *testing.T) {
		if wrote, changed := r.quietRestart(pairs + warmUp); wrote != (writes{}) || changed != 0 {
			t.Errorf("it wrote %+v, and made %d changes at the broker", wrote, changed)
		}
	})
	step("an unchanged catalog writes nothing", func(t *testing.T) {
		large, _, _ := r.importCatalog(100)
		if wrote := r.refetch(large); wrote != (writes{}) {
			t.Errorf("it wrote %+v", wrote)
		}
	})
	step("the content of unrelated Secrets is never read", func(t *testing.T) {
		const size, piece, allocated = 64 * mebibyte, mebibyte / 2, "go_memstats_alloc_bytes_total"
		before := r.gauge(allocated)
		r.unrelatedSecrets(size, piece)
		r.pairs(1)
		if grew := r.gauge(allocated) - before; grew > size/4 {
			t.Errorf("the controller allocated %.0f MiB while %d MiB were stored", grew/mebibyte, size/mebibyte)
		}
	})
	step("polls stay within the limit and write nothing", func(t *testing.T) {
		const limit, operations = 4, 40
		slow := r.anotherBroker("slow", limit)
		r.operate(operations, slow)
		before := r.steadyWrites()
		r.WaitCalls(slow, faultybroker.PollInstance, slow.Count(faultybroker.PollInstance)+2*operations)
		if wrote := r.writes().since(before); wrote.objects != 0 || slow.MaxInFlight() > limit {
			t.Errorf("polls wrote %+v, and %d calls were open at once", wrote, slow.MaxInFlight())
		}
	})
	step("brokers that hang delay no other", func(t *testing.T) {
		const most = 128
		for i := range 2 {
			hung := r.hang(fmt.Sprint("hung-", i), most+4, most)
			r.Eventually("every request that the broker takes", func() bool { return hung.InFlight() == most })
			defer func() {
				if open := hung.InFlight(); open != most {
					t.Errorf("%d calls hang, want %d", open, most)
				}
			}()
		}
		r.pairs(1)
	})
}
