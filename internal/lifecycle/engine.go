package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// engine is the state of one run.
type engine struct {
	in     Input
	record record.Record
	memory *Memory
	now    time.Time
	result Result
	// catalogIDsChanged is set when the record switches to new service and plan ids. The run then makes no more
	// calls, because its Input was computed for the old ids.
	catalogIDsChanged bool
	// unblockingPoll is a poll to send if no other call is due. Some brokers complete an operation only when it is
	// polled, and reject other requests as concurrent until then. If their 202 was lost, the record has no operation,
	// so nothing else would poll them.
	unblockingPoll *Call
}

// nextCall returns the next call to make. If none is due, it returns nil, and e.result is the result of the run.
func (e *engine) nextCall() *Call {
	if e.in.Delete {
		return e.deleteAll()
	}
	// Delete old resources first, so that a create that has to wait cannot delay the revocation of credentials.
	for i := range e.record.Resources {
		if r := &e.record.Resources[i]; r.Role == record.Orphan || r.Role == record.Retired && e.overlapEnded(r) {
			if call := e.cleanUp(r); call != nil {
				return call
			}
		}
	}
	cleanup := e.result.Problem
	e.result.Problem = nil
	call := e.converge()
	e.result.InEffect = call == nil && e.result.Problem == nil
	// On a tie, Worst returns its first argument. With no current resource, prefer the cleanup's problem, which
	// is usually what blocks the create.
	if e.record.Find(record.Current) == nil {
		e.result.Problem = condition.Worst(cleanup, e.result.Problem)
	} else {
		e.result.Problem = condition.Worst(e.result.Problem, cleanup)
	}
	return call
}

// converge returns the next call that is needed for the object to have a current resource that matches the spec.
func (e *engine) converge() *Call {
	if r := e.record.Find(record.Candidate); r != nil && r.Live() {
		return e.continueCreate(r)
	}
	current := e.record.Find(record.Current)
	switch {
	case current == nil:
		return e.startCreate("")
	case e.in.Kind == record.Binding:
		return e.maintainBinding(current)
	default:
		return e.maintainInstance(current)
	}
}

// resourceByID returns the resource with the id, or nil if the record has none.
func (e *engine) resourceByID(id string) *record.Resource {
	for i := range e.record.Resources {
		if r := &e.record.Resources[i]; e.record.ID(r) == id {
			return r
		}
	}
	return nil
}

// dropResource removes r from the record. This invalidates every pointer to a resource of the record.
func (e *engine) dropResource(r *record.Resource) {
	seed, adopted := r.Seed, r.Adopted
	delete(e.memory.nextPoll, e.record.ID(r))
	e.record.Resources = slices.DeleteFunc(e.record.Resources, func(other record.Resource) bool {
		return other.Seed == seed && other.Adopted == adopted
	})
}

// newCall returns a call about r. It names the record's plan, unless r is an orphan of an earlier plan, or is being
// unbound under its bound plan.
func (e *engine) newCall(action record.Action, r *record.Resource) *Call {
	call := &Call{Action: action, ID: e.record.ID(r), ServiceID: e.record.Service.ID, Plan: e.record.Plan}
	if r.PlanFallback != "" {
		return underBoundPlan(call, r)
	}
	if r.PlanID != "" && r.PlanID != call.Plan.ID {
		call.Plan.ID, call.Plan.Name = r.PlanID, ""
	}
	return call
}

// lastSent returns the plan and the request that r was created with, or was last updated to.
func (e *engine) lastSent(r *record.Resource) record.Change {
	return record.Change{Plan: e.record.Plan, Request: r.Sent}
}

// report makes p the problem of the run, unless the run already has a problem that is at least as severe. p may be nil.
func (e *engine) report(p *condition.Problem) {
	e.result.Problem = condition.Worst(e.result.Problem, p)
}

func (e *engine) event(reason condition.Reason, format string, args ...any) {
	e.result.Events = append(e.result.Events, Event{reason, fmt.Sprintf(format, args...)})
}

// requeueAt asks for another run no later than t.
func (e *engine) requeueAt(t time.Time) {
	if e.result.RequeueAt.IsZero() || t.Before(e.result.RequeueAt) {
		e.result.RequeueAt = t
	}
}

// dueOrRequeue reports whether the time t has come. If it has not, it asks for another run at t.
func (e *engine) dueOrRequeue(t time.Time) bool {
	if t = record.StoredTime(t); !t.After(e.now) {
		return true
	}
	e.requeueAt(t)
	return false
}
