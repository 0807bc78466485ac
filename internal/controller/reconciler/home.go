package reconciler

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// home returns the broker whose shard looks after the object: the one that it uses, or else the one
// that it asks for. It has no name for a stray.
func (s *Request) home(ctx context.Context) types.NamespacedName {
	rec, ok := record.Of(s.Object)
	if s.Shard.Split() && !s.Deleting() && !rec.Live() && !record.Unreadable(s.Object) {
		if asked := s.body.Destination(ctx, s); asked.Name != "" {
			return asked
		}
	}
	if ok {
		// It stays there while it cleans up after its last id.
		return brokerName(rec)
	}
	return types.NamespacedName(record.UseOf(s.Object).Broker)
}

// enter keeps a broker in this shard while the object is worked on, and reports false if it is not here.
func (s *Request) enter(ctx context.Context, broker types.NamespacedName) bool {
	leave, ok := s.Shard.Enter(ctx, broker)
	if !ok {
		return false
	}
	st := s.state
	if !st.served && record.Encoded(s.Object) != "" {
		// Another shard may have worked on it since.
		st.memory = lifecycle.Memory{}
	}
	st.leaveShard()
	st.stay, st.served = leave, true
	return true
}

func (st *state) leaveShard() {
	if st.stay != nil {
		st.stay()
		st.stay = nil
	}
}

// leaveToOthers forgets what would be out of date if the object came back to this shard.
func (s *Request) leaveToOthers(ctx context.Context) {
	st := s.state
	if tracker, ok := s.body.(Tracker); ok && st.served {
		tracker.Gone(ctx, s.Name)
	}
	st.served, st.operating, st.called = false, false, false
	st.unsaved, st.secrets, st.queuedSince = nil, nil, time.Time{}
}
