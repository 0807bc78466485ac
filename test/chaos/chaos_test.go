// Package chaos kills the real controller while users are at work, and then compares what the
// brokers hold with what the cluster knows.
package chaos

import (
	"flag"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

var (
	seed     = flag.Uint64("chaos.seed", 1, "seeds the users and the moments of the random kills")
	minPairs = flag.Int("chaos.pairs", 30, "the least number of instances to create, each with a binding")
	minKills = flag.Int("chaos.kills", 1, "the least number of kills; a round kills during every kind of call, and rounds repeat")
)

// requestTimeout is short, since a deletion after an unanswered create waits for four of them.
const requestTimeout = 2 * time.Second

var pairName = regexp.MustCompile(`pair-\d+`)

func TestMain(m *testing.M) { harness.Main(m) }

// A broker is one kind of broker.
type broker struct {
	*harness.Broker
	name           string
	async, fetches bool
	quirks         faultybroker.Quirk
}

func startBrokers(e *harness.Env) []*broker {
	brokers := []*broker{
		{name: "sync", fetches: true},
		{name: "sync-no-fetch-dead-password", quirks: faultybroker.RepeatBindGivesDeadPassword},
		{name: "async-dead-password", async: true, fetches: true, quirks: faultybroker.RepeatBindGivesDeadPassword},
		{name: "async-no-fetch", async: true},
	}
	for _, b := range brokers {
		b.Broker = e.StartBroker(b.name, faultybroker.Options{})
		b.Service.InstancesRetrievable, b.Service.BindingsRetrievable = b.fetches, b.fetches
		b.SetCatalog(b.Service)
		b.SetQuirks(b.quirks)
		if b.async {
			b.workInBackground(e.T)
		}
		b.Object.Spec.Timeout, b.Object.Spec.DriftInterval = harness.Duration(requestTimeout), harness.Duration(2*time.Second)
		e.Register(b.Broker)
	}
	return brokers
}

// workInBackground makes every change asynchronous. It ends with time, polled or not, as real work does.
func (b *broker) workInBackground(t testing.TB) {
	hold := func() *faultybroker.Script { return b.Every().Async(faultybroker.Async{Held: true}) }
	batch := hold()
	go func() {
		for ; t.Context().Err() == nil; <-time.After(700 * time.Millisecond) {
			ended := batch
			batch = hold()
			ended.Release()
		}
	}()
}

func TestKillsLeakDuplicateAndLoseNothing(t *testing.T) {
	t.Logf("seed %d", *seed)
	c := harness.StartCluster(t)
	controller := c.StartController(t)
	e := c.Unregistered(t)
	brokers := startBrokers(e)
	k := newKiller(e, controller, brokers, rand.New(rand.NewPCG(*seed, 1)))
	u := startUsers(e, brokers, k.wanted, rand.New(rand.NewPCG(*seed, 2)))

	for k.kills() < *minKills || u.created() < *minPairs {
		k.killDuringEachCall()
		k.killAtRandom()
		k.killAtRandom()
		k.restartAPIServer()
	}
	u.stop()
	u.settle()
	await(e, "short overlaps to end", u.overlapsEnded)
	k.report()
	u.report()

	found := audit(e, brokers, u)
	t.Logf("%d pairs, %d kills: %v", u.created(), k.kills(), found)
	for _, fault := range found.all() {
		t.Error(fault)
		// The ends of the logs, which every failure shows, are long past the cause.
		if name := pairName.FindString(fault); name != "" {
			t.Log(strings.Join(controller.Log.Lines(strconv.Quote(name)), "\n"))
		}
	}
	if !t.Failed() {
		checkThatTheAuditCanFail(e, brokers, u)
	}

	u.deleteEverything()
	for _, b := range brokers {
		if instances, bindings := b.LiveInstances(), b.LiveBindings(); len(instances)+len(bindings) > 0 {
			t.Errorf("with everything deleted, broker %s holds %d instances and %d bindings", b.name, len(instances), len(bindings))
		}
		t.Logf("broker %s took %d calls, made %d instances and %d bindings, and holds %d and %d",
			b.name, b.Count(), len(b.Instances()), len(b.Bindings()), len(b.LiveInstances()), len(b.LiveBindings()))
	}
	if secrets := look(e).secrets; len(secrets) > 0 {
		t.Errorf("with everything deleted, %d Secrets are left", len(secrets))
	}
}
