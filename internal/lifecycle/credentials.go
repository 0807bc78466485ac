package lifecycle

// fetchTries is how often a failed fetch is repeated before a binding is given up.
const fetchTries = 3

// recoverCredentials decides what follows a bind whose reply never came. The bind is not
// repeated: some brokers then answer with a password that does not work.
func (e *engine) recoverCredentials(r *Resource) {
	switch {
	case r.State == Exists:
		r.Stage = StageLastFetch
	case e.Abilities.Fetchable:
		r.Stage = StageFetch
	default:
		r.Stage = StageFailed
	}
}

// collectCredentials returns the next call that may yield a candidate's credentials.
func (e *engine) collectCredentials(r *Resource) *Call {
	if r.Stage == StageReask {
		if e.canRepeat(r) {
			return e.repeat(r)
		}
		r.Stage = StageLastFetch
	}
	call := e.call(Fetch, r)
	call.AcceptEmpty = r.Stage == StageLastFetch
	return call
}

// fetchedCredentials records what such a call drew.
func (e *engine) fetchedCredentials(r *Resource, out Outcome) {
	err := out.Err
	if out.Stored != nil {
		e.promote(r)
		return
	}
	if err != nil {
		// After a poll said "succeeded", a broker that offers fetches has promised this one.
		promised := e.Abilities.Fetchable && r.Stage != StageReask && (r.State == Exists || !absent(err))
		if silent(err) || promised && (r.Pace == nil || r.Pace.Failures < fetchTries-1) {
			e.failed(r, Create, err)
			if !silent(err) {
				r.Pace.Problem.Stalled = false
				r.Pace.Next = stamp(e.now.Add(e.backoff(false, r.Pace.Failures, r)))
			}
			return
		}
	}

	r.Pace = nil
	switch {
	case r.State == Exists && r.Stage == StageFetch:
		r.Stage = StageReask
	case r.State == Exists && r.Stage == StageReask:
		r.Stage = StageLastFetch
	case r.State == Exists && err != nil:
		r.Stage, r.Failure = StageFailed, "the broker made the binding, and would not give its credentials: "+err.Error()
	default:
		r.Stage = StageFailed
	}
}

// credentialsLost reports whether the kept copy of a binding's credentials is gone.
func (e *engine) credentialsLost(r *Resource) bool {
	_, stored := e.Stored[e.record.ID(r)]
	return e.Kind == Binding && !stored
}

// refetched records a successful fetch of the current binding.
func (e *engine) refetched(r *Resource) {
	if e.Want != nil {
		r.Sent.Basis = e.Want.Request.Basis
	}
	if e.credentialsLost(r) {
		r.Health = Missing
	}
}
