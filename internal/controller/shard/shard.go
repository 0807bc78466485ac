// Package shard decides which brokers a controller works for, when several controllers split a cluster.
//
// A broker's status names the shard that it is assigned to, and that shard's lease. A shard takes a broker that its selector
// matches once the previous shard has released it or lost its lease. It releases a broker only after its own work for it has
// ended. A controller with no selector is the shard of all brokers.
package shard

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// A Shard is this controller's part of the cluster. It is safe for concurrent use.
type Shard struct {
	// Name is the selector in canonical form. It is empty for a controller that serves every broker.
	Name     string
	selector labels.Selector

	cache, apiReader client.Reader
	leases           Leases
	// sawOtherShard is set once a broker has been seen in another shard.
	sawOtherShard atomic.Bool
	// leaseDropped is set while the installed CRD is too old to store a broker's status.lease.
	leaseDropped atomic.Bool
	// onIdle is called when the work ends for a broker that Busy reported as busy.
	onIdle func(types.NamespacedName)

	mu         sync.Mutex
	active     map[types.NamespacedName]int
	notifyIdle map[types.NamespacedName]bool
}

// New returns the shard of the brokers that a label selector matches. It needs [Shard.Connect].
func New(selector string) (*Shard, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("the broker selector %q is no label selector, such as chandler.dev/shard=blue: %w", selector, err)
	}
	return &Shard{Name: parsed.String(), selector: parsed, active: map[types.NamespacedName]int{}, notifyIdle: map[types.NamespacedName]bool{}}, nil
}

// Connect supplies the dependencies that exist only once the manager does.
func (s *Shard) Connect(cached, apiReader client.Reader, leases Leases, onIdle func(types.NamespacedName)) {
	s.cache, s.apiReader, s.leases, s.onIdle = cached, apiReader, leases, onIdle
}

// MultiShard reports whether other shards may have some of the brokers.
func (s *Shard) MultiShard() bool { return s.Name != "" || s.sawOtherShard.Load() }

// Selects reports whether the selector matches a broker.
func (s *Shard) Selects(b client.Object) bool { return s.selector.Matches(labels.Set(b.GetLabels())) }

// Holds reports whether the shard works for a broker now.
func (s *Shard) Holds(b *v1.ServiceBroker) bool { return s.assignedExclusively(b) && s.Selects(b) }

// IsDefault reports whether the shard selects brokers that have no labels. That shard also handles objects without a broker.
func (s *Shard) IsDefault() bool { return s.selector.Matches(labels.Set{}) }

// Serves is [Shard.Holds] by name. For an empty name, or a broker that does not exist, it is [Shard.IsDefault].
func (s *Shard) Serves(ctx context.Context, broker types.NamespacedName) bool {
	if b := s.find(ctx, broker); b != nil {
		return s.Holds(b)
	}
	return s.IsDefault()
}

// Concerns is like [Shard.Serves], but is true of both shards while a broker moves.
func (s *Shard) Concerns(ctx context.Context, broker types.NamespacedName) bool {
	if b := s.find(ctx, broker); b != nil {
		return b.Status.Shard == s.Name || s.Selects(b)
	}
	return s.IsDefault()
}

func (s *Shard) find(ctx context.Context, name types.NamespacedName) *v1.ServiceBroker {
	b := &v1.ServiceBroker{}
	if name.Name == "" || s.cache.Get(ctx, name, b, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	return b
}

// Enter begins work for a broker, if the shard serves it. The shard keeps the broker until leave is called.
func (s *Shard) Enter(ctx context.Context, broker types.NamespacedName) (leave func(), ok bool) {
	// Count before checking: a handover that finds the broker unselected and then idle can be sure that no work will start.
	s.mu.Lock()
	s.active[broker]++
	s.mu.Unlock()
	leave = sync.OnceFunc(func() { s.leave(broker) })
	if !s.Serves(ctx, broker) {
		leave()
		return nil, false
	}
	return leave, true
}

func (s *Shard) leave(broker types.NamespacedName) {
	s.mu.Lock()
	s.active[broker]--
	notify := s.active[broker] == 0 && s.notifyIdle[broker]
	if s.active[broker] == 0 {
		delete(s.active, broker)
		delete(s.notifyIdle, broker)
	}
	s.mu.Unlock()
	if notify {
		s.onIdle(broker)
	}
}

// Busy reports whether work for a broker is in progress. If so, onIdle is called when it ends.
func (s *Shard) Busy(broker types.NamespacedName) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active[broker] == 0 {
		return false
	}
	s.notifyIdle[broker] = true
	return true
}
