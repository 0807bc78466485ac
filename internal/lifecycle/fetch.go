package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// notFoundThreshold is how many fetches must find nothing before a resource is reported as missing. One is not
// enough, because the router in front of a broker may answer 404 while the broker restarts.
const notFoundThreshold = 3

// A fetchSchedule says when to fetch the current resource next. It is kept in memory and not in the record, so
// that a fetch that finds nothing new causes no write to the API server.
type fetchSchedule struct {
	next time.Time
	// failures counts the failed fetches since the last success. misses counts those of them that suggest
	// that the resource is gone.
	failures, misses int
	// trigger and interval are the Input.Trigger and the DriftInterval that next was computed for. interval is zero
	// unless next is the time of a routine fetch.
	trigger  string
	interval time.Duration
	// underCurrentPlan is the error of a binding's last fetch, while the fetch under its bound plan is still to come.
	underCurrentPlan *osb.Error
}

// An urgency says how soon a fetch is wanted.
type urgency int

const (
	// routine is once in each DriftInterval, and sooner after a fetch that found nothing.
	routine urgency = iota
	// urgent is as soon as the back-off allows.
	urgent
)

// fetchIfDue returns a fetch of the current resource r, if one is due.
func (e *engine) fetchIfDue(r *record.Resource, need urgency) *Call {
	if !e.in.Capabilities.Fetchable {
		return nil
	}
	schedule := &e.memory.fetch
	if schedule.underCurrentPlan != nil && r.BoundPlanID != "" {
		return underBoundPlan(e.newCall(record.Fetch, r), r)
	}
	if need == urgent && schedule.interval != 0 {
		schedule.interval, schedule.next = 0, e.now
	}
	if schedule.trigger != e.in.Trigger {
		// The inputs have changed, which may have fixed whatever was wrong.
		schedule.trigger, schedule.failures = e.in.Trigger, 0
		if need == urgent || len(r.Drift) > 0 {
			schedule.next = e.now
		}
	}
	if interval := e.in.Capabilities.DriftInterval; need == routine && schedule.misses == 0 {
		if interval == 0 {
			r.Drift, r.DriftPlan = nil, ""
			return nil
		}
		if schedule.next.IsZero() || schedule.interval != interval {
			// Jitter keeps a restarted controller from fetching every resource at the same time.
			schedule.interval = interval
			schedule.next = e.now.Add(time.Duration(float64(interval) * (1 - jitterFraction(e.record.ID(r), 0)/2)))
		}
	}
	if !e.dueOrRequeue(schedule.next) {
		return nil
	}
	return e.newCall(record.Fetch, r)
}

// handleFetch records the health and the drift that a fetch of the current resource shows, and schedules the next
// fetch.
func (e *engine) handleFetch(r *record.Resource, call Call, out Outcome) {
	schedule := &e.memory.fetch
	first := schedule.underCurrentPlan
	switch schedule.underCurrentPlan = nil; {
	case out.Err == nil:
	case boundPlanUntried(r, call, out.Err):
		schedule.underCurrentPlan = out.Err
		return
	case call.UnderBoundPlan && mayBeWrongPlan(out.Err):
		out.Err = first
	}
	if out.Err == nil {
		schedule.failures, schedule.misses, schedule.interval, schedule.next = 0, 0, 0, time.Time{}
		if r.Health != record.Unusable {
			r.Health, r.AwaitsRotation = "", false
		}
		if call.Purpose == FetchPresence {
			return
		}
		if e.in.Kind == record.Binding {
			e.handleBindingFetch(r)
			if e.credentialsLost(r) {
				schedule.next = e.now.Add(e.backoffDelay(true, 1, r))
			}
			return
		}
		e.recordInstanceDetails(out)
		r.Drift, r.DriftPlan = out.Drift, out.DriftPlan
		if out.Maintenance != "" {
			r.Sent.Maintenance = out.Maintenance
		}
		return
	}

	schedule.failures++
	// If a binding's saved credentials are lost, the broker's refusal to return them also counts as a miss.
	if notFound(out.Err) || e.credentialsLost(r) && !notProcessed(out.Err) && !maybeFromProxy(out.Err) {
		schedule.misses++
	}
	if schedule.misses >= notFoundThreshold {
		r.Health, r.AwaitsRotation = record.Missing, call.Purpose == FetchPresence
	}
	refused := ruleFor(out.Err).refusal && !notFound(out.Err) && !maybeFromProxy(out.Err) && schedule.misses == 0
	wait := e.backoffDelay(refused, schedule.failures, r)
	if schedule.misses > 0 {
		schedule.interval = 0
	} else if schedule.interval != 0 {
		// A routine fetch is not worth retrying before the next one.
		wait = schedule.interval
	}
	schedule.next = e.now.Add(max(wait, min(out.Err.RetryAfter, maxRetryAfter)))
}
