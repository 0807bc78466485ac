package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/record"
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
	// trigger and interval are the Input.Trigger and the DriftInterval that next was computed for.
	trigger  string
	interval time.Duration
}

// fetchIfDue returns a fetch of the current resource r, if one is due. A healthy instance is fetched once in each
// DriftInterval. An unverified or missing one is fetched as soon as the back-off allows. For a binding, the caller
// has already decided that a fetch is needed, so only the back-off delays it.
func (e *engine) fetchIfDue(r *record.Resource) *Call {
	if !e.in.Capabilities.Fetchable {
		return nil
	}
	schedule := &e.memory.fetch
	urgent := r.Health == record.Unverified || r.Health == record.Missing || e.in.Kind == record.Binding
	if schedule.trigger != e.in.Trigger {
		// The inputs have changed, which may have fixed whatever was wrong.
		schedule.trigger, schedule.failures = e.in.Trigger, 0
		if urgent || len(r.Drift) > 0 {
			schedule.next = e.now
		}
	}
	if interval := e.in.Capabilities.DriftInterval; !urgent && schedule.misses == 0 {
		if interval == 0 {
			r.Drift, r.DriftPlan = nil, ""
			return nil
		}
		if schedule.next.IsZero() || schedule.interval != interval {
			// Jitter keeps a restarted controller from fetching every instance at the same time.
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
func (e *engine) handleFetch(r *record.Resource, out Outcome) {
	schedule := &e.memory.fetch
	if out.Err == nil {
		schedule.failures, schedule.misses, schedule.interval, schedule.next = 0, 0, 0, time.Time{}
		if r.Health != record.Unusable {
			r.Health = ""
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
		r.Health = record.Missing
	}
	refused := ruleFor(out.Err).refusal && !notFound(out.Err) && !maybeFromProxy(out.Err) && schedule.misses == 0
	wait := e.backoffDelay(refused, schedule.failures, r)
	if e.in.Kind == record.Instance && r.Health == "" && schedule.misses == 0 {
		// A routine drift check is not worth retrying before the next one.
		wait = e.in.Capabilities.DriftInterval
	}
	schedule.next = e.now.Add(max(wait, min(out.Err.RetryAfter, maxRetryAfter)))
}
