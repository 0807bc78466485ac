package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// lateTimeouts is the number of request time-outs for which an unanswered request may still arrive.
const lateTimeouts = 4

// LateUntil returns the latest time at which an unanswered request is assumed to arrive.
func LateUntil(sent time.Time, timeout time.Duration) time.Time {
	return record.StoredTime(sent.Add(lateTimeouts * timeout))
}

// recordLateCreate notes that a create got no reply, so it could still arrive after a delete and create r again.
func (e *engine) recordLateCreate(r *record.Resource, sent time.Time) {
	r.LateUntil = LateUntil(sent, e.in.Capabilities.Timeout)
}

// recordLateUpdate notes that an update got no reply. It may have been applied, so the next update must send the
// whole spec. It could also still arrive and overwrite a newer update, which awaitLateUpdate deals with.
func (e *engine) recordLateUpdate(r *record.Resource, sent time.Time) {
	late := record.LateUpdate{Until: LateUntil(sent, e.in.Capabilities.Timeout)}
	if change := r.Change; change != nil {
		// The digest is kept only while all the unanswered updates asked for the same thing.
		if digest := e.updateDigest(*change); r.LateUpdate.Until.IsZero() || r.LateUpdate.Digest == digest {
			late.Digest = digest
		}
	}
	r.LateUpdate, r.NeedsResync, r.OtherPlan = late, true, e.record.OtherPlanOf(r)
}

// awaitLateUpdate returns a problem while a late update could still overwrite the state that is now in effect. Once
// none can arrive, it sets r.NeedsResync, so that the whole spec is sent again in case one did.
func (e *engine) awaitLateUpdate(r *record.Resource) *condition.Problem {
	late := r.LateUpdate
	if late.Until.IsZero() {
		return nil
	}
	// A late copy of the update that is now in effect would change nothing.
	harmless := late.Digest == e.updateDigest(e.lastSent(r))
	switch {
	case e.dueOrRequeue(late.Until):
		r.LateUpdate, r.NeedsResync = record.LateUpdate{}, r.NeedsResync || !harmless
	case !harmless:
		return condition.Wait(condition.Settling,
			"an earlier update was never answered, and could still arrive and undo this one; sending the spec once more at %s", condition.Time(late.Until))
	}
	return nil
}
