package shard

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/naming"
)

const (
	// cachePoll and cacheWait are the interval and the time-out of the wait for the cache in Confirm.
	cachePoll = 20 * time.Millisecond
	cacheWait = 2 * time.Second
)

// candidates are the leases under which other controllers may be working.
type candidates map[types.NamespacedName]candidate

type candidate struct {
	shard    string
	evidence lease.Evidence
}

// A peer is another controller whose lease has not expired.
type peer struct {
	lease.Holder
	shard string
}

func (s *Shard) add(to candidates, namespace, shard string, evidence lease.Evidence) {
	if name := (types.NamespacedName{Namespace: namespace, Name: naming.Lease(shard)}); name != s.Lease() {
		to[name] = candidate{shard, max(evidence, to[name].evidence)}
	}
}

// addShard adds every namespace where a shard's lease may be, for when no broker names it.
func (s *Shard) addShard(to candidates, shard string) {
	s.add(to, s.Lease().Namespace, shard, lease.Expected)
	for _, namespace := range s.leases.Namespaces {
		s.add(to, namespace, shard, lease.Guessed)
	}
}

func (s *Shard) addHolderOf(to candidates, b *v1.ServiceBroker) {
	if name, named := namedLease(b); named {
		s.add(to, name.Namespace, b.Status.Shard, lease.Named)
	} else {
		s.addShard(to, b.Status.Shard)
	}
}

// activePeers reads every lease, not just up to the first that is held, so that the leases of dead controllers are all seen
// to expire at the same time.
func (s *Shard) activePeers(ctx context.Context, leases candidates) (peers []peer, err error) {
	byName := func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }
	for _, name := range slices.SortedFunc(maps.Keys(leases), byName) {
		holder, err := s.leases.Observer.Holder(ctx, name, leases[name].evidence)
		if err != nil {
			return nil, err
		}
		// This process may have held another lease earlier, but its work under that lease has ended.
		if holder != nil && holder.Identity != s.leases.Own.Identity() {
			peers = append(peers, peer{*holder, leases[name].shard})
		}
	}
	return peers, nil
}

// BlockingPeer returns the controller that this one must wait for as a standby, or nil. That is either one with the same
// selector, wherever its lease is, or one of a set that together select all that this one would work on. Controllers whose
// selectors only overlap both run, and each broker's status decides between them.
func (s *Shard) BlockingPeer(ctx context.Context) (*lease.Holder, error) {
	brokers, err := listBrokers(ctx, s.cache)
	if err != nil {
		return nil, err
	}
	return s.blockingPeerAmong(ctx, brokers)
}

func (s *Shard) blockingPeerAmong(ctx context.Context, brokers []*v1.ServiceBroker) (*lease.Holder, error) {
	leases, holdsSome := candidates{}, false
	s.addShard(leases, s.Name)
	s.addShard(leases, "")
	// Objects with no broker count as one more broker, which has no labels.
	var selected []labels.Set
	if s.IsDefault() {
		selected = append(selected, labels.Set{})
	}
	for _, b := range brokers {
		s.addHolderOf(leases, b)
		if b.Status.Shard != s.Name {
			s.sawOtherShard.Store(true)
		}
		if s.Selects(b) {
			selected, holdsSome = append(selected, b.Labels), holdsSome || s.IsAssigned(b)
		}
	}
	maps.DeleteFunc(leases, func(_ types.NamespacedName, c candidate) bool {
		return c.shard != s.Name && (holdsSome || !slices.ContainsFunc(selected, matcher(c.shard)))
	})
	peers, err := s.activePeers(ctx, leases)
	if len(peers) == 0 {
		return nil, err
	}
	for _, p := range peers {
		if selected = slices.DeleteFunc(selected, matcher(p.shard)); p.shard == s.Name {
			return &p.Holder, nil
		}
	}
	if len(selected) > 0 {
		return nil, nil
	}
	return &peers[0].Holder, nil
}

// matcher returns a function that reports whether a shard selects a broker with the given labels.
func matcher(shard string) func(labels.Set) bool {
	selector, err := labels.Parse(shard)
	return func(set labels.Set) bool { return err == nil && selector.Matches(set) }
}

// Confirm implements [lease.Peers]. It reads the brokers from the API server after this controller's lease was written, so
// it sees every takeover that began while that lease was free.
func (s *Shard) Confirm(ctx context.Context, resuming bool) error {
	brokers, err := listBrokers(ctx, s.apiReader)
	if err != nil {
		return err
	}
	if blocker, err := s.blockingPeerAmong(ctx, brokers); err != nil {
		return err
	} else if blocker != nil {
		return fmt.Errorf("%w: %s does the same work under the lease %s", lease.ErrSuperseded, blocker.Identity, blocker.Lease)
	}
	if resuming {
		// Interrupted work must not resume for a broker that another controller may have held in the meantime.
		if i := slices.IndexFunc(brokers, func(b *v1.ServiceBroker) bool { return !s.assignedExclusively(b) }); i >= 0 {
			return fmt.Errorf("%w: it ran out, and broker %s does not name it", lease.ErrSuperseded, client.ObjectKeyFromObject(brokers[i]))
		}
		return nil
	}
	err = wait.PollUntilContextTimeout(ctx, cachePoll, cacheWait, true, func(ctx context.Context) (bool, error) {
		return !slices.ContainsFunc(brokers, func(b *v1.ServiceBroker) bool {
			cached := s.find(ctx, client.ObjectKeyFromObject(b))
			return cached != nil && s.assignedExclusively(cached) && !s.assignedExclusively(b)
		}), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the cache to show which controller holds each broker: %w", err)
	}
	return nil
}

// OwnEvidence implements [lease.Peers].
func (s *Shard) OwnEvidence(ctx context.Context) lease.Evidence {
	brokers, _ := listBrokers(ctx, s.cache) // The cache fails only on shutdown.
	own := s.Lease().String()
	if slices.ContainsFunc(brokers, func(b *v1.ServiceBroker) bool { return b.Status.Lease == own }) {
		return lease.Named
	}
	return lease.Expected
}

// listBrokers returns brokers that must not be modified. It returns none if the CRD has been deleted.
func listBrokers(ctx context.Context, from client.Reader) ([]*v1.ServiceBroker, error) {
	var list v1.ServiceBrokerList
	if err := from.List(ctx, &list, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("listing brokers: %w", err)
	}
	brokers := make([]*v1.ServiceBroker, len(list.Items))
	for i := range list.Items {
		brokers[i] = &list.Items[i]
	}
	return brokers, nil
}
