package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/record"
)

// A detailsSchedule says when to fetch an instance's dashboard URL and metadata. A broker may know them only once an
// operation has ended, and a poll does not carry them. If the process exits first, the next routine fetch gets them.
type detailsSchedule struct {
	// next is zero if no fetch is wanted.
	next     time.Time
	failures int
}

// scheduleDetails asks for the details to be fetched in this run, so that they are saved with the operation's result.
func (e *engine) scheduleDetails() { e.memory.details = detailsSchedule{next: e.now} }

// fetchDetailsIfDue returns a fetch of the current instance's details, if one is due.
func (e *engine) fetchDetailsIfDue(r *record.Resource) *Call {
	if next := e.memory.details.next; next.IsZero() || !e.in.Capabilities.Fetchable || !e.dueOrRequeue(next) {
		return nil
	}
	call := e.newCall(record.Fetch, r)
	call.Purpose = FetchDetails
	return call
}

// handleDetails records the details, or schedules one of a few more tries. A failure says nothing of the instance's
// health, since a broker's reads may lag behind an operation that has only just ended.
func (e *engine) handleDetails(r *record.Resource, out Outcome) {
	schedule := &e.memory.details
	if out.Err == nil {
		e.recordInstanceDetails(out)
	}
	if schedule.failures++; out.Err == nil || schedule.failures == fetchTries {
		*schedule = detailsSchedule{}
		return
	}
	schedule.next = e.now.Add(max(e.backoffDelay(false, schedule.failures, r), min(out.Err.RetryAfter, maxRetryAfter)))
}
