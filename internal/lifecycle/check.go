package lifecycle

import (
	"time"

	"github.com/chandler-catalog/chandler/internal/record"
)

// missesToBelieve is how many fetches in a row must find nothing. A broker's router answers 404
// too, while the broker restarts.
const missesToBelieve = 3

// check returns a fetch of the current resource, if one is due. Its schedule lives in memory, so
// that a check that finds nothing new writes nothing.
func (e *engine) check(r *record.Resource) *Call {
	if !e.Capabilities.Fetchable {
		return nil
	}
	c := &e.memory.check
	urgent := r.Health == record.Unverified || r.Health == record.Missing || e.Kind == record.Binding
	if c.trigger != e.Trigger {
		c.trigger, c.failures = e.Trigger, 0
		if urgent || len(r.Drift) > 0 {
			c.next = e.now
		}
	}
	if interval := e.Capabilities.DriftInterval; !urgent && c.misses == 0 {
		if interval == 0 {
			r.Drift, r.DriftPlan = nil, ""
			return nil
		}
		if c.next.IsZero() || c.interval != interval {
			c.interval = interval
			c.next = e.now.Add(time.Duration(float64(interval) * (1 - spread(e.record.ID(r), 0)/2)))
		}
	}
	if !e.due(c.next) {
		return nil
	}
	return e.call(record.Fetch, r)
}

// checked records what a fetch of the current resource drew.
func (e *engine) checked(r *record.Resource, out Outcome) {
	c := &e.memory.check
	if out.Err == nil {
		c.failures, c.misses, c.interval, c.next = 0, 0, 0, time.Time{}
		if r.Health != record.Unusable {
			r.Health = ""
		}
		if e.Kind == record.Binding {
			if e.refetched(r); e.credentialsLost(r) {
				c.next = e.now.Add(e.backoff(true, 1, r))
			}
			return
		}
		e.describe(out)
		r.Drift, r.DriftPlan = out.Drift, out.DriftPlan
		if out.Maintenance != "" {
			r.Sent.Maintenance = out.Maintenance
		}
		return
	}

	c.failures++
	if absent(out.Err) || e.Kind == record.Binding && e.credentialsLost(r) && !silent(out.Err) && !foreign(out.Err) {
		c.misses++
	}
	if c.misses >= missesToBelieve {
		r.Health = record.Missing
	}
	wait := e.backoff(ruleFor(out.Err).refusal && !absent(out.Err) && !foreign(out.Err) && c.misses == 0, c.failures, r)
	if e.Kind == record.Instance && r.Health == "" && c.misses == 0 {
		wait = e.Capabilities.DriftInterval
	}
	c.next = e.now.Add(max(wait, min(out.Err.RetryAfter, maxRetryAfter)))
}
