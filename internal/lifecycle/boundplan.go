package lifecycle

import (
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// The standard has every call about a binding name its instance's current plan. Some brokers, however, find a binding
// only under the plan that it was made with, which is called its bound plan here. So after a change of plan, an unbind or
// a fetch that finds nothing is sent once more, under the bound plan.

// underBoundPlan makes a call name r's bound plan.
func underBoundPlan(call *Call, r *record.Resource) *Call {
	call.Plan, call.UnderBoundPlan = v1.CatalogEntry{ID: r.BoundPlanID}, true
	return call
}

// boundPlanUntried reports whether a call about r that has failed is worth sending again under the bound plan.
func boundPlanUntried(r *record.Resource, call Call, err *osb.Error) bool {
	return r.BoundPlanID != "" && r.BoundPlanID != call.Plan.ID && mayBeWrongPlan(err)
}

// mayBeWrongPlan reports whether a broker might give this error because it expects another plan id.
func mayBeWrongPlan(err *osb.Error) bool {
	return notFound(err) || err.Kind == osb.Refused && !maybeFromProxy(err)
}

// fallBackToBoundPlan handles an unbind that failed, or found nothing, under the current plan. The next one is sent at
// once, under the bound plan.
func (e *engine) fallBackToBoundPlan(r *record.Resource, err *osb.Error) {
	if err.Kind == osb.Gone {
		r.PlanFallback = record.FallbackAfterGone
		return
	}
	e.backOffAfterDeleteError(r, err)
	r.PlanFallback, r.Backoff.Next = record.FallbackAfterRefusal, e.now
}

// handleBoundPlanError handles the error of an unbind that was sent under the bound plan at the given time. The binding
// counts as gone only if the broker said so under the current plan, which is the one that the standard asks for.
func (e *engine) handleBoundPlanError(r *record.Resource, err *osb.Error, sent time.Time) {
	switch {
	case r.PlanFallback == record.FallbackAfterGone && mayBeWrongPlan(err):
		e.confirmGone(r, record.DeleteUnconfirmed, sent)
	case r.PlanFallback == record.FallbackAfterGone:
		e.backOffAfterDeleteError(r, err)
	default:
		// The refusal may have had nothing to do with the plan. Go on showing it, and start again from the current plan.
		if r.PlanFallback = ""; r.Backoff != nil {
			e.backOff(r, r.Backoff.Problem, true)
		}
	}
}
