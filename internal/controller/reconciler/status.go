package reconciler

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// longestUnreportedWait is the longest that a waiting condition is left unwritten while there is a backlog of writes.
const longestUnreportedWait = 5 * time.Minute

// briefWaits usually end in a moment, so they are shown in the status only after they have lasted this long.
var briefWaits = map[condition.Reason]time.Duration{
	condition.Queued:             2 * time.Second,
	condition.WaitingForInstance: 500 * time.Millisecond,
}

// SetCommonStatus fills in the status fields that instances and bindings have in common.
func (req *Request) SetCommonStatus(capabilities lifecycle.Capabilities, result lifecycle.Result) {
	status := record.StatusOf(req.Object)
	status.ExternalID, status.Operation, status.Warnings = "", nil, slices.Concat(req.Record.Warnings, result.Warnings)
	if main := req.Record.Main(); main != nil {
		status.ExternalID = req.Record.ID(main)
	}
	for _, r := range req.Record.Resources {
		if op := r.Operation; op != nil {
			status.Operation = &v1.Operation{
				Type: v1.OperationType(op.Action), Description: op.Progress.Description,
				StartedAt: Timestamp(op.Started), Deadline: Timestamp(capabilities.Deadline(op)),
			}
		}
	}
}

// Timestamp rounds a time down as the API server does, so that an unchanged status compares as equal.
func Timestamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// summaryCondition returns the one condition that sums up an object's state.
func summaryCondition(obj client.Object) metav1.Condition {
	return condition.Headline(record.StatusOf(obj).CommonStatus)
}

// setConditions sets the conditions from a result and a failure. It leaves them as they are during a brief
// wait, and after a failure that needs no report.
func (req *Request) setConditions(result *Result, failure error) {
	now, report := time.Now(), &result.Report
	report.Problem = condition.Worst(req.problemOf(failure), report.Problem)
	req.awaitRefresh(result, now)
	if !req.postponeBriefWait(result, now) && (failure == nil || report.Problem != nil) {
		condition.Set(&record.StatusOf(req.Object).CommonStatus, req.Object.GetGeneration(), now, *report)
	}
}

// postponeBriefWait reports whether the result is a wait that is not worth a status write yet, and if so
// schedules the reconcile that will write it. It waits longer during a backlog, which more writes would make worse.
func (req *Request) postponeBriefWait(result *Result, now time.Time) bool {
	var delay time.Duration
	shown, since := condition.Reason(summaryCondition(req.Object).Reason), &req.state.Shard.WaitingSince
	if p := result.Report.Problem; p != nil && !p.Stalled && (shown == "" || p.Reason == condition.Queued && shown != p.Reason) {
		delay = briefWaits[p.Reason]
	}
	if delay == 0 {
		*since = time.Time{}
		return false
	}
	if since.IsZero() {
		*since = now
	}
	switch waited := now.Sub(*since); {
	case waited < delay:
		result.RequeueBy(now.Add(delay - waited))
	case waited < longestUnreportedWait && req.reconciler.deps.Load.Backlogged():
		result.RequeueBy(now.Add(max(4*waited, 5*time.Second)))
	default:
		return false
	}
	return true
}
