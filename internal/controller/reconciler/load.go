package reconciler

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
)

const (
	// pollsPerSlot is how many polls a second a broker gets for each request that it takes at once.
	pollsPerSlot = 5
	// busyWrites is how many writes under way show that there is a backlog.
	busyWrites = 4
	// longestSilence is how long a backlog may keep a wait out of the status.
	longestSilence = 5 * time.Minute
)

// briefWaits are usually over in a moment, and show in the status only once they have lasted this long.
var briefWaits = map[condition.Reason]time.Duration{
	condition.Queued:             2 * time.Second,
	condition.WaitingForInstance: 500 * time.Millisecond,
}

// Load is how much both loops have under way, so that what can wait does. Its zero value is ready for use.
type Load struct {
	writes atomic.Int32

	mu         sync.Mutex
	operations map[types.NamespacedName]int
}

// writing counts a write of a record, until done is called.
func (l *Load) writing() (done func()) {
	l.writes.Add(1)
	return func() { l.writes.Add(-1) }
}

// operate notes the broker at which an object has an operation, or that it has none.
func (l *Load) operate(st *state, broker types.NamespacedName) {
	if st.pollsAt == broker {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.operations == nil {
		l.operations = map[types.NamespacedName]int{}
	}
	if l.operations[st.pollsAt]--; l.operations[st.pollsAt] <= 0 {
		delete(l.operations, st.pollsAt)
	}
	if st.pollsAt = broker; broker.Name != "" {
		l.operations[broker]++
	}
}

// pollGap returns the time between one operation's polls at which all together leave the broker room for other calls.
func (l *Load) pollGap(b *v1.ServiceBroker) time.Duration {
	if b == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	operations := l.operations[types.NamespacedName{Namespace: b.Namespace, Name: b.Name}]
	return time.Duration(operations) * time.Second / time.Duration(pollsPerSlot*max(1, b.Spec.MaxConcurrentRequests))
}

// tooSoonToSay saves the write for a brief wait. During a backlog that write would only make every wait longer.
func (s *Request) tooSoonToSay(result *Result, was condition.Reason, now time.Time) bool {
	var patience time.Duration
	if p := result.Problem; p != nil && !p.Stalled && (was == "" || p.Reason == condition.Queued && was != p.Reason) {
		patience = briefWaits[p.Reason]
	}
	if patience == 0 {
		s.state.queuedSince = time.Time{}
		return false
	}
	if s.state.queuedSince.IsZero() {
		s.state.queuedSince = now
	}
	switch waited := now.Sub(s.state.queuedSince); {
	case waited < patience:
		result.RequeueBy(now.Add(patience - waited))
	case waited < longestSilence && s.Load.writes.Load() >= busyWrites:
		result.RequeueBy(now.Add(max(4*waited, 5*time.Second)))
	default:
		return false
	}
	return true
}
