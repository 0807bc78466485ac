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
	"github.com/chandler-catalog/chandler/internal/controller/tracker"
	"github.com/chandler-catalog/chandler/internal/record"
)

// This file handles failed reconciles, such as a write that the API server refuses. A failed broker call
// is not one of those: the lifecycle engine handles it, with a back-off that is stored in the record.

// The delay after a failed reconcile doubles from minFailureDelay up to maxFailureDelay.
const (
	minFailureDelay = 250 * time.Millisecond
	maxFailureDelay = 30 * time.Second
)

// userInputDigest returns a digest of the uid, the generation, and the retry, rotate, abandon and claim annotations.
func (req *Request) userInputDigest() string {
	annotations := req.Object.GetAnnotations()
	return record.Digest(string(req.Object.GetUID()), strconv.FormatInt(req.Object.GetGeneration(), 10), annotations[v1.RetryAnnotation],
		annotations[v1.RotateAnnotation], annotations[v1.AbandonAnnotation], annotations[v1.ClaimAnnotation])
}

// remainingBackoff returns how long the object must still wait after a failure. A new request from a user ends the wait.
func (req *Request) remainingBackoff() time.Duration {
	b := &req.state.Backoff
	if b.Failures > 0 && b.UserInputDigest != req.userInputDigest() {
		*b = tracker.Backoff{}
	}
	return time.Until(b.Until)
}

// backOff delays the next reconcile, but not past requeueAt, when a poll or a rotation is due.
func (req *Request) backOff(requeueAt time.Time) {
	b := &req.state.Backoff
	delay := min(minFailureDelay<<min(b.Failures, 16), req.cluster.Speedup.Shorten(maxFailureDelay))
	if !requeueAt.IsZero() {
		delay = min(delay, max(time.Until(requeueAt), time.Second))
	}
	b.Failures, b.Until, b.UserInputDigest = b.Failures+1, time.Now().Add(delay), req.userInputDigest()
	req.reconciler.enqueuer.EnqueueAfter(req.Name, delay)
}

// problemOf returns the problem that reports a failure in the status, or nil if it needs no report.
func (req *Request) problemOf(failure error) *condition.Problem {
	if failure == nil || apierrors.IsConflict(failure) || errors.Is(failure, limits.ErrOverBudget) || req.shutdown.Err() != nil {
		return nil //nolint:nilerr // These failures end by themselves.
	}
	if refused, ok := errors.AsType[*refusedError](failure); ok {
		return condition.Stall(condition.WriteFailed, "%v. %s. Chandler keeps trying", refused, refused.advice)
	}
	return condition.Wait(condition.WriteFailed, "%v; trying again", failure)
}

// reportFailure publishes an event for a failure that the status does not show, unless it is the same as the last.
func (req *Request) reportFailure(failure error) {
	if problem := req.problemOf(failure); problem != nil && !apierrors.IsNotFound(failure) && problem.Message != req.state.Backoff.Reported {
		req.state.Backoff.Reported = problem.Message
		req.cluster.Events.Emit(req.Object, corev1.EventTypeWarning, problem.Reason, problem.Message)
	}
}

// A refusedError is a write to the object that will keep failing until a person follows the advice.
type refusedError struct {
	error
	advice string
}

func (e *refusedError) Unwrap() error { return e.error }

const exemptChandler = "An operator must exempt Chandler's writes from the admission webhook or policy that does this"

// alteredError is the error for a write that the API server accepted, but stored with a field changed.
func alteredError(field string) error {
	return &refusedError{errors.New("the API server did not store " + field + " as Chandler wrote it"), exemptChandler}
}

// explainRefusal adds advice to an error that a retry would not fix.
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
