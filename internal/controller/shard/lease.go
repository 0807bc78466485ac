package shard

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/naming"
)

// Leases are a shard's own lease and its view of the others.
type Leases struct {
	Own      *lease.Lock
	Observer *lease.Observer
	// Namespaces are searched for leases that no broker names. No tenant may be able to write to
	// them, since a live lease there makes this controller wait.
	Namespaces []string
}

// Lease returns the namespace and name of this controller's lease.
func (s *Shard) Lease() types.NamespacedName { return s.leases.Own.Lease() }

// Fence returns the fence that this controller's lease keeps open.
func (s *Shard) Fence() *lease.Fence { return s.leases.Own.Fence }

// namedLease returns the lease in a broker's status. An older release changes the shard and leaves
// the lease as it was, so one that is not the shard's counts as none.
func namedLease(b *v1.ServiceBroker) (name types.NamespacedName, ok bool) {
	name.Namespace, name.Name, _ = strings.Cut(b.Status.Lease, "/")
	return name, name.Name == naming.Lease(b.Status.Shard)
}

// Has reports whether a broker's status gives it to this shard, and to no other lease than this one's.
func (s *Shard) Has(b *v1.ServiceBroker) bool {
	name, named := namedLease(b)
	return b.Status.Shard == s.Name && (!named || name == s.Lease())
}

// claimed reports whether no other controller can take a broker while this one's lease is live.
func (s *Shard) claimed(b *v1.ServiceBroker) bool {
	if b.Status.Shard != s.Name {
		return false
	}
	if name, named := namedLease(b); named {
		return name == s.Lease() && !b.Status.Takeover
	}
	return s.leaseDropped.Load()
}

// NoteLeaseDropped records whether the API server dropped status.lease from a write, as it does
// under an older CRD. The shard then goes by status.shard alone. It reports whether that is news.
func (s *Shard) NoteLeaseDropped(dropped bool) bool { return s.leaseDropped.Swap(dropped) != dropped }

// Holder returns the other controller that may be working for a broker, or nil if none can be.
// A lease that was not released must be seen to lapse, so ask again.
func (s *Shard) Holder(ctx context.Context, b *v1.ServiceBroker) (*lease.Holder, error) {
	if b.Status.Shard != s.Name {
		s.shared.Store(true)
	}
	candidates := candidates{}
	s.addHolderOf(candidates, b)
	live, err := s.liveAmong(ctx, candidates)
	if len(live) == 0 {
		return nil, err
	}
	return &live[0].Holder, err
}
