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

// These keep a record far from what would make it unreadable once Chandler has added to it.
const (
	maxCount = 1 << 30
	// maxEssentials bounds [lifecycle.Record.EncodeEssentials].
	maxEssentials = memlimit.Large / 2
)

// A Filter is the list of what a record may say when only an annotation tells of it.
type Filter struct {
	Kind record.Kind
	Now  time.Time
	// Timeout is the broker's limit on one request.
	Timeout time.Duration
}

// Apply returns the allowed parts of a record, or an error for one that Chandler cannot have written.
// It builds the result field by field, so a field that is added to the format is untrusted until it
// is named here. Nothing in the result can put off a deletion, or stand for a call that was checked.
func (f Filter) Apply(claimed record.Record) (record.Record, error) {
	if err := f.checkShape(claimed); err != nil {
		return record.Record{}, err
	}
	rec := record.Record{
		Version: claimed.Version, Holder: claimed.Holder, Claim: claimed.Claim,
		Broker: claimed.Broker, Service: claimed.Service, Plan: claimed.Plan,
		IDCount: claimed.IDCount, Retry: claimed.Retry,
		Attempts: record.Attempts{Count: claimed.Attempts.Count, Of: claimed.Attempts.Of, Cause: claimed.Attempts.Cause},
	}
	if f.Kind == record.Binding {
		rec.Instance, rec.HeldID, rec.StaleRotations = claimed.Instance, claimed.HeldID, claimed.StaleRotations
	} else {
		rec.Requested, rec.Defaults, rec.Updates, rec.Metadata = claimed.Requested, claimed.Defaults, claimed.Updates, claimed.Metadata
		if u, err := url.Parse(claimed.Dashboard); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
			rec.Dashboard = claimed.Dashboard
		}
	}
	for i := range claimed.Resources {
		// An id that the broker does not have is of no use, and a create would bring it into use.
		if r := &claimed.Resources[i]; r.Live() {
			rec.Resources = append(rec.Resources, f.resource(&claimed, r))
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

func (f Filter) resource(rec *record.Record, claimed *record.Resource) record.Resource {
	r := record.Resource{
		Seed: claimed.Seed, Adopted: claimed.Adopted, Role: claimed.Role, State: claimed.State, Failure: claimed.Failure,
		LateUntil:  f.soon(claimed.LateUntil),
		DeleteSent: claimed.DeleteSent || claimed.Role == record.Orphan || claimed.State == record.Deleted || claimed.State == record.Unseen,
	}
	if r.State == record.Deleted {
		// Only the broker's own confirmation lets an id be forgotten while its deletes fail.
		r.State = record.Unseen
	}
	if claimed.Role != record.Orphan {
		sent := claimed.Sent
		r.Sent = record.Request{Parameters: sent.Parameters, Context: sent.Context, Maintenance: sent.Maintenance, Rotate: sent.Rotate, InstanceUpdates: sent.InstanceUpdates}
		if slices.Contains(rec.LiveIDs(), sent.Predecessor) {
			r.Sent.Predecessor = sent.Predecessor
		}
	}
	switch claimed.Role {
	case record.Candidate:
		r.Stage, r.MayPreexist, r.ReportedSuccess = claimed.Stage, claimed.MayPreexist, claimed.ReportedSuccess
		if s := claimed.Sending; s != nil && s.Action == record.Create {
			r.Sending = &record.Sending{Action: s.Action, At: f.past(s.At)}
		}
		if op := claimed.Operation; op != nil && op.Action == record.Create {
			r.Operation = &record.Operation{Action: op.Action, Token: op.Token, Started: f.past(op.Started)}
		}
	case record.Current:
		r.State, r.Created = record.Exists, f.past(claimed.Created)
		// Only the object that minted an id can have seen it created.
		if claimed.Health != "" || claimed.Seed.UID != rec.Holder.UID {
			r.Health = record.Unverified
		}
		if f.Kind == record.Instance {
			f.keepUpdates(&r, rec, claimed)
		}
	case record.Retired:
		r.Created, r.Replaced = f.past(claimed.Created), f.past(claimed.Replaced)
	case record.Orphan:
		r.PlanID = claimed.PlanID
	}
	return r
}

// keepUpdates turns an update in flight into one in doubt. That is sent afresh, and so is checked afresh.
func (f Filter) keepUpdates(r *record.Resource, rec *record.Record, claimed *record.Resource) {
	r.NeedsResync, r.OtherPlan, r.FailedUpdate = claimed.NeedsResync || claimed.Change != nil, rec.OtherPlanOf(claimed), claimed.FailedUpdate
	if late := claimed.LateUpdate; !late.Until.IsZero() {
		r.LateUpdate = record.LateUpdate{Until: f.soon(late.Until), Of: late.Of}
	}
	if s := claimed.Sending; s != nil && s.Action == record.Update {
		r.LateUpdate = record.LateUpdate{Until: lifecycle.LateUntil(f.past(s.At), f.Timeout)}
	}
}

// past allows a time that has come.
func (f Filter) past(t time.Time) time.Time { return noLaterThan(t, f.Now) }

// soon allows a time by which any request that has been sent will have arrived.
func (f Filter) soon(t time.Time) time.Time {
	return noLaterThan(t, lifecycle.LateUntil(f.Now, f.Timeout))
}

// noLaterThan also replaces a time so early that it might not encode again.
func noLaterThan(t, limit time.Time) time.Time {
	if t.After(limit) || !t.IsZero() && t.Unix() < 0 {
		return limit.UTC().Truncate(time.Millisecond)
	}
	return t
}
