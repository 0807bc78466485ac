package reconciler

import (
	"hash/maphash"
	"maps"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/requester"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// noteStamp remembers when the object was first read with its present stamp.
func (s *Request) noteStamp() {
	if sum := maphash.String(stampSeed, s.Object.GetAnnotations()[v1.RequesterAnnotation]); sum != s.state.stamp {
		s.state.stamp, s.state.stampSeen = sum, time.Now()
	}
}

var stampSeed = maphash.MakeSeed()

// noteAnswered records that all that has been asked so far is in effect.
func (s *Request) noteAnswered() {
	text, answered := s.Object.GetAnnotations()[v1.RequesterAnnotation], &s.Record.Fulfilled
	stamp, ok := requester.Parse(text)
	if digest := record.Digest(text); ok && (digest != answered.Requester || !maps.Equal(s.sources, answered.Sources)) {
		*answered = record.Fulfilled{Requester: digest, Last: stamp.Last, At: time.Now().UTC().Truncate(time.Second), Sources: s.sources}
	}
}

// requesterOf returns the one user who caused a call, or nil if there is none or it cannot be shown.
func (w *engineIO) requesterOf(rec record.Record, call lifecycle.Call) (*osb.Identity, error) {
	text, answered := w.Object.GetAnnotations()[v1.RequesterAnnotation], rec.Fulfilled
	stamp, ok := requester.Parse(text)
	if !ok || !stamp.Alone(answered.Last, w.Object.GetGeneration()) || !w.asked(rec, call) {
		return nil, nil
	}
	// The stamp was written after the object was created, and after it was last seen with another.
	written := w.Object.GetCreationTimestamp().Time
	if answered.At.After(written) && answered.Requester != record.Digest(text) {
		written = answered.At
	}
	if guarded, err := w.Requesters.Guarded(w.ctx, w.Cluster, w.Object, written, w.state.stampSeen); !guarded || err != nil {
		return nil, err
	}
	identity, err := stamp.Identity()
	return &identity, err
}

// asked reports whether a call carries out an edit or a request, and no change to a Secret or a ConfigMap.
func (s *Request) asked(rec record.Record, call lifecycle.Call) bool {
	if call.Action != record.Create && call.Action != record.Update {
		return false
	}
	for source, sum := range s.sources {
		if was, ok := rec.Fulfilled.Sources[source]; ok && was != sum {
			return false
		}
	}
	current := rec.Find(record.Current)
	if current == nil || call.Request.Parameters.Sum != current.Sent.Parameters.Sum {
		return true
	}
	if instance, ok := s.Object.(*v1.ServiceInstance); ok {
		m := instance.Spec.Maintenance
		return call.Plan.ID != rec.Plan.ID || call.SendMaintenance && m != nil && m.Version != ""
	}
	return call.Request.Rotate != "" && call.Request.Rotate != current.Sent.Rotate
}
