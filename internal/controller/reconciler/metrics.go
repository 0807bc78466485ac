package reconciler

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// operationLabels holds the metric label of each call.
var operationLabels = map[record.Kind]map[record.Action]string{
	record.Instance: {
		record.Create: "provision", record.Update: "update", record.Delete: "deprovision",
		record.Poll: "poll_instance", record.Fetch: "fetch_instance",
	},
	record.Binding: {
		record.Create: "bind", record.Delete: "unbind", record.Poll: "poll_binding", record.Fetch: "fetch_binding",
	},
}

// recordMetrics counts a call. If the call ended a create, an update or a delete, it also records how long that took.
func (io *engineIO) recordMetrics(rec record.Record, call lifecycle.Call, started time.Time, outcome lifecycle.Outcome, err error) {
	broker, action := brokerOf(rec), call.Action
	io.deps.Metrics.Called(broker, operationLabels[io.req.Kind][action], time.Since(started), err)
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
		io.deps.Metrics.Ended(broker, operationLabels[io.req.Kind][action], time.Since(started), state)
	}
}
