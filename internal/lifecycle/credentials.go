package lifecycle

import (
	"cmp"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// fetchTries is how many failed polls or fetches move a candidate binding to its next stage.
const fetchTries = 3

// startCredentialRecovery sets the next stage of a candidate binding whose bind gave no usable reply. A binding that
// the broker has confirmed gets one last fetch. An unconfirmed one is polled and then fetched if the broker supports
// fetches, and otherwise fails and is replaced. Its bind is not repeated, because some brokers answer a repeat with a
// password that does not work.
func (e *engine) startCredentialRecovery(r *record.Resource) {
	switch {
	case r.State == record.Exists:
		r.Stage = record.StageLastFetch
	case e.in.Capabilities.Fetchable:
		r.Stage = record.StagePoll
	default:
		r.Stage = record.StageFailed
	}
}

// nextCredentialsCall returns the poll, the fetch or the repeated bind that r.Stage calls for, to get the credentials
// of a candidate binding.
func (e *engine) nextCredentialsCall(r *record.Resource) *Call {
	if r.Stage == record.StagePoll {
		return e.newCall(record.Poll, r)
	}
	if r.Stage == record.StageRebind {
		if e.canRepeatCreate(r) {
			return e.repeatCreate(r)
		}
		r.Stage = record.StageLastFetch
	}
	call := e.newCall(record.Fetch, r)
	call.AcceptEmpty = r.Stage == record.StageLastFetch
	return call
}

// handleBindProbe handles the reply to a poll about a bind that got no usable reply. The lost reply may have been a 202,
// and some brokers answer a fetch with credentials while the bind is running, or after it has failed. So the credentials
// are fetched only if the poll says neither. Most errors are no evidence: a broker that binds synchronously need not
// answer polls at all.
func (e *engine) handleBindProbe(r *record.Resource, out Outcome) {
	err, fetchable := out.Err, e.in.Capabilities.Fetchable
	if err != nil && (unavailable(err) || err.Kind == osb.Unreachable || err.Kind == osb.Busy || err.Kind == osb.Unknown && triesLeft(r)) {
		e.backOffAfterError(r, record.Create, err)
		return
	}
	r.Backoff = nil
	switch state := out.Progress.State; {
	case !fetchable:
		r.Stage = record.StageFailed
	case err == nil && state == osb.StateInProgress:
		e.startOperation(r, record.Create, osb.Result{RetryAfter: out.Progress.RetryAfter}, e.now)
	case err == nil && state == osb.StateFailed:
		r.Stage, r.Failure = record.StageFailed, cmp.Or(out.Progress.Description, r.Failure)
	default:
		r.Stage = record.StageFetch
	}
}

func triesLeft(r *record.Resource) bool { return r.Backoff == nil || r.Backoff.Failures < fetchTries-1 }

// handleCredentials handles the reply to a fetch or a repeated bind, and promotes r if the credentials were
// saved. Otherwise it retries the call, or moves to the next stage.
//
// A binding that the broker has confirmed, by completing an asynchronous bind, goes through three stages: a fetch; a
// repeated bind, which is the only way that some brokers return credentials; and a last fetch, which accepts a
// binding without credentials. An unconfirmed binding fails after the first stage.
func (e *engine) handleCredentials(r *record.Resource, out Outcome) {
	err := out.Err
	if out.Stored != nil {
		e.promote(r)
		return
	}
	if err != nil {
		// A broker that supports fetches should be able to answer this one, so an error is worth a few quick retries.
		// The exception is "not found" for a binding that was never confirmed.
		worthRetrying := e.in.Capabilities.Fetchable && r.Stage != record.StageRebind && (r.State == record.Exists || !notFound(err))
		if outage := notProcessed(err) || unavailable(err); outage || worthRetrying && triesLeft(r) {
			e.backOffAfterError(r, record.Create, err)
			if !outage {
				r.Backoff.Problem.Stalled = false
				r.Backoff.Next = record.StoredTime(e.now.Add(e.backoffDelay(false, r.Backoff.Failures, r)))
			}
			return
		}
	}

	r.Backoff = nil
	switch {
	case r.State == record.Exists && r.Stage == record.StageFetch:
		r.Stage = record.StageRebind
	case r.State == record.Exists && r.Stage == record.StageRebind:
		r.Stage = record.StageLastFetch
	case r.State == record.Exists && err != nil:
		r.Stage, r.Failure = record.StageFailed, "the broker made the binding, and would not give its credentials: "+err.Error()
	default:
		r.Stage = record.StageFailed
	}
}

// credentialsLost reports whether r is a binding whose credentials are not in the reply Secret.
func (e *engine) credentialsLost(r *record.Resource) bool {
	_, stored := e.in.Stored[e.record.ID(r)]
	return e.in.Kind == record.Binding && !stored
}

// handleBindingFetch records a successful fetch of the current binding. If even that did not bring back lost
// credentials, the binding is marked as missing, which causes its replacement.
func (e *engine) handleBindingFetch(r *record.Resource) {
	if e.in.Want != nil {
		r.Sent.InstanceUpdates = e.in.Want.Request.InstanceUpdates
	}
	if e.credentialsLost(r) {
		r.Health = record.Missing
	}
}
