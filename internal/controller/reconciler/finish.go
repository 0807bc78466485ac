package reconciler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// finish is the one exit of a reconcile: it turns the result into the record, the conditions,
// events and a requeue. Every failure but a conflict reaches a condition, or else an event.
func (s *Request) finish(ctx context.Context, result Result, failure error) (ctrl.Result, error) {
	was := condition.Headline(record.StatusOf(s.Object).CommonStatus)
	done := result.Release && failure == nil
	err := s.save(ctx, &result, failure)
	if done && !apierrors.IsConflict(err) {
		// Nothing is left that a record must tell of, so one that cannot be written holds up nothing.
		s.announce(ctx, was)
		if err = s.release(ctx); s.problemOf(err) != nil && !apierrors.IsNotFound(err) {
			s.setConditions(&result, err)
			err = errors.Join(err, s.writeStatus(ctx))
		}
	} else if sameStatus(s.Object, s.stored) {
		s.announce(ctx, was)
	}

	switch failure = errors.Join(failure, err); {
	case apierrors.IsConflict(failure) || apierrors.IsNotFound(failure):
		// Most likely the object changed meanwhile, and its event comes sooner than this.
		return ctrl.Result{RequeueAfter: time.Second}, nil
	case errors.Is(failure, limits.ErrNoSlot) && err == nil:
		return ctrl.Result{}, nil
	case failure != nil:
		if !sameStatus(s.Object, s.stored) || condition.Headline(record.StatusOf(s.stored).CommonStatus).Reason != string(condition.WriteFailed) {
			s.reportFailure(failure)
		}
		s.backOff(result.RequeueAt)
		return ctrl.Result{}, failure
	}
	if s.state.backoff = (backoff{}); result.RequeueAt.IsZero() {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{RequeueAfter: max(time.Until(result.RequeueAt), time.Millisecond), Priority: new(limits.TimerPriority)}, nil
}

// save stores the outcome. The annotation goes first, so that a backup of an object that says Ready
// knows that it is. If that is refused, the status still takes the record, and says why. An outcome
// that cannot be stored at all is kept for the next reconcile.
func (s *Request) save(ctx context.Context, result *Result, failure error) error {
	status, st := record.StatusOf(s.Object), s.state
	keeps := s.Trusted && (record.Encoded(s.stored) != "" || len(s.Record.Resources)+len(s.Record.PendingReceipts) > 0)
	var annotating, err error
	if keeps {
		annotating = s.writeAnnotation(ctx, s.Record)
		status.Record = s.Record.Encode()
	}
	if !result.Release || failure != nil {
		s.setConditions(result, cmp.Or(failure, annotating))
	}
	s.keepRestored(result.Problem)
	if err = annotating; !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		err = s.writeStatus(ctx)
	}
	switch {
	case !keeps:
		return err
	case err != nil:
		st.unsaved, st.unsavedOver, st.unsaid = &s.Record, record.Encoded(s.stored), s.events
		return err
	}
	if st.unsaved, st.called = nil, false; annotating != nil {
		return annotating
	}
	return s.spendClaim(ctx)
}

// setConditions puts a result and a failure in the status, unless there is nothing worth a write.
func (s *Request) setConditions(result *Result, failure error) {
	now, status := time.Now(), record.StatusOf(s.Object)
	result.Problem = condition.Worst(s.problemOf(failure), result.Problem)
	if !s.tooSoonToSay(result, condition.Reason(condition.Headline(status.CommonStatus).Reason), now) && (failure == nil || result.Problem != nil) {
		condition.Set(&status.CommonStatus, s.Object.GetGeneration(), now, result.Report)
	}
}

// keepRestored copies a record that waits to be accepted, unless the way on is to remove it.
func (s *Request) keepRestored(problem *condition.Problem) {
	status := record.StatusOf(s.Object)
	status.RestoredRecord = ""
	refused := problem != nil && (problem.Reason == condition.Copied || problem.Reason == condition.RecordRejected)
	if !s.Trusted && !refused && status.Record == "" {
		status.RestoredRecord = s.Object.GetAnnotations()[v1.RecordAnnotation]
	}
}

// warnings are the reasons of events that a person should look into.
var warnings = []condition.Reason{condition.LeftAtBroker, condition.ReceiptRestored, condition.WriteFailed}

// announce logs the transitions of a reconcile, and makes events of them.
func (s *Request) announce(ctx context.Context, was metav1.Condition) {
	say := func(warning bool, reason condition.Reason, message string) {
		eventType := corev1.EventTypeNormal
		if warning || slices.Contains(warnings, reason) {
			eventType = corev1.EventTypeWarning
		}
		log.FromContext(ctx).Info(message, "reason", reason)
		s.Events.Emit(s.Object, eventType, reason, message)
	}
	if s.Trusted {
		for _, event := range s.events {
			say(false, event.Reason, event.Message)
			if event.Reason == condition.Mitigating {
				s.Metrics.Mitigated(brokerName(s.Record), s.kind)
			}
		}
	}
	s.events, s.state.unsaid = nil, nil
	is := condition.Headline(record.StatusOf(s.Object).CommonStatus)
	reason := condition.Reason(is.Reason)
	switch {
	case is.Reason == was.Reason && is.Type == was.Type:
	case reason == condition.Queued || strings.HasPrefix(is.Reason, "WaitingFor") && !s.Deleting():
	default:
		say(is.Type == v1.ConditionStalled || is.Type == v1.ConditionDrifted || strings.HasPrefix(is.Reason, "Broker"), reason, is.Message)
	}
}

// Describe fills in the status fields that instances and bindings share.
func (s *Request) Describe(capabilities lifecycle.Capabilities, verdict lifecycle.Result) {
	status := record.StatusOf(s.Object)
	status.ExternalID, status.Operation, status.Warnings = "", nil, slices.Concat(s.Record.Warnings, verdict.Warnings)
	if main := s.Record.Main(); main != nil {
		status.ExternalID = s.Record.ID(main)
	}
	for _, r := range s.Record.Resources {
		if op := r.Operation; op != nil {
			status.Operation = &v1.Operation{
				Type: v1.OperationType(op.Action), Description: op.Progress.Description,
				StartedAt: Timestamp(op.Started), Deadline: Timestamp(capabilities.Deadline(op)),
			}
		}
	}
}

// Timestamp returns a time as it will read back from a status.
func Timestamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
