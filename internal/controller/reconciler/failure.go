package reconciler

import (
	"errors"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/record"
)

// The wait after a failed reconcile doubles from the first to the last.
const (
	firstFailureWait = 250 * time.Millisecond
	lastFailureWait  = 30 * time.Second
)

// A backoff holds back an object whose last reconcile failed. The queue's own rate limit cannot: a
// write that is altered or half done causes an event, and an event is served at once.
type backoff struct {
	failures int
	until    time.Time
	// requests identifies what users had asked for. A new request ends the wait.
	requests string
	// reported is the last failure that became an event.
	reported string
}

func (s *Request) requests() string {
	annotations := s.Object.GetAnnotations()
	return record.Digest(string(s.Object.GetUID()), strconv.FormatInt(s.Object.GetGeneration(), 10), annotations[v1.RetryAnnotation],
		annotations[v1.RotateAnnotation], annotations[v1.AbandonAnnotation], annotations[v1.ClaimAnnotation])
}

// backingOff returns how long the object must still wait after a failure.
func (s *Request) backingOff() time.Duration {
	b := &s.state.backoff
	if b.failures > 0 && b.requests != s.requests() {
		*b = backoff{}
	}
	return time.Until(b.until)
}

// backOff puts off the next reconcile, though not past the time of a poll or a rotation.
func (s *Request) backOff(wake time.Time) {
	b := &s.state.backoff
	wait := min(firstFailureWait<<min(b.failures, 16), s.Speedup.Shorten(lastFailureWait))
	if !wake.IsZero() {
		wait = min(wait, max(time.Until(wake), time.Second))
	}
	b.failures, b.until, b.requests = b.failures+1, time.Now().Add(wait), s.requests()
	s.waker.EnqueueAfter(s.Name, wait)
}

// problemOf returns what the status says of a failure, or nil for one that is not worth telling.
func (s *Request) problemOf(failure error) *condition.Problem {
	if failure == nil || apierrors.IsConflict(failure) || errors.Is(failure, limits.ErrNoSlot) || s.stop.Err() != nil {
		return nil //nolint:nilerr // A problem is a state, and these pass unaided.
	}
	if refused, ok := errors.AsType[*refusedError](failure); ok {
		return condition.Stall(condition.WriteFailed, "%v. %s. Chandler keeps trying", refused, refused.wayOut)
	}
	return condition.Wait(condition.WriteFailed, "%v; trying again", failure)
}

// reportFailure makes an event of a failure that the status does not show, once for each cause.
func (s *Request) reportFailure(failure error) {
	if problem := s.problemOf(failure); problem != nil && !apierrors.IsNotFound(failure) && problem.Message != s.state.backoff.reported {
		s.state.backoff.reported = problem.Message
		s.Events.Emit(s.Object, corev1.EventTypeWarning, problem.Reason, problem.Message)
	}
}

// A refusedError is a write to the object itself that will not work until a person acts.
type refusedError struct {
	error
	wayOut string
}

func (e *refusedError) Unwrap() error { return e.error }

const exemptChandler = "An operator must exempt Chandler's writes from the admission webhook or policy that does this"

// altered returns the error for a write that was stored without one of its fields.
func altered(field string) error {
	return &refusedError{errors.New("the API server did not store " + field + " as Chandler wrote it"), exemptChandler}
}

// explainRefusal adds the way out to an error that a retry would not change.
func explainRefusal(err error) error {
	switch {
	case apierrors.HasStatusCause(err, metav1.CauseTypeTooLong), apierrors.IsRequestEntityTooLargeError(err):
		return &refusedError{err, "Make room for the record: move spec.parameters to parametersFrom, or use kubectl apply --server-side " +
			"and remove the annotation " + corev1.LastAppliedConfigAnnotation}
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return &refusedError{err, exemptChandler}
	}
	return err
}
