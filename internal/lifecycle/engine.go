package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/osb"
)

// engine is the state of one run.
type engine struct {
	Input
	record  Record
	memory  *Memory
	now     time.Time
	verdict Verdict
	// relinked ends the run, because Input was computed for the old ids.
	relinked bool
	// nudge is a poll to make for its own sake. After a lost 202 there is no operation to poll,
	// and some brokers finish one, and so stop being busy, only when they are polled.
	nudge *Call
}

// catchUp brings the record in line with what happened since it was saved.
func (e *engine) catchUp() {
	asked := e.Retry != "" && e.Retry != e.record.Retry
	if asked {
		e.record.Retry, e.record.Attempts = e.Retry, Attempts{}
		e.memory.check.trigger, e.memory.polls = "", nil
	}
	if e.Want != nil && e.record.Attempts.Of != e.Want.digest() {
		e.record.Attempts = Attempts{}
	}
	for i := range e.record.Resources {
		r := &e.record.Resources[i]
		if r.Sending != nil {
			e.replyLost(r)
		}
		if r.Pace != nil && r.Pace.Trigger != e.Trigger {
			r.Pace = nil
		}
		if asked {
			e.retry(r)
		}
		if e.Abandon != "" && r.Abandonable() && e.record.ID(r) == e.Abandon {
			r.GivenUp = true
		}
		// A fingerprint made with another key cannot be checked, and must not cause an update.
		if old := r.Sent.Parameters; e.Want != nil && old.Key != "" {
			if want := e.Want.Request.Parameters; want.Key != "" && want.Key != old.Key {
				r.Sent.Parameters = want
			}
		}
	}
	if r := e.record.Find(Candidate); r != nil && !r.DeleteSent && r.Live() {
		if _, ok := e.Stored[e.record.ID(r)]; ok {
			e.promote(r)
		}
	}
}

// replyLost settles a request whose sender died, or could not save the outcome.
func (e *engine) replyLost(r *Resource) {
	sending := *r.Sending
	r.Sending = nil
	switch sending.Action {
	case Create:
		e.mayArriveLate(r, sending.At)
		if e.Kind == Binding {
			e.recoverCredentials(r)
		} else if !e.canRepeat(r) {
			r.Stage = StagePoll
		}
	case Update:
		e.updateUnanswered(r, sending.At)
		r.Change = nil
	default:
		// A delete is sent again: a poll without its operation might describe an older one.
	}
}

// retry does what a person asks for with `chandler retry`.
func (e *engine) retry(r *Resource) {
	if r.Pace != nil {
		r.Pace.Next, r.Pace.Failures = time.Time{}, 0
	}
	if op := r.Operation; op != nil {
		op.Uncancellable, op.Progress.NotBefore = false, time.Time{}
		e.schedulePoll(r, e.now)
	}
	r.Barred = ""
	switch {
	case r.Role == Current && e.Kind == Instance && (len(r.Drift) > 0 || r.Health == Unusable):
		r.Doubt = true
	case r.State == Taken, r.Stage == StageFailed && e.mayMitigate(r):
		r.Stage = StagePermitted
	case r.Stage == StageFailed, r.Stage == StagePermitted && !e.mayMitigate(r), r.Stage == StageParked:
		r.Stage, r.Operation = StagePoll, nil
	}
}

// decide returns the next call, or nil with the verdict filled in.
func (e *engine) decide() *Call {
	if e.Delete {
		return e.deleteAll()
	}
	// Cleaning up goes first, so that a create that is held back cannot delay a revocation.
	for i := range e.record.Resources {
		if r := &e.record.Resources[i]; r.Role == Orphan || r.Role == Retired && e.overlapEnded(r) {
			if call := e.cleanUp(r); call != nil {
				return call
			}
		}
	}
	cleanup := e.verdict.Problem
	e.verdict.Problem = nil
	call := e.converge()
	e.verdict.InEffect = call == nil && e.verdict.Problem == nil
	if e.record.Find(Current) == nil {
		e.verdict.Problem = condition.Worst(cleanup, e.verdict.Problem)
	} else {
		e.verdict.Problem = condition.Worst(e.verdict.Problem, cleanup)
	}
	return call
}

// converge works towards one current resource that is as wanted.
func (e *engine) converge() *Call {
	if r := e.record.Find(Candidate); r != nil && r.Live() {
		return e.finishCreate(r)
	}
	current := e.record.Find(Current)
	switch {
	case current == nil:
		return e.startCreate("")
	case e.Kind == Binding:
		return e.maintainBinding(current)
	default:
		return e.maintainInstance(current)
	}
}

// intend records a call before it is made.
func (e *engine) intend(call Call) {
	r := e.byID(call.ID)
	switch call.Action {
	case Create:
		r = e.intendCreate(r, call)
	case Update:
		r.Change = &Change{Plan: call.Plan, Asked: e.Want.Asked, Request: call.Request}
	default:
		if call.Mitigation && r.Role == Candidate {
			e.condemn(r)
		}
		r.DeleteSent = true
	}
	r.Sending = &Sending{Action: call.Action, At: e.now}
}

// apply records what a call drew.
func (e *engine) apply(call Call, out Outcome) {
	if e.nudge != nil {
		// Its answer may be about any operation, so it proves nothing.
		e.nudge = nil
		return
	}
	r := e.byID(call.ID)
	sent := e.now
	if r.Sending != nil {
		sent, r.Sending = r.Sending.At, nil
	}
	if out.Stored != nil {
		e.Stored[call.ID] = *out.Stored
	}
	if out.Err == nil && call.Action != Poll && call.Action != Fetch {
		e.record.Warnings = out.Result.Warnings
	}
	if out.Err != nil && e.relink(r, call, out.Err) {
		return
	}
	switch {
	case call.Action == Create:
		e.created(r, call, out, sent)
	case call.Action == Update:
		e.updated(r, out, sent)
	case call.Action == Delete:
		e.deleted(r, out, sent)
	case call.Action == Poll && r.Operation != nil:
		e.polled(r, out)
	case r.Role == Current:
		e.checked(r, out)
	case e.Kind == Binding:
		e.fetchedCredentials(r, out)
	default:
		e.probed(r, call, out)
	}
}

// relink follows a broker that gave its catalog new ids and now refuses the old ones.
func (e *engine) relink(r *Resource, call Call, err *osb.Error) bool {
	next := e.Abilities.Successor
	if next == nil || next.Plan.ID == e.record.Plan.ID && next.Service.ID == e.record.Service.ID ||
		err.Kind != osb.Refused && err.Kind != osb.NotFound {
		return false
	}
	for i := range e.record.Resources {
		e.record.Resources[i].PlanID = ""
	}
	e.record.Service, e.record.Plan, e.relinked = next.Service, next.Plan, true
	switch {
	case call.Action == Create && !call.Repeat:
		r.State = Absent
	case call.Action == Update:
		r.Change = nil
	}
	e.event(condition.Relinked, "the broker gave %s/%s new ids and refuses the old ones; now using the new ones",
		next.Service.Name, next.Plan.Name)
	return true
}

// hold explains a call that is due and was not made.
func (e *engine) hold(call Call, why *condition.Problem) {
	if e.nudge != nil {
		return
	}
	r := e.byID(call.ID)
	if r != nil && r.Role == Current && call.Action == Fetch && !e.credentialsLost(r) {
		e.verdict.InEffect = e.verdict.Problem == nil
		return
	}
	e.verdict.InEffect = !e.Delete && r != nil && (r.Role == Retired || r.Role == Orphan)
	switch {
	case r != nil && r.Operation != nil && call.Action == Poll && (why == nil || why.Reason == condition.Queued):
		why = e.progress(r)
	case why == nil:
		why = call.Doing
	}
	e.verdict.Problem = condition.Worst(why, e.verdict.Problem)
}

func (e *engine) byID(id string) *Resource {
	for i := range e.record.Resources {
		if r := &e.record.Resources[i]; e.record.ID(r) == id {
			return r
		}
	}
	return nil
}

// forget drops a resource. Pointers into the record are invalid afterwards.
func (e *engine) forget(r *Resource) {
	seed, adopted := r.Seed, r.Adopted
	delete(e.memory.polls, e.record.ID(r))
	e.record.Resources = slices.DeleteFunc(e.record.Resources, func(other Resource) bool {
		return other.Seed == seed && other.Adopted == adopted
	})
}

func (e *engine) call(action Action, r *Resource) *Call {
	call := &Call{Action: action, ID: e.record.ID(r), ServiceID: e.record.Service.ID, Plan: e.record.Plan}
	if r.PlanID != "" && r.PlanID != call.Plan.ID {
		call.Plan.ID, call.Plan.Name = r.PlanID, ""
	}
	return call
}

func (e *engine) report(p *condition.Problem) {
	e.verdict.Problem = condition.Worst(e.verdict.Problem, p)
}

func (e *engine) event(reason condition.Reason, format string, args ...any) {
	e.verdict.Events = append(e.verdict.Events, Event{reason, fmt.Sprintf(format, args...)})
}

func (e *engine) wakeAt(t time.Time) {
	if e.verdict.Wake.IsZero() || t.Before(e.verdict.Wake) {
		e.verdict.Wake = t
	}
}

// due reports whether t has come, and if not, arranges to wake then.
func (e *engine) due(t time.Time) bool {
	if t = stamp(t); !t.After(e.now) {
		return true
	}
	e.wakeAt(t)
	return false
}

// Command returns the command line that applies a verb to an object.
func Command(verb string, kind Kind, h Holder) string {
	return fmt.Sprintf("chandler %s %s %s -n %s", verb, kind, h.Name, h.Namespace)
}

func (e *engine) command(verb string) string { return Command(verb, e.Kind, e.record.Holder) }

// doing names the work that an action on r stands for. r is nil before the first create.
func (e *engine) doing(r *Resource, action Action) (condition.Reason, string) {
	if r != nil && r.Operation != nil && action == Poll {
		action = r.Operation.Action
	}
	switch {
	case action == Delete && !e.Delete && r != nil && r.Role != Retired:
		return condition.Mitigating, "deleting " + e.record.ID(r) + ", which a failed create may have left behind"
	case action == Delete && e.Kind == Binding:
		return condition.Unbinding, "unbinding"
	case action == Delete:
		return condition.Deprovisioning, "deprovisioning"
	case action == Update:
		return condition.Updating, "updating"
	case e.Kind == Instance:
		return condition.Provisioning, "provisioning"
	case e.record.Find(Current) != nil:
		return condition.Rotating, "rotating"
	default:
		return condition.Binding, "binding"
	}
}
