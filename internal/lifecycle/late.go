package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// lateTimeouts is how many request time-outs an unanswered request is given to arrive.
const lateTimeouts = 4

// LateUntil returns until when an unanswered request could still arrive at the broker.
func LateUntil(sent time.Time, timeout time.Duration) time.Time {
	return record.StoredTime(sent.Add(lateTimeouts * timeout))
}

// mayArriveLate notes a create that was never answered: a delete could overtake it.
func (e *engine) mayArriveLate(r *record.Resource, sent time.Time) {
	r.LateUntil = LateUntil(sent, e.Capabilities.Timeout)
}

// updateUnanswered notes an update that may have been applied, or may be yet, over a newer one.
func (e *engine) updateUnanswered(r *record.Resource, sent time.Time) {
	late := record.LateUpdate{Until: LateUntil(sent, e.Capabilities.Timeout)}
	if change := r.Change; change != nil {
		if of := e.barOn(*change); r.LateUpdate.Until.IsZero() || r.LateUpdate.Of == of {
			late.Of = of
		}
	}
	r.LateUpdate, r.NeedsResync, r.OtherPlan = late, true, e.record.OtherPlanOf(r)
}

// awaitLateUpdate deals with the unanswered updates that could undo the one in effect. Once none can
// arrive any more, it has the whole spec sent again. Until then it returns why the instance is not settled.
func (e *engine) awaitLateUpdate(r *record.Resource) *condition.Problem {
	late := r.LateUpdate
	if late.Until.IsZero() {
		return nil
	}
	harmless := late.Of == e.barOn(record.Change{Plan: e.record.Plan, Request: r.Sent})
	switch {
	case e.due(late.Until):
		r.LateUpdate, r.NeedsResync = record.LateUpdate{}, r.NeedsResync || !harmless
	case !harmless:
		return condition.Wait(condition.Settling,
			"an earlier update was never answered, and could still arrive and undo this one; sending the spec once more at %s", condition.Time(late.Until))
	}
	return nil
}
