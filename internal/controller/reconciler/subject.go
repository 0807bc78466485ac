package reconciler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/text"
)

// staleLimit is how long the cache is given to show this process's own write.
const staleLimit = 5 * time.Second

// A Request is one object during one reconcile.
type Request struct {
	*Reconciler
	Name   types.NamespacedName
	Object client.Object
	Record record.Record
	// Trusted says that the record is Chandler's own work for this very object. Any other is not
	// saved until the body has reviewed it and called [Subject.Accept].
	Trusted bool
	// Apart says that a binding has no share in the turns of the instance that its record names.
	Apart bool

	state *state
	// stop ends when the controller is told to stop.
	stop context.Context
	// stored is the object as the API server has it.
	stored client.Object
	// refusedTurn and refusedSlot say that the object joined a queue.
	refusedTurn, refusedSlot bool
	events                   []lifecycle.Event
	// sources holds the fingerprints of the parameters' sources, as lifecycle.Answered does.
	sources map[string]string
}

// read loads the object, and reports false if the cache is ahead of the watch, or behind this
// process's own writes.
func (s *Request) read(ctx context.Context) (bool, error) {
	st := s.state
	if err := s.Client.Get(ctx, s.Name, s.Object); err != nil || !st.meet(s.Object) {
		return false, err
	}
	if slices.Contains(st.superseded, s.Object.GetResourceVersion()) {
		if time.Since(st.supersededAt) < staleLimit {
			return false, nil
		}
		s.Object = s.body.New()
		if err := s.APIReader.Get(ctx, s.Name, s.Object); err != nil || !st.meet(s.Object) {
			return false, err
		}
	} else {
		st.superseded = nil
	}
	s.stored = copyOf(s.Object)
	s.noteStamp()
	return true, nil
}

// Self identifies the object as the holder of a record.
func (s *Request) Self() record.Holder {
	return record.Holder{Cluster: s.ID, Namespace: s.Name.Namespace, Name: s.Name.Name, UID: string(s.Object.GetUID())}
}

// Deleting reports whether the user deleted the object.
func (s *Request) Deleting() bool { return s.Object.GetDeletionTimestamp() != nil }

// Abandoned reports whether the deleted object is to go with no call.
func (s *Request) Abandoned() bool { return s.Deleting() && s.requested(v1.AbandonAnnotation) }

// requested reports whether a request names this very object, so that no backup replays one.
func (s *Request) requested(annotation string) bool {
	return s.Object.GetAnnotations()[annotation] == string(s.Object.GetUID())
}

// Command returns the command line that applies a verb to the object.
func (s *Request) Command(verb string) string { return lifecycle.Command(verb, s.kind, s.Self()) }

// AbandonedID returns the one id that a person has given up deleting, if any.
func (s *Request) AbandonedID() string {
	if id, ok := strings.CutPrefix(s.Object.GetAnnotations()[v1.AbandonAnnotation], string(s.Object.GetUID())+"/"); ok {
		return id
	}
	return ""
}

// identify loads the record and reports whether it could be the object's.
func (s *Request) identify(ctx context.Context) (Result, bool, error) {
	encoded, self := record.Encoded(s.Object), s.Self()
	inStatus := record.StatusOf(s.Object).Record != ""
	if st := s.state; st.unsaved != nil && (encoded == st.unsavedOver || st.called && !inStatus) {
		s.Record, s.Trusted, s.events = st.unsaved.Clone(), true, st.unsaid
		// The write that failed may have been the version check that this time rests on.
		s.Record.Fulfilled.At = time.Time{}
		return Result{}, true, nil
	}
	s.state.unsaved, s.state.called = nil, false
	if encoded == "" {
		s.Record, s.Trusted = record.Record{Holder: self}, true
		return Result{}, true, nil
	}

	rec, err := record.DecodeCached(encoded)
	if err == nil && len(rec.Resources) > 0 && (rec.Instance.ID != "") != (s.kind == record.Binding) {
		err = fmt.Errorf("it is not the record of a service %s", s.kind)
	}
	if err != nil {
		if s.Abandoned() {
			if done, err := s.body.AbandonUnread(ctx, s.Object); !done || err != nil {
				return AwaitReceipts(err), false, err
			}
			s.Leave(ctx, condition.Abandoned, "its record cannot be read, and its last known id is %q", record.StatusOf(s.Object).ExternalID)
			return Result{Release: true}, false, nil
		}
		return Blocked(condition.Stall(condition.RecordUnreadable,
			"the record cannot be read: %v. Nothing is sent to the broker. Run the release that wrote it, or restore the "+
				"annotation %s from a backup. To let the object go and leave what it has at the broker: %s",
			err, v1.RecordAnnotation, s.Command("abandon"))), false, nil
	}

	standing, holder := rec.RelationTo(self), rec.Holder
	if minter := rec.UnclaimedCluster(self, s.FingerprintKey); minter != "" && !inStatus && (standing == record.Own || standing == record.Restored) {
		standing, holder.Cluster = record.OtherCluster, minter
	}
	if !inStatus || standing != record.Own {
		rec.Fulfilled = record.Fulfilled{}
	}
	var problem *condition.Problem
	switch {
	case standing == record.Copy:
		// A restored status would outlast the annotation's removal, and pass for the holder's.
		status := record.StatusOf(s.Object)
		status.Record, status.ExternalID = "", ""
		problem = condition.Stall(condition.Copied,
			"this is a copy of %s/%s, whose service it will neither use nor delete. To get a new one: "+
				"kubectl annotate service%ss.chandler.dev %s -n %s %s-",
			holder.Namespace, holder.Name, s.kind, self.Name, self.Namespace, v1.RecordAnnotation)
	case standing == record.OtherCluster && !s.requested(v1.ClaimAnnotation):
		problem = condition.Stall(condition.HeldElsewhere,
			"this was restored from cluster %s, which may still use it, so nothing is sent to the broker, even on deletion. "+
				"Once that cluster has let go, take it over with: %s", holder.Cluster, s.Command("claim"))
	case standing == record.OtherCluster:
		rec.Claim = record.ClaimOf(self, s.FingerprintKey)
	}
	if problem == nil {
		s.Record, s.Trusted = rec, inStatus && standing == record.Own
		return Result{}, true, nil
	}
	if s.Deleting() {
		s.Leave(ctx, problem.Reason, "its record belongs to %s/%s in cluster %s", holder.Namespace, holder.Name, holder.Cluster)
		return Result{Release: true}, false, nil
	}
	return Blocked(problem), false, nil
}

// AwaitReceipts returns the result for an instance whose receipts the cache does not show yet, or failed with err.
func AwaitReceipts(err error) Result {
	result := Blocked(condition.Wait(condition.Queued, "writing a receipt"))
	if err == nil {
		result.RequeueAt = time.Now().Add(time.Second)
	}
	return result
}

// Note records a transition, which becomes an event once the record is saved.
func (s *Request) Note(reason condition.Reason, format string, args ...any) {
	s.events = append(s.events, lifecycle.Event{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// Leave reports that the object goes with no call to the broker. It is logged too, because an
// event goes with its namespace.
func (s *Request) Leave(ctx context.Context, reason condition.Reason, format string, args ...any) {
	message := "deleted with no call to the broker: " + fmt.Sprintf(format, args...)
	log.FromContext(ctx).Info(text.Clean(message, 2*kube.MaxNote), "reason", reason)
	s.Events.Emit(s.Object, corev1.EventTypeWarning, reason, message)
}
