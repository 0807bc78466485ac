package e2e

import (
	"testing"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestABindThatFindsNoServiceNamesAWayOutThatWorks(t *testing.T) {
	e := harness.New(t)
	db, app := e.Provision("db"), e.Binding("app", "db")
	e.Broker.Every(faultybroker.Bind).Reply(404, `{"description":"no such instance"}`)
	e.Create(app)
	e.WaitStalled(app, condition.BrokerRefused, "delete this binding and its instance")
	e.Remove(app, db)
	wantAtBroker(e)
}
