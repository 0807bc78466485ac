package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/timing"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	// minRotationGap is the least time between automatic rotations. Without it, a broker that returns credentials
	// that are already due for renewal would cause a busy loop. The gap doubles each time that happens, up to
	// maxRotationGap.
	minRotationGap = 10 * time.Second
	maxRotationGap = time.Hour
	// maxRenewalLead is the longest that a rotation starts before the broker's renew_before time.
	maxRenewalLead = time.Hour
)

// maintainBinding returns the next call for the current binding r. The API cannot update a binding, so r is replaced
// with a new one when a user asks for a rotation, the parameters change, renewal is due, or r is broken. An adopted
// binding that is broken is replaced only on request.
//
// Otherwise r is fetched if its saved credentials are lost, if it is unverified, or if its instance has been updated,
// which may have changed the credentials. A healthy binding is fetched now and then, to see that it still exists. If it
// does not, that is only reported.
func (e *engine) maintainBinding(r *record.Resource) *Call {
	if c := e.in.Capabilities; r.AwaitsRotation && (!c.Fetchable || c.DriftInterval == 0) {
		// The routine check is now off, so nothing else would clear what it found.
		r.Health, r.AwaitsRotation = "", false
	}
	id, lost := e.record.ID(r), e.credentialsLost(r)
	requested := e.in.Want != nil && e.in.Want.Request.Rotate != "" && e.in.Want.Request.Rotate != r.Sent.Rotate
	changed := e.in.Want != nil && e.in.Want.Request.Parameters.Sum != r.Sent.Parameters.Sum
	broken := r.DeleteSent || r.Health == record.Missing && !r.AwaitsRotation || lost && !e.in.Capabilities.Fetchable

	if broken && r.Adopted != "" && !requested {
		e.report(e.in.Blocked)
		e.report(condition.Stall(condition.CredentialsLost,
			"the broker does not give the credentials of the adopted binding %s. Replace it with: %s", id, e.commandLine("rotate")))
		if r.DeleteSent {
			return nil
		}
		return e.fetchIfDue(r, urgent)
	}
	renewal := NextRotation(&e.record, e.in.Stored[id], e.in.Rotation.Every, e.in.Speedup)
	if broken {
		renewal = r.Created.Add(e.in.Speedup.Shorten(minRotationGap))
	}
	if requested || changed || !renewal.IsZero() && e.dueOrRequeue(renewal) {
		// If it can, the broker derives the new binding from the old one (predecessor_binding_id). That needs
		// an old binding that is still valid, and has the same parameters.
		predecessor := ""
		expires := e.in.Stored[id].ExpiresAt
		valid := !broken && !r.AwaitsRotation && (expires.IsZero() || expires.After(e.now))
		if e.in.Capabilities.Rotatable && !changed && valid && !e.predecessorRefused() {
			predecessor = id
		}
		return e.startCreate(predecessor)
	}

	if candidate := e.record.Find(record.Candidate); candidate != nil {
		// This candidate was never created at the broker, and the rotation is no longer needed.
		e.dropResource(candidate)
		r = e.record.Find(record.Current)
	}
	e.report(e.in.Blocked)
	switch {
	case broken:
		e.report(condition.Wait(condition.CredentialsLost, "the credentials of %s are lost; replacing them at %s", id, condition.Time(renewal)))
	case lost:
		e.report(condition.Wait(condition.CredentialsLost, "asking the broker for the credentials of %s", id))
		return e.fetchIfDue(r, urgent)
	case r.AwaitsRotation:
		e.report(condition.Stall(condition.BindingMissing,
			"the broker does not find %s, so the credentials may have stopped working. Chandler keeps asking. To get new ones: %s",
			id, e.commandLine("rotate")))
		return checkPresence(e.fetchIfDue(r, urgent))
	case r.Health == record.Unverified || e.in.Want != nil && e.in.Want.Request.InstanceUpdates != r.Sent.InstanceUpdates:
		return e.fetchIfDue(r, urgent)
	case e.result.Problem == nil:
		return checkPresence(e.fetchIfDue(r, routine))
	}
	return nil
}

// checkPresence limits a fetch, which may be nil, to finding out whether the binding exists.
func checkPresence(fetch *Call) *Call {
	if fetch != nil {
		fetch.Purpose = FetchPresence
	}
	return fetch
}

// predecessorRefused reports whether the broker refused the candidate's last bind. The next bind then names no
// predecessor, in case that was the reason.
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
	next := renewalTime(r.Created, lifetime)
	if scheduled := r.Created.Add(every); every > 0 && (next.IsZero() || scheduled.Before(next)) {
		next = scheduled
	}
	gap := speedup.Shorten(doubled(minRotationGap, rec.StaleRotations-1, maxRotationGap))
	if earliest := r.Created.Add(gap); !next.IsZero() && next.Before(earliest) {
		return earliest
	}
	return next
}

// renewalTime returns when to replace credentials, given the lifetime that the broker stated: shortly before
// renew_before, or else two thirds of the way to expires_at. It returns zero if the broker stated neither.
func renewalTime(created time.Time, lifetime osb.BindingMetadata) time.Time {
	renew, expires := lifetime.RenewBefore, lifetime.ExpiresAt
	switch {
	case !renew.IsZero() && (expires.IsZero() || !renew.After(expires)):
		return renew.Add(-min(max(renew.Sub(created)/10, 0), maxRenewalLead))
	case !expires.IsZero():
		return expires.Add(-max(expires.Sub(created)/3, 0))
	}
	return time.Time{}
}

// countAlreadyDue updates the count of consecutive bindings whose credentials were already due for renewal when
// they arrived. [NextRotation] uses that count to slow down.
func (e *engine) countAlreadyDue(r *record.Resource) {
	if renewal := renewalTime(r.Created, e.in.Stored[e.record.ID(r)]); !renewal.IsZero() && !renewal.After(e.now) {
		e.record.StaleRotations++
	} else {
		e.record.StaleRotations = 0
	}
}

// overlapEnded reports whether the retired binding r may be deleted now. It also starts r's overlap period, once
// applications have received the current credentials.
func (e *engine) overlapEnded(r *record.Resource) bool {
	if r.DeleteSent {
		return true
	}
	if r.Replaced.IsZero() {
		current := e.record.Find(record.Current)
		if current == nil || e.in.Rotation.Delivered != e.record.ID(current) {
			return false
		}
		r.Replaced = e.now
	}
	return e.dueOrRequeue(r.Replaced.Add(e.in.Rotation.Overlap)) || e.blocksRenewal(r)
}

// blocksRenewal reports whether r must be deleted before its overlap ends, because the record is full and the current
// credentials need renewing before they expire. Only the oldest retired binding is deleted early, and that has
// probably expired already.
func (e *engine) blocksRenewal(r *record.Resource) bool {
	current := e.record.Find(record.Current)
	if len(e.record.Resources) < record.MaxResources || r != e.record.Find(record.Retired) || current == nil || e.record.Find(record.Candidate) != nil {
		return false
	}
	lifetime := e.in.Stored[e.record.ID(current)]
	return !lifetime.ExpiresAt.IsZero() && e.dueOrRequeue(renewalTime(current.Created, lifetime))
}
