package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// gather is how long a held call waits for others to be caught, so that one kill cuts off several.
const gather = 300 * time.Millisecond

// A target is a moment to be killed at.
type target struct {
	broker    *broker
	kind      faultybroker.Kind
	afterWork bool
}

func (t target) String() string {
	return fmt.Sprintf("%s at %s (after the work: %v)", t.kind, t.broker.name, t.afterWork)
}

func (b *broker) kinds() []faultybroker.Kind {
	kinds := []faultybroker.Kind{faultybroker.Provision, faultybroker.Update, faultybroker.Deprovision, faultybroker.Bind, faultybroker.Unbind}
	if b.async {
		kinds = append(kinds, faultybroker.PollInstance, faultybroker.PollBinding)
	}
	if b.fetches {
		kinds = append(kinds, faultybroker.FetchInstance, faultybroker.FetchBinding)
	}
	return kinds
}

// hold makes the broker hang the next such call. Work that is not yet done then stays undone.
func (t target) hold() *faultybroker.Script {
	match := t.broker.Next(t.kind)
	if t.afterWork {
		match = match.AfterWork()
	}
	return match.Hang()
}

type killer struct {
	*harness.Env
	random     *rand.Rand
	brokers    []*broker
	controller *harness.Controller

	aimed, unaimed, restarts int
	// hits counts the calls that were open when the controller died.
	hits map[target]int

	mu   sync.Mutex
	left []target
}

func newKiller(e *harness.Env, controller *harness.Controller, brokers []*broker, random *rand.Rand) *killer {
	k := &killer{Env: e, random: random, brokers: brokers, controller: controller, hits: map[target]int{}}
	for _, b := range brokers {
		for _, kind := range b.kinds() {
			k.hits[target{b, kind, false}], k.hits[target{b, kind, true}] = 0, 0
		}
	}
	return k
}

func (k *killer) kills() int { return k.aimed + k.unaimed }

// wanted returns the targets that this round has yet to hit.
func (k *killer) wanted() []target {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.left
}

func (k *killer) want(targets []target) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.left = targets
}

func (k *killer) killDuringEachCall() {
	left := slices.SortedFunc(maps.Keys(k.hits), func(a, b target) int { return strings.Compare(a.String(), b.String()) })
	for deadline := time.Now().Add(3 * harness.Timeout); len(left) > 0; {
		if k.want(left); time.Now().After(deadline) {
			k.T.Fatalf("never killed during: %v", left)
		}
		hit := k.killDuring(left)
		left = slices.DeleteFunc(slices.Clone(left), func(t target) bool { return slices.Contains(hit, t) })
	}
	k.want(nil)
}

// killDuring kills the controller once one of the calls is open, and returns those that were.
func (k *killer) killDuring(targets []target) (hit []target) {
	scripts := make([]*faultybroker.Script, len(targets))
	for i, t := range targets {
		scripts[i] = t.hold()
	}
	reached := func(s *faultybroker.Script) bool { return s.Hits() > 0 }
	var noneOpen time.Time
	for start := time.Now(); ; <-time.After(5 * time.Millisecond) {
		now := time.Now()
		if slices.ContainsFunc(scripts, reached) {
			break
		}
		if noneOpen = now; now.Sub(start) > harness.Timeout {
			k.T.Fatalf("none of these calls came: %v; not at rest: %v", targets, look(k.Env).restless())
		}
	}
	for until := time.Now().Add(gather); time.Now().Before(until) && slices.ContainsFunc(scripts, func(s *faultybroker.Script) bool { return !reached(s) }); {
		<-time.After(5 * time.Millisecond)
	}
	k.kill()
	k.aimed++
	// On a machine that stalls, a call may have timed out first, and then it does not count.
	inTime := time.Since(noneOpen) < requestTimeout*3/4
	for i, s := range scripts {
		if s.Clear(); inTime && reached(s) {
			k.hits[targets[i]]++
			hit = append(hit, targets[i])
		}
	}
	k.controller.Start(k.T)
	return hit
}

func (k *killer) kill() {
	if k.controller.PID() == 0 {
		k.T.Fatal("the controller died by itself")
	}
	k.controller.Kill()
}

// killAtRandom kills at any moment, also while the caches fill.
func (k *killer) killAtRandom() {
	<-time.After(time.Duration(k.random.Int64N(int64(1500 * time.Millisecond))))
	k.kill()
	k.unaimed++
	k.controller.Start(k.T)
}

// restartAPIServer crashes the API server under a controller that is at work, and must live on.
func (k *killer) restartAPIServer() {
	k.awaitWork()
	k.Must(k.RestartAPIServer(k.T.Context()))
	k.restarts++
	k.awaitWork()
}

func (k *killer) awaitWork() {
	count := func() (n int) {
		for _, b := range k.brokers {
			n += b.Count(faultybroker.Provision, faultybroker.Update, faultybroker.Deprovision, faultybroker.Bind, faultybroker.Unbind)
		}
		return n
	}
	before := count()
	k.Eventually("the controller to make calls", func() bool { return count() >= before+5 })
}

func (k *killer) report() {
	byKind := map[faultybroker.Kind]int{}
	for target, n := range k.hits {
		if byKind[target.kind] += n; n == 0 {
			k.T.Errorf("never killed during %v", target)
		}
	}
	k.T.Logf("%d kills during calls, %d at random, %d restarts of the API server", k.aimed, k.unaimed, k.restarts)
	k.T.Logf("calls cut off, over %d combinations of call, broker and moment: %v", len(k.hits), byKind)
}
