package reconciler

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/controller/tracker"
	"github.com/chandler-catalog/chandler/internal/record"
)

// save stores the result of a reconcile, and decides when the next one runs. failure is the error from the
// earlier steps. A failure is shown in a condition, or else in an event. The exceptions are a conflict, a missing
// object, a wait for the memory budget, and anything during shutdown.
func (req *Request) save(ctx context.Context, result Result, failure error) (ctrl.Result, error) {
	if errors.Is(failure, limits.ErrOverBudget) {
		// Waiting for the memory budget changes neither the conditions nor who holds the instance lock.
		result.Report.Problem = nil
		req.state.Lock.OperationRunning = req.state.Lock.OperationRunning || req.hadRunningOperation
	}
	before := summaryCondition(req.Object)
	err := req.saveRecordAndStatus(ctx, &result, failure)
	if result.RemoveFinalizer && failure == nil && !apierrors.IsConflict(err) {
		// The record is no longer needed, so a failure to write it does not delay the deletion.
		req.publishEvents(ctx, before)
		if err = req.removeFinalizer(ctx); req.problemOf(err) != nil && !apierrors.IsNotFound(err) {
			req.setConditions(&result, err)
			err = errors.Join(err, req.writeStatus(ctx))
		}
	} else if sameStatus(req.Object, req.stored) {
		req.publishEvents(ctx, before)
	}

	switch failure = errors.Join(failure, err); {
	case apierrors.IsConflict(failure) || apierrors.IsNotFound(failure):
		// The object has probably changed, and its watch event will requeue it. This timer is a fallback.
		return ctrl.Result{RequeueAfter: time.Second}, nil
	case errors.Is(failure, limits.ErrOverBudget) && err == nil:
		return ctrl.Result{}, nil
	case failure != nil:
		if !sameStatus(req.Object, req.stored) || summaryCondition(req.stored).Reason != string(condition.WriteFailed) {
			req.reportFailure(failure)
		}
		req.backOff(result.RequeueAt)
		return ctrl.Result{}, failure
	}
	req.state.Backoff = tracker.Backoff{}
	if result.RequeueAt.IsZero() {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{RequeueAfter: max(time.Until(result.RequeueAt), time.Millisecond), Priority: new(limits.TimerPriority)}, nil
}

// saveRecordAndStatus writes the annotation and then the status. Backups keep only the annotation, so in
// this order a backup of a Ready object always holds the finished record. If the annotation is refused,
// the status is still written, and reports why. If the status is not written, the record is kept in memory.
func (req *Request) saveRecordAndStatus(ctx context.Context, result *Result, failure error) error {
	hasRecord := req.Trusted && (record.Encoded(req.stored) != "" || len(req.Record.Resources)+len(req.Record.PendingReceipts) > 0)
	var annotationErr error
	if hasRecord {
		annotationErr = req.writeAnnotation(ctx, req.Record)
		record.StatusOf(req.Object).Record = req.Record.Encode()
	}
	if !result.RemoveFinalizer || failure != nil {
		req.setConditions(result, cmp.Or(failure, annotationErr))
	}
	req.keepRestoredRecord(result.Report.Problem)
	err := annotationErr
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		err = req.writeStatus(ctx)
	}
	if !hasRecord {
		return err
	}
	unsaved := &req.state.Object.Unsaved
	if err != nil {
		unsaved.Record, unsaved.StoredAtFailure, unsaved.Events = &req.Record, record.Encoded(req.stored), req.events
		return err
	}
	*unsaved = tracker.Unsaved{}
	if annotationErr != nil {
		return annotationErr
	}
	return req.removeClaimAnnotation(ctx)
}

// keepRestoredRecord copies a record that is not accepted yet to status.restoredRecord, so that it survives
// if the annotation is removed. It keeps no copy of a refused record, which the user is told to remove.
func (req *Request) keepRestoredRecord(problem *condition.Problem) {
	status := record.StatusOf(req.Object)
	status.RestoredRecord = ""
	refused := problem != nil && (problem.Reason == condition.Copied || problem.Reason == condition.RecordRejected)
	if !req.Trusted && !refused && status.Record == "" {
		status.RestoredRecord = req.Object.GetAnnotations()[v1.RecordAnnotation]
	}
}
