package trust

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
)

// These limits leave room for Chandler to add to a record without making it unreadable.
const (
	maxCount = 1 << 30
	// maxEssentials limits the size of [record.Record.EncodeEssentials].
	maxEssentials = memlimit.Large / 2
)

// A Filter reduces a record that was found only in an annotation to what is safe to believe.
type Filter struct {
	Kind record.Kind
	Now  time.Time
	// Timeout is the broker's limit on one request.
	Timeout time.Duration
}

// Apply returns the allowed parts of a record, or an error for one that Chandler cannot have written. It copies field
// by field, so a new field of the format is dropped until it is added here. Nothing in the result can delay a
// deletion, or make an unchecked request look as if it had passed the checks.
func (f Filter) Apply(untrusted record.Record) (record.Record, error) {
	if err := f.checkShape(untrusted); err != nil {
		return record.Record{}, err
	}
	rec := record.Record{
		Version: untrusted.Version, Holder: untrusted.Holder, Claim: untrusted.Claim,
		Broker: untrusted.Broker, Service: untrusted.Service, Plan: untrusted.Plan,
		IDCount: untrusted.IDCount, Retry: untrusted.Retry,
		Attempts: record.Attempts{Count: untrusted.Attempts.Count, Digest: untrusted.Attempts.Digest, Cause: untrusted.Attempts.Cause},
	}
	if f.Kind == record.Binding {
		rec.Instance, rec.HeldID, rec.StaleRotations = untrusted.Instance, untrusted.HeldID, untrusted.StaleRotations
	} else {
		rec.Requested, rec.Defaults, rec.Updates, rec.Metadata = untrusted.Requested, untrusted.Defaults, untrusted.Updates, untrusted.Metadata
		if u, err := url.Parse(untrusted.Dashboard); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
			rec.Dashboard = untrusted.Dashboard
		}
	}
	for i := range untrusted.Resources {
		// Drop an id that does not exist at the broker. Otherwise a create would put a tenant's chosen id to use.
		if r := &untrusted.Resources[i]; r.Live() {
			rec.Resources = append(rec.Resources, f.resource(&untrusted, r))
		}
	}
	return rec, nil
}

func (f Filter) checkShape(r record.Record) error {
	candidate := r.Find(record.Candidate)
	replacing := r.Find(record.Retired) != nil || r.Find(record.Current) != nil && candidate != nil
	switch {
	case f.Kind == record.Instance && replacing:
		return errors.New("it lists more than one service")
	case max(r.IDCount, r.Updates, r.StaleRotations, r.Attempts.Count) > maxCount:
		return errors.New("it holds an impossible count")
	case len(r.EncodeEssentials()) > maxEssentials:
		return errors.New("it is too long")
	case len(r.Defaults) > catalog.MaxDefaults:
		return fmt.Errorf("its default parameters take more than %d KiB", catalog.MaxDefaults>>10)
	}
	return nil
}

func (f Filter) resource(rec *record.Record, untrusted *record.Resource) record.Resource {
	r := record.Resource{
		Seed: untrusted.Seed, Adopted: untrusted.Adopted, Role: untrusted.Role, State: untrusted.State, Failure: untrusted.Failure,
		LateUntil:  f.clampToLateLimit(untrusted.LateUntil),
		DeleteSent: untrusted.DeleteSent || untrusted.Role == record.Orphan || untrusted.State == record.Deleted || untrusted.State == record.DeleteUnconfirmed,
	}
	if r.State == record.Deleted {
		// The engine may give up on a Deleted id whose deletes fail, so only the broker can establish that state.
		r.State = record.DeleteUnconfirmed
	}
	if f.Kind == record.Binding {
		// This only adds a second call, after one under the instance's real plan. PlanFallback would skip that first call.
		r.BoundPlanID = untrusted.BoundPlanID
	}
	if untrusted.Role != record.Orphan {
		sent := untrusted.Sent
		r.Sent = record.Request{Parameters: sent.Parameters, Context: sent.Context, Maintenance: sent.Maintenance, Rotate: sent.Rotate, InstanceUpdates: sent.InstanceUpdates}
		if slices.Contains(rec.LiveIDs(), sent.Predecessor) {
			r.Sent.Predecessor = sent.Predecessor
		}
	}
	switch untrusted.Role {
	case record.Candidate:
		r.Stage, r.MayPreexist, r.ReportedSuccess = untrusted.Stage, untrusted.MayPreexist, untrusted.ReportedSuccess
		if s := untrusted.Sending; s != nil && s.Action == record.Create {
			r.Sending = &record.Sending{Action: s.Action, At: f.clampToNow(s.At)}
		}
		if op := untrusted.Operation; op != nil && op.Action == record.Create {
			r.Operation = &record.Operation{Action: op.Action, Token: op.Token, Started: f.clampToNow(op.Started)}
		}
	case record.Current:
		r.State, r.Created = record.Exists, f.clampToNow(untrusted.Created)
		// An id that was generated for an object with another uid was restored or adopted, and must be verified.
		if untrusted.Health != "" || untrusted.Seed.UID != rec.Holder.UID {
			r.Health = record.Unverified
		}
		if f.Kind == record.Instance {
			f.filterUpdates(&r, rec, untrusted)
		}
	case record.Retired:
		r.Created, r.Replaced = f.clampToNow(untrusted.Created), f.clampToNow(untrusted.Replaced)
	case record.Orphan:
		r.PlanID = untrusted.PlanID
	}
	return r
}

// filterUpdates replaces an update in flight with a resync. That is built from the spec, so it passes the same checks
// as any other update.
func (f Filter) filterUpdates(r *record.Resource, rec *record.Record, untrusted *record.Resource) {
	r.NeedsResync, r.OtherPlan, r.FailedUpdate = untrusted.NeedsResync || untrusted.Change != nil, rec.OtherPlanOf(untrusted), untrusted.FailedUpdate
	if late := untrusted.LateUpdate; !late.Until.IsZero() {
		r.LateUpdate = record.LateUpdate{Until: f.clampToLateLimit(late.Until), Digest: late.Digest}
	}
	if s := untrusted.Sending; s != nil && s.Action == record.Update {
		r.LateUpdate = record.LateUpdate{Until: lifecycle.LateUntil(f.clampToNow(s.At), f.Timeout)}
	}
}

// clampToNow limits a time that must be in the past.
func (f Filter) clampToNow(t time.Time) time.Time { return noLaterThan(t, f.Now) }

// clampToLateLimit limits a time to the latest at which a request that was sent now could reach the broker.
func (f Filter) clampToLateLimit(t time.Time) time.Time {
	return noLaterThan(t, lifecycle.LateUntil(f.Now, f.Timeout))
}

// noLaterThan returns t, or limit if t is later. It also replaces a time before 1970, which might fail to encode.
func noLaterThan(t, limit time.Time) time.Time {
	if t.After(limit) || !t.IsZero() && t.Unix() < 0 {
		return record.StoredTime(limit)
	}
	return t
}
