package lifecycle

import "github.com/chandler-catalog/chandler/internal/record"

// fetchTries is how often a failed fetch is repeated before a binding is given up.
const fetchTries = 3

// recoverCredentials decides what follows a bind whose reply never came. The bind is not
// repeated: some brokers then answer with a password that does not work.
func (e *engine) recoverCredentials(r *record.Resource) {
	switch {
	case r.State == record.Exists:
		r.Stage = record.StageLastFetch
	case e.Capabilities.Fetchable:
		r.Stage = record.StageFetch
	default:
		r.Stage = record.StageFailed
	}
}

// collectCredentials returns the next call that may yield a candidate's credentials.
func (e *engine) collectCredentials(r *record.Resource) *Call {
	if r.Stage == record.StageRebind {
		if e.canRepeat(r) {
			return e.repeat(r)
		}
		r.Stage = record.StageLastFetch
	}
	call := e.call(record.Fetch, r)
	call.AcceptEmpty = r.Stage == record.StageLastFetch
	return call
}

// fetchedCredentials records what such a call drew.
func (e *engine) fetchedCredentials(r *record.Resource, out Outcome) {
	err := out.Err
	if out.Stored != nil {
		e.promote(r)
		return
	}
	if err != nil {
		// After a poll said "succeeded", a broker that offers fetches has promised this one.
		promised := e.Capabilities.Fetchable && r.Stage != record.StageRebind && (r.State == record.Exists || !absent(err))
		if silent(err) || promised && (r.Backoff == nil || r.Backoff.Failures < fetchTries-1) {
			e.failed(r, record.Create, err)
			if !silent(err) {
				r.Backoff.Problem.Stalled = false
				r.Backoff.Next = record.StoredTime(e.now.Add(e.backoff(false, r.Backoff.Failures, r)))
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

// credentialsLost reports whether the kept copy of a binding's credentials is gone.
func (e *engine) credentialsLost(r *record.Resource) bool {
	_, stored := e.Stored[e.record.ID(r)]
	return e.Kind == record.Binding && !stored
}

// refetched records a successful fetch of the current binding.
func (e *engine) refetched(r *record.Resource) {
	if e.Want != nil {
		r.Sent.InstanceUpdates = e.Want.Request.InstanceUpdates
	}
	if e.credentialsLost(r) {
		r.Health = record.Missing
	}
}
