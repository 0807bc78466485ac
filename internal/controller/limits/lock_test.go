package limits

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A contender is an object of the model. It reconciles in two steps, between which others run.
type contender struct {
	Waiter
	instance string
	// woken says that it is on the work queue, and running that it is between the two steps.
	woken, running bool
	// calling and refused say what its last request for the turn drew.
	calling, refused   bool
	deletes, operating bool
}

// lockModel is the work queue and the workers around a Turns.
type lockModel struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	lock       InstanceLock
	contenders map[string]*contender
}

func (m *lockModel) AddAfter(r reconcile.Request, _ time.Duration) { m.contenders[r.Name].woken = true }

// blocked states the rule: one caller at a time, and only a delete passes another's operation.
func (m *lockModel) blocked(c *contender) bool {
	for _, other := range m.contenders {
		if other != c && other.instance == c.instance && (other.calling || other.operating && !c.operating && !c.deletes) {
			return true
		}
	}
	return false
}

func (m *lockModel) begin(t *rapid.T, c *contender, asks, deletes bool) {
	c.woken, c.running, c.refused = false, true, false
	if !asks {
		return
	}
	c.deletes = deletes
	blocker, ok := m.lock.TryLock(c.instance, c.Waiter, deletes)
	if ok == m.blocked(c) {
		t.Fatalf("%s got the turn: %v, against the rule", c.Name, ok)
	}
	if b := m.contenders[blocker.Name.Name]; !ok && (b == c || b.instance != c.instance || !b.calling && !b.operating) {
		t.Fatalf("%s is told to wait for %s, which is not in its way", c.Name, b.Name)
	}
	c.calling, c.refused = ok, !ok
}

func (m *lockModel) end(c *contender, operating bool) {
	c.running, c.calling, c.operating = false, false, operating
	m.lock.Done(c.instance, c.Waiter, c.refused, operating)
}

// drain reconciles only what is woken, and then no one may be waiting with nothing in the way.
func (m *lockModel) drain(t *rapid.T, all []*contender) {
	for steps := 0; ; steps++ {
		i := slices.IndexFunc(all, func(c *contender) bool { return c.running || c.woken })
		if i < 0 {
			break
		}
		if steps > 10*len(all) {
			t.Fatal("the waiters wake each other without end")
		}
		if c := all[i]; c.running {
			m.end(c, c.operating)
		} else {
			m.begin(t, c, c.refused, c.deletes)
		}
	}
	for _, c := range all {
		if c.refused && !m.blocked(c) {
			t.Fatalf("%s waits for nothing, and nothing will wake it", c.Name)
		}
	}
}

func TestTurnsAdmitOneCallerAndLoseNoWakeUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, waker := &lockModel{contenders: map[string]*contender{}}, &Enqueuer{}
		if err := waker.Start(t.Context(), m); err != nil {
			t.Fatal(err)
		}
		var all []*contender
		for i := range 6 {
			c := &contender{Waiter: Waiter{Enqueuer: waker, Name: types.NamespacedName{Name: strconv.Itoa(i)}}, instance: strconv.Itoa(i / 4)}
			m.contenders[c.Name.Name], all = c, append(all, c)
		}
		for range rapid.IntRange(1, 8).Draw(t, "rounds") {
			for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(all)-1), 1, 30).Draw(t, "steps") {
				if c := all[i]; c.running {
					m.end(c, rapid.Bool().Draw(t, "operating"))
				} else {
					m.begin(t, c, rapid.IntRange(0, 3).Draw(t, "asks") < 3, rapid.Bool().Draw(t, "deletes"))
				}
			}
			m.drain(t, all)
		}

		for _, c := range all {
			if c.operating {
				m.begin(t, c, false, false)
				m.end(c, false)
			}
		}
		m.drain(t, all)
		if len(m.lock.locks) > 0 {
			t.Fatalf("with all work done, turns are kept for %v", slices.Collect(maps.Keys(m.lock.locks)))
		}
	})
}
