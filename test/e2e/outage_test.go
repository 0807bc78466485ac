package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// serverDown makes every call but the catalog's fail, as at a broker whose database server is down.
func (r *rig) serverDown() *faultybroker.Script {
	return r.Every(
		faultybroker.Provision, faultybroker.Deprovision, faultybroker.PollInstance, faultybroker.FetchInstance,
		faultybroker.Bind, faultybroker.Unbind, faultybroker.PollBinding, faultybroker.FetchBinding,
	).Reply(503, `{"description":"the server is down"}`)
}

func TestOrderAndBindWaitOutAnOutageWithNoTalkOfDeleting(t *testing.T) {
	r := newFastRig(t, rigOptions{})
	first := r.ready("first", `{}`)
	outage := r.serverDown()
	in, app := r.order("orders", `{}`), first.bind("app")
	// That is more failures than would use up the attempts, or stall on another error.
	in.awaitCalls(6, faultybroker.Provision)
	const words = "the broker is unavailable: HTTP 503: the server is down; will retry"
	in.shows(v1.ConditionReconciling, condition.BrokerUnavailable, words)
	r.e.WaitReconciling(app, condition.BrokerUnavailable, words)
	shown := fmt.Sprint(in.object.Status.Conditions, in.object.Status.Warnings, app.Status.Conditions, app.Status.Warnings)
	for _, event := range append(r.e.Events(in.object), r.e.Events(app)...) {
		shown += event.Message
	}
	if strings.Contains(shown, "delet") || strings.Contains(shown, "abandon") {
		t.Errorf("the user is told: %s", shown)
	}

	outage.Clear()
	r.e.Retry(in.object)
	r.e.Retry(app)
	r.equal("id", in.settled().Status.ExternalID, in.calls()[0].InstanceID)
	in.called(0, faultybroker.Deprovision)
	r.bound(app)
}

func TestServiceThatWasMadeBehindAProxys503IsNotLeaked(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.Next(faultybroker.Provision).AfterWork().Header("Retry-After", "3600").Reply(503, `upstream connect error`)
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionReconciling, condition.BrokerUnavailable)
	r.e.Remove(in.object)
	r.equal("instances ever made", in.life(), []bool{false})
}

func TestBrokerShowsThatItsCallsFailUntilOneWorks(t *testing.T) {
	t.Parallel()
	for cause, begin := range map[string]func(*rig) (end func()){
		"the server is down": func(r *rig) func() { return r.serverDown().Clear },
		"refused":            func(r *rig) func() { r.Down(); return func() { r.e.Must(r.Up()) } },
	} {
		t.Run(cause, func(t *testing.T) {
			r := newFastRig(t, rigOptions{})
			broker, end := r.e.Broker.Object, begin(r)
			in := r.order("orders", `{}`)
			r.e.WaitReconciling(broker, condition.CallsFailing, "failing since", cause)
			r.equal("ready", condition.IsReady(broker.Status.CommonStatus), true)
			version := broker.ResourceVersion

			second := r.order("second", `{}`)
			r.e.WaitFor(second.object, "more failed calls", func() bool { return strings.Contains(second.object.Status.Record, `"failures":4`) })
			r.e.Get(broker)
			r.equal("the broker's resource version", broker.ResourceVersion, version)
			r.contains("doctor", r.e.Chandler("doctor", "-n", r.e.Namespace, "-o", "json").Stdout, `"CallsFailing"`, "this clears when one works")

			end()
			r.e.Retry(in.object)
			in.settled()
			r.e.WaitReady(broker)
			r.equal("fetches of the catalog", r.Count(faultybroker.Catalog), 1)
		})
	}
}

func TestCallThatWorksEndsTheBackOffOfACatalogThatFailedInTheOutage(t *testing.T) {
	r := newFastRig(t, rigOptions{})
	broker := r.e.Broker.Object
	outage := r.Every().Header("Retry-After", "3600").Reply(503, ``)
	r.e.Refresh(r.e.Broker)
	r.e.WaitReconciling(broker, condition.BrokerError, "next try at")
	var in *ordered
	for _, name := range []string{"first", "second", "third"} {
		in = r.order(name, `{}`)
		in.shows(v1.ConditionReconciling, condition.BrokerUnavailable)
	}
	outage.Clear()
	r.e.Retry(in.object)
	r.e.WaitReady(broker)
}
