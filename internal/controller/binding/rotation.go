package binding

import (
	"context"
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// defaultOverlap is how long old credentials last once applications have the new ones.
const defaultOverlap = time.Hour

// schedule returns what the spec says of rotation.
func (w *work) schedule() lifecycle.Rotation {
	if r := w.binding.Spec.Rotation; r != nil {
		return lifecycle.Rotation{Every: reconciler.Duration(r.Every, 0), Overlap: reconciler.Duration(r.Overlap, defaultOverlap)}
	}
	return lifecycle.Rotation{Overlap: defaultOverlap}
}

// undelivered reports whether old credentials are waiting for their overlap to start.
func (w *work) undelivered() bool {
	return slices.ContainsFunc(w.Record.Resources, func(r record.Resource) bool {
		return r.Role == record.Retired && r.Replaced.IsZero() && !r.DeleteSent
	})
}

// rotation adds to the schedule whether applications have the current credentials. Each change
// to the Secret or a workload brings another reconcile, so this need only look.
func (w *work) rotation(ctx context.Context) (lifecycle.Rotation, error) {
	rotation, current := w.schedule(), w.Record.Find(record.Current)
	if current == nil || !w.undelivered() {
		return rotation, nil
	}
	// Each scheduled rotation would add credentials that cannot be revoked yet.
	waiting := lifecycle.Rotation{Overlap: rotation.Overlap}
	reply, ok := w.replies.get(w.Record.ID(current))
	if !ok {
		return waiting, nil
	}
	c := w.children(reply)
	if err := c.secret.Sense(ctx); err != nil || !c.secret.UpToDate() {
		return waiting, withoutProblems(err)
	}
	for _, restart := range c.restarts {
		if err := restart.Sense(ctx); err != nil || restart.Pending() != "" {
			// Delivery meets the same error, and reports it without holding up the engine.
			return waiting, nil //nolint:nilerr // See above.
		}
	}
	rotation.Delivered = w.Record.ID(current)
	return rotation, nil
}

// describeRotation fills in the times of the status, and reports a rollout that is waited for
// and credentials that have expired.
func (w *work) describeRotation(result *reconciler.Result, c children, reply osb.Binding, delivered bool) {
	status, expires := &w.binding.Status, reply.Metadata.ExpiresAt
	status.ExpiresAt, status.NextRotation = nil, nil
	if next := lifecycle.NextRotation(&w.Record, reply.Metadata, w.schedule().Every, w.Speedup); !next.IsZero() {
		status.NextRotation = new(reconciler.Timestamp(next))
	}
	if !expires.IsZero() {
		status.ExpiresAt = new(reconciler.Timestamp(expires))
	}
	if expires.After(time.Now()) {
		result.RequeueBy(expires)
	} else if !expires.IsZero() {
		result.Ready, result.Reason, result.Message = false, condition.Expired, "the credentials expired at "+condition.Time(expires)
	}

	if !w.undelivered() || result.Problem != nil {
		return
	}
	for _, restart := range c.restarts {
		if pending := restart.Pending(); pending != "" {
			result.Problem, result.InEffect = condition.Wait(condition.WaitingForRollout, "the old credentials stay, because %s", pending), false
			return
		}
	}
	// The next reconcile starts the overlap, and a Secret that needed no change would bring none.
	if delivered {
		result.RequeueBy(time.Now().Add(time.Second))
	}
}
