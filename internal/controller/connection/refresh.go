package connection

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	minRefreshGap = 10 * time.Second
	maxRefreshGap = 10 * time.Minute
	// importLag is how long a changed catalog may take to reach the caches and those who wait for it.
	importLag = 5 * time.Second
)

// RefreshRequests rate-limits the requests to fetch a catalog ahead of its schedule.
type RefreshRequests struct {
	mu      sync.Mutex
	brokers map[types.NamespacedName]refresh
}

type refresh struct {
	// pending is set from a request until it is taken, and running from then until the fetch has ended.
	pending, running bool
	// prompt means that the pending request waits only for minRefreshGap, and not for the back-off in gap.
	prompt bool
	// last is when a request was last taken, and changedAt when a fetch since then found a change.
	last, changedAt time.Time
	gap             time.Duration
}

func (r refresh) due() time.Time {
	if r.prompt {
		return r.last.Add(minRefreshGap)
	}
	return r.last.Add(r.gap)
}

// requestPrompt is like request for a prompt one, and reports whether that is news.
func (rs *RefreshRequests) requestPrompt(broker types.NamespacedName) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.brokers[broker]
	first := !r.prompt
	r.pending, r.prompt = true, true
	rs.brokers[broker] = r
	return first
}

// request reports whether this is the first request since the last was taken.
func (rs *RefreshRequests) request(broker types.NamespacedName) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.brokers[broker]
	first := !r.pending
	r.pending = true
	rs.brokers[broker] = r
	return first
}

// Take consumes a request if one is due. If one is pending but not yet due, it returns when it will be.
func (rs *RefreshRequests) Take(broker types.NamespacedName, now time.Time) (taken bool, due time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.brokers[broker]
	if !r.pending {
		return false, time.Time{}
	}
	if due := r.due(); now.Before(due) {
		return false, due
	}
	gap := min(2*r.gap, maxRefreshGap)
	if now.Sub(r.last) > 2*maxRefreshGap {
		gap = minRefreshGap
	}
	rs.brokers[broker] = refresh{running: true, last: now, gap: gap}
	return true, time.Time{}
}

// CatalogChanged resets the back-off.
func (rs *RefreshRequests) CatalogChanged(broker types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r, ok := rs.brokers[broker]; ok {
		r.gap, r.changedAt = minRefreshGap, time.Now()
		rs.brokers[broker] = r
	}
}

// FetchEnded must be called after each fetch, whatever its outcome.
func (rs *RefreshRequests) FetchEnded(broker types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r, ok := rs.brokers[broker]; ok {
		r.running = false
		rs.brokers[broker] = r
	}
}

// Imminent reports whether a requested fetch is due or running, or has just found a change. One that must wait for its turn
// counts only if the last found a change, since a catalog that was unchanged seconds ago is probably unchanged still.
func (rs *RefreshRequests) Imminent(broker types.NamespacedName, now time.Time) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.brokers[broker]
	return r.running || now.Sub(r.changedAt) < importLag || r.pending && (!now.Before(r.due()) || !r.changedAt.IsZero())
}

func (rs *RefreshRequests) forget(broker types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.brokers, broker)
}
