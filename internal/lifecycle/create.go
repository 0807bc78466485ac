package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// startCreate sends a create under an id that is known not to exist.
func (e *engine) startCreate(predecessor string) *Call {
	if e.Want == nil {
		e.report(e.Blocked)
		return nil
	}
	r := e.record.Find(record.Candidate)
	if r != nil && r.State == record.Taken {
		if (record.Change{Plan: e.record.Plan, Request: r.Sent}).Digest() == e.Want.Digest() && r.Stage != record.StageReplaceAllowed {
			e.report(condition.Stall(condition.IDConflict,
				"the broker says that %s clashes with something that it has (%s), so Chandler will not touch that id. "+
					"Change the parameters, or try a new id with: %s", e.record.ID(r), r.Failure, e.command("retry")))
			return nil
		}
		e.forget(r)
		r = nil
	}
	if r == nil {
		if !e.mayAttempt() {
			return nil
		}
		r = &record.Resource{Seed: e.nextSeed()}
	} else if e.waiting(r) {
		return nil
	}
	call := e.call(record.Create, r)
	call.Request, call.AcceptEmpty = e.Want.Request, true
	call.Request.Predecessor = predecessor
	if e.Kind == record.Instance {
		call.Plan = e.Want.Plan
	}
	return call
}

func (e *engine) nextSeed() record.Seed {
	return record.Seed{Cluster: e.record.Holder.Cluster, UID: e.record.Holder.UID, Count: e.record.IDCount}
}

func (e *engine) intendCreate(r *record.Resource, call Call) *record.Resource {
	if r == nil {
		e.record.Resources = append(e.record.Resources, record.Resource{Seed: e.nextSeed(), Role: record.Candidate})
		e.record.IDCount++
		r = &e.record.Resources[len(e.record.Resources)-1]
	}
	if !call.Repeat {
		r.State, r.Sent = record.MayExist, call.Request
		e.record.Plan, e.record.Requested.Plan = call.Plan, e.Want.RequestedPlan
	}
	return r
}

// finishCreate carries on with a create that may have taken effect.
func (e *engine) finishCreate(r *record.Resource) *Call {
	if r.DeleteSent || r.Stage == record.StageFailed || r.Stage == record.StageReplaceAllowed || r.Stage == record.StageTimedOut {
		return e.mitigate(r)
	}
	if r.Operation != nil {
		return e.poll(r)
	}
	if e.waiting(r) {
		return nil
	}
	switch {
	case e.Kind == record.Binding:
		return e.collectCredentials(r)
	case r.Stage == record.StagePoll:
		return e.call(record.Poll, r)
	case r.Stage == record.StageFetch:
		return e.call(record.Fetch, r)
	case e.Want == nil:
		e.report(e.Blocked)
		return nil
	case !e.canRepeat(r):
		r.Stage = record.StagePoll
		e.backOff(r, *condition.Stall(condition.CreateUnconfirmed,
			"the broker never confirmed %s, and the request cannot be repeated because the parameters have changed. "+
				"Put them back, or delete this instance, which deletes whatever exists, and create it again", e.record.ID(r)), true)
		e.waiting(r)
		return nil
	}
	return e.repeat(r)
}

// canRepeat reports whether the very same create can be sent again. A different one could draw a
// conflict, or be taken for the first.
func (e *engine) canRepeat(r *record.Resource) bool {
	return e.Want != nil && e.Want.Request.Parameters.Sum == r.Sent.Parameters.Sum
}

func (e *engine) repeat(r *record.Resource) *Call {
	call := e.call(record.Create, r)
	call.Request, call.Repeat = r.Sent, true
	return call
}

// created records what a create drew.
func (e *engine) created(r *record.Resource, call Call, out Outcome, sent time.Time) {
	if out.Err != nil && ruleFor(out.Err).create == unknown {
		e.mayArriveLate(r, sent)
	}
	switch {
	case e.Kind == record.Binding && call.Repeat:
		e.fetchedCredentials(r, out)
	case out.Err != nil:
		e.createFailed(r, call, out.Err)
	case out.Result.Outcome == osb.Accepted:
		e.describe(out)
		e.accept(r, record.Create, out.Result, sent)
	case out.Result.Outcome == osb.Existed && call.Repeat:
		// Some brokers answer a repeat with 200 while they are still at work.
		e.describe(out)
		r.MayPreexist, r.ReportedSuccess, r.Stage = true, true, record.StagePoll
	default:
		e.describe(out)
		e.promote(r)
	}
}

func (e *engine) createFailed(r *record.Resource, call Call, err *osb.Error) {
	effect := ruleFor(err).create
	switch {
	case effect == nothing && !call.Repeat:
		r.State = record.Absent
	case effect == clash && !call.Repeat && e.memory.ObservedCreate:
		r.State, r.Failure, r.Backoff = record.Taken, err.Error(), nil
		return

	case e.Kind == record.Binding:
		r.Failure, r.Backoff = err.Error(), nil
		// After a clash a fetch would give credentials that were made for other parameters.
		if r.Stage = record.StageFailed; effect != debris && effect != clash {
			e.recoverCredentials(r)
		}
		return

	case (effect == debris || effect == unknown) && !call.Repeat && e.mayMitigate(r):
		r.Stage, r.Failure, r.Backoff = record.StageFailed, err.Error(), nil
		return

	case !silent(err):
		// Whatever this request did, an earlier one may have worked: look before repeating it.
		r.MayPreexist = r.MayPreexist || effect == older || effect == clash
		r.Stage = record.StagePoll
		if err.Code == osb.CodeMaintenanceInfoConflict {
			r.Sent.Maintenance, err = "", &osb.Error{Kind: osb.Busy, Err: err}
		}
	}
	first := r.Backoff == nil
	e.failed(r, record.Create, err)
	if effect == clash && first {
		// Many brokers answer an identical repeat so, and a look settles it at once.
		r.Backoff.Next = e.now
	}
}

// probed records what a poll or a fetch found out about an instance whose create is in doubt.
// Only positive evidence counts: brokers say "failed", or fail, when asked about work that they
// did synchronously.
func (e *engine) probed(r *record.Resource, call Call, out Outcome) {
	if out.Err != nil && (silent(out.Err) || out.Err.Kind == osb.Unknown && r.ReportedSuccess) {
		e.failed(r, record.Create, out.Err)
		return
	}
	if call.Action == record.Poll {
		switch state := out.Progress.State; {
		case out.Err != nil:
		case state == osb.StateInProgress:
			e.accept(r, record.Create, osb.Result{RetryAfter: out.Progress.RetryAfter}, e.now)
			return
		case state == osb.StateSucceeded:
			r.ReportedSuccess, r.MayPreexist = true, true
		case r.Failure != "" && r.ReportedSuccess:
			// The broker took the repeat of a failed create for the same one.
			r.Stage, r.ReportedSuccess = record.StageFailed, false
			return
		}
		if e.Capabilities.Fetchable {
			r.Stage = record.StageFetch
			return
		}
	}

	switch {
	case call.Action == record.Fetch && out.Err == nil:
		e.describe(out)
		e.promote(r)
	case call.Action == record.Fetch && absent(out.Err) && r.ReportedSuccess:
		r.Stage, r.ReportedSuccess = "", false
		e.backOff(r, *condition.Wait(condition.BrokerError,
			"provisioning: the broker accepts %s, yet does not find it when asked", e.record.ID(r)), true)
	case r.ReportedSuccess:
		e.promote(r)
	default:
		r.Stage = ""
	}
}

// promote makes a candidate the resource in use.
func (e *engine) promote(r *record.Resource) {
	e.memory.ObservedCreate = false
	if old := e.record.Find(record.Current); old != nil {
		old.Role, old.Backoff = record.Retired, nil
		e.event(condition.Rotated, "binding %s replaces %s", e.record.ID(r), e.record.ID(old))
	}
	*r = record.Resource{Seed: r.Seed, Role: record.Current, State: record.Exists, Sent: r.Sent, LateUntil: r.LateUntil, OtherPlan: r.OtherPlan}
	e.record.Attempts = record.Attempts{}
	if e.Kind == record.Binding {
		r.Created = e.now
		e.noteLifetime(r)
	}
}

// describe keeps what the broker said about an instance. Silence leaves the old values.
func (e *engine) describe(out Outcome) {
	if out.Dashboard != "" {
		e.record.Dashboard = out.Dashboard
	}
	if out.Metadata != nil {
		e.record.Metadata = out.Metadata
	}
}
