package trust

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/limits"
)

// These keep a record far from what would make it unreadable once Chandler has added to it.
const (
	maxCount = 1 << 30
	// maxEssentials bounds [lifecycle.Record.EncodeEssentials].
	maxEssentials = limits.Large / 2
)

// A Filter is the list of what a record may say when only an annotation tells of it.
type Filter struct {
	Kind lifecycle.Kind
	Now  time.Time
	// Timeout is the broker's limit on one request.
	Timeout time.Duration
}

// Apply returns the allowed parts of a record, or an error for one that Chandler cannot have written.
// It builds the result field by field, so a field that is added to the format is untrusted until it
// is named here. Nothing in the result can put off a deletion, or stand for a call that was checked.
func (f Filter) Apply(claimed lifecycle.Record) (lifecycle.Record, error) {
	if err := f.checkShape(claimed); err != nil {
		return lifecycle.Record{}, err
	}
	record := lifecycle.Record{
		Version: claimed.Version, Holder: claimed.Holder, Claim: claimed.Claim,
		Broker: claimed.Broker, Service: claimed.Service, Plan: claimed.Plan,
		Minted: claimed.Minted, Retry: claimed.Retry,
		Attempts: lifecycle.Attempts{Count: claimed.Attempts.Count, Of: claimed.Attempts.Of, Cause: claimed.Attempts.Cause},
	}
	if f.Kind == lifecycle.Binding {
		record.Instance, record.Held, record.Stale = claimed.Instance, claimed.Held, claimed.Stale
	} else {
		record.Asked, record.Defaults, record.Updates, record.Metadata = claimed.Asked, claimed.Defaults, claimed.Updates, claimed.Metadata
		if u, err := url.Parse(claimed.Dashboard); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
			record.Dashboard = claimed.Dashboard
		}
	}
	for i := range claimed.Resources {
		// An id that the broker does not have is of no use, and a create would bring it into use.
		if r := &claimed.Resources[i]; r.Live() {
			record.Resources = append(record.Resources, f.resource(&claimed, r))
		}
	}
	return record, nil
}

func (f Filter) checkShape(r lifecycle.Record) error {
	candidate := r.Find(lifecycle.Candidate)
	replacing := r.Find(lifecycle.Retired) != nil || r.Find(lifecycle.Current) != nil && candidate != nil
	switch {
	case f.Kind == lifecycle.Instance && replacing:
		return errors.New("it lists more than one service")
	case max(r.Minted, r.Updates, r.Stale, r.Attempts.Count) > maxCount:
		return errors.New("it holds an impossible count")
	case len(r.EncodeEssentials()) > maxEssentials:
		return errors.New("it is too long")
	case len(r.Defaults) > catalog.MaxDefaults:
		return fmt.Errorf("its default parameters take more than %d KiB", catalog.MaxDefaults>>10)
	}
	return nil
}

func (f Filter) resource(record *lifecycle.Record, claimed *lifecycle.Resource) lifecycle.Resource {
	r := lifecycle.Resource{
		Seed: claimed.Seed, Adopted: claimed.Adopted, Role: claimed.Role, State: claimed.State, Failure: claimed.Failure,
		LateUntil:  f.soon(claimed.LateUntil),
		DeleteSent: claimed.DeleteSent || claimed.Role == lifecycle.Orphan || claimed.State == lifecycle.Deleted || claimed.State == lifecycle.Unseen,
	}
	if r.State == lifecycle.Deleted {
		// Only the broker's own confirmation lets an id be forgotten while its deletes fail.
		r.State = lifecycle.Unseen
	}
	if claimed.Role != lifecycle.Orphan {
		sent := claimed.Sent
		r.Sent = lifecycle.Request{Parameters: sent.Parameters, Context: sent.Context, Maintenance: sent.Maintenance, Rotate: sent.Rotate, Basis: sent.Basis}
		if slices.Contains(record.LiveIDs(), sent.Predecessor) {
			r.Sent.Predecessor = sent.Predecessor
		}
	}
	switch claimed.Role {
	case lifecycle.Candidate:
		r.Stage, r.Predates, r.Vouched = claimed.Stage, claimed.Predates, claimed.Vouched
		if s := claimed.Sending; s != nil && s.Action == lifecycle.Create {
			r.Sending = &lifecycle.Sending{Action: s.Action, At: f.past(s.At)}
		}
		if op := claimed.Operation; op != nil && op.Action == lifecycle.Create {
			r.Operation = &lifecycle.Operation{Action: op.Action, Token: op.Token, Started: f.past(op.Started)}
		}
	case lifecycle.Current:
		r.State, r.Created = lifecycle.Exists, f.past(claimed.Created)
		// Only the object that minted an id can have seen it created.
		if claimed.Health != "" || claimed.Seed.UID != record.Holder.UID {
			r.Health = lifecycle.Unverified
		}
		if f.Kind == lifecycle.Instance {
			f.keepUpdates(&r, record, claimed)
		}
	case lifecycle.Retired:
		r.Created, r.Replaced = f.past(claimed.Created), f.past(claimed.Replaced)
	case lifecycle.Orphan:
		r.PlanID = claimed.PlanID
	}
	return r
}

// keepUpdates turns an update in flight into one in doubt. That is sent afresh, and so is checked afresh.
func (f Filter) keepUpdates(r *lifecycle.Resource, record *lifecycle.Record, claimed *lifecycle.Resource) {
	r.Doubt, r.OtherPlan, r.Barred = claimed.Doubt || claimed.Change != nil, record.OtherPlanOf(claimed), claimed.Barred
	if late := claimed.LateUpdate; !late.Until.IsZero() {
		r.LateUpdate = lifecycle.LateUpdate{Until: f.soon(late.Until), Of: late.Of}
	}
	if s := claimed.Sending; s != nil && s.Action == lifecycle.Update {
		r.LateUpdate = lifecycle.LateUpdate{Until: lifecycle.LateUntil(f.past(s.At), f.Timeout)}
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
