package lifecycle

import (
	"errors"
	"maps"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// maxCalls ends a run early, so that one object cannot keep a worker.
const maxCalls = 8

// ErrNotSent is wrapped by a [World] that held a call back after its intent was saved.
var ErrNotSent = errors.New("the call was not sent")

// A IO does the I/O that a run needs.
type IO interface {
	Now() time.Time
	// Admit says why the call may not be made now, or returns nil. Whatever holds a call back
	// must run the object again when it lets go.
	Admit(record.Record, Call) (*condition.Problem, error)
	// Save stores the record, and fails if the object has changed since it was read.
	Save(record.Record) error
	// Send makes the call that was last admitted. It fails only if credentials could not be kept,
	// or if the controller itself held the call back or cut it short.
	Send(record.Record, Call) (Outcome, error)
}

// Run makes the calls that are due. It returns the record to be saved, also with an error.
func Run(world IO, rec record.Record, in Input, memory *Memory) (record.Record, Result, error) {
	e := &engine{Input: in, record: rec.Clone(), memory: memory, now: record.StoredTime(world.Now())}
	e.Stored = map[string]osb.BindingMetadata{}
	maps.Copy(e.Stored, in.Stored)
	e.catchUp()

	for calls := 0; ; calls++ {
		e.result = Result{Events: e.result.Events}
		call := e.decide()
		if call == nil && e.nudge == nil {
			return e.record, e.result, nil
		}
		if call != nil {
			e.nudge = nil
		} else if call = e.nudge; calls == maxCalls {
			return e.record, e.result, nil
		}
		reason, doing := e.doing(e.byID(call.ID), call.Action)
		call.InProgress = condition.Wait(reason, "%s", doing)
		if calls == maxCalls || e.relinked {
			e.wakeAt(e.now)
			e.hold(*call, nil)
			return e.record, e.result, nil
		}
		if problem, err := world.Admit(e.record, *call); problem != nil || err != nil {
			e.hold(*call, problem)
			return e.record, e.result, err
		}

		before := e.record.Clone()
		if call.Action.Changes() {
			e.intend(*call)
			if err := world.Save(e.record); err != nil {
				e.hold(*call, nil)
				if call.Mitigation {
					// The write may have happened, and a backup of it would delete the id: it must never be used.
					e.record = before
					e.byID(call.ID).DeleteSent = true
					return e.record, e.result, err
				}
				return before, e.result, err
			}
		}
		outcome, err := world.Send(e.record, *call)
		if err != nil {
			e.hold(*call, nil)
			// A mitigation stays on record as sent, for the same reason as above.
			if errors.Is(err, ErrNotSent) && !call.Mitigation {
				return before, e.result, err
			}
			return e.record, e.result, err
		}
		e.now = record.StoredTime(world.Now())
		e.apply(*call, outcome)
	}
}
