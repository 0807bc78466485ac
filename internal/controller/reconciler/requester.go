package reconciler

import (
	"context"
	"hash/maphash"
	"maps"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/requester"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// An admission policy writes the user behind each edit to the requester annotation. This file decides
// whether a broker call may be sent in that user's name, as the "originating identity" of the standard.

var requesterSeed = maphash.MakeSeed()

// noteRequester remembers when the requester annotation was first read with its present value.
func (req *Request) noteRequester() {
	objectState := &req.state.Object
	if hash := maphash.String(requesterSeed, req.Object.GetAnnotations()[v1.RequesterAnnotation]); hash != objectState.RequesterHash {
		objectState.RequesterHash, objectState.RequesterSeenAt = hash, time.Now()
	}
}

// markEditsApplied records that every edit so far has taken effect, so that the next call is attributed only to
// users who edit the object after this.
func (req *Request) markEditsApplied() {
	annotation, fulfilled := req.Object.GetAnnotations()[v1.RequesterAnnotation], &req.Record.Fulfilled
	edits, ok := requester.Parse(annotation)
	if digest := record.Digest(annotation); ok && (digest != fulfilled.Requester || !maps.Equal(req.sources, fulfilled.Sources)) {
		*fulfilled = record.Fulfilled{Requester: digest, Last: edits.Last, At: time.Now().UTC().Truncate(time.Second), Sources: req.sources}
	}
}

// requesterOf returns the user who caused a call. It returns nil if no user or several did, or if the
// annotation could have been forged.
func (req *Request) requesterOf(ctx context.Context, rec record.Record, call lifecycle.Call) (*osb.Identity, error) {
	annotation, fulfilled := req.Object.GetAnnotations()[v1.RequesterAnnotation], rec.Fulfilled
	edits, ok := requester.Parse(annotation)
	if !ok || !edits.SoleRequester(fulfilled.Last, req.Object.GetGeneration()) || !req.causedByEdit(rec, call) {
		return nil, nil
	}
	// Trust the annotation only if the policy was in force when the annotation was written. The exact time is
	// unknown, but lies between writtenAfter and RequesterSeenAt.
	writtenAfter := req.Object.GetCreationTimestamp().Time
	if fulfilled.At.After(writtenAfter) && fulfilled.Requester != record.Digest(annotation) {
		writtenAfter = fulfilled.At
	}
	genuine, err := req.reconciler.deps.Requesters.Enforced(ctx, req.cluster, req.Object, writtenAfter, req.state.Object.RequesterSeenAt)
	if !genuine || err != nil {
		return nil, err
	}
	identity, err := edits.Identity()
	return &identity, err
}

// causedByEdit reports whether a call carries out an edit of the object. It is false if a Secret or a
// ConfigMap in parametersFrom has changed too, since it is unknown who changed that.
func (req *Request) causedByEdit(rec record.Record, call lifecycle.Call) bool {
	if call.Action != record.Create && call.Action != record.Update {
		return false
	}
	for source, sum := range req.sources {
		if before, ok := rec.Fulfilled.Sources[source]; ok && before != sum {
			return false
		}
	}
	current := rec.Find(record.Current)
	if current == nil || call.Request.Parameters.Sum != current.Sent.Parameters.Sum {
		return true
	}
	if instance, ok := req.Object.(*v1.ServiceInstance); ok {
		m := instance.Spec.Maintenance
		return call.Plan.ID != rec.Plan.ID || call.SendMaintenance && m != nil && m.Version != ""
	}
	return call.Request.Rotate != "" && call.Request.Rotate != current.Sent.Rotate
}
