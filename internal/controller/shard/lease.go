package shard

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Lease names the lease of a shard. Shards of different releases must agree on it.
func Lease(shard string) string {
	if shard == "" {
		return "chandler"
	}
	return fmt.Sprintf("chandler-%.8x", sha256.Sum256([]byte(shard)))
}

// leases watches those of other shards. It goes by its own clock, as leader election does.
type leases struct {
	live      client.Reader
	namespace string

	mu   sync.Mutex
	seen map[string]renewal
}

type renewal struct {
	version string
	at      time.Time
}

// Stopped reports whether no process can be working for another shard. A lease that was not given
// up must be seen to lapse, so ask again.
func (s *Shard) Stopped(ctx context.Context, other string) (bool, error) {
	l, lease := s.leases, &coordinationv1.Lease{}
	asked := time.Now()
	if err := l.live.Get(ctx, types.NamespacedName{Namespace: l.namespace, Name: Lease(other)}, lease); apierrors.IsNotFound(err) {
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("reading the lease of shard %q: %w", other, err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen[other].version != lease.ResourceVersion {
		l.seen[other] = renewal{lease.ResourceVersion, time.Now()}
	}
	lasts := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.Spec.HolderIdentity, "") == "" || asked.Sub(l.seen[other].at) > lasts, nil
}
