package remote

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/osb"
)

// operations names each call in the metrics.
var operations = map[lifecycle.Kind]map[lifecycle.Action]string{
	lifecycle.Instance: {
		lifecycle.Create: "provision", lifecycle.Update: "update", lifecycle.Delete: "deprovision",
		lifecycle.Poll: "poll_instance", lifecycle.Fetch: "fetch_instance",
	},
	lifecycle.Binding: {
		lifecycle.Create: "bind", lifecycle.Delete: "unbind", lifecycle.Poll: "poll_binding", lifecycle.Fetch: "fetch_binding",
	},
}

// measure counts a call, and times the operation that it ended, if any.
func (w *world) measure(record lifecycle.Record, call lifecycle.Call, started time.Time, outcome lifecycle.Outcome, err error) {
	broker, action := brokerName(record), call.Action
	w.Metrics.Called(broker, operations[w.kind][action], time.Since(started), err)
	for i := range record.Resources {
		if r := &record.Resources[i]; action == lifecycle.Poll && r.Operation != nil && record.ID(r) == call.ID {
			action, started = r.Operation.Action, r.Operation.Started
		}
	}
	state := osb.StateInProgress
	switch polled := call.Action == lifecycle.Poll; {
	case action == lifecycle.Delete && osb.KindOf(err) == osb.Gone:
		state = osb.StateSucceeded
	case err == nil && polled:
		state = outcome.Progress.State
	case err == nil && outcome.Result.Outcome != osb.Accepted:
		state = osb.StateSucceeded
	case !polled && osb.KindOf(err) == osb.Failed:
		state = osb.StateFailed
	}
	if action.Changes() && state != osb.StateInProgress {
		w.Metrics.Ended(broker, operations[w.kind][action], time.Since(started), state)
	}
}
