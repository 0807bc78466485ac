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

// defaultOverlap is how long old credentials stay valid once applications have the new ones.
const defaultOverlap = time.Hour

// schedule returns spec.rotation with its defaults.
func (w *work) schedule() lifecycle.Rotation {
	if r := w.binding.Spec.Rotation; r != nil {
		return lifecycle.Rotation{Every: reconciler.DurationOr(r.Every, 0), Overlap: reconciler.DurationOr(r.Overlap, defaultOverlap)}
	}
	return lifecycle.Rotation{Overlap: defaultOverlap}
}

// awaitsDelivery reports whether there are old credentials whose overlap has not started, because
// applications do not have the new ones yet.
func (w *work) awaitsDelivery() bool {
	return slices.ContainsFunc(w.req.Record.Resources, func(r record.Resource) bool {
		return r.Role == record.Retired && r.Replaced.IsZero() && !r.DeleteSent
	})
}

// rotation returns the schedule, and whether applications have the current credentials. It need not wait for
// that, since each change to the Secret or a workload brings another reconcile.
func (w *work) rotation(ctx context.Context) (lifecycle.Rotation, error) {
	rotation, current := w.schedule(), w.req.Record.Find(record.Current)
	if current == nil || !w.awaitsDelivery() {
		return rotation, nil
	}
	// Pause scheduled rotations until then, since each would add credentials that cannot be revoked yet.
	paused := lifecycle.Rotation{Overlap: rotation.Overlap}
	reply, ok := w.replies.get(w.req.Record.ID(current))
	if !ok {
		return paused, nil
	}
	c := w.children(reply)
	if err := c.secret.Sense(ctx); err != nil || !c.secret.UpToDate() {
		return paused, withoutProblems(err)
	}
	for _, restart := range c.restarts {
		if err := restart.Sense(ctx); err != nil || restart.Pending() != "" {
			return paused, nil //nolint:nilerr // deliver gets the same error, and reports it without blocking the engine.
		}
	}
	rotation.Delivered = w.req.Record.ID(current)
	return rotation, nil
}

// setRotationStatus fills in the status times, and reports expired credentials or a rollout that is being waited for.
func (w *work) setRotationStatus(result *reconciler.Result, c children, reply osb.Binding, delivered bool) {
	status, report, expires := &w.binding.Status, &result.Report, reply.Metadata.ExpiresAt
	status.ExpiresAt, status.NextRotation = nil, nil
	if next := lifecycle.NextRotation(&w.req.Record, reply.Metadata, w.schedule().Every, w.cluster.Speedup); !next.IsZero() {
		status.NextRotation = new(reconciler.Timestamp(next))
	}
	if !expires.IsZero() {
		status.ExpiresAt = new(reconciler.Timestamp(expires))
	}
	if expires.After(time.Now()) {
		result.RequeueBy(expires)
	} else if !expires.IsZero() {
		report.Ready, report.Reason, report.Message = false, condition.Expired, "the credentials expired at "+condition.Time(expires)
	}

	if !w.awaitsDelivery() || report.Problem != nil {
		return
	}
	for _, restart := range c.restarts {
		if pending := restart.Pending(); pending != "" {
			report.Problem, report.InEffect = condition.Wait(condition.WaitingForRollout, "the old credentials stay, because %s", pending), false
			return
		}
	}
	// The next reconcile starts the overlap. Ask for it, since a Secret that needed no change causes no watch event.
	if delivered {
		result.RequeueBy(time.Now().Add(time.Second))
	}
}
