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

// refreshes rate-limits the requests to fetch a catalog ahead of its schedule.
type refreshes struct {
	mu      sync.Mutex
	brokers map[types.NamespacedName]refresh
}

type refresh struct {
	pending bool
	last    time.Time
	gap     time.Duration
}

// request reports whether this is the first request since the last was taken.
func (rs *refreshes) request(broker types.NamespacedName) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.brokers[broker]
	first := !r.pending
	r.pending = true
	rs.brokers[broker] = r
	return first
}

func (rs *refreshes) take(broker types.NamespacedName, now time.Time) (taken bool, due time.Time) {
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

func (rs *refreshes) changed(broker types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r, ok := rs.brokers[broker]; ok {
		r.gap = minRefreshGap
		rs.brokers[broker] = r
	}
}

func (rs *refreshes) forget(broker types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.brokers, broker)
}
