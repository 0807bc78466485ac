package lifecycle

import (
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// deleteAll returns the next call for an object that is being deleted. It sets Result.Gone once no resource is left
// to delete.
func (e *engine) deleteAll() *Call {
	e.record.Resources = slices.DeleteFunc(e.record.Resources, func(r record.Resource) bool { return !r.Live() })
	for i := range e.record.Resources {
		if call := e.continueDelete(&e.record.Resources[i]); call != nil {
			return call
		}
	}
	e.result.Gone = !slices.ContainsFunc(e.record.Resources, func(r record.Resource) bool { return !r.GivenUp })
	return nil
}

// continueDelete returns the next call that is needed to delete r: a delete, or a poll of an operation that must end
// first. If r was deleted while a late create could still arrive, it waits until that is no longer possible, and then
// returns a second delete.
func (e *engine) continueDelete(r *record.Resource) *Call {
	if r.GivenUp {
		return nil
	}
	if op := r.Operation; op != nil && (op.Action == record.Delete || op.Uncancellable) {
		return e.pollIfDue(r)
	}
	if (r.State == record.Deleted || r.State == record.DeleteUnconfirmed) && !e.dueOrRequeue(r.LateUntil) {
		if e.in.Delete {
			e.report(condition.Wait(condition.Settling,
				"%s is deleted, but a request that was never answered could still arrive; checking once more at %s",
				e.record.ID(r), condition.Time(r.LateUntil)))
		}
		return nil
	}
	if e.inBackoff(r) {
		return nil
	}
	call := e.newCall(record.Delete, r)
	call.Mitigation = !e.in.Delete && r.Role == record.Orphan
	return call
}

// handleDelete updates r with the reply to a delete that was sent at the given time.
func (e *engine) handleDelete(r *record.Resource, call Call, out Outcome, sent time.Time) {
	err := out.Err
	switch {
	case err == nil && out.Result.Outcome == osb.Accepted:
		r.Change = nil
		if r.State == record.Deleted || r.State == record.DeleteUnconfirmed {
			// The broker has something to delete again, so the late create did arrive.
			r.State = record.MayExist
		}
		e.startOperation(r, record.Delete, out.Result, sent)
	case err == nil:
		e.confirmGone(r, record.Deleted, sent)
	case r.Operation != nil && r.Role != record.Orphan && (err.Kind == osb.Refused || err.Code == osb.CodeConcurrencyError):
		// The broker will not delete during an operation. The delete is sent again when that has ended.
		r.Operation.Uncancellable = true
	case call.UnderBoundPlan:
		e.handleBoundPlanError(r, err, sent)
	case boundPlanUntried(r, call, err):
		e.fallBackToBoundPlan(r, err)
	case ruleFor(err).delete == gone:
		e.confirmGone(r, record.DeleteUnconfirmed, sent)
	default:
		e.backOffAfterDeleteError(r, err)
	}
}

func (e *engine) backOffAfterDeleteError(r *record.Resource, err *osb.Error) {
	e.recordDamage(r, err.Damage)
	e.backOffAfterError(r, record.Delete, err)
	if brokerFailedDelete(err) {
		e.countDeleteRefusal(r)
	}
}

// confirmGone handles the broker's confirmation of a delete that was sent at the given time. It drops r from the
// record, unless a late request could have arrived after the delete. In that case r stays, in the given state, and is
// deleted again after r.LateUntil.
func (e *engine) confirmGone(r *record.Resource, state record.State, sent time.Time) {
	if r.Role == record.Retired && r.State == record.Exists && !e.in.Delete {
		e.event(condition.Revoked, "the old credentials of binding %s are revoked", e.record.ID(r))
	}
	if !sent.Before(r.LateUntil) {
		e.dropResource(r)
		return
	}
	r.State, r.Operation, r.Change, r.Backoff, r.PlanFallback = state, nil, nil, nil, ""
}

// recordDamage marks the current instance as unusable, if the broker's error says that it is.
func (e *engine) recordDamage(r *record.Resource, damage osb.Damage) {
	if damage.InstanceUnusable && e.in.Kind == record.Instance && r.Role == record.Current {
		r.Health = record.Unusable
	}
}

// refusalsToGiveUp is how many deletes must fail before countDeleteRefusal may give up.
const refusalsToGiveUp = 3

// brokerFailedDelete reports whether the broker itself answered a delete with an error, including a 500, as opposed
// to being unavailable.
func brokerFailedDelete(err *osb.Error) bool {
	return ruleFor(err).delete == noEffect && !notProcessed(err) && !maybeFromProxy(err) && !unavailable(err)
}

// countDeleteRefusal counts a delete that the broker answered with an error, or whose operation failed or timed out.
// After refusalsToGiveUp of them, it stops deleting r in two cases, because some brokers always return an error for an
// id that they do not have:
//
//   - r's create failed, and r would otherwise block the object's deletion forever.
//   - The broker has already confirmed one delete of r. This second one was only a precaution against a late create.
//
// r may still exist at the broker, so it is marked GivenUp instead of being dropped. The reconciler then records its
// id in a receipt or an event.
func (e *engine) countDeleteRefusal(r *record.Resource) {
	r.Backoff.Refusals++
	mayGiveUp := e.in.Delete && r.CreateFailed() || r.State == record.Deleted
	if mayGiveUp && r.Backoff.Refusals >= refusalsToGiveUp {
		r.GivenUp = true
	}
}
