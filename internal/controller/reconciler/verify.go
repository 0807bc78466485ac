package reconciler

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/tracker"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
)

// verify sets req.Record, and reports whether the handler may run. If not, the result says why.
func (req *Request) verify(ctx context.Context) (result Result, verified bool, err error) {
	if result, verified, err = req.loadRecord(ctx); !verified {
		return result, false, err
	}
	if req.vanishedErr != nil && !req.inheritReceipts(req.vanishedErr) {
		return Result{}, false, fmt.Errorf("cleaning up after an earlier %s of this name, which was removed without its finalizer: %w", req.Kind, req.vanishedErr)
	}
	return Result{}, true, nil
}

// loadRecord takes the record from memory if the last one could not be saved, and otherwise from the object.
func (req *Request) loadRecord(ctx context.Context) (result Result, usable bool, err error) {
	encoded, unsaved := record.Encoded(req.Object), &req.state.Object.Unsaved
	inStatus := record.StatusOf(req.Object).Record != ""
	if unsaved.Record != nil && (encoded == unsaved.StoredAtFailure || unsaved.IntentSaved && !inStatus) {
		req.Record, req.Trusted, req.events = unsaved.Record.Clone(), true, unsaved.Events
		// requesterOf takes Fulfilled.At as proof that the requester annotation was unchanged at that time. The
		// proof is the version check of the status write. That write failed, so clear the time.
		req.Record.Fulfilled.At = time.Time{}
		return Result{}, true, nil
	}
	*unsaved = tracker.Unsaved{}
	if encoded == "" {
		req.Record, req.Trusted = record.Record{Holder: req.self()}, true
		return Result{}, true, nil
	}

	rec, err := record.DecodeCached(encoded)
	if kind := req.Kind; err == nil && len(rec.Resources) > 0 && (rec.Instance.ID != "") != (kind == record.Binding) {
		err = fmt.Errorf("it is not the record of a service %s", kind)
	}
	if err != nil {
		result, err = req.handleUnreadable(ctx, err)
		return result, false, err
	}
	result, usable = req.checkRecordOwner(ctx, rec, inStatus)
	return result, usable, nil
}

// handleUnreadable stalls an object whose record cannot be read, until a user abandons it.
func (req *Request) handleUnreadable(ctx context.Context, cause error) (Result, error) {
	if !req.Abandoned() {
		return Blocked(condition.Stall(condition.RecordUnreadable,
			"the record cannot be read: %v. Nothing is sent to the broker. Run the release that wrote it, or restore the "+
				"annotation %s from a backup. To let the object go and leave what it has at the broker: %s",
			cause, v1.RecordAnnotation, req.Command("abandon"))), nil
	}
	if done, err := req.reconciler.handler.AbandonUnreadable(ctx, req.Object); !done || err != nil {
		return AwaitReceipts(err), err
	}
	req.ReportNoBrokerCall(ctx, condition.Abandoned, "its record cannot be read, and its last known id is %q", record.StatusOf(req.Object).ExternalID)
	return Result{RemoveFinalizer: true}, nil
}

// checkRecordOwner sets req.Record if the record names this object, or an earlier object of the same name in
// this cluster. A record from another cluster needs `chandler claim`, and one from another name is never used.
func (req *Request) checkRecordOwner(ctx context.Context, rec record.Record, inStatus bool) (result Result, usable bool) {
	self, holder := req.self(), rec.Holder
	relation := rec.RelationTo(self)
	// A user can forge the holder in an annotation. Changing the cluster in an id's seed would change the id,
	// so check the seeds too.
	if origin := rec.UnclaimedCluster(self, req.cluster.FingerprintKey); origin != "" && !inStatus && (relation == record.Own || relation == record.Restored) {
		relation, holder.Cluster = record.OtherCluster, origin
	}
	trusted := inStatus && relation == record.Own
	if !trusted {
		rec.Fulfilled = record.Fulfilled{}
	}

	var problem *condition.Problem
	switch {
	case relation == record.Copy:
		// Clear the copied status too, or it would still be used after the user removes the annotation.
		status := record.StatusOf(req.Object)
		status.Record, status.ExternalID = "", ""
		problem = condition.Stall(condition.Copied,
			"this is a copy of %s/%s, whose service it will neither use nor delete. To get a new one: "+
				"kubectl annotate service%ss.chandler.dev %s -n %s %s-",
			holder.Namespace, holder.Name, req.Kind, self.Name, self.Namespace, v1.RecordAnnotation)
	case relation == record.OtherCluster && !req.requested(v1.ClaimAnnotation):
		problem = condition.Stall(condition.HeldElsewhere,
			"this was restored from cluster %s, which may still use it, so nothing is sent to the broker, even on deletion. "+
				"Once that cluster no longer manages it, take it over with: %s", holder.Cluster, req.Command("claim"))
	case relation == record.OtherCluster:
		rec.Claim = record.ClaimOf(self, req.cluster.FingerprintKey)
	}
	if problem == nil {
		req.Record, req.Trusted = rec, trusted
		return Result{}, true
	}
	if req.Deleting() {
		req.ReportNoBrokerCall(ctx, problem.Reason, "its record belongs to %s/%s in cluster %s", holder.Namespace, holder.Name, holder.Cluster)
		return Result{RemoveFinalizer: true}, false
	}
	return Blocked(problem), false
}

// TrustReview returns the input for the handler's trust checks: who the object is, and where its record was found.
func (req *Request) TrustReview(ctx context.Context) (trust.Review, error) {
	review := trust.Review{
		Filter: trust.Filter{Kind: req.Kind, Now: time.Now()},
		Self:   req.self(), Source: record.FromStatus, Deleting: req.Deleting(), GlobalNamespace: req.cluster.GlobalNamespace,
	}
	if req.Trusted {
		return review, nil
	}
	// SourceOf compares only uids, so it can return FromStatus for a record from another cluster. Such a
	// record is not trusted, so treat it as restored.
	review.Source = min(record.SourceOf(req.Object), record.FromRestoredStatus)
	refs, err := LookUp(ctx, req.cluster, req.Record)
	review.Timeout = refs.Capabilities(req.Kind).Timeout
	return review, err
}

// ReceiptReader returns the reader for the receipts that a trust check needs. Accepting an untrusted
// record cannot be undone, so that check reads from the API server, not from a cache that may be stale.
func (req *Request) ReceiptReader() client.Reader {
	if req.Trusted {
		return req.cluster.Client
	}
	return req.cluster.APIReader
}

// Accept sets req.Record and marks it as trusted. Call it after the trust checks have passed.
func (req *Request) Accept(rec record.Record) {
	if req.Record.Holder != rec.Holder && rec.Live() {
		req.AddEvent(condition.Reattached, "took over %s from a backup, with no create call", strings.Join(rec.LiveIDs(), ", "))
	}
	req.Record, req.Trusted = rec, true
}
