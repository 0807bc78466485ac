package lease

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

// staleAfter is far above a lease's duration, since the holder's clock may differ from this one.
const staleAfter = time.Minute

// A Holder is a controller that may still be working.
type Holder struct {
	Lease types.NamespacedName
	// Identity names its host and process, or says why they are not known.
	Identity string
	// Presumed is set if the Lease could not be read, so there may be no such controller.
	Presumed bool
}

func presumed(name types.NamespacedName, why string) *Holder {
	return &Holder{Lease: name, Identity: "unknown, because " + why, Presumed: true}
}

// Evidence is how much reason there is to think that a controller uses a Lease.
type Evidence int

const (
	// Guessed is a Lease in a namespace where controllers often keep one. It counts only if it
	// can be read and was renewed lately.
	Guessed Evidence = iota
	// Expected is a Lease in this controller's own namespace. If it has never been seen, it is free.
	Expected
	// Named is a Lease that a broker's status names. If it is missing, it may have been deleted while its holder was
	// working, and the holder continues for a while.
	Named
)

// An Observer decides when Leases expire by its own clock, as leader election does. It is safe for concurrent use.
type Observer struct {
	leases coordinationclient.LeasesGetter

	mu   sync.Mutex
	seen map[types.NamespacedName]observation
}

// An observation is a state of a Lease, and when it was first seen.
type observation struct {
	// version is empty for a Lease that is missing. The holder is then the last that was seen.
	version, holder string
	since           time.Time
	duration        time.Duration
}

// NewObserver returns an observer that has seen nothing yet.
func NewObserver(leases coordinationclient.LeasesGetter) *Observer {
	return &Observer{leases: leases, seen: map[types.NamespacedName]observation{}}
}

// Holder returns the controller that may be working under a Lease, or nil if there can be none. A Lease that was not
// released has to be observed until it expires, so the caller must poll.
func (o *Observer) Holder(ctx context.Context, name types.NamespacedName, evidence Evidence) (*Holder, error) {
	lease, holder, err := o.read(ctx, name, evidence)
	switch {
	case apierrors.IsForbidden(err) && evidence == Guessed:
		return nil, nil
	case apierrors.IsForbidden(err):
		return presumed(name, "this controller lacks the right to get leases in namespace "+name.Namespace+"; grant it, or upgrade the chart"), nil
	case err != nil:
		return nil, fmt.Errorf("reading the lease %s: %w", name, err)
	case evidence == Guessed && lease != nil && (lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > staleAfter):
		return nil, nil
	}
	return holder, nil
}

// read returns a Lease, or nil if it is missing, and whoever may be working under it.
func (o *Observer) read(ctx context.Context, name types.NamespacedName, evidence Evidence) (*coordinationv1.Lease, *Holder, error) {
	requested := time.Now()
	lease, err := o.leases.Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease = nil
	} else if err != nil {
		return nil, nil, err
	}
	seen := o.observe(name, lease)
	switch {
	case requested.Sub(seen.since) > seen.duration:
	case seen.holder != "":
		return lease, &Holder{Lease: name, Identity: seen.holder}, nil
	case lease == nil && evidence == Named:
		return nil, presumed(name, "the lease was deleted; it counts as held for "+Duration.String()), nil
	}
	return lease, nil, nil
}

func (o *Observer) observe(name types.NamespacedName, lease *coordinationv1.Lease) observation {
	o.mu.Lock()
	defer o.mu.Unlock()
	last, known := o.seen[name]
	now := observation{holder: last.holder, since: time.Now(), duration: Duration}
	if lease != nil {
		now.version, now.holder = lease.ResourceVersion, holderOf(lease)
		now.duration = time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	}
	if !known || last.version != now.version {
		o.seen[name] = now
	}
	return o.seen[name]
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }
