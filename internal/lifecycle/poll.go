package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	minPoll = 500 * time.Millisecond
	maxPoll = time.Minute
	// maxOperation is Chandler's own limit on an operation, which a plan can shorten.
	maxOperation = 7 * 24 * time.Hour
)

// Deadline returns when an operation counts as failed.
func (c Capabilities) Deadline(op *record.Operation) time.Time {
	if limit := c.MaxPolling; limit > 0 && limit < maxOperation {
		return op.Started.Add(limit)
	}
	return op.Started.Add(maxOperation)
}

// accept starts polling.
func (e *engine) accept(r *record.Resource, action record.Action, result osb.Result, started time.Time) {
	r.Operation = &record.Operation{Action: action, Token: result.Operation, Started: started}
	r.Stage, r.ReportedSuccess = "", false
	e.pollLater(r, result.RetryAfter)
}

// pollLater sets the time of the next poll. The broker's wish is stored. Chandler's own follows
// from the stored start, so it needs no write: a new process simply waits a whole interval.
func (e *engine) pollLater(r *record.Resource, retryAfter time.Duration) {
	op := r.Operation
	if retryAfter > 0 {
		op.Progress.NotBefore = e.now.Add(clampRetryAfter(retryAfter))
		e.schedulePoll(r, op.Progress.NotBefore)
		return
	}
	op.Progress.NotBefore = time.Time{}
	e.schedulePoll(r, e.now.Add(min(max(e.now.Sub(op.Started)/10, minPoll, e.Capabilities.MinPollInterval), maxPoll)))
}

func (e *engine) schedulePoll(r *record.Resource, at time.Time) {
	if e.memory.polls == nil {
		e.memory.polls = map[string]time.Time{}
	}
	e.memory.polls[e.record.ID(r)] = at
}

// poll returns a poll if one is due. The last falls on the deadline.
func (e *engine) poll(r *record.Resource) *Call {
	op, id := r.Operation, e.record.ID(r)
	next := op.Progress.NotBefore
	if next.IsZero() {
		if _, known := e.memory.polls[id]; !known {
			e.pollLater(r, 0)
		}
		next = e.memory.polls[id]
	}
	if deadline := e.Capabilities.Deadline(op); deadline.Before(next) {
		next = deadline
	}
	if !e.due(next) {
		e.report(e.progress(r))
		return nil
	}
	call := e.call(record.Poll, r)
	call.Token = op.Token
	return call
}

// progress describes an operation.
func (e *engine) progress(r *record.Resource) *condition.Problem {
	op := r.Operation
	reason, message := e.doing(r, op.Action)
	if op.Uncancellable {
		reason, _ = e.doing(r, record.Delete)
		message = "the broker cannot cancel, so the deletion waits for the end of " + message
	}
	if p := op.Progress; p.Description != "" {
		message += ": " + p.Description
	}
	if p := op.Progress; p.Trouble != "" {
		message += " (the last poll failed: " + p.Trouble + ")"
	}
	if p := op.Progress; !p.NotBefore.IsZero() {
		message += "; next poll at " + condition.Time(p.NotBefore)
	}
	message += "; deadline " + condition.Time(e.Capabilities.Deadline(op))
	if (e.Delete || r.Abandonable()) && (op.Uncancellable || op.Progress.Trouble != "") {
		message += e.abandonHint(r)
	}
	return condition.Wait(reason, "%s", message)
}

// polled records what a poll drew.
func (e *engine) polled(r *record.Resource, out Outcome) {
	op, err, progress := r.Operation, out.Err, out.Progress
	switch {
	case err == nil && progress.State == osb.StateSucceeded:
		e.succeeded(r)
	case err == nil && progress.State == osb.StateFailed:
		why := progress.Description
		if why == "" {
			why = "the broker gave no reason"
		}
		e.ended(r, why, progress.Damage)
	case err != nil && op.Action == record.Delete && err.Kind == osb.Gone:
		e.confirmGone(r, record.Deleted, op.Started)
	case err != nil && op.Action == record.Delete && (err.Kind == osb.NotFound || err.Kind == osb.Refused):
		// Only the answer to another delete can tell "gone" from a wrong route.
		r.Operation = nil
		e.backOff(r, *condition.Wait(condition.BrokerError, "polling the deletion: %v", err), true)
	case !e.now.Before(e.Capabilities.Deadline(op)):
		e.expired(r, err == nil)
	case err != nil:
		op.Progress.Trouble = err.Error()
		e.pollLater(r, err.RetryAfter)
	default:
		op.Progress.Trouble = ""
		if progress.Description != "" {
			op.Progress.Description = progress.Description
		}
		e.pollLater(r, progress.RetryAfter)
	}
}

func (e *engine) succeeded(r *record.Resource) {
	op := r.Operation
	r.Operation, r.Backoff = nil, nil
	delete(e.memory.polls, e.record.ID(r))
	switch {
	case op.Action == record.Delete && op.Started.Before(r.LateUpdate.Until):
		// The answer could be about an update that arrived meanwhile, so only another delete can tell.
		r.LateUntil = r.LateUpdate.Until
		e.confirmGone(r, record.Unseen, op.Started)
	case op.Action == record.Delete:
		e.confirmGone(r, record.Deleted, op.Started)
	case op.Action == record.Update:
		e.commitChange(r)
	case r.DeleteSent || r.Role != record.Candidate:
		r.State = record.Exists
	case e.Kind == record.Binding:
		r.State, r.Stage = record.Exists, record.StageFetch
	default:
		e.promote(r)
	}
}

// ended records an operation that the broker says has failed.
func (e *engine) ended(r *record.Resource, why string, damage osb.Damage) {
	action := r.Operation.Action
	r.Operation = nil
	e.noteDamage(r, damage)
	switch action {
	case record.Create:
		r.Stage, r.Failure, r.Backoff = record.StageFailed, why, nil
	case record.Update:
		e.barChange(r, why)
	default:
		_, doing := e.doing(r, record.Delete)
		e.backOff(r, *condition.Wait(condition.OperationFailed, "%s failed: %s", doing, why), true)
		e.noteRefusal(r)
	}
}

// expired records an operation that passed its deadline. answered says that the last poll worked.
func (e *engine) expired(r *record.Resource, answered bool) {
	op := r.Operation
	why := "the operation timed out at " + condition.Time(e.Capabilities.Deadline(op))
	e.event(condition.OperationTimedOut, "%s", why)
	switch {
	case op.Action != record.Create || e.Delete || r.Role != record.Candidate:
		if op.Action == record.Update {
			r.NeedsResync, r.OtherPlan = true, e.record.OtherPlanOf(r)
		}
		e.ended(r, why, osb.Damage{})
	case answered || e.Kind == record.Binding:
		// The operation stays, as the mark of a create that is merely slow.
		r.Stage, r.Failure, r.Backoff = record.StageFailed, why, nil
	default:
		r.Operation, r.Stage, r.Failure, r.Backoff = nil, record.StageTimedOut, why, nil
	}
}
