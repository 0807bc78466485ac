package limits

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

const (
	// pollsPerSlot is how many polls a second a broker gets for each concurrent request that it allows.
	pollsPerSlot = 5
	// backlogWrites is how many record writes in flight count as a backlog.
	backlogWrites = 4
)

// Load counts the work in flight for both kinds, so that polls and optional status writes can slow down
// when there is much of it. Its zero value is ready for use.
type Load struct {
	writes atomic.Int32

	mu sync.Mutex
	// operations counts the running asynchronous operations of each broker.
	operations map[types.NamespacedName]int
}

// BeginWrite counts a write of a record until done is called.
func (l *Load) BeginWrite() (done func()) {
	l.writes.Add(1)
	return func() { l.writes.Add(-1) }
}

// Backlogged reports whether so many records are being written that other writes should wait.
func (l *Load) Backlogged() bool { return l.writes.Load() >= backlogWrites }

// MoveOperation counts one operation at another broker. An empty name stands for no broker.
func (l *Load) MoveOperation(from, to types.NamespacedName) {
	if from == to {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.operations == nil {
		l.operations = map[types.NamespacedName]int{}
	}
	if l.operations[from]--; l.operations[from] <= 0 {
		delete(l.operations, from)
	}
	if to.Name != "" {
		l.operations[to]++
	}
}

// MinPollInterval returns how long each operation at a broker must wait between polls, so that all their
// polls together leave room for other calls.
func (l *Load) MinPollInterval(b *v1.ServiceBroker) time.Duration {
	if b == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	operations := l.operations[types.NamespacedName{Namespace: b.Namespace, Name: b.Name}]
	return time.Duration(operations) * time.Second / time.Duration(pollsPerSlot*max(1, b.Spec.MaxConcurrentRequests))
}
