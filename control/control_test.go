package control_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-catalog/chandler/control"
)

// dial keeps a number in a shared world at the value that want gives.
type dial struct {
	name   string
	world  map[string]int
	want   func() int
	sensed int
	// fail, where set, is what sensing and cleaning up do instead.
	fail func() error
	held bool
}

func (d *dial) Describe() string { return "dial " + d.name }
func (d *dial) Compare() bool    { return d.sensed != d.want() }

func (d *dial) Sense(context.Context) error {
	if d.fail != nil {
		return d.fail()
	}
	d.sensed = d.world[d.name]
	return nil
}

func (d *dial) Respond(context.Context) error {
	d.world[d.name] = d.want()
	return nil
}

func (d *dial) Cleanup(context.Context) (bool, error) {
	if d.fail != nil {
		return false, d.fail()
	}
	if !d.held {
		delete(d.world, d.name)
	}
	return !d.held, nil
}

func fixed(n int) func() int { return func() int { return n } }

func TestRunRepeatsUntilNothingChanges(t *testing.T) {
	world := map[string]int{}
	follower := &dial{name: "follower", world: world, want: func() int { return world["leader"] * 2 }}
	if err := control.Run(t.Context(), follower, nil, &dial{name: "leader", world: world, want: fixed(3)}); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]int{"leader": 3, "follower": 6}, world); diff != "" {
		t.Error(diff)
	}
}

func TestRunNamesTheFunctionThatWillNotSettle(t *testing.T) {
	world := map[string]int{}
	err := control.Run(t.Context(),
		&dial{name: "calm", world: world, want: fixed(1)},
		&dial{name: "restless", world: world, want: func() int { return world["restless"] + 1 }})
	if err == nil || !strings.Contains(err.Error(), "dial restless: still not settled") || strings.Contains(err.Error(), "calm") {
		t.Errorf("got %v, want only the restless dial named", err)
	}
}

func TestAFailureStopsNoOtherFunctionAndIsNeverTakenForAnEmptyWorld(t *testing.T) {
	world, forbidden := map[string]int{}, errors.New("forbidden")
	err := control.Run(t.Context(),
		&dial{name: "blind", world: world, want: fixed(1), fail: func() error { return forbidden }},
		&dial{name: "wild", world: world, want: fixed(1), fail: func() error { panic("the password") }},
		&dial{name: "sound", world: world, want: fixed(2)})
	if want := "dial blind: forbidden\ndial wild: panicked with a string"; !errors.Is(err, forbidden) || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if diff := cmp.Diff(map[string]int{"sound": 2}, world); diff != "" {
		t.Error(diff)
	}
}

func TestCleanupGoesBackwardsAndWaitsAtTheFirstThatIsNotDone(t *testing.T) {
	world := map[string]int{"first": 1, "second": 1, "third": 1}
	second := &dial{name: "second", world: world, held: true}
	functions := []control.Function{&dial{name: "first", world: world}, second, nil, &dial{name: "third", world: world}}

	if waiting, err := control.Cleanup(t.Context(), functions...); waiting != "dial second" || err != nil {
		t.Fatalf("got %q, %v", waiting, err)
	}
	second.fail = func() error { return errors.New("forbidden") }
	if _, err := control.Cleanup(t.Context(), functions...); err == nil || err.Error() != "dial second: forbidden" {
		t.Fatalf("got %v", err)
	}
	if diff := cmp.Diff(map[string]int{"first": 1, "second": 1}, world); diff != "" {
		t.Error(diff)
	}
	second.held, second.fail = false, nil
	if waiting, err := control.Cleanup(t.Context(), functions...); waiting != "" || err != nil || len(world) > 0 {
		t.Errorf("got %q, %v, with %v left", waiting, err, world)
	}
}
