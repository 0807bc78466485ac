package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
)

// saveIntent stores a record that announces a call. The copy that counts goes first, so that the
// annotation never holds an intent that a crash then takes back.
func (s *Subject) saveIntent(ctx context.Context, record lifecycle.Record) error {
	if status := cluster.StatusOf(s.Object); status.Record != "" {
		status.Record = record.Encode()
		if err := s.writeStatus(ctx); err != nil {
			return err
		}
	}
	err := s.writeAnnotation(ctx, record)
	s.state.called = s.state.called || err == nil
	return err
}

// writeAnnotation stores the record and the finalizer, unless they are there.
func (s *Subject) writeAnnotation(ctx context.Context, record lifecycle.Record) error {
	encoded, finalizers := record.EncodeDurable(), s.Object.GetFinalizers()
	if !s.Deleting() && !slices.Contains(finalizers, v1.Finalizer) {
		finalizers = append(slices.Clone(finalizers), v1.Finalizer)
		if cluster.EncodedRecord(s.stored) == "" {
			s.state.guarded = time.Now()
		}
	} else if s.Object.GetAnnotations()[v1.RecordAnnotation] == encoded {
		return nil
	}
	return s.patchMetadata(ctx, map[string]string{v1.RecordAnnotation: encoded}, finalizers)
}

// patchMetadata writes annotations and finalizers under a version check, and never touches the spec.
func (s *Subject) patchMetadata(ctx context.Context, annotations map[string]string, finalizers []string) error {
	type metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations,omitempty"`
		Finalizers      []string          `json:"finalizers"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {s.Object.GetResourceVersion(), annotations, finalizers}})
	if err != nil {
		return err
	}
	defer s.Load.writing()()
	version, err := s.write(func() (string, error) { return s.MergePatch(ctx, s.Object, patch) })
	if err != nil {
		return fmt.Errorf("saving the record: %w", err)
	}
	merged := map[string]string{}
	maps.Copy(merged, s.Object.GetAnnotations())
	maps.Copy(merged, annotations)
	s.wrote(s.Object.GetResourceVersion(), version)
	for _, obj := range []client.Object{s.Object, s.stored} {
		obj.SetResourceVersion(version)
		obj.SetAnnotations(merged)
		obj.SetFinalizers(finalizers)
	}
	return nil
}

// writeStatus stores the status under a version check, unless it is there.
func (s *Subject) writeStatus(ctx context.Context) error {
	if sameStatus(s.Object, s.stored) {
		return nil
	}
	if cluster.StatusOf(s.Object).Record != cluster.StatusOf(s.stored).Record {
		defer s.Load.writing()()
	}
	version, err := s.write(func() (string, error) { return s.PutStatus(ctx, s.Object) })
	if err != nil {
		return fmt.Errorf("saving the status: %w", err)
	}
	s.wrote(s.Object.GetResourceVersion(), version)
	s.Object.SetResourceVersion(version)
	s.stored = copyOf(s.Object)
	return nil
}

func sameStatus(a, b client.Object) bool {
	if cluster.StatusOf(a).Record != cluster.StatusOf(b).Record {
		return false
	}
	if instance, ok := a.(*v1.ServiceInstance); ok {
		return equality.Semantic.DeepEqual(&instance.Status, &b.(*v1.ServiceInstance).Status)
	}
	return equality.Semantic.DeepEqual(&a.(*v1.ServiceBinding).Status, &b.(*v1.ServiceBinding).Status)
}

func copyOf(obj client.Object) client.Object {
	return obj.DeepCopyObject().(client.Object)
}

func (s *Subject) wrote(before, after string) {
	if before != after {
		s.state.superseded, s.state.supersededAt = append(s.state.superseded, before), time.Now()
	}
}

// finish is the one exit of a reconcile: it turns the result into the record, the conditions,
// events and a requeue.
func (s *Subject) finish(ctx context.Context, result Result, failure error) (ctrl.Result, error) {
	now, status := time.Now(), cluster.StatusOf(s.Object)
	was := condition.Headline(status.CommonStatus)
	if failure != nil && !apierrors.IsConflict(failure) && s.stop.Err() == nil {
		result.Problem = condition.Worst(condition.Wait(condition.WriteFailed, "%v; trying again", failure), result.Problem)
	}
	if !s.tooSoonToSay(&result, condition.Reason(was.Reason), now) && !result.Release && (failure == nil || result.Problem != nil) {
		condition.Set(&status.CommonStatus, s.Object.GetGeneration(), now, result.Report)
	}

	s.keepRestored(result.Problem)
	if err := s.save(ctx); err != nil {
		failure = errors.Join(failure, err)
	} else {
		s.announce(ctx, was)
		if result.Release && failure == nil {
			failure = s.release(ctx)
		}
	}

	switch {
	case apierrors.IsConflict(failure) || apierrors.IsNotFound(failure):
		// Most likely the object changed meanwhile, and its event comes sooner than this.
		return ctrl.Result{RequeueAfter: time.Second}, nil
	case failure != nil:
		if !result.Wake.IsZero() {
			s.waker.WakeAfter(s.Name, max(time.Until(result.Wake), time.Second))
		}
		return ctrl.Result{}, failure
	case result.Wake.IsZero():
		return ctrl.Result{}, nil
	}
	return ctrl.Result{RequeueAfter: max(time.Until(result.Wake), time.Millisecond), Priority: new(timerPriority)}, nil
}

// keepRestored copies a record that waits to be accepted, unless the way on is to remove it.
func (s *Subject) keepRestored(problem *condition.Problem) {
	status := cluster.StatusOf(s.Object)
	status.RestoredRecord = ""
	refused := problem != nil && (problem.Reason == condition.Copied || problem.Reason == condition.RecordRejected)
	if !s.Trusted && !refused && status.Record == "" {
		status.RestoredRecord = s.Object.GetAnnotations()[v1.RecordAnnotation]
	}
}

// save stores the outcome. The annotation goes first, so that a backup of an object that says
// Ready knows that it is. An outcome that cannot be stored is kept for the next reconcile.
func (s *Subject) save(ctx context.Context) error {
	if !s.Trusted || cluster.EncodedRecord(s.stored) == "" && len(s.Record.Resources) == 0 {
		return s.writeStatus(ctx)
	}
	err := s.writeAnnotation(ctx, s.Record)
	if err == nil {
		cluster.StatusOf(s.Object).Record = s.Record.Encode()
		err = s.writeStatus(ctx)
	}
	if err != nil {
		s.state.unsaved, s.state.unsavedOver, s.state.unsaid = &s.Record, cluster.EncodedRecord(s.stored), s.events
		return err
	}
	s.state.unsaved, s.state.called = nil, false
	return s.spendClaim(ctx)
}

// spendClaim removes a claim that has taken effect. An etcd snapshot keeps uids, and would replay it.
func (s *Subject) spendClaim(ctx context.Context) error {
	if !s.requested(v1.ClaimAnnotation) || s.Deleting() {
		return nil
	}
	version := s.Object.GetResourceVersion()
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null}}}`, version, v1.ClaimAnnotation)
	patched, err := s.MergePatch(ctx, s.Object, patch)
	if err != nil {
		return fmt.Errorf("removing the claim: %w", err)
	}
	s.wrote(version, patched)
	return nil
}

func (s *Subject) release(ctx context.Context) error {
	finalizers := s.Object.GetFinalizers()
	s.state.released = s.Object.GetUID()
	if !slices.Contains(finalizers, v1.Finalizer) {
		return nil
	}
	version := s.Object.GetResourceVersion()
	err := s.patchMetadata(ctx, nil, slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool { return f == v1.Finalizer }))
	if err == nil {
		// A patch that ends the object returns no new version. Acting on the cached one again
		// could bring back a discarded receipt, or delete a successor's Secrets.
		s.wrote(version, "")
	}
	return err
}

// announce logs the transitions of a reconcile, and makes events of them.
func (s *Subject) announce(ctx context.Context, was metav1.Condition) {
	say := func(eventType string, reason condition.Reason, message string) {
		log.FromContext(ctx).Info(message, "reason", reason)
		s.Events.Emit(s.Object, eventType, reason, message)
	}
	if s.Trusted {
		for _, event := range s.events {
			say(corev1.EventTypeNormal, event.Reason, event.Message)
			if event.Reason == condition.Mitigating {
				s.Metrics.Mitigated(brokerName(s.Record), s.kind)
			}
		}
	}
	s.events = nil
	is := condition.Headline(cluster.StatusOf(s.Object).CommonStatus)
	reason := condition.Reason(is.Reason)
	switch {
	case is.Reason == was.Reason && is.Type == was.Type:
	case reason == condition.Queued || strings.HasPrefix(is.Reason, "WaitingFor") && !s.Deleting():
	case is.Type == v1.ConditionStalled || is.Type == v1.ConditionDrifted || strings.HasPrefix(is.Reason, "Broker"):
		say(corev1.EventTypeWarning, reason, is.Message)
	default:
		say(corev1.EventTypeNormal, reason, is.Message)
	}
}

// Describe fills in the status fields that instances and bindings share.
func (s *Subject) Describe(abilities lifecycle.Abilities) {
	status := cluster.StatusOf(s.Object)
	status.ExternalID, status.Operation, status.Warnings = "", nil, s.Record.Warnings
	if main := s.Record.Main(); main != nil {
		status.ExternalID = s.Record.ID(main)
	}
	for _, r := range s.Record.Resources {
		if op := r.Operation; op != nil {
			status.Operation = &v1.Operation{
				Type: v1.OperationType(op.Action), Description: op.Progress.Description,
				StartedAt: Timestamp(op.Started), Deadline: Timestamp(op.Deadline(abilities)),
			}
		}
	}
}

// Timestamp returns a time as it will read back from a status.
func Timestamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
