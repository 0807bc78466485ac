package lifecycle

import (
	"cmp"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// startCreate returns a create for an id that does not exist at the broker: either a new id, or that of a candidate
// whose earlier creates had no effect. predecessor is the id of the binding to derive the new one from, or empty.
func (e *engine) startCreate(predecessor string) *Call {
	if e.in.Want == nil {
		e.report(e.in.Blocked)
		return nil
	}
	r := e.record.Find(record.Candidate)
	if r != nil && r.State == record.Taken {
		if e.lastSent(r).Digest() == e.in.Want.Digest() && r.Stage != record.StageReplaceAllowed {
			e.report(condition.Stall(condition.IDConflict,
				"the broker says that %s is already in use (%s), so Chandler will not touch that id. "+
					"Change the parameters, or try a new id with: %s", e.record.ID(r), r.Failure, e.commandLine("retry")))
			return nil
		}
		e.dropResource(r)
		r = nil
	}
	if r == nil {
		if !e.mayUseNewID() {
			return nil
		}
		r = &record.Resource{Seed: e.nextSeed()}
	} else if e.inBackoff(r) {
		return nil
	}
	call := e.newCall(record.Create, r)
	call.Request, call.AcceptEmpty = e.in.Want.Request, true
	call.Request.Predecessor = predecessor
	if e.in.Kind == record.Instance {
		call.Plan = e.in.Want.Plan
	}
	return call
}

// nextSeed returns the seed from which the next new id is derived.
func (e *engine) nextSeed() record.Seed {
	return record.Seed{Cluster: e.record.Holder.Cluster, UID: e.record.Holder.UID, Count: e.record.IDCount}
}

// recordCreateIntent records what a create asks for, and returns its resource. If r is nil, the id is new, and a
// candidate is added for it.
func (e *engine) recordCreateIntent(r *record.Resource, call Call) *record.Resource {
	if r == nil {
		e.record.Resources = append(e.record.Resources, record.Resource{Seed: e.nextSeed(), Role: record.Candidate})
		e.record.IDCount++
		r = &e.record.Resources[len(e.record.Resources)-1]
	}
	if !call.Repeat {
		r.State, r.Sent = record.MayExist, call.Request
		e.record.Plan, e.record.Requested.Plan = call.Plan, e.in.Want.RequestedPlan
	}
	return r
}

// continueCreate returns the next call for a candidate whose create was sent and may have taken effect. Depending on
// r.Stage, it asks the broker what happened, repeats the create, or starts orphan mitigation.
func (e *engine) continueCreate(r *record.Resource) *Call {
	if r.DeleteSent || r.Stage == record.StageFailed || r.Stage == record.StageReplaceAllowed || r.Stage == record.StageTimedOut {
		return e.mitigate(r)
	}
	if r.Operation != nil {
		return e.pollIfDue(r)
	}
	if e.inBackoff(r) {
		return nil
	}
	switch {
	case e.in.Kind == record.Binding:
		return e.nextCredentialsCall(r)
	case r.Stage == record.StagePoll:
		return e.newCall(record.Poll, r)
	case r.Stage == record.StageFetch:
		return e.newCall(record.Fetch, r)
	case e.in.Want == nil:
		e.report(e.in.Blocked)
		return nil
	case e.mitigationPostponed(r) && e.lastSent(r).Digest() != e.in.Want.Digest():
		r.Stage, r.Failure = record.StageFailed, "the broker was unavailable, and the order has changed since"
		return e.mitigate(r)
	case !e.canRepeatCreate(r):
		r.Stage = record.StagePoll
		e.backOff(r, *condition.Stall(condition.CreateUnconfirmed,
			"the broker never confirmed %s, and the request cannot be repeated because the parameters have changed. "+
				"Put them back, or delete this instance, which deletes whatever exists, and create it again", e.record.ID(r)), true)
		e.inBackoff(r) // This sets the time of the next run.
		return nil
	}
	return e.repeatCreate(r)
}

// canRepeatCreate reports whether the parameters are still those that r's create was sent with. The record holds only
// their fingerprint, so otherwise the same request cannot be rebuilt. A different request with the same id could be
// rejected as a conflict, or be mistaken for the first.
func (e *engine) canRepeatCreate(r *record.Resource) bool {
	return e.in.Want != nil && e.in.Want.Request.Parameters.Sum == r.Sent.Parameters.Sum
}

func (e *engine) repeatCreate(r *record.Resource) *Call {
	call := e.newCall(record.Create, r)
	call.Request, call.Repeat = r.Sent, true
	return call
}

// handleCreate updates the candidate r with the reply to a create that was sent at the given time.
func (e *engine) handleCreate(r *record.Resource, call Call, out Outcome, sent time.Time) {
	if out.Err != nil && ruleFor(out.Err).create == maySucceed {
		e.recordLateCreate(r, sent)
	}
	switch {
	case e.in.Kind == record.Binding && call.Repeat:
		e.handleCredentials(r, out)
	case out.Err != nil:
		e.handleCreateError(r, call, out.Err)
	case out.Result.Outcome == osb.Accepted:
		e.recordInstanceDetails(out)
		e.startOperation(r, record.Create, out.Result, sent)
	case out.Result.Outcome == osb.Existed && call.Repeat:
		// Some brokers answer a repeated create with 200 while they are still provisioning, so poll to confirm it.
		e.recordInstanceDetails(out)
		r.MayPreexist, r.ReportedSuccess, r.Stage = true, true, record.StagePoll
	default:
		e.recordInstanceDetails(out)
		e.promote(r)
	}
}

// handleCreateError decides what follows a failed create. That depends on the error's effect, and on whether an
// earlier create with the same id may have succeeded (call.Repeat).
func (e *engine) handleCreateError(r *record.Resource, call Call, err *osb.Error) {
	effect := ruleFor(err).create
	switch {
	case effect == noEffect && !call.Repeat:
		// Nothing was created, so the same id can be used again.
		r.State = record.Absent
	case effect == conflict && !call.Repeat && e.memory.ObservedCreate:
		// The broker had this id before Chandler ever sent it, so it belongs to someone else.
		r.State, r.Failure, r.Backoff = record.Taken, err.Error(), nil
		return

	case e.in.Kind == record.Binding && unavailable(err):
		// An unbind would fail too. Poll until the broker is back, and only then decide whether to replace the binding.
		r.Stage, r.Failure = record.StagePoll, err.Error()
	case e.in.Kind == record.Binding:
		r.Stage, r.Failure, r.Backoff = record.StageFailed, err.Error(), nil
		// Try to fetch the credentials if the bind may have worked. Do not try after a conflict: the fetch
		// would return credentials that were made for other parameters.
		if effect != mayLeaveOrphan && effect != conflict {
			e.startCredentialRecovery(r)
		}
		return

	case unavailable(err) && (!call.Repeat && e.mayMitigate(r) || e.mitigationPostponed(r)):
		// A delete would fail too, and use up the attempts. Repeat the create until the broker is back.
		e.memory.turnedAway = call.ID

	case (effect == mayLeaveOrphan || effect == maySucceed) && !call.Repeat && e.mayMitigate(r),
		e.mitigationPostponed(r) && !notProcessed(err) && effect != mayHaveExisted && effect != conflict:
		// The instance cannot hold data, so the next step is orphan mitigation.
		r.Stage, r.Failure, r.Backoff = record.StageFailed, err.Error(), nil
		return

	case !notProcessed(err):
		// The instance may exist, through this request or an earlier one. Ask the broker before repeating it.
		r.MayPreexist = r.MayPreexist || effect == mayHaveExisted || effect == conflict
		r.Stage = record.StagePoll
		if err.Code == osb.CodeMaintenanceInfoConflict {
			// The broker no longer accepts that maintenance version, so retry without one. Busy gives the short back-off.
			r.Sent.Maintenance, err = "", &osb.Error{Kind: osb.Busy, Err: err}
		}
	}
	first := r.Backoff == nil || r.Backoff.Problem.Reason == condition.BrokerUnavailable
	e.backOffAfterError(r, record.Create, err)
	if effect == conflict && first {
		// Many brokers answer even an identical repeat with 409. A poll can settle that, so do not wait.
		r.Backoff.Next = e.now
	}
}

// handleCreateProbe handles the reply to a poll or a fetch that was sent to learn whether an instance's create took
// effect. The poll comes first, and a fetch follows if the broker supports it. If they show that the instance exists,
// it is promoted. If they show nothing, the create will be repeated.
//
// A failure does not prove that the instance is absent: some brokers answer "failed", or return an error, when they
// are polled about work that they did synchronously.
func (e *engine) handleCreateProbe(r *record.Resource, call Call, out Outcome) {
	if out.Err != nil && (notProcessed(out.Err) || out.Err.Kind == osb.Unknown && r.ReportedSuccess) {
		e.backOffAfterError(r, record.Create, out.Err)
		return
	}
	if call.Action == record.Poll {
		switch state := out.Progress.State; {
		case out.Err != nil:
			// A failed poll is no evidence either way.
		case state == osb.StateInProgress:
			e.startOperation(r, record.Create, osb.Result{RetryAfter: out.Progress.RetryAfter}, e.now)
			return
		case state == osb.StateSucceeded:
			r.ReportedSuccess, r.MayPreexist = true, true
		case r.Failure != "" && r.ReportedSuccess:
			// The create failed, its repeat got a 200, and the poll says that it failed. Believe the poll.
			r.Stage, r.ReportedSuccess = record.StageFailed, false
			return
		}
		if e.in.Capabilities.Fetchable {
			r.Stage = record.StageFetch
			return
		}
	}

	switch {
	case call.Action == record.Fetch && out.Err == nil:
		e.recordInstanceDetails(out)
		e.promote(r)
	case call.Action == record.Fetch && notFound(out.Err) && r.ReportedSuccess:
		r.Stage, r.ReportedSuccess = "", false
		e.backOff(r, *condition.Wait(condition.BrokerError,
			"provisioning: the broker accepts %s, yet does not find it when asked", e.record.ID(r)), true)
	case r.ReportedSuccess:
		e.promote(r)
	default:
		r.Stage = ""
	}
}

// promote makes the candidate r the current resource, and retires the binding that was current, if there is one.
func (e *engine) promote(r *record.Resource) {
	e.memory.ObservedCreate, e.memory.fetch = false, fetchSchedule{}
	if old := e.record.Find(record.Current); old != nil {
		old.Role, old.Backoff = record.Retired, nil
		e.event(condition.Rotated, "binding %s replaces %s", e.record.ID(r), e.record.ID(old))
	}
	*r = record.Resource{
		Seed: r.Seed, Role: record.Current, State: record.Exists, Sent: r.Sent,
		LateUntil: r.LateUntil, OtherPlan: r.OtherPlan, BoundPlanID: r.BoundPlanID,
	}
	e.record.Attempts = record.Attempts{}
	if e.in.Kind == record.Binding {
		r.Created = e.now
		e.countAlreadyDue(r)
	}
}

// recordInstanceDetails copies an instance's dashboard URL and metadata from a reply to the record. A value that the
// reply omits is left as it was.
func (e *engine) recordInstanceDetails(out Outcome) {
	e.record.Dashboard = cmp.Or(out.Dashboard, e.record.Dashboard)
	e.record.Metadata = cmp.Or(out.Metadata, e.record.Metadata)
}
