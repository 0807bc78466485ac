package remote

import (
	"hash/maphash"
	"maps"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/requester"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/osb"
)

// noteStamp remembers when the object was first read with its present stamp.
func (s *Subject) noteStamp() {
	if sum := maphash.String(stampSeed, s.Object.GetAnnotations()[v1.RequesterAnnotation]); sum != s.state.stamp {
		s.state.stamp, s.state.stampSeen = sum, time.Now()
	}
}

var stampSeed = maphash.MakeSeed()

// noteAnswered records that all that has been asked so far is in effect.
func (s *Subject) noteAnswered() {
	text, answered := s.Object.GetAnnotations()[v1.RequesterAnnotation], &s.Record.Answered
	stamp, ok := requester.Parse(text)
	if digest := lifecycle.Digest(text); ok && (digest != answered.Stamp || !maps.Equal(s.sources, answered.Sources)) {
		*answered = lifecycle.Answered{Stamp: digest, Last: stamp.Last, At: time.Now().UTC().Truncate(time.Second), Sources: s.sources}
	}
}

// requesterOf returns the one user who caused a call, or nil if there is none or it cannot be shown.
func (w *world) requesterOf(record lifecycle.Record, call lifecycle.Call) (*osb.Identity, error) {
	text, answered := w.Object.GetAnnotations()[v1.RequesterAnnotation], record.Answered
	stamp, ok := requester.Parse(text)
	if !ok || !stamp.Alone(answered.Last, w.Object.GetGeneration()) || !w.asked(record, call) {
		return nil, nil
	}
	// The stamp was written after the object was created, and after it was last seen with another.
	written := w.Object.GetCreationTimestamp().Time
	if answered.At.After(written) && answered.Stamp != lifecycle.Digest(text) {
		written = answered.At
	}
	if guarded, err := w.Stamping.Guarded(w.ctx, w.Cluster, w.Object, written, w.state.stampSeen); !guarded || err != nil {
		return nil, err
	}
	identity, err := stamp.Identity()
	return &identity, err
}

// asked reports whether a call carries out an edit or a request, and no change to a Secret or a ConfigMap.
func (s *Subject) asked(record lifecycle.Record, call lifecycle.Call) bool {
	if call.Action != lifecycle.Create && call.Action != lifecycle.Update {
		return false
	}
	for source, sum := range s.sources {
		if was, ok := record.Answered.Sources[source]; ok && was != sum {
			return false
		}
	}
	current := record.Find(lifecycle.Current)
	if current == nil || call.Request.Parameters.Sum != current.Sent.Parameters.Sum {
		return true
	}
	if instance, ok := s.Object.(*v1.ServiceInstance); ok {
		m := instance.Spec.Maintenance
		return call.Plan.ID != record.Plan.ID || call.SendMaintenance && m != nil && m.Version != ""
	}
	return call.Request.Rotate != "" && call.Request.Rotate != current.Sent.Rotate
}
