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
	// failuresUntilStalled is how many consecutive failures it takes for a broker error to stall the object.
	failuresUntilStalled = 5
	// minRetryAfter and maxRetryAfter bound the delay that a broker can ask for with Retry-After.
	minRetryAfter = time.Second
	maxRetryAfter = 24 * time.Hour
)

// BackoffDelay returns how long to wait after the given number of consecutive failures. The delay doubles from 1 s to
// 5 min for a temporary error, and from 15 s to 1 h for a refusal. It includes jitter that is derived from salt, so
// that objects that failed together do not retry together.
func BackoffDelay(refusal bool, failures int, salt string) time.Duration {
	first, limit := time.Second, 5*time.Minute
	if refusal {
		first, limit = 15*time.Second, time.Hour
	}
	wait := doubled(first, failures-1, limit)
	jitter := time.Duration(float64(wait) * jitterFraction(salt, failures) / 5)
	if wait == limit {
		return wait - jitter
	}
	return min(wait+jitter, limit)
}

func (e *engine) backoffDelay(refusal bool, failures int, r *record.Resource) time.Duration {
	return e.in.Speedup.Shorten(BackoffDelay(refusal, failures, e.record.ID(r)))
}

// doubled returns first, doubled the given number of times, but no more than limit.
func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(max(times, 0), 20), limit)
}

// jitterFraction returns a pseudo-random number in [0, 1) that depends only on its arguments.
func jitterFraction(salt string, n int) float64 {
	h := fnv.New32a()
	_, _ = fmt.Fprint(h, n, salt)
	return float64(h.Sum32()%1024) / 1024
}

func clampRetryAfter(d time.Duration) time.Duration { return min(max(d, minRetryAfter), maxRetryAfter) }

// backOffAfterError records a failed call as r's problem, and delays the next call. A Retry-After from the broker
// takes precedence over the usual delay.
func (e *engine) backOffAfterError(r *record.Resource, action record.Action, err *osb.Error) {
	rule := ruleFor(err)
	_, work := e.describeWork(r, action)
	problem := condition.Problem{Reason: rule.reason, Message: work + ": " + err.Error() + e.advice(action, err), Stalled: rule.refusal}
	if unavailable(err) || err.Kind == osb.Unreachable {
		problem.Message = work + ": the broker is unavailable: " + err.Error() + "; will retry"
	}
	if unavailable(err) && action == record.Create {
		// Unlike BrokerError, this never stalls, so an order outlasts an outage of any length.
		problem.Reason = condition.BrokerUnavailable
	}
	if maintenanceConflict(action, err) {
		problem.Reason = condition.MaintenanceConflict
	}
	fromBroker := err.Kind != osb.Unreachable && err.Kind != osb.Busy && err.Kind != osb.Unknown
	e.backOff(r, problem, fromBroker)
	if err.Code == osb.CodeConcurrencyError && r.Live() && r.Operation == nil && r.Backoff.Failures > 1 {
		e.unblockingPoll = e.newCall(record.Poll, r)
	}

	switch backoff := r.Backoff; {
	case err.RetryAfter > 0:
		backoff.Next = e.now.Add(clampRetryAfter(err.RetryAfter))
	case maintenanceConflict(action, err):
		// Only a new catalog can fix this. That changes Input.Trigger, which ends the wait early.
		backoff.Next = e.now.Add(maxRetryAfter)
	}
}

// maintenanceConflict reports whether the broker rejected the request's maintenance version. A delete sends no
// version, so that error code is ignored for it.
func maintenanceConflict(action record.Action, err *osb.Error) bool {
	return action != record.Delete && err.Code == osb.CodeMaintenanceInfoConflict
}

// backOff counts a failure, delays the next call for r, and stores the problem to show until then. A stalled problem
// gets the slow back-off.
//
// fromBroker means that the problem holds the broker's own explanation. Such a problem is not replaced by a later one
// that explains less, such as a time-out; the later message is shown beside it. News of an outage goes out of date, and
// is always replaced.
func (e *engine) backOff(r *record.Resource, problem condition.Problem, fromBroker bool) {
	if r.Backoff == nil {
		r.Backoff = &record.Backoff{}
	}
	backoff := r.Backoff
	backoff.Failures++
	backoff.Trigger = e.in.Trigger
	backoff.Next = record.StoredTime(e.now.Add(e.backoffDelay(problem.Stalled, backoff.Failures, r)))
	if backoff.FromBroker && !fromBroker && backoff.Problem.Reason != condition.BrokerUnavailable {
		backoff.LaterError = problem.Message
		return
	}
	backoff.Problem, backoff.FromBroker, backoff.LaterError = problem, fromBroker, ""
	if backoff.Failures >= failuresUntilStalled && (problem.Reason == condition.BrokerError || problem.Reason == condition.OperationFailed) {
		backoff.Problem.Stalled = true
	}
}

// inBackoff reports whether the next call for r must still wait. If so, it reports the stored problem, adding the
// time of the next try and what the user can do.
func (e *engine) inBackoff(r *record.Resource) bool {
	backoff := r.Backoff
	if backoff == nil || e.dueOrRequeue(backoff.Next) {
		return false
	}
	problem := backoff.Problem
	if backoff.LaterError != "" {
		problem.Message += " (since then, " + backoff.LaterError + ")"
	}
	problem.Message += fmt.Sprintf(". Next try at %s, or now with: %s", condition.Time(backoff.Next), e.commandLine("retry"))
	switch {
	case e.in.Delete || r.Role == record.Orphan || r.Role == record.Retired && problem.Stalled:
		problem.Message += e.abandonHint(r)
	case problem.Stalled && problem.Reason != condition.CreateUnconfirmed && r.Role == record.Candidate && r.Live() && e.in.Kind == record.Instance:
		// Some brokers reject every repeated create, and then deleting the instance is the only fix.
		problem.Message += ". To start again, delete this instance, which deletes " + e.record.ID(r)
	}
	e.report(&problem)
	return true
}
