package lifecycle

import (
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// maintainInstance returns the next call for the current instance r: a poll of its operation, an update to match the
// spec, or a fetch. It never deletes the instance or creates it again, even if the broker has lost it.
func (e *engine) maintainInstance(r *record.Resource) *Call {
	if r.Operation != nil {
		return e.pollIfDue(r)
	}
	if r.Health == record.Missing {
		e.report(condition.Stall(condition.InstanceMissing,
			"the broker does not find %s. Chandler keeps asking, and never re-creates a service. If it is lost for good, "+
				"delete this instance and create it again without the annotation chandler.dev/record", e.record.ID(r)))
		return e.fetchIfDue(r, urgent)
	}
	if r.Health == record.Unverified {
		if call := e.fetchIfDue(r, urgent); call != nil {
			return call
		}
	}
	if call := e.updateIfNeeded(r); call != nil {
		return call
	}
	if r.Health == record.Unusable {
		e.report(condition.Stall(condition.InstanceUnusable,
			"the broker says that a failed operation left the instance unusable. Change the spec, or send it again with: %s. "+
				"If nothing repairs it, delete this instance", e.commandLine("retry")))
	}
	if e.result.Problem != nil {
		return nil
	}
	if call := e.fetchDetailsIfDue(r); call != nil {
		return call
	}
	if r.Health == record.Unverified {
		return nil // Its fetch is scheduled above.
	}
	return e.fetchIfDue(r, routine)
}

// updateIfNeeded returns an update if the spec differs from what the broker has, or may have. It returns nil during a
// back-off, and if the same update has failed and needs a user's retry.
func (e *engine) updateIfNeeded(r *record.Resource) *Call {
	if e.in.Want == nil {
		e.report(e.in.Blocked)
		return nil
	}
	want, lateUpdatePending := *e.in.Want, e.awaitLateUpdate(r)
	if want.Plan.ID == r.DriftPlan {
		// The plan was changed outside Chandler, and the spec now names that plan, so just record it.
		e.record.Plan, r.Drift, r.DriftPlan, r.OtherPlan = want.Plan, nil, "", v1.CatalogEntry{}
		e.record.Updates++
	}
	newPlan := want.Plan.ID != e.record.Plan.ID
	newParameters := want.Request.Parameters.Sum != r.Sent.Parameters.Sum
	upgrade := want.Request.Maintenance != "" && (newPlan || e.in.Upgrade && want.Request.Maintenance != r.Sent.Maintenance)
	newContext := e.in.Capabilities.ContextUpdates && want.Request.Context != r.Sent.Context
	// A resync sends the maintenance version again, because the poll that reported the upgrade as done may have been
	// about an older update that arrived late. It does so only while the catalog still lists that version, since a
	// broker accepts no other.
	repeatVersion := r.NeedsResync && want.Request.Maintenance != "" && want.Request.Maintenance == r.Sent.Maintenance
	if !upgrade && !newPlan {
		want.Request.Maintenance = r.Sent.Maintenance
	}
	if !newPlan {
		e.record.Plan, e.record.Requested.Plan = want.Plan, want.RequestedPlan
	}
	// If a failed update left the instance unusable and the user has reverted the spec, send the old spec, although
	// it equals r.Sent. That may repair the instance.
	repair := r.Health == record.Unusable && r.FailedUpdate != ""

	switch {
	case !newPlan && !newParameters && !upgrade && !newContext && !r.NeedsResync && !repair:
		r.Backoff, r.FailedUpdate, r.Failure = nil, "", ""
		e.report(lateUpdatePending)
		return nil
	case r.FailedUpdate == e.updateDigest(want):
		e.report(condition.Stall(condition.UpdateFailed,
			"the update failed: %s. Change the spec, or send it again with: %s", r.Failure, e.commandLine("retry")))
		return nil
	case e.inBackoff(r):
		return nil
	}
	call := e.newCall(record.Update, r)
	call.Plan, call.Request = want.Plan, want.Request
	call.SendParameters, call.SendMaintenance = newParameters || r.NeedsResync || repair, upgrade || repeatVersion
	return call
}

// handleUpdate updates r with the reply to an update that was sent at the given time.
func (e *engine) handleUpdate(r *record.Resource, out Outcome, sent time.Time) {
	err := out.Err
	if err == nil {
		e.recordInstanceDetails(out)
		if out.Result.Outcome == osb.Accepted {
			e.startOperation(r, record.Update, out.Result, sent)
		} else {
			e.commitUpdate(r)
		}
		return
	}

	e.recordDamage(r, err.Damage)
	rule, change := ruleFor(err), *r.Change
	switch {
	case rule.update == maySucceed && err.Status/100 == 2:
		// The reply is malformed, so the update may have been applied. It did arrive, so it cannot be late.
		r.NeedsResync, r.OtherPlan = true, e.record.OtherPlanOf(r)
	case rule.update == maySucceed:
		e.recordLateUpdate(r, sent)
	case err.Kind == osb.Refused && change.Digest() == e.lastSent(r).Digest():
		// The broker refused a resync that equals the last applied spec. Assume that it refuses updates that
		// change nothing, and stop sending it.
		r.NeedsResync = false
	}
	if err.UpdateUnrepeatable || err.InstanceUnusable {
		e.recordFailedUpdate(r, err.Error())
		return
	}
	r.Change = nil
	e.backOffAfterError(r, record.Update, err)
}

// commitUpdate records that the update in r.Change has succeeded, and clears the earlier failures and drift.
func (e *engine) commitUpdate(r *record.Resource) {
	e.record.Plan, e.record.Requested.Plan, r.Sent = r.Change.Plan, r.Change.RequestedPlan, r.Change.Request
	r.Change, r.NeedsResync, r.FailedUpdate, r.Failure, r.Health, r.Drift, r.Backoff = nil, false, "", "", "", nil, nil
	r.DriftPlan = ""
	if r.LateUpdate.Until.IsZero() || r.OtherPlan.ID == e.record.Plan.ID {
		r.OtherPlan = v1.CatalogEntry{}
	}
	e.record.Updates++
	e.event(condition.Updated, "updated %s, on plan %s", e.record.ID(r), e.record.Plan.Name)
}

// recordFailedUpdate records that the update in r.Change has failed. It is not sent again until a user asks for a
// retry, because each attempt can cause downtime.
func (e *engine) recordFailedUpdate(r *record.Resource, why string) {
	r.FailedUpdate, r.Failure = e.updateDigest(*r.Change), why
	r.Change, r.Backoff = nil, nil
}

// updateDigest returns a digest that is equal for two updates that ask for the same thing. It covers the context
// object only if the broker accepts a change of context as an update of its own.
func (e *engine) updateDigest(change record.Change) string {
	if e.in.Capabilities.ContextUpdates {
		return record.Digest(change.Digest(), change.Request.Context)
	}
	return change.Digest()
}
