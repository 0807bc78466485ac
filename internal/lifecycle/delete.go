package lifecycle

import (
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// deleteAll deletes whatever may exist, because the user asked.
func (e *engine) deleteAll() *Call {
	e.record.Resources = slices.DeleteFunc(e.record.Resources, func(r record.Resource) bool { return !r.Live() })
	for i := range e.record.Resources {
		if call := e.remove(&e.record.Resources[i]); call != nil {
			return call
		}
	}
	e.result.Gone = !slices.ContainsFunc(e.record.Resources, func(r record.Resource) bool { return !r.GivenUp })
	return nil
}

// remove returns the next call that deleting r needs.
func (e *engine) remove(r *record.Resource) *Call {
	if r.GivenUp {
		return nil
	}
	if op := r.Operation; op != nil && (op.Action == record.Delete || op.Uncancellable) {
		return e.poll(r)
	}
	if (r.State == record.Deleted || r.State == record.Unseen) && !e.due(r.LateUntil) {
		if e.Delete {
			e.report(condition.Wait(condition.Settling,
				"%s is deleted, but a request that was never answered could still arrive; checking once more at %s",
				e.record.ID(r), condition.Time(r.LateUntil)))
		}
		return nil
	}
	if e.waiting(r) {
		return nil
	}
	call := e.call(record.Delete, r)
	call.Mitigation = !e.Delete && r.Role == record.Orphan
	return call
}

// deleted records what a delete drew.
func (e *engine) deleted(r *record.Resource, out Outcome, sent time.Time) {
	err := out.Err
	switch {
	case err == nil && out.Result.Outcome == osb.Accepted:
		if r.Change = nil; r.State == record.Deleted || r.State == record.Unseen {
			// The late create did arrive.
			r.State = record.MayExist
		}
		e.accept(r, record.Delete, out.Result, sent)
	case err == nil:
		e.confirmGone(r, record.Deleted, sent)
	case ruleFor(err).delete == gone:
		e.confirmGone(r, record.Unseen, sent)
	case r.Operation != nil && r.Role != record.Orphan && (err.Kind == osb.Refused || err.Code == osb.CodeConcurrencyError):
		r.Operation.Uncancellable = true
	default:
		e.noteDamage(r, err.Damage)
		e.failed(r, record.Delete, err)
		if refusesDelete(err) {
			e.noteRefusal(r)
		}
	}
}

// confirmGone forgets r, unless the delete may have overtaken a create.
func (e *engine) confirmGone(r *record.Resource, state record.State, sent time.Time) {
	if !sent.Before(r.LateUntil) {
		e.forget(r)
		return
	}
	r.State, r.Operation, r.Change, r.Backoff = state, nil, nil, nil
}

func (e *engine) noteDamage(r *record.Resource, damage osb.Damage) {
	if damage.InstanceUnusable && e.Kind == record.Instance && r.Role == record.Current {
		r.Health = record.Unusable
	}
}
