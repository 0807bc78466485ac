package binding

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/workload"
	"github.com/chandler-catalog/chandler/osb"
)

// schedule returns spec.rotation with its defaults.
func (w *work) schedule() lifecycle.Rotation {
	rotation := lifecycle.Rotation{Overlap: workload.Overlap(w.binding)}
	if r := w.binding.Spec.Rotation; r != nil {
		rotation.Every = reconciler.DurationOr(r.Every, 0)
	}
	return rotation
}

// awaitsDelivery reports whether there are old credentials whose overlap has not started, because
// applications do not have the new ones yet.
func (w *work) awaitsDelivery() bool {
	return slices.ContainsFunc(w.req.Record.Resources, func(r record.Resource) bool {
		return r.Role == record.Retired && r.Replaced.IsZero() && !r.DeleteSent
	})
}

// rotation returns the schedule, and whether applications have the current credentials. It need not wait for
// that, since each change to the Secret or a workload brings another reconcile, and so does the timer in w.drain.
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
	restart, err := w.workloadsToRestart(ctx)
	if err != nil {
		return paused, nil //nolint:nilerr // deliver gets the same error, and reports it without blocking the engine.
	}
	c := w.children(reply, restart...)
	if err := c.secret.Sense(ctx); err != nil || !c.secret.UpToDate() {
		return paused, withoutProblems(err)
	}
	for _, restart := range c.restarts {
		if err := restart.Sense(ctx); err != nil || restart.Pending() != "" {
			return paused, nil //nolint:nilerr // As above.
		}
	}
	if w.drain = findDrain(ctx, c.restarts); w.drain.why != "" {
		return paused, nil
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

	if !w.awaitsDelivery() {
		return
	}
	result.RequeueBy(w.drain.checkAt)
	if report.Problem != nil {
		return
	}
	pending := w.drain.why
	for _, restart := range c.restarts {
		pending = cmp.Or(pending, restart.Pending())
	}
	if pending != "" {
		report.Problem, report.InEffect = condition.Wait(condition.WaitingForRollout, "the old credentials stay, because %s", pending), false
	} else if delivered {
		// The next reconcile starts the overlap. Ask for it, since a Secret that needed no change causes no watch event.
		result.RequeueBy(time.Now().Add(time.Second))
	}
}

// setOldCredentials lists the replaced credentials that are not yet revoked.
func (w *work) setOldCredentials() {
	rec, status := &w.req.Record, &w.binding.Status
	known := status.OldCredentials
	status.OldCredentials = nil
	for i := range rec.Resources {
		r := &rec.Resources[i]
		if r.Role != record.Retired || r.State != record.Exists || r.Health == record.Missing {
			continue
		}
		old := v1.OldCredentials{ExternalID: rec.ID(r)}
		if !r.Replaced.IsZero() {
			old.RevokeAt = new(reconciler.Timestamp(r.Replaced.Add(w.schedule().Overlap)))
		}
		// The next rotation drops this reply, and then only the status has its expiry.
		if reply, _ := w.replies.get(old.ExternalID); !reply.Metadata.ExpiresAt.IsZero() {
			old.ExpiresAt = new(reconciler.Timestamp(reply.Metadata.ExpiresAt))
		} else if at := slices.IndexFunc(known, func(k v1.OldCredentials) bool { return k.ExternalID == old.ExternalID }); at >= 0 {
			old.ExpiresAt = known[at].ExpiresAt
		}
		status.OldCredentials = append(status.OldCredentials, old)
	}
}
