package limits

import (
	"strconv"
	"testing"
)

func TestNamespaceThatHangsLeavesRoomAndEveryWaiterGetsItsTurn(t *testing.T) {
	const waiters = 300
	s := NewPrivateBrokerLimit(2, 3)
	var woken []int
	var running []func()
	hung, done := 0, map[int]bool{}
	try := func(id int) {
		release, ok := s.Acquire(strconv.Itoa(id%3), object{id, &woken})
		switch {
		case ok && id%3 == 0:
			hung++
		case ok:
			done[id], running = true, append(running, release)
		}
		if hung > 2 || hung+len(running) > 3 {
			t.Fatalf("%d hang and %d run", hung, len(running))
		}
	}
	for id := range waiters {
		try(id)
	}
	for steps := 0; len(woken)+len(running) > 0; steps++ {
		switch {
		case steps > 10*waiters:
			t.Fatal("waiters go round in circles")
		case len(woken) > 0:
			id := woken[0]
			woken = woken[1:]
			try(id)
		default:
			running[0]()
			running = running[1:]
		}
	}
	if len(done) != 2*waiters/3 {
		t.Errorf("%d of the other namespaces' waiters ran", len(done))
	}
}
