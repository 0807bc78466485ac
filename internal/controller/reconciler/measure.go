package reconciler

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// operations names each call in the metrics.
var operations = map[record.Kind]map[record.Action]string{
	record.Instance: {
		record.Create: "provision", record.Update: "update", record.Delete: "deprovision",
		record.Poll: "poll_instance", record.Fetch: "fetch_instance",
	},
	record.Binding: {
		record.Create: "bind", record.Delete: "unbind", record.Poll: "poll_binding", record.Fetch: "fetch_binding",
	},
}

// measure counts a call, and times the operation that it ended, if any.
func (w *engineIO) measure(rec record.Record, call lifecycle.Call, started time.Time, outcome lifecycle.Outcome, err error) {
	broker, action := brokerName(rec), call.Action
	w.Metrics.Called(broker, operations[w.kind][action], time.Since(started), err)
	for i := range rec.Resources {
		if r := &rec.Resources[i]; action == record.Poll && r.Operation != nil && rec.ID(r) == call.ID {
			action, started = r.Operation.Action, r.Operation.Started
		}
	}
	state := osb.StateInProgress
	switch polled := call.Action == record.Poll; {
	case action == record.Delete && osb.KindOf(err) == osb.Gone:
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
