package connection

import (
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/osb"
)

const (
	// failuresUntilOutage is how many calls must fail in a row. One lost reply is no outage.
	failuresUntilOutage = 3
	// outageMemory is how long an outage lasts after its last failed call. It is longer than any back-off, so it ends only
	// an outage during which nothing is left to call the broker for.
	outageMemory = 15 * time.Minute
	// minOutageGap is the least time between the end of one outage and the start of the next. Each start and each end writes
	// the broker's status, which enqueues all of its instances and bindings.
	minOutageGap = 30 * time.Second
)

// CallHealth follows the calls for instances and bindings, to notice an outage that a broker's catalog does not show: the
// last fetch may be minutes old, and many brokers serve their catalog while the system behind them is down.
type CallHealth struct {
	mu      sync.Mutex
	brokers map[types.NamespacedName]*callHealth
}

type callHealth struct {
	// failures counts the calls that have failed since one last worked, the first of them at since.
	failures int
	since    time.Time
	outage   *Outage
	// endedAt is when a call ended the last outage, and recovered is set until the broker's reconcile has seen that.
	endedAt   time.Time
	recovered bool
}

// An Outage is a run of calls that the broker did not answer, or answered with a 503. Only Until changes while it lasts.
type Outage struct {
	Since time.Time
	// Cause is the error that began the outage. It holds no secrets.
	Cause *osb.Error
	// Until is when the outage ends, unless another call fails first.
	Until time.Time
}

// observe takes the result of a call, which is nil for a success, and reports whether an outage began or ended.
func (ch *CallHealth) observe(broker types.NamespacedName, err *osb.Error, now time.Time) bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	h := ch.brokers[broker]
	switch {
	case err != nil && (err.Kind == osb.Unreachable || err.Kind == osb.Unknown || err.Status == http.StatusServiceUnavailable):
		if h == nil {
			h = &callHealth{}
			ch.brokers[broker] = h
		}
		return h.fail(err, now)
	case h == nil, err != nil && (err.Kind == osb.Failed || err.Kind == osb.Garbled):
		// Such an error may be about one request, or about all of them.
		return false
	}
	ended := h.outage != nil
	if h.failures, h.outage = 0, nil; ended {
		h.endedAt, h.recovered = now, true
	}
	return ended
}

func (h *callHealth) fail(err *osb.Error, now time.Time) (began bool) {
	if h.failures++; h.failures == 1 {
		h.since = now
	}
	if began = h.outage == nil && h.failures >= failuresUntilOutage && now.Sub(h.endedAt) >= minOutageGap; began {
		h.outage = &Outage{Since: h.since, Cause: err}
	}
	if h.outage != nil {
		h.outage.Until = now.Add(outageMemory)
	}
	return began
}

// Outage returns a broker's outage, if it has one.
func (ch *CallHealth) Outage(broker types.NamespacedName, now time.Time) (_ Outage, ok bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	h := ch.brokers[broker]
	if h == nil || h.outage == nil {
		return Outage{}, false
	}
	if !now.Before(h.outage.Until) {
		delete(ch.brokers, broker)
		return Outage{}, false
	}
	return *h.outage, true
}

// TakeRecovery reports, once, that a call has ended an outage.
func (ch *CallHealth) TakeRecovery(broker types.NamespacedName) (recovered bool) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if h := ch.brokers[broker]; h != nil {
		recovered, h.recovered = h.recovered, false
	}
	return recovered
}

// CatalogFetched ends an outage in which the broker could not be reached, since now it can.
func (ch *CallHealth) CatalogFetched(broker types.NamespacedName) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if h := ch.brokers[broker]; h != nil && h.outage != nil && h.outage.Cause.Kind == osb.Unreachable {
		h.failures, h.outage = 0, nil
	}
}

// Reset forgets a broker's failed calls.
func (ch *CallHealth) Reset(broker types.NamespacedName) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	delete(ch.brokers, broker)
}
