// Package connection gives the three loops their way to each broker, and paces their calls to it.
package connection

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/osb"
)

// Pool holds one connection to each broker. It is safe for concurrent use.
type Pool struct {
	cluster   *kube.Cluster
	providers map[string]osb.Provider
	// guard is nil while private brokers are off.
	guard *guard
	// calls and fetches are what private brokers get of the workers that call, and of those that fetch catalogs.
	calls, fetches *limits.PrivateBrokerLimit
	semaphores     *limits.Semaphores
	refreshes      refreshes
	listener       atomic.Pointer[func(types.NamespacedName)]

	mu    sync.Mutex
	slots map[types.NamespacedName]*slot
}

// slot has a lock of its own, so that one worker rebuilds a connection and other brokers do not wait.
type slot struct {
	mu      sync.Mutex
	current *Connection
}

// NewPool returns a pool that also serves the given compiled-in providers, and the private
// brokers in the given networks.
func NewPool(c *kube.Cluster, providers map[string]osb.Provider, private []netip.Prefix) *Pool {
	p := &Pool{
		cluster:   c,
		providers: providers,
		calls:     limits.NewPrivateBrokerLimit(8, 48),
		fetches:   limits.NewPrivateBrokerLimit(2, 16),
		refreshes: refreshes{brokers: map[types.NamespacedName]refresh{}},
		slots:     map[types.NamespacedName]*slot{},
	}
	p.semaphores = limits.NewSemaphores(p.notify)
	if len(private) > 0 {
		p.guard = newGuard(private)
	}
	return p
}

// Serves says whether brokers in a namespace may be called.
func (p *Pool) Serves(namespace string) bool { return !p.private(namespace) || p.guard != nil }

func (p *Pool) private(namespace string) bool { return namespace != p.cluster.GlobalNamespace }

// Get returns the connection to a broker. It reads only the cache unless an input has changed.
// Every error is a *condition.Problem.
func (p *Pool) Get(ctx context.Context, b *v1.ServiceBroker) (*Connection, error) {
	revision, err := p.revision(ctx, b)
	if err != nil {
		return nil, err
	}
	s := p.slot(client.ObjectKeyFromObject(b))
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.current
	if old != nil && old.revision == revision && old.apiVersion == apiVersion(b) {
		return old, nil
	}
	conn, err := p.build(ctx, b, revision, old)
	if err != nil {
		return nil, err
	}
	if old != nil && old.route != conn.route {
		old.route.close()
	}
	s.current = conn
	return conn, nil
}

func (p *Pool) slot(broker types.NamespacedName) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slots[broker] == nil {
		p.slots[broker] = &slot{}
	}
	return p.slots[broker]
}

// Forget drops what the pool keeps for a broker that is gone.
func (p *Pool) Forget(broker types.NamespacedName) {
	p.refreshes.forget(broker)
	s := p.slot(broker)
	p.mu.Lock()
	delete(p.slots, broker)
	p.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.route.close()
	}
}

// Start waits until ctx ends and then closes the connections, so that none outlives the loops.
func (p *Pool) Start(ctx context.Context) error {
	<-ctx.Done()
	p.mu.Lock()
	brokers := slices.Collect(maps.Keys(p.slots))
	p.mu.Unlock()
	for _, broker := range brokers {
		p.Forget(broker)
	}
	return nil
}

// Acquire takes one of the broker's request slots. When there is none, w joins the queue, once,
// and is woken when a slot has been set aside for it. It must then call Acquire or [Pool.Leave].
// Calling release again does nothing.
func (p *Pool) Acquire(b *v1.ServiceBroker, w limits.Waiter) (release func(), ok bool) {
	name, limit := client.ObjectKeyFromObject(b), max(1, int(b.Spec.MaxConcurrentRequests))
	if !p.private(b.Namespace) {
		p.calls.Leave(w)
		return p.semaphores.Acquire(name, limit, w)
	}
	if !p.semaphores.Reserve(name, limit, w) {
		p.calls.Leave(w)
		return nil, false
	}
	shared, ok := p.calls.Acquire(b.Namespace, w)
	if !ok {
		return nil, false
	}
	own, ok := p.semaphores.Acquire(name, limit, w)
	if !ok {
		shared()
		return nil, false
	}
	return func() { shared(); own() }, true
}

// AcquireFetch is [Pool.Acquire] for a fetch of the catalog, for which only a private broker waits.
func (p *Pool) AcquireFetch(b *v1.ServiceBroker, w limits.Waiter) (release func(), ok bool) {
	if !p.private(b.Namespace) {
		return func() {}, true
	}
	return p.fetches.Acquire(b.Namespace, w)
}

// Leave takes w out of any queue, and passes on a slot that was set aside for it.
func (p *Pool) Leave(w limits.Waiter) {
	p.semaphores.Leave(w)
	p.calls.Leave(w)
	p.fetches.Leave(w)
}

// Busy says whether one of the broker's slots is held. If so, the listener hears when none is.
func (p *Pool) Busy(broker types.NamespacedName) bool { return p.semaphores.Busy(broker) }

// RequestRefresh asks for a catalog that seems stale to be fetched in full. Such fetches are at
// least 10 seconds apart, and further while they find no change. No request is dropped.
func (p *Pool) RequestRefresh(broker types.NamespacedName) {
	if p.refreshes.request(broker) {
		p.notify(broker)
	}
}

// TakeRefresh consumes a requested refresh that is due. For one that is not, it says when it will be.
func (p *Pool) TakeRefresh(broker types.NamespacedName, now time.Time) (taken bool, due time.Time) {
	return p.refreshes.take(broker, now)
}

// CatalogChanged ends the back-off of requested refreshes.
func (p *Pool) CatalogChanged(broker types.NamespacedName) { p.refreshes.changed(broker) }

// Listen sets the function that hears when a refresh is requested, or a busy broker falls idle.
// It must not block.
func (p *Pool) Listen(listener func(broker types.NamespacedName)) { p.listener.Store(&listener) }

func (p *Pool) notify(broker types.NamespacedName) {
	if listener := p.listener.Load(); listener != nil {
		(*listener)(broker)
	}
}
