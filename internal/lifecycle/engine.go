package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// engine is the state of one run.
type engine struct {
	Input
	record record.Record
	memory *Memory
	now    time.Time
	result Result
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
		e.record.Retry, e.record.Attempts = e.Retry, record.Attempts{}
		e.memory.check.trigger, e.memory.polls = "", nil
	}
	if e.Want != nil && e.record.Attempts.Of != e.Want.Digest() {
		e.record.Attempts = record.Attempts{}
	}
	for i := range e.record.Resources {
		r := &e.record.Resources[i]
		if r.Sending != nil {
			e.replyLost(r)
		}
		if r.Backoff != nil && r.Backoff.Trigger != e.Trigger {
			r.Backoff = nil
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
	if r := e.record.Find(record.Candidate); r != nil && !r.DeleteSent && r.Live() {
		if _, ok := e.Stored[e.record.ID(r)]; ok {
			e.promote(r)
		}
	}
}

// replyLost settles a request whose sender died, or could not save the outcome.
func (e *engine) replyLost(r *record.Resource) {
	sending := *r.Sending
	r.Sending = nil
	switch sending.Action {
	case record.Create:
		e.mayArriveLate(r, sending.At)
		if e.Kind == record.Binding {
			e.recoverCredentials(r)
		} else if !e.canRepeat(r) {
			r.Stage = record.StagePoll
		}
	case record.Update:
		e.updateUnanswered(r, sending.At)
		r.Change = nil
	default:
		// A delete is sent again: a poll without its operation might describe an older one.
	}
}

// retry does what a person asks for with `chandler retry`.
func (e *engine) retry(r *record.Resource) {
	if r.Backoff != nil {
		r.Backoff.Next, r.Backoff.Failures = time.Time{}, 0
	}
	if op := r.Operation; op != nil {
		op.Uncancellable, op.Progress.NotBefore = false, time.Time{}
		e.schedulePoll(r, e.now)
	}
	r.FailedUpdate = ""
	switch {
	case r.Role == record.Current && e.Kind == record.Instance && (len(r.Drift) > 0 || r.Health == record.Unusable):
		r.NeedsResync = true
	case r.State == record.Taken, r.Stage == record.StageFailed && e.mayMitigate(r):
		r.Stage = record.StageReplaceAllowed
	case r.Stage == record.StageFailed, r.Stage == record.StageReplaceAllowed && !e.mayMitigate(r), r.Stage == record.StageTimedOut:
		r.Stage, r.Operation = record.StagePoll, nil
	}
}

// decide returns the next call, or nil with the verdict filled in.
func (e *engine) decide() *Call {
	if e.Delete {
		return e.deleteAll()
	}
	// Cleaning up goes first, so that a create that is held back cannot delay a revocation.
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
	if e.record.Find(record.Current) == nil {
		e.result.Problem = condition.Worst(cleanup, e.result.Problem)
	} else {
		e.result.Problem = condition.Worst(e.result.Problem, cleanup)
	}
	return call
}

// converge works towards one current resource that is as wanted.
func (e *engine) converge() *Call {
	if r := e.record.Find(record.Candidate); r != nil && r.Live() {
		return e.finishCreate(r)
	}
	current := e.record.Find(record.Current)
	switch {
	case current == nil:
		return e.startCreate("")
	case e.Kind == record.Binding:
		return e.maintainBinding(current)
	default:
		return e.maintainInstance(current)
	}
}

// intend records a call before it is made.
func (e *engine) intend(call Call) {
	r := e.byID(call.ID)
	switch call.Action {
	case record.Create:
		r = e.intendCreate(r, call)
	case record.Update:
		r.Change = &record.Change{Plan: call.Plan, RequestedPlan: e.Want.RequestedPlan, Request: call.Request}
	default:
		if call.Mitigation && r.Role == record.Candidate {
			e.condemn(r)
		}
		r.DeleteSent = true
	}
	r.Sending = &record.Sending{Action: call.Action, At: e.now}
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
	if out.Err == nil && call.Action != record.Poll && call.Action != record.Fetch {
		e.record.Warnings = out.Result.Warnings
	}
	if out.Err != nil && e.relink(r, call, out.Err) {
		return
	}
	switch {
	case call.Action == record.Create:
		e.created(r, call, out, sent)
	case call.Action == record.Update:
		e.updated(r, out, sent)
	case call.Action == record.Delete:
		e.deleted(r, out, sent)
	case call.Action == record.Poll && r.Operation != nil:
		e.polled(r, out)
	case r.Role == record.Current:
		e.checked(r, out)
	case e.Kind == record.Binding:
		e.fetchedCredentials(r, out)
	default:
		e.probed(r, call, out)
	}
}

// relink follows a broker that gave its catalog new ids and now refuses the old ones.
func (e *engine) relink(r *record.Resource, call Call, err *osb.Error) bool {
	next := e.Capabilities.Successor
	if next == nil || next.Plan.ID == e.record.Plan.ID && next.Service.ID == e.record.Service.ID ||
		err.Kind != osb.Refused && err.Kind != osb.NotFound {
		return false
	}
	for i := range e.record.Resources {
		e.record.Resources[i].PlanID = ""
	}
	e.record.Service, e.record.Plan, e.relinked = next.Service, next.Plan, true
	switch {
	case call.Action == record.Create && !call.Repeat:
		r.State = record.Absent
	case call.Action == record.Update:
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
	if r != nil && r.Role == record.Current && call.Action == record.Fetch && !e.credentialsLost(r) {
		e.result.InEffect = e.result.Problem == nil
		return
	}
	e.result.InEffect = !e.Delete && r != nil && (r.Role == record.Retired || r.Role == record.Orphan)
	switch {
	case r != nil && r.Operation != nil && call.Action == record.Poll && (why == nil || why.Reason == condition.Queued):
		why = e.progress(r)
	case why == nil:
		why = call.InProgress
	}
	e.result.Problem = condition.Worst(why, e.result.Problem)
}

func (e *engine) byID(id string) *record.Resource {
	for i := range e.record.Resources {
		if r := &e.record.Resources[i]; e.record.ID(r) == id {
			return r
		}
	}
	return nil
}

// forget drops a resource. Pointers into the record are invalid afterwards.
func (e *engine) forget(r *record.Resource) {
	seed, adopted := r.Seed, r.Adopted
	delete(e.memory.polls, e.record.ID(r))
	e.record.Resources = slices.DeleteFunc(e.record.Resources, func(other record.Resource) bool {
		return other.Seed == seed && other.Adopted == adopted
	})
}

func (e *engine) call(action record.Action, r *record.Resource) *Call {
	call := &Call{Action: action, ID: e.record.ID(r), ServiceID: e.record.Service.ID, Plan: e.record.Plan}
	if r.PlanID != "" && r.PlanID != call.Plan.ID {
		call.Plan.ID, call.Plan.Name = r.PlanID, ""
	}
	return call
}

func (e *engine) report(p *condition.Problem) {
	e.result.Problem = condition.Worst(e.result.Problem, p)
}

func (e *engine) event(reason condition.Reason, format string, args ...any) {
	e.result.Events = append(e.result.Events, Event{reason, fmt.Sprintf(format, args...)})
}

func (e *engine) wakeAt(t time.Time) {
	if e.result.RequeueAt.IsZero() || t.Before(e.result.RequeueAt) {
		e.result.RequeueAt = t
	}
}

// due reports whether t has come, and if not, arranges to wake then.
func (e *engine) due(t time.Time) bool {
	if t = record.StoredTime(t); !t.After(e.now) {
		return true
	}
	e.wakeAt(t)
	return false
}

// Command returns the command line that applies a verb to an object.
func Command(verb string, kind record.Kind, h record.Holder) string {
	return fmt.Sprintf("chandler %s %s %s -n %s", verb, kind, h.Name, h.Namespace)
}

func (e *engine) command(verb string) string { return Command(verb, e.Kind, e.record.Holder) }

// doing names the work that an action on r stands for. r is nil before the first create.
func (e *engine) doing(r *record.Resource, action record.Action) (condition.Reason, string) {
	if r != nil && r.Operation != nil && action == record.Poll {
		action = r.Operation.Action
	}
	switch {
	case action == record.Delete && !e.Delete && r != nil && r.Role != record.Retired:
		return condition.Mitigating, "deleting " + e.record.ID(r) + ", which a failed create may have left behind"
	case action == record.Delete && e.Kind == record.Binding:
		return condition.Unbinding, "unbinding"
	case action == record.Delete:
		return condition.Deprovisioning, "deprovisioning"
	case action == record.Update:
		return condition.Updating, "updating"
	case e.Kind == record.Instance:
		return condition.Provisioning, "provisioning"
	case e.record.Find(record.Current) != nil:
		return condition.Rotating, "rotating"
	default:
		return condition.Binding, "binding"
	}
}
