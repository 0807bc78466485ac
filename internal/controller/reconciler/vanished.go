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
	"github.com/chandler-catalog/chandler/internal/controller/tracker"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
)

// An object has vanished if it was removed before Chandler released its finalizer, usually because someone
// removed the finalizer by hand. What it had at the broker is still there, and must not be lost track of.

// maxPendingBytes limits a record's size after PendingReceipts are added to it, so that it can still be decoded.
const maxPendingBytes = memlimit.Large / 2

// An UnwrittenReceiptsError is the failure to write the receipts of a vanished instance.
type UnwrittenReceiptsError struct {
	Err error
	// Receipts holds the ConfigMap data of each receipt.
	Receipts []map[string]string
}

func (e *UnwrittenReceiptsError) Error() string { return e.Err.Error() }
func (e *UnwrittenReceiptsError) Unwrap() error { return e.Err }

// handleVanished passes the vanished objects of this name to the handler, oldest first, and reports whether none is left.
func (req *Request) handleVanished(ctx context.Context) (done bool, err error) {
	for watch := &req.state.Watch; len(watch.Vanished) > 0; watch.Vanished = slices.Delete(watch.Vanished, 0, 1) {
		deleted := &watch.Vanished[0]
		rec, ok := req.lastRecordOf(deleted)
		if leftSomething := ok && (rec.Live() && req.cluster.Shard.Concerns(ctx, brokerOf(rec)) || len(rec.PendingReceipts) > 0); !leftSomething {
			continue
		}
		done, err := req.reconciler.handler.HandleVanished(ctx, deleted.Object, rec)
		if err != nil && !deleted.Reported && !apierrors.IsConflict(err) {
			deleted.Reported = true
			req.cluster.Events.Emit(deleted.Object, corev1.EventTypeWarning, condition.WriteFailed,
				fmt.Sprintf("it was removed without its finalizer, and left %s at broker %s: %v", strings.Join(rec.LiveIDs(), ", "), rec.Broker.Name, err))
		}
		if !done || err != nil {
			return false, err
		}
		req.detectFinalizerRace(ctx, *deleted)
	}
	return true, nil
}

// lastRecordOf returns the newest record of a vanished object, or false if it had none that belongs to this cluster.
func (req *Request) lastRecordOf(deleted *tracker.Deleted) (record.Record, bool) {
	if objectState := &req.state.Object; objectState.UID == deleted.Object.GetUID() && objectState.Unsaved.Record != nil {
		// Keep it with the deleted object, because state.Object is reset when a new object takes the name.
		deleted.Unsaved = objectState.Unsaved.Record
	}
	rec, ok := record.Of(deleted.Object)
	if deleted.Unsaved != nil {
		rec, ok = *deleted.Unsaved, true
	}
	editedHolder := record.SourceOf(deleted.Object) == record.FromAnnotation && rec.UnclaimedCluster(rec.Holder, req.cluster.FingerprintKey) != ""
	return rec, ok && !editedHolder && rec.Holder.Cluster == req.cluster.ID
}

// inheritReceipts copies the unwritten receipts of a vanished instance into the record of the new instance
// of that name, so that a restart cannot lose them. It reports false if the failure is of another kind, or
// if the new instance's record is not trusted yet and so cannot be saved.
func (req *Request) inheritReceipts(failure error) bool {
	unwritten, ok := errors.AsType[*UnwrittenReceiptsError](failure)
	if !ok || !req.Trusted {
		return false
	}
	for _, data := range unwritten.Receipts {
		grown := req.Record.Clone()
		grown.PendingReceipts = append(slices.Clone(grown.PendingReceipts), data)
		known := slices.ContainsFunc(req.Record.PendingReceipts, func(other map[string]string) bool { return other["id"] == data["id"] })
		if !known && len(grown.EncodeEssentials()) <= maxPendingBytes {
			req.Record = grown
		}
	}
	return true
}
