// Package shard says which brokers a controller works for, where several split a cluster.
//
// A broker's status names the shard that holds it, and that shard's lease. A shard takes a broker
// that its selector matches once the holder has let go or lost its lease, and lets go only when its
// own work has ended. A controller with no selector is the shard of all brokers.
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
	// Name is the selector in its standard spelling. It is empty for a controller that serves every broker.
	Name     string
	selector labels.Selector

	brokers, live client.Reader
	leases        Leases
	// shared says that a broker has been seen in another shard.
	shared atomic.Bool
	// leaseDropped says that the installed CRD is too old to store a broker's status.lease.
	leaseDropped atomic.Bool
	// idle is told when a broker that was found busy no longer is.
	idle func(types.NamespacedName)

	mu      sync.Mutex
	inside  map[types.NamespacedName]int
	watched map[types.NamespacedName]bool
}

// New returns the shard of the brokers that a label selector matches. It needs [Shard.Connect].
func New(selector string) (*Shard, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("the broker selector %q is no label selector, such as chandler.dev/shard=blue: %w", selector, err)
	}
	return &Shard{Name: parsed.String(), selector: parsed, inside: map[types.NamespacedName]int{}, watched: map[types.NamespacedName]bool{}}, nil
}

// Connect gives the shard its view of the cluster.
func (s *Shard) Connect(cached, live client.Reader, leases Leases, idle func(types.NamespacedName)) {
	s.brokers, s.live, s.leases, s.idle = cached, live, leases, idle
}

// Split reports whether other shards may have some of the brokers.
func (s *Shard) Split() bool { return s.Name != "" || s.shared.Load() }

// Wants reports whether the selector matches a broker.
func (s *Shard) Wants(b client.Object) bool { return s.selector.Matches(labels.Set(b.GetLabels())) }

// Holds reports whether the shard works for a broker now.
func (s *Shard) Holds(b *v1.ServiceBroker) bool { return s.claimed(b) && s.Wants(b) }

// TakesStrays reports whether the shard looks after what has no broker: it is the one for brokers with no labels.
func (s *Shard) TakesStrays() bool { return s.selector.Matches(labels.Set{}) }

// Serves is [Shard.Holds] by name. No name, or that of no broker, stands for the strays.
func (s *Shard) Serves(ctx context.Context, broker types.NamespacedName) bool {
	if b := s.find(ctx, broker); b != nil {
		return s.Holds(b)
	}
	return s.TakesStrays()
}

// Concerns is like [Shard.Serves], but is true of both shards while a broker moves.
func (s *Shard) Concerns(ctx context.Context, broker types.NamespacedName) bool {
	if b := s.find(ctx, broker); b != nil {
		return b.Status.Shard == s.Name || s.Wants(b)
	}
	return s.TakesStrays()
}

func (s *Shard) find(ctx context.Context, name types.NamespacedName) *v1.ServiceBroker {
	b := &v1.ServiceBroker{}
	if name.Name == "" || s.brokers.Get(ctx, name, b, client.UnsafeDisableDeepCopy) != nil {
		return nil
	}
	return b
}

// Enter begins work for a broker, if the shard serves it. The shard keeps the broker until leave is called.
func (s *Shard) Enter(ctx context.Context, broker types.NamespacedName) (leave func(), ok bool) {
	// The count rises before the look, so whoever finds the broker unwanted and then idle can be sure of both.
	s.mu.Lock()
	s.inside[broker]++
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
	s.inside[broker]--
	tell := s.inside[broker] == 0 && s.watched[broker]
	if s.inside[broker] == 0 {
		delete(s.inside, broker)
		delete(s.watched, broker)
	}
	s.mu.Unlock()
	if tell {
		s.idle(broker)
	}
}

// Busy reports whether work for a broker goes on. If so, its end is told.
func (s *Shard) Busy(broker types.NamespacedName) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inside[broker] == 0 {
		return false
	}
	s.watched[broker] = true
	return true
}
