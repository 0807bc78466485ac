package lifecycle

import (
	"errors"
	"maps"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// maxCalls limits the calls in one run, so that one object cannot occupy a worker indefinitely.
const maxCalls = 8

// ErrNotSent is wrapped in the error from [IO.Send] if the request certainly did not leave the process.
var ErrNotSent = errors.New("the call was not sent")

// IO is the engine's access to the clock, the API server and the broker.
type IO interface {
	Now() time.Time
	// Admit returns nil if the call may be made now, or else a problem that says why it must wait. In that case the
	// engine sets no requeue time for the call: the implementation must requeue the object once the call is allowed.
	Admit(record.Record, Call) (*condition.Problem, error)
	// Save stores the record, and fails if the object has changed since it was read.
	Save(record.Record) error
	// Send makes the call that was last admitted. An error from the broker is returned in the Outcome. Send itself
	// fails only if it could not save the credentials from the reply, or if the controller withheld or interrupted
	// the call.
	Send(record.Record, Call) (Outcome, error)
}

// Run makes the calls that are due for one object, and returns the updated record. The caller must save that record,
// even if Run also returns an error. Run does not modify rec, but it does update memory.
//
// Before each create, update or delete, Run saves the record with the intent, so that a crash cannot lose track of a
// request.
func Run(io IO, rec record.Record, in Input, memory *Memory) (record.Record, Result, error) {
	e := &engine{in: in, record: rec.Clone(), memory: memory, now: record.StoredTime(io.Now())}
	e.in.Stored = map[string]osb.BindingMetadata{}
	maps.Copy(e.in.Stored, in.Stored)
	e.prepareRecord()

	for calls := 0; ; calls++ {
		e.result = Result{Events: e.result.Events}
		call := e.nextCall()
		switch {
		case call != nil:
			e.unblockingPoll = nil
		case e.unblockingPoll == nil || calls == maxCalls:
			return e.record, e.result, nil
		default:
			call = e.unblockingPoll
		}
		reason, work := e.describeWork(e.resourceByID(call.ID), call.Action)
		call.InProgress = condition.Wait(reason, "%s", work)
		if calls == maxCalls || e.catalogIDsChanged {
			e.requeueAt(e.now)
			e.reportUnfinishedCall(*call, nil)
			return e.record, e.result, nil
		}
		if problem, err := io.Admit(e.record, *call); problem != nil || err != nil {
			e.reportUnfinishedCall(*call, problem)
			return e.record, e.result, err
		}

		before := e.record.Clone()
		if call.Action.Changes() {
			e.recordIntent(*call)
			if err := io.Save(e.record); err != nil {
				e.reportUnfinishedCall(*call, nil)
				if call.Mitigation {
					// The intent may have been stored despite the error. If a backup with that intent were restored,
					// Chandler would delete this id. So set DeleteSent, which stops the id from being used.
					e.record = before
					e.resourceByID(call.ID).DeleteSent = true
					return e.record, e.result, err
				}
				return before, e.result, err
			}
		}
		outcome, err := io.Send(e.record, *call)
		if err != nil {
			e.reportUnfinishedCall(*call, nil)
			// Withdraw the intent of a call that was never sent, except for orphan mitigation: a backup may already
			// hold that intent, and would delete the id if it were restored.
			if errors.Is(err, ErrNotSent) && !call.Mitigation {
				return before, e.result, err
			}
			return e.record, e.result, err
		}
		e.now = record.StoredTime(io.Now())
		e.handleOutcome(*call, outcome)
	}
}

// recordIntent notes in the record that a create, update or delete is about to be sent.
func (e *engine) recordIntent(call Call) {
	r := e.resourceByID(call.ID)
	switch call.Action {
	case record.Create:
		r = e.recordCreateIntent(r, call)
	case record.Update:
		r.Change = &record.Change{Plan: call.Plan, RequestedPlan: e.in.Want.RequestedPlan, Request: call.Request}
	default:
		if call.Mitigation && r.Role == record.Candidate {
			e.markOrphan(r)
		}
		r.DeleteSent = true
	}
	r.Sending = &record.Sending{Action: call.Action, At: e.now}
}

// handleOutcome clears the call's intent, and updates the record with the broker's reply.
func (e *engine) handleOutcome(call Call, out Outcome) {
	if e.unblockingPoll != nil {
		// This poll was sent only to make the broker finish its work. It named no operation, so ignore the answer.
		e.unblockingPoll = nil
		return
	}
	r := e.resourceByID(call.ID)
	sent := e.now
	if r.Sending != nil {
		sent, r.Sending = r.Sending.At, nil
	}
	if out.Stored != nil {
		e.in.Stored[call.ID] = *out.Stored
	}
	if out.Err == nil && call.Action != record.Poll && call.Action != record.Fetch {
		e.record.Warnings = out.Result.Warnings
	}
	if out.Err != nil && !call.UnderBoundPlan && e.switchToRepublished(r, call, out.Err) {
		return
	}
	switch {
	case call.Action == record.Create:
		e.handleCreate(r, call, out, sent)
	case call.Action == record.Update:
		e.handleUpdate(r, out, sent)
	case call.Action == record.Delete:
		e.handleDelete(r, call, out, sent)
	case call.Action == record.Poll && r.Operation != nil:
		e.handlePoll(r, out)
	case call.Purpose == FetchDetails:
		e.handleDetails(r, out)
	case r.Role == record.Current:
		e.handleFetch(r, call, out)
	case e.in.Kind == record.Binding && call.Action == record.Poll:
		e.handleBindProbe(r, out)
	case e.in.Kind == record.Binding:
		e.handleCredentials(r, out)
	default:
		e.handleCreateProbe(r, call, out)
	}
}

// switchToRepublished handles a broker that has changed its service or plan ids, and now rejects the old ones. If err
// can be such a rejection, it puts the new ids in the record and returns true. The caller then ignores err, and the
// next run sends the call with the new ids.
func (e *engine) switchToRepublished(r *record.Resource, call Call, err *osb.Error) bool {
	next := e.in.Capabilities.Republished
	if next == nil || next.Plan.ID == e.record.Plan.ID && next.Service.ID == e.record.Service.ID ||
		err.Kind != osb.Refused && err.Kind != osb.NotFound {
		return false
	}
	for i := range e.record.Resources {
		e.record.Resources[i].PlanID = ""
	}
	e.record.Service, e.record.Plan, e.catalogIDsChanged = next.Service, next.Plan, true
	switch {
	case call.Action == record.Create && !call.Repeat:
		r.State = record.Absent
	case call.Action == record.Update:
		r.Change = nil
	}
	e.event(condition.Relinked, "the broker gave %s/%s new ids and refuses the old ones; now using the new ones",
		next.Service.Name, next.Plan.Name)
	return true
}

// reportUnfinishedCall fills in the result of a run that ends while a call is still due. why is the problem from
// [IO.Admit], if that delayed the call. If why is nil, the call is reported as in progress.
func (e *engine) reportUnfinishedCall(call Call, why *condition.Problem) {
	if e.unblockingPoll != nil {
		return
	}
	r := e.resourceByID(call.ID)
	if r != nil && r.Role == record.Current && call.Action == record.Fetch && !e.credentialsLost(r) {
		// The object works without this fetch, so its delay is not reported.
		e.result.InEffect = e.result.Problem == nil
		return
	}
	e.result.InEffect = !e.in.Delete && r != nil && (r.Role == record.Retired || r.Role == record.Orphan)
	switch {
	case r != nil && r.Operation != nil && call.Action == record.Poll && (why == nil || why.Reason == condition.Queued):
		why = e.describeOperation(r)
	case why == nil:
		why = call.InProgress
	}
	e.result.Problem = condition.Worst(why, e.result.Problem)
}
