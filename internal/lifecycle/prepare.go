package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/record"
)

// prepareRecord updates the record with what has happened since it was saved: lost replies, changed inputs, and a
// user's request to retry or to abandon an id. It runs once, before the first call is chosen.
func (e *engine) prepareRecord() {
	requested := e.in.Retry != "" && e.in.Retry != e.record.Retry
	if requested {
		e.record.Retry, e.record.Attempts = e.in.Retry, record.Attempts{}
		e.memory.fetch.trigger, e.memory.nextPoll = "", nil
	}
	if e.in.Want != nil && e.record.Attempts.Digest != e.in.Want.Digest() {
		e.record.Attempts = record.Attempts{}
	}
	for i := range e.record.Resources {
		r := &e.record.Resources[i]
		if r.Sending != nil {
			e.handleLostReply(r)
		}
		if r.Backoff != nil && r.Backoff.Trigger != e.in.Trigger {
			r.Backoff = nil
		}
		if requested {
			e.applyRetryRequest(r)
		}
		if e.in.Abandon != "" && r.Abandonable() && e.record.ID(r) == e.in.Abandon {
			r.GivenUp = true
		}
		// If the fingerprint key was replaced, the old fingerprint cannot be compared. Assume that the parameters are
		// unchanged, so that a new key does not cause an update.
		if old := r.Sent.Parameters; e.in.Want != nil && old.Key != "" {
			if want := e.in.Want.Request.Parameters; want.Key != "" && want.Key != old.Key {
				r.Sent.Parameters = want
			}
		}
	}
	// If a candidate's credentials are saved, its bind succeeded, even if the record was not saved afterwards.
	if r := e.record.Find(record.Candidate); r != nil && !r.DeleteSent && r.Live() {
		if _, ok := e.in.Stored[e.record.ID(r)]; ok {
			e.promote(r)
		}
	}
}

// handleLostReply resolves an intent that an earlier run left in the record, because its process died or could not
// save the outcome. The request may or may not have reached the broker.
func (e *engine) handleLostReply(r *record.Resource) {
	sending := *r.Sending
	r.Sending = nil
	switch sending.Action {
	case record.Create:
		e.recordLateCreate(r, sending.At)
		if e.in.Kind == record.Binding {
			e.startCredentialRecovery(r)
		} else if !e.canRepeatCreate(r) {
			r.Stage = record.StagePoll
		}
	case record.Update:
		e.recordLateUpdate(r, sending.At)
		r.Change = nil
	default:
		// A delete is simply sent again. Polling would be unsafe: without the operation's token, the answer could be
		// about an earlier operation.
	}
}

// applyRetryRequest carries out `chandler retry` for r. It ends r's back-off and the wait for its next poll, and
// allows a failed update to be sent again. In addition:
//
//   - An instance that has drifted or is unusable is sent its whole spec again.
//   - A failed create is replaced with one under a new id, if that cannot destroy data.
//   - Any other failed create keeps its id, and the broker is asked about it again.
func (e *engine) applyRetryRequest(r *record.Resource) {
	if r.Backoff != nil {
		r.Backoff.Next, r.Backoff.Failures = time.Time{}, 0
	}
	if op := r.Operation; op != nil {
		op.Uncancellable, op.Progress.NotBefore = false, time.Time{}
		e.setNextPoll(r, e.now)
	}
	r.FailedUpdate = ""
	switch {
	case r.Role == record.Current && e.in.Kind == record.Instance && (len(r.Drift) > 0 || r.Health == record.Unusable):
		r.NeedsResync = true
	case r.State == record.Taken, r.Stage == record.StageFailed && e.mayMitigate(r):
		r.Stage = record.StageReplaceAllowed
	case r.Stage == record.StageFailed, r.Stage == record.StageReplaceAllowed && !e.mayMitigate(r), r.Stage == record.StageTimedOut:
		r.Stage, r.Operation = record.StagePoll, nil
	}
}
