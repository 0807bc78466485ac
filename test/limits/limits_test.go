package limits

import (
	"testing"

	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A load stores something large in a tenant's namespace, and returns what waits for the outcome.
type load func(*harness.Env) (await func())

// The loads stay, so each meets the memory that all those before it have taken.
func TestTheControllerStaysUnderItsCapAndServesOthers(t *testing.T) {
	skipUnlessMeasurable(t)
	c := harness.StartCluster(t)
	controller := startCapped(t, c, "--private-broker-networks=127.0.0.1/32")
	restart := func(streamed string) load {
		return func(e *harness.Env) func() {
			e.T.Setenv("KUBE_FEATURE_WatchListClient", streamed)
			controller.Restart(e.T)
			controller.confine(e.T)
			// Letting a broker go takes a live list of every instance and binding.
			return func() { e.Remove(e.Broker.Object) }
		}
	}
	// Each new catalog wakes every stalled object, so the brokers come first, to save the test's time.
	steps := []struct {
		name  string
		store load
	}{
		{"a hanging broker", hangingBroker},
		{"private catalogs", privateCatalogs},
		{"private replies", privateReplies},
		{"private schemas", privateSchemas},
		{"a 1 MB YAML key", oversizedSource},
		{"a 240 kB YAML key", denseSource},
		{"aliases and many sources", multiplyingSources},
		{"large specs and annotations", largeObjects},
		{"large records", largeRecords},
		{"templates that multiply", multiplyingTemplates},
		{"forged replies", forgedReplies},
		{"labelled Secrets and Services", labelledObjects},
		{"a start with streamed lists", restart("true")},
		{"a start with paged lists", restart("false")},
	}
	neighbour := *c.New(t)
	var tenants []harness.Env
	for range steps {
		tenants = append(tenants, *c.New(t))
	}
	for i, step := range steps {
		if !t.Run(step.name, func(t *testing.T) {
			defer controller.wantUnderCap(t)
			tenants[i].T, neighbour.T = t, t
			await := step.store(&tenants[i])
			serveNeighbour(&neighbour)
			await()
		}) {
			return
		}
	}
}

// serveNeighbour orders a pair that is itself large enough to need a slot of the budget.
func serveNeighbour(e *harness.Env) {
	e.T.Helper()
	db := e.Instance("")
	db.GenerateName, db.Spec.Parameters = "db-", harness.JSON(`{"script":"`+text(40_000)+`"}`)
	e.Create(db)
	e.Bind(db.Name, db.Name)
}
