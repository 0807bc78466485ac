package lifecycle

import (
	"fmt"
	"hash/fnv"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

const (
	// patience is how many errors in a row a broker may give before the object counts as stalled.
	patience = 5
	// The bounds on a broker's Retry-After.
	minRetryAfter = time.Second
	maxRetryAfter = 24 * time.Hour
)

// BackoffDelay returns the wait after the nth failure in a row: from 1 s to 5 min for a passing fault,
// and from 15 s to 1 h for a refusal. The salt spreads out objects that failed together.
func BackoffDelay(refusal bool, failures int, salt string) time.Duration {
	first, limit := time.Second, 5*time.Minute
	if refusal {
		first, limit = 15*time.Second, time.Hour
	}
	wait := doubled(first, failures-1, limit)
	jitter := time.Duration(float64(wait) * spread(salt, failures) / 5)
	if wait == limit {
		return wait - jitter
	}
	return min(wait+jitter, limit)
}

func (e *engine) backoff(refusal bool, failures int, r *record.Resource) time.Duration {
	return e.Speedup.Shorten(BackoffDelay(refusal, failures, e.record.ID(r)))
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(max(times, 0), 20), limit)
}

// spread returns a number in [0, 1) that depends only on its arguments.
func spread(salt string, n int) float64 {
	h := fnv.New32a()
	_, _ = fmt.Fprint(h, n, salt)
	return float64(h.Sum32()%1024) / 1024
}

func clampRetryAfter(d time.Duration) time.Duration { return min(max(d, minRetryAfter), maxRetryAfter) }

// failed notes a failed call, and puts off the next.
func (e *engine) failed(r *record.Resource, action record.Action, err *osb.Error) {
	rule := ruleFor(err)
	_, doing := e.doing(r, action)
	problem := condition.Problem{Reason: rule.reason, Message: doing + ": " + err.Error() + e.advice(action, err), Stalled: rule.refusal}
	if outdated(action, err) {
		problem.Reason = condition.MaintenanceConflict
	}
	telling := err.Kind != osb.Unreachable && err.Kind != osb.Busy && err.Kind != osb.Unknown
	e.backOff(r, problem, telling)
	if err.Code == osb.CodeConcurrencyError && r.Live() && r.Operation == nil && r.Backoff.Failures > 1 {
		e.nudge = e.call(record.Poll, r)
	}

	switch p := r.Backoff; {
	case err.RetryAfter > 0:
		p.Next = e.now.Add(clampRetryAfter(err.RetryAfter))
	case outdated(action, err):
		// Only a new catalog can help, and that changes the trigger.
		p.Next = e.now.Add(maxRetryAfter)
	}
}

// outdated reports whether the broker refused a maintenance version. A delete carries none.
func outdated(action record.Action, err *osb.Error) bool {
	return action != record.Delete && err.Code == osb.CodeMaintenanceInfoConflict
}

// backOff puts off the next call for r. A stalled problem is retried slowly.
func (e *engine) backOff(r *record.Resource, problem condition.Problem, telling bool) {
	if r.Backoff == nil {
		r.Backoff = &record.Backoff{}
	}
	p := r.Backoff
	p.Failures++
	p.Trigger = e.Trigger
	p.Next = record.StoredTime(e.now.Add(e.backoff(problem.Stalled, p.Failures, r)))
	if p.FromBroker && !telling {
		p.Latest = problem.Message
		return
	}
	p.Problem, p.FromBroker, p.Latest = problem, telling, ""
	if p.Failures >= patience && (problem.Reason == condition.BrokerError || problem.Reason == condition.OperationFailed) {
		p.Problem.Stalled = true
	}
}

func (e *engine) advice(action record.Action, err *osb.Error) string {
	broker := e.record.Broker.Namespace + "/" + e.record.Broker.Name
	switch {
	case err.Kind == osb.Unauthorized:
		return "; an operator must check the login of broker " + broker
	case err.Kind == osb.VersionRefused:
		return "; an operator must check spec.apiVersion of broker " + broker
	case outdated(action, err):
		return "; the catalog is being fetched again, and a new version is tried at once"
	case action == record.Delete && (err.Kind == osb.NotFound || err.Kind == osb.Garbled):
		return "; if this is how it confirms a deletion, an operator can set lenientDelete on broker " + broker
	case action == record.Update && absent(err):
		return "; if the service is lost for good, delete this instance"
	case action == record.Update && ruleFor(err).refusal:
		return "; if the broker will never take this update, put the spec back"
	}
	return ""
}

// waiting reports whether r is backing off, and if so says why.
func (e *engine) waiting(r *record.Resource) bool {
	p := r.Backoff
	if p == nil || e.due(p.Next) {
		return false
	}
	problem := p.Problem
	if p.Latest != "" {
		problem.Message += " (since then, " + p.Latest + ")"
	}
	problem.Message += fmt.Sprintf(". Next try at %s, or now with: %s", condition.Time(p.Next), e.command("retry"))
	switch {
	case e.Delete || r.Role == record.Orphan || r.Role == record.Retired && problem.Stalled:
		problem.Message += e.abandonHint(r)
	case problem.Stalled && problem.Reason != condition.CreateUnconfirmed && r.Role == record.Candidate && r.Live() && e.Kind == record.Instance:
		// Some brokers never accept the repeat of a create.
		problem.Message += ". To start again, delete this instance, which deletes " + e.record.ID(r)
	}
	e.report(&problem)
	return true
}
