package lifecycle

import (
	"cmp"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	minPoll = 500 * time.Millisecond
	maxPoll = time.Minute
	// maxOperation is the longest that an operation is polled. A plan can set a shorter limit.
	maxOperation = 7 * 24 * time.Hour
)

// Deadline returns the time at which an unfinished operation times out.
func (c Capabilities) Deadline(op *record.Operation) time.Time {
	if limit := c.MaxPolling; limit > 0 && limit < maxOperation {
		return op.Started.Add(limit)
	}
	return op.Started.Add(maxOperation)
}

// startOperation records an operation that the broker has accepted, and schedules its first poll.
func (e *engine) startOperation(r *record.Resource, action record.Action, result osb.Result, started time.Time) {
	r.Operation = &record.Operation{Action: action, Token: result.Operation, Started: started}
	r.Stage, r.ReportedSuccess = "", false
	e.scheduleNextPoll(r, result.RetryAfter)
}

// scheduleNextPoll sets the time of the next poll. A Retry-After from the broker is stored in the record, so that it
// is still obeyed after a restart. Without one, the interval is a tenth of the operation's age, within limits. That
// time is kept only in memory, which saves a write for each poll; after a restart, the first poll waits a full
// interval.
func (e *engine) scheduleNextPoll(r *record.Resource, retryAfter time.Duration) {
	op := r.Operation
	if retryAfter > 0 {
		op.Progress.NotBefore = e.now.Add(clampRetryAfter(retryAfter))
		e.setNextPoll(r, op.Progress.NotBefore)
		return
	}
	op.Progress.NotBefore = time.Time{}
	e.setNextPoll(r, e.now.Add(min(max(e.now.Sub(op.Started)/10, minPoll, e.in.Capabilities.MinPollInterval), maxPoll)))
}

func (e *engine) setNextPoll(r *record.Resource, at time.Time) {
	if e.memory.nextPoll == nil {
		e.memory.nextPoll = map[string]time.Time{}
	}
	e.memory.nextPoll[e.record.ID(r)] = at
}

// pollIfDue returns a poll of r's operation if one is due, and otherwise reports the operation's progress. The last
// poll is made at the deadline.
func (e *engine) pollIfDue(r *record.Resource) *Call {
	op, id := r.Operation, e.record.ID(r)
	next := op.Progress.NotBefore
	if next.IsZero() {
		if _, known := e.memory.nextPoll[id]; !known {
			e.scheduleNextPoll(r, 0)
		}
		next = e.memory.nextPoll[id]
	}
	if deadline := e.in.Capabilities.Deadline(op); deadline.Before(next) {
		next = deadline
	}
	if !e.dueOrRequeue(next) {
		e.report(e.describeOperation(r))
		return nil
	}
	call := e.newCall(record.Poll, r)
	call.Token = op.Token
	return call
}

// handlePoll updates r with the reply to a poll of its operation. In general, an error does not end the operation:
// polling continues until the deadline.
func (e *engine) handlePoll(r *record.Resource, out Outcome) {
	op, err, progress := r.Operation, out.Err, out.Progress
	switch {
	case err == nil && progress.State == osb.StateSucceeded:
		e.operationSucceeded(r)
	case err == nil && progress.State == osb.StateFailed:
		e.operationFailed(r, cmp.Or(progress.Description, "the broker gave no reason"), progress.Damage)
	case err != nil && op.Action == record.Delete && err.Kind == osb.Gone:
		e.confirmGone(r, record.Deleted, op.Started)
	case err != nil && op.Action == record.Delete && (err.Kind == osb.NotFound || err.Kind == osb.Refused):
		// The resource may be gone, or the request may have been misrouted. Send the delete again to find out.
		r.Operation = nil
		e.backOff(r, *condition.Wait(condition.BrokerError, "polling the deletion: %v", err), true)
	case !e.now.Before(e.in.Capabilities.Deadline(op)):
		e.operationTimedOut(r, err == nil)
	case err != nil:
		op.Progress.LastError = err.Error()
		e.scheduleNextPoll(r, err.RetryAfter)
	default:
		op.Progress.LastError = ""
		op.Progress.Description = cmp.Or(progress.Description, op.Progress.Description)
		e.scheduleNextPoll(r, progress.RetryAfter)
	}
}

// operationSucceeded completes r's create, update or delete after a poll has reported success.
func (e *engine) operationSucceeded(r *record.Resource) {
	op := r.Operation
	r.Operation, r.Backoff = nil, nil
	delete(e.memory.nextPoll, e.record.ID(r))
	switch {
	case op.Action == record.Delete && op.Started.Before(r.LateUpdate.Until):
		// The success could be that of a late update that arrived after the delete. Keep r, and delete it again once
		// no update can arrive.
		r.LateUntil = r.LateUpdate.Until
		e.confirmGone(r, record.DeleteUnconfirmed, op.Started)
	case op.Action == record.Delete:
		e.confirmGone(r, record.Deleted, op.Started)
	case op.Action == record.Update:
		e.commitUpdate(r)
		e.scheduleDetails()
	case r.DeleteSent || r.Role != record.Candidate:
		// The create finished after Chandler had decided to delete r, so r is not promoted.
		r.State = record.Exists
	case e.in.Kind == record.Binding:
		// A poll returns no credentials, so they must be fetched before r is promoted.
		r.State, r.Stage = record.Exists, record.StageFetch
	default:
		e.promote(r)
		e.scheduleDetails()
	}
}

// operationFailed ends r's operation as a failure, for the given reason. A failed delete is retried after a back-off.
// A failed create goes to orphan mitigation. A failed update waits for a changed spec or a user's retry.
func (e *engine) operationFailed(r *record.Resource, why string, damage osb.Damage) {
	action := r.Operation.Action
	r.Operation = nil
	e.recordDamage(r, damage)
	switch action {
	case record.Create:
		r.Stage, r.Failure, r.Backoff = record.StageFailed, why, nil
	case record.Update:
		e.recordFailedUpdate(r, why)
	default:
		_, work := e.describeWork(r, record.Delete)
		e.backOff(r, *condition.Wait(condition.OperationFailed, "%s failed: %s", work, why), true)
		e.countDeleteRefusal(r)
	}
}

// operationTimedOut handles an operation that has passed its deadline. That counts as a failure, with one exception:
// if an instance was being created and the last poll failed, nothing is known about it, so it is kept until a user
// decides.
func (e *engine) operationTimedOut(r *record.Resource, lastPollWorked bool) {
	op := r.Operation
	why := "the operation timed out at " + condition.Time(e.in.Capabilities.Deadline(op))
	e.event(condition.OperationTimedOut, "%s", why)
	switch {
	case op.Action != record.Create || e.in.Delete || r.Role != record.Candidate:
		if op.Action == record.Update {
			r.NeedsResync, r.OtherPlan = true, e.record.OtherPlanOf(r)
		}
		e.operationFailed(r, why, osb.Damage{})
	case lastPollWorked || e.in.Kind == record.Binding:
		// Keep r.Operation, which tells markOrphan that the create timed out instead of failing.
		r.Stage, r.Failure, r.Backoff = record.StageFailed, why, nil
	default:
		r.Operation, r.Stage, r.Failure, r.Backoff = nil, record.StageTimedOut, why, nil
	}
}
