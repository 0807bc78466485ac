// Package connection builds and caches the connection to each broker, and limits concurrent calls to it. After a restart,
// connections and tokens are rebuilt on demand, and pending refresh requests and outages are forgotten.
package connection

import (
	"context"
	"net/netip"
	"sync"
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
	// Notify is called when a refresh is requested, a busy broker becomes idle, or an outage begins or ends. It must be set
	// before the manager starts, and must not block.
	Notify    func(broker types.NamespacedName)
	Refreshes RefreshRequests
	Health    CallHealth

	cluster   *kube.Cluster
	providers map[string]osb.Provider
	// allowlist is nil while private brokers are off.
	allowlist *allowlistDialer
	// privateCalls and privateFetches limit how many workers private brokers can occupy with calls and with catalog fetches.
	privateCalls, privateFetches *limits.PrivateBrokerLimit
	semaphores                   *limits.Semaphores
	// entries maps a broker's name to its *poolEntry.
	entries sync.Map
}

// poolEntry has its own lock, so that only one worker rebuilds a connection and other brokers do not wait for it.
type poolEntry struct {
	mu      sync.Mutex
	current *Connection
}

// NewPool returns a pool that also serves the given compiled-in providers, and private brokers in the given networks.
func NewPool(c *kube.Cluster, providers map[string]osb.Provider, private []netip.Prefix) *Pool {
	p := &Pool{
		cluster:        c,
		providers:      providers,
		privateCalls:   limits.NewPrivateBrokerLimit(8, 48),
		privateFetches: limits.NewPrivateBrokerLimit(2, 16),
		Refreshes:      RefreshRequests{brokers: map[types.NamespacedName]refresh{}},
		Health:         CallHealth{brokers: map[types.NamespacedName]*callHealth{}},
	}
	p.semaphores = limits.NewSemaphores(func(broker types.NamespacedName) { p.Notify(broker) })
	if len(private) > 0 {
		p.allowlist = newAllowlistDialer(private)
	}
	return p
}

// Serves reports whether brokers in a namespace may be called.
func (p *Pool) Serves(namespace string) bool { return !p.private(namespace) || p.allowlist != nil }

func (p *Pool) private(namespace string) bool { return namespace != p.cluster.GlobalNamespace }

// Get returns a broker's connection. It reads only the cache unless an input changed. Every error is a *condition.Problem.
func (p *Pool) Get(ctx context.Context, b *v1.ServiceBroker) (*Connection, error) {
	cacheKey, err := p.cacheKey(ctx, b)
	if err != nil {
		return nil, err
	}
	stored, _ := p.entries.LoadOrStore(client.ObjectKeyFromObject(b), &poolEntry{})
	entry := stored.(*poolEntry)
	entry.mu.Lock()
	defer entry.mu.Unlock()
	old := entry.current
	if old != nil && old.cacheKey == cacheKey && old.apiVersion == apiVersion(b) {
		return old, nil
	}
	conn, err := p.build(ctx, b, cacheKey, old)
	if err != nil {
		return nil, err
	}
	if old != nil && old.clients != conn.clients {
		old.clients.close()
	}
	entry.current = conn
	return conn, nil
}

// Forget closes a broker's connection and drops its refresh requests and its failed calls.
func (p *Pool) Forget(broker types.NamespacedName) {
	p.Refreshes.forget(broker)
	p.Health.Reset(broker)
	stored, ok := p.entries.LoadAndDelete(broker)
	if !ok {
		return
	}
	entry := stored.(*poolEntry)
	entry.mu.Lock()
	defer entry.mu.Unlock()
	if entry.current != nil {
		entry.current.clients.close()
	}
}

// Start waits until ctx ends and then closes the connections, so that none outlives the controllers.
func (p *Pool) Start(ctx context.Context) error {
	<-ctx.Done()
	for broker := range p.entries.Range {
		p.Forget(broker.(types.NamespacedName))
	}
	return nil
}

// Acquire takes one of the broker's request slots. If none is free, w waits in line, at most once, and is enqueued when a
// slot has been reserved for it. It must then call Acquire or [Pool.Leave]. Calling release twice is harmless.
func (p *Pool) Acquire(b *v1.ServiceBroker, w limits.Waiter) (release func(), ok bool) {
	name, limit := client.ObjectKeyFromObject(b), max(1, int(b.Spec.MaxConcurrentRequests))
	if !p.private(b.Namespace) {
		p.privateCalls.Leave(w)
		return p.semaphores.Acquire(name, limit, w)
	}
	if !p.semaphores.Reserve(name, limit, w) {
		p.privateCalls.Leave(w)
		return nil, false
	}
	releaseShared, ok := p.privateCalls.Acquire(b.Namespace, w)
	if !ok {
		return nil, false
	}
	releaseOwn, ok := p.semaphores.Acquire(name, limit, w)
	if !ok {
		releaseShared()
		return nil, false
	}
	return func() { releaseShared(); releaseOwn() }, true
}

// AcquireFetch is [Pool.Acquire] for a fetch of the catalog, for which only a private broker waits.
func (p *Pool) AcquireFetch(b *v1.ServiceBroker, w limits.Waiter) (release func(), ok bool) {
	if !p.private(b.Namespace) {
		return func() {}, true
	}
	return p.privateFetches.Acquire(b.Namespace, w)
}

// Leave stops w from waiting, and gives a slot that was reserved for it to the next waiter.
func (p *Pool) Leave(w limits.Waiter) {
	p.semaphores.Leave(w)
	p.privateCalls.Leave(w)
	p.privateFetches.Leave(w)
}

// Busy reports whether any of the broker's request slots is taken. If so, Notify is called once all are free.
func (p *Pool) Busy(broker types.NamespacedName) bool { return p.semaphores.Busy(broker) }

// RequestRefresh asks for a full fetch of a catalog that seems stale. Such fetches are at least 10 seconds apart, and back
// off while they find no change. A request may be delayed, but is never dropped.
func (p *Pool) RequestRefresh(broker types.NamespacedName) {
	if p.Refreshes.request(broker) {
		p.Notify(broker)
	}
}

// RequestPromptRefresh is [Pool.RequestRefresh] for a fetch that a user may be waiting for. It skips the back-off.
func (p *Pool) RequestPromptRefresh(broker types.NamespacedName) {
	if p.Refreshes.requestPrompt(broker) {
		p.Notify(broker)
	}
}

// ObserveCall takes the result of a call for an instance or a binding. err is nil for a success, and must hold no secrets.
func (p *Pool) ObserveCall(broker types.NamespacedName, err *osb.Error) {
	if p.Health.observe(broker, err, time.Now()) {
		p.Notify(broker)
	}
}
