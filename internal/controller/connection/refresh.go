package connection

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	minRefreshGap = 10 * time.Second
	maxRefreshGap = 10 * time.Minute
)

// RefreshRequests rate-limits the requests to fetch a catalog ahead of its schedule.
type RefreshRequests struct {
	mu      sync.Mutex
	brokers map[types.NamespacedName]refresh
}

type refresh struct {
	pending bool
	last    time.Time
	gap     time.Duration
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
	if due := r.last.Add(r.gap); now.Before(due) {
		return false, due
	}
	gap := min(2*r.gap, maxRefreshGap)
	if now.Sub(r.last) > 2*maxRefreshGap {
		gap = minRefreshGap
	}
	rs.brokers[broker] = refresh{last: now, gap: gap}
	return true, time.Time{}
}

// CatalogChanged resets the back-off.
func (rs *RefreshRequests) CatalogChanged(broker types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r, ok := rs.brokers[broker]; ok {
		r.gap = minRefreshGap
		rs.brokers[broker] = r
	}
}

func (rs *RefreshRequests) forget(broker types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.brokers, broker)
}
