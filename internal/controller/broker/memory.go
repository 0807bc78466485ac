package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/osb"
)

// memory is all that the reconciler remembers between reconciles. The maps are keyed by the broker's name.
//
// A crash loses nothing that correctness depends on. Each broker's catalog is fetched once more, after any back-off that
// its status records. An entry that was edited or deleted in the meantime is restored only by that fetch. Other delays
// start again, and a warning event or a log line may be repeated.
type memory struct {
	brokers sync.Map // The values are *brokerState.
	// fetches holds the context.CancelFunc that interrupts each running reconcile's fetch.
	fetches sync.Map
	// unassignedSince holds the time.Time at which a broker was first seen without a shard.
	unassignedSince sync.Map
	// loggedHolder holds the lease.Holder that logWaiting last logged.
	loggedHolder sync.Map
	// leaseDroppedAt is when the API server last dropped status.lease from a write.
	leaseDroppedAt atomic.Pointer[time.Time]
	// failures maps a finalizerWrite to its failedWrite. It also holds a digest of each error that warnOnce has reported.
	failures *lru.Cache
}

// maxFailures bounds memory.failures. An evicted failure is only retried or reported again sooner.
const maxFailures = 1024

// brokerState is the source of a broker's status, so that a stale read or a failed status write repeats no fetch.
// Event handlers use only the tracker. The other fields belong to the broker's reconcile.
type brokerState struct {
	uid     types.UID
	tracker driftTracker
	// restoreTried is set once restoreTracker has compared the stored entries with the status.
	restoreTried bool
	// offersGeneration is the generation whose spec.offers are on the plans, and offersProblem is what is wrong with them.
	offersGeneration int64
	offersProblem    *condition.Problem

	// lastConnection and lastRetryRequest are the connection and the retry annotation of the last fetch.
	lastConnection   *connection.Connection
	lastRetryRequest string
	// nextFetch is zero if a fetch is due at once.
	nextFetch  time.Time
	validators osb.Validators

	apiVersion string
	catalog    *v1.CatalogStatus
	// retry and failure are both set while the last fetch has failed.
	retry   *v1.RetryStatus
	failure *condition.Problem

	// userList names the instances and bindings that block a deletion, as the status shows them.
	userList        string
	userListChanged time.Time
}

// stateOf returns a broker's state, which it initializes from the status on first use.
func (m *memory) stateOf(b *v1.ServiceBroker) *brokerState {
	name := client.ObjectKeyFromObject(b)
	if state := m.find(name); state != nil && state.uid == b.UID {
		return state
	}
	status := b.Status.DeepCopy()
	state := &brokerState{uid: b.UID, apiVersion: status.APIVersion, catalog: status.Catalog, retry: status.Retry}
	if state.retry != nil {
		state.nextFetch, state.failure = state.retry.At.Time, fetchFailureIn(status.CommonStatus)
	}
	m.brokers.Store(name, state)
	return state
}

func (m *memory) find(name types.NamespacedName) *brokerState {
	found, _ := m.brokers.Load(name)
	state, _ := found.(*brokerState)
	return state
}

// interruptible returns the context for a fetch. Call it before reading any input, so that no later change is missed.
func (m *memory) interruptible(ctx context.Context, name types.NamespacedName) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	m.fetches.Store(name, cancel)
	return ctx, func() {
		m.fetches.Delete(name)
		cancel()
	}
}

// interrupt cancels a fetch whose inputs have changed, so that a fix does not wait for a hanging broker. The grace period
// lets a healthy fetch finish, since it may be using the new inputs already.
func (m *memory) interrupt(name types.NamespacedName) {
	const grace = time.Second
	if cancel, ok := m.fetches.Load(name); ok {
		time.AfterFunc(grace, cancel.(context.CancelFunc))
	}
}
