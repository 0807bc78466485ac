package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
)

// An UnwrittenError is the failure to write the receipts of an instance that has vanished.
type UnwrittenError struct {
	Err error
	// Receipts holds the data of each.
	Receipts []map[string]string
}

func (e *UnwrittenError) Error() string { return e.Err.Error() }
func (e *UnwrittenError) Unwrap() error { return e.Err }

// bury deals with the objects of this name that vanished, before any successor is looked at.
func (l *Reconciler) bury(ctx context.Context, st *state) (bool, error) {
	for len(st.vanished) > 0 {
		gone := &st.vanished[0]
		obj, source := gone.Object, record.SourceOf(gone.Object)
		rec, ok := record.Of(obj)
		if st.uid == obj.GetUID() && st.unsaved != nil {
			// A successor's first reconcile resets the state, and this may have to be tried again after it.
			gone.unsaved = st.unsaved
		}
		if gone.unsaved != nil {
			rec, ok = *gone.unsaved, true
		}
		ok = ok && (source != record.FromAnnotation || rec.UnclaimedCluster(rec.Holder, l.FingerprintKey) == "") && rec.Holder.Cluster == l.ID
		if ok && (rec.Live() && l.Shard.Concerns(ctx, brokerName(rec)) || len(rec.PendingReceipts) > 0) {
			done, err := l.body.Vanished(ctx, obj, rec)
			if err != nil && !gone.reported && !apierrors.IsConflict(err) {
				gone.reported = true
				l.Events.Emit(obj, corev1.EventTypeWarning, condition.WriteFailed,
					fmt.Sprintf("it went without its finalizer, and left %s at broker %s: %v", strings.Join(rec.LiveIDs(), ", "), rec.Broker.Name, err))
			}
			if !done || err != nil {
				return false, err
			}
			st.noteIfOvertaken(ctx, *gone)
		}
		st.vanished = slices.Delete(st.vanished, 0, 1)
	}
	return true, nil
}

// maxPendingBytes bounds the essentials of a record that takes over receipts, so that it stays readable.
const maxPendingBytes = memlimit.Large / 2

// inherit takes a vanished instance's unwritten receipts into the record, where a restart cannot lose
// them. It reports false if the failure is of another kind, or the record cannot be saved yet.
func (s *Request) inherit(failure error) bool {
	unwritten, ok := errors.AsType[*UnwrittenError](failure)
	if !ok || !s.Trusted {
		return false
	}
	for _, data := range unwritten.Receipts {
		grown := s.Record.Clone()
		grown.PendingReceipts = append(slices.Clone(grown.PendingReceipts), data)
		known := slices.ContainsFunc(s.Record.PendingReceipts, func(other map[string]string) bool { return other["id"] == data["id"] })
		if !known && len(grown.EncodeEssentials()) <= maxPendingBytes {
			s.Record = grown
		}
	}
	return true
}
