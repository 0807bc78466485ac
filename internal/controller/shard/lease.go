package shard

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/naming"
)

// Leases holds a shard's own lease, and the means to read those of other shards.
type Leases struct {
	Own      *lease.Lock
	Observer *lease.Observer
	// Namespaces are searched for leases that no broker names. Tenants must not be able to write to them, since an unexpired
	// lease there makes this controller wait.
	Namespaces []string
}

// Lease returns the namespace and name of this controller's lease.
func (s *Shard) Lease() types.NamespacedName { return s.leases.Own.Lease() }

// Fence returns the fence that this controller's lease keeps open.
func (s *Shard) Fence() *lease.Fence { return s.leases.Own.Fence }

// namedLease returns the lease in a broker's status. Older releases change status.shard without status.lease, so a lease
// that does not belong to the named shard is ignored.
func namedLease(b *v1.ServiceBroker) (name types.NamespacedName, ok bool) {
	name.Namespace, name.Name, _ = strings.Cut(b.Status.Lease, "/")
	return name, name.Name == naming.Lease(b.Status.Shard)
}

// IsAssigned reports whether a broker's status names this shard, and either this controller's lease or none.
func (s *Shard) IsAssigned(b *v1.ServiceBroker) bool {
	name, named := namedLease(b)
	return b.Status.Shard == s.Name && (!named || name == s.Lease())
}

// assignedExclusively reports whether no other controller can take a broker while this one holds its lease.
func (s *Shard) assignedExclusively(b *v1.ServiceBroker) bool {
	if b.Status.Shard != s.Name {
		return false
	}
	if name, named := namedLease(b); named {
		return name == s.Lease() && !b.Status.Takeover
	}
	return s.leaseDropped.Load()
}

// SetLeaseDropped records whether the API server dropped status.lease from a write, as it does under an older CRD. The shard
// then relies on status.shard alone. It reports whether the value changed.
func (s *Shard) SetLeaseDropped(dropped bool) bool { return s.leaseDropped.Swap(dropped) != dropped }

// Holder returns the other controller that may be working for a broker, or nil if there can be none. A lease that was not
// released has to be observed until it expires, so the caller must poll.
func (s *Shard) Holder(ctx context.Context, b *v1.ServiceBroker) (*lease.Holder, error) {
	if b.Status.Shard != s.Name {
		s.sawOtherShard.Store(true)
	}
	candidates := candidates{}
	s.addHolderOf(candidates, b)
	peers, err := s.activePeers(ctx, candidates)
	if len(peers) == 0 {
		return nil, err
	}
	return &peers[0].Holder, err
}
