package lifecycle

import (
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// maintainInstance keeps an instance that exists as it is wanted. Nothing here ever deletes.
func (e *engine) maintainInstance(r *record.Resource) *Call {
	if r.Operation != nil {
		return e.poll(r)
	}
	if r.Health == record.Missing {
		e.report(condition.Stall(condition.InstanceMissing,
			"the broker does not find %s. Chandler keeps asking, and never re-creates a service. If it is lost for good, "+
				"delete this instance and create it again without the annotation chandler.dev/record", e.record.ID(r)))
		return e.check(r)
	}
	if r.Health == record.Unverified {
		if call := e.check(r); call != nil {
			return call
		}
	}
	if call := e.update(r); call != nil {
		return call
	}
	if r.Health == record.Unusable {
		e.report(condition.Stall(condition.InstanceUnusable,
			"the broker says that a failed operation left the instance unusable. Change the spec, or send it again with: %s. "+
				"If nothing repairs it, delete this instance", e.command("retry")))
	}
	if e.result.Problem != nil {
		return nil
	}
	return e.check(r)
}

// update returns the update that is due, if any.
func (e *engine) update(r *record.Resource) *Call {
	if e.Want == nil {
		e.report(e.Blocked)
		return nil
	}
	want, settling := *e.Want, e.awaitLateUpdate(r)
	if want.Plan.ID == r.DriftPlan {
		// The spec follows a change that was made outside, so there is nothing to ask for.
		e.record.Plan, r.Drift, r.DriftPlan, r.OtherPlan = want.Plan, nil, "", v1.CatalogEntry{}
		e.record.Updates++
	}
	newPlan := want.Plan.ID != e.record.Plan.ID
	newParameters := want.Request.Parameters.Sum != r.Sent.Parameters.Sum
	upgrade := want.Request.Maintenance != "" && (newPlan || e.Upgrade && want.Request.Maintenance != r.Sent.Maintenance)
	newContext := e.Capabilities.ContextUpdates && want.Request.Context != r.Sent.Context
	// A poll about a late update can hide a failed upgrade. A broker takes only the version on offer.
	repeatVersion := r.NeedsResync && want.Request.Maintenance != "" && want.Request.Maintenance == r.Sent.Maintenance
	if !upgrade && !newPlan {
		want.Request.Maintenance = r.Sent.Maintenance
	}
	if !newPlan {
		e.record.Plan, e.record.Requested.Plan = want.Plan, want.RequestedPlan
	}
	// Withdrawing an update that broke the instance is itself the update that may repair it.
	repair := r.Health == record.Unusable && r.FailedUpdate != ""

	switch {
	case !newPlan && !newParameters && !upgrade && !newContext && !r.NeedsResync && !repair:
		r.Backoff, r.FailedUpdate, r.Failure = nil, "", ""
		e.report(settling)
		return nil
	case r.FailedUpdate == e.barOn(want):
		e.report(condition.Stall(condition.UpdateFailed,
			"the update failed: %s. Change the spec, or send it again with: %s", r.Failure, e.command("retry")))
		return nil
	case e.waiting(r):
		return nil
	}
	call := e.call(record.Update, r)
	call.Plan, call.Request = want.Plan, want.Request
	call.SendParameters, call.SendMaintenance = newParameters || r.NeedsResync || repair, upgrade || repeatVersion
	return call
}

// updated records what an update drew.
func (e *engine) updated(r *record.Resource, out Outcome, sent time.Time) {
	err := out.Err
	if err == nil {
		e.describe(out)
		if out.Result.Outcome == osb.Accepted {
			e.accept(r, record.Update, out.Result, sent)
		} else {
			e.commitChange(r)
		}
		return
	}

	e.noteDamage(r, err.Damage)
	rule, change := ruleFor(err), *r.Change
	switch {
	case rule.update == unknown && err.Status/100 == 2:
		// The reply cannot be read, but it shows that the request has arrived.
		r.NeedsResync, r.OtherPlan = true, e.record.OtherPlanOf(r)
	case rule.update == unknown:
		e.updateUnanswered(r, sent)
	case err.Kind == osb.Refused && change.Digest() == (record.Change{Plan: e.record.Plan, Request: r.Sent}).Digest():
		// The broker sees nothing to put right, and asking again would never end.
		r.NeedsResync = false
	}
	if err.UpdateUnrepeatable || err.InstanceUnusable {
		e.barChange(r, err.Error())
		return
	}
	r.Change = nil
	e.failed(r, record.Update, err)
}

// commitChange makes the update in flight the state in effect.
func (e *engine) commitChange(r *record.Resource) {
	e.record.Plan, e.record.Requested.Plan, r.Sent = r.Change.Plan, r.Change.RequestedPlan, r.Change.Request
	r.Change, r.NeedsResync, r.FailedUpdate, r.Failure, r.Health, r.Drift, r.Backoff = nil, false, "", "", "", nil, nil
	r.DriftPlan = ""
	if r.LateUpdate.Until.IsZero() || r.OtherPlan.ID == e.record.Plan.ID {
		r.OtherPlan = v1.CatalogEntry{}
	}
	e.record.Updates++
	e.event(condition.Updated, "updated %s, on plan %s", e.record.ID(r), e.record.Plan.Name)
}

// barChange keeps a failed update from being sent again unasked: each try can mean downtime.
func (e *engine) barChange(r *record.Resource, why string) {
	r.FailedUpdate, r.Failure = e.barOn(*r.Change), why
	r.Change, r.Backoff = nil, nil
}

// barOn identifies an update. Its context counts only where a new one is an update by itself.
func (e *engine) barOn(change record.Change) string {
	if e.Capabilities.ContextUpdates {
		return record.Digest(change.Digest(), change.Request.Context)
	}
	return change.Digest()
}
