package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/timing"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	// minRotationGap keeps past dates from causing a loop. It doubles while they keep coming.
	minRotationGap = 10 * time.Second
	maxRotationGap = time.Hour
	// maxRenewalLead bounds how far ahead of the broker's renew_before a rotation starts.
	maxRenewalLead = time.Hour
)

// maintainBinding keeps a binding's credentials fresh. Bindings have no update, so every change
// is a new binding.
func (e *engine) maintainBinding(r *record.Resource) *Call {
	id, lost := e.record.ID(r), e.credentialsLost(r)
	asked := e.Want != nil && e.Want.Request.Rotate != "" && e.Want.Request.Rotate != r.Sent.Rotate
	changed := e.Want != nil && e.Want.Request.Parameters.Sum != r.Sent.Parameters.Sum
	broken := r.DeleteSent || r.Health == record.Missing || lost && !e.Capabilities.Fetchable

	if broken && r.Adopted != "" && !asked {
		e.report(e.Blocked)
		e.report(condition.Stall(condition.CredentialsLost,
			"the broker does not give the credentials of the adopted binding %s. Replace it with: %s", id, e.command("rotate")))
		if r.DeleteSent {
			return nil
		}
		return e.check(r)
	}
	renewal := NextRotation(&e.record, e.Stored[id], e.Rotation.Every, e.Speedup)
	if broken {
		renewal = r.Created.Add(e.Speedup.Shorten(minRotationGap))
	}
	if asked || changed || !renewal.IsZero() && e.due(renewal) {
		predecessor := ""
		expires := e.Stored[id].ExpiresAt
		if e.Capabilities.Rotatable && !changed && !broken && (expires.IsZero() || expires.After(e.now)) && !e.predecessorRefused() {
			predecessor = id
		}
		return e.startCreate(predecessor)
	}

	if candidate := e.record.Find(record.Candidate); candidate != nil {
		// Nothing came of it, and it is no longer wanted.
		e.forget(candidate)
		r = e.record.Find(record.Current)
	}
	e.report(e.Blocked)
	switch {
	case broken:
		e.report(condition.Wait(condition.CredentialsLost, "the credentials of %s are lost; replacing them at %s", id, condition.Time(renewal)))
	case lost:
		e.report(condition.Wait(condition.CredentialsLost, "asking the broker for the credentials of %s", id))
		return e.check(r)
	case r.Health == record.Unverified || e.Want != nil && e.Want.Request.InstanceUpdates != r.Sent.InstanceUpdates:
		return e.check(r)
	}
	return nil
}

// predecessorRefused reports whether the broker refused to derive the last candidate. A plain
// bind may still work.
func (e *engine) predecessorRefused() bool {
	r := e.record.Find(record.Candidate)
	return r != nil && r.Backoff != nil && r.Backoff.Problem.Reason == condition.BrokerRefused
}

// NextRotation returns when the current binding is due to be replaced, or zero for never.
func NextRotation(rec *record.Record, lifetime osb.BindingMetadata, every time.Duration, speedup timing.Speedup) time.Time {
	r := rec.Find(record.Current)
	if r == nil {
		return time.Time{}
	}
	next := renewalOf(r.Created, lifetime)
	if scheduled := r.Created.Add(every); every > 0 && (next.IsZero() || scheduled.Before(next)) {
		next = scheduled
	}
	gap := speedup.Shorten(doubled(minRotationGap, rec.StaleRotations-1, maxRotationGap))
	if earliest := r.Created.Add(gap); !next.IsZero() && next.Before(earliest) {
		return earliest
	}
	return next
}

// renewalOf returns a little before renew_before, or else two thirds of the way to expiry.
func renewalOf(created time.Time, lifetime osb.BindingMetadata) time.Time {
	renew, expires := lifetime.RenewBefore, lifetime.ExpiresAt
	switch {
	case !renew.IsZero() && (expires.IsZero() || !renew.After(expires)):
		return renew.Add(-min(max(renew.Sub(created)/10, 0), maxRenewalLead))
	case !expires.IsZero():
		return expires.Add(-max(expires.Sub(created)/3, 0))
	}
	return time.Time{}
}

// noteLifetime counts credentials that arrive already due for renewal.
func (e *engine) noteLifetime(r *record.Resource) {
	if renewal := renewalOf(r.Created, e.Stored[e.record.ID(r)]); !renewal.IsZero() && !renewal.After(e.now) {
		e.record.StaleRotations++
	} else {
		e.record.StaleRotations = 0
	}
}

// overlapEnded reports whether a retired binding may be revoked. Its overlap starts only once
// applications have what replaces it.
func (e *engine) overlapEnded(r *record.Resource) bool {
	if r.DeleteSent {
		return true
	}
	if r.Replaced.IsZero() {
		current := e.record.Find(record.Current)
		if current == nil || e.Rotation.Delivered != e.record.ID(current) {
			return false
		}
		r.Replaced = e.now
	}
	return e.due(r.Replaced.Add(e.Rotation.Overlap)) || e.makesRoom(r)
}

// makesRoom reports whether the oldest retired binding stands in the way of renewing credentials
// that will expire. It is many lifetimes old by then.
func (e *engine) makesRoom(r *record.Resource) bool {
	current := e.record.Find(record.Current)
	if len(e.record.Resources) < record.MaxResources || r != e.record.Find(record.Retired) || current == nil || e.record.Find(record.Candidate) != nil {
		return false
	}
	lifetime := e.Stored[e.record.ID(current)]
	return !lifetime.ExpiresAt.IsZero() && e.due(renewalOf(current.Created, lifetime))
}
