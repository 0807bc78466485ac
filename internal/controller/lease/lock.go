package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	// Forever is the lease duration to pass to leader election. The [Lock] itself decides when a Lease has expired, and a
	// leader that cannot renew waits, with its fence closed, until it can.
	Forever = 365 * 24 * time.Hour
	// FallbackNamespace holds the Lease if its own namespace is missing or being deleted, since that deletion may be waiting
	// for a working controller. It cannot be deleted itself, and no tenant can write to it.
	FallbackNamespace = metav1.NamespacePublic
)

// ErrSuperseded means that another controller has, or may have, taken over this one's work. The in-memory state is then out
// of date, so the reconcilers must restart.
var ErrSuperseded = errors.New("the controller lost its lease")

// Peers finds the controllers that compete for the same work under another Lease.
type Peers interface {
	// BlockingPeer returns the controller that this one must wait for, or nil. It reads brokers from the cache.
	BlockingPeer(context.Context) (*Holder, error)
	// Confirm is called after the Lease was written and before the fence opens. It returns [ErrSuperseded] if another
	// controller has the work, and any other error if that is not known yet.
	Confirm(ctx context.Context, resuming bool) error
	// OwnEvidence returns [Named] if a broker names this controller's Lease, and [Expected] otherwise.
	OwnEvidence(context.Context) Evidence
}

// Config says which Lease a [Lock] takes.
type Config struct {
	Lease    types.NamespacedName
	Identity string
	Observer *Observer
	Peers    Peers
	Logger   logr.Logger
	// Stop is called with the reason why the controller cannot continue: [ErrSuperseded], or a fatal error.
	Stop func(error)
}

// A Lock is a resourcelock.Interface for one manager. It records no event, so that a restart writes only the Lease.
type Lock struct {
	Fence  *Fence
	config Config

	// mu guards config.Lease. The fields below it belong to leader election's one goroutine.
	mu sync.Mutex
	// stored is the Lease as it was last read or written, or nil if it is missing.
	stored *coordinationv1.Lease
	// writeSent is set once a write of the Lease has been sent, and wasLeader once the fence has been opened.
	writeSent, wasLeader bool
	// allowed holds the verbs that have succeeded. If one is forbidden later, the API server is assumed to be starting.
	allowed    map[string]bool
	waitingFor Holder
}

// NewLock returns a lock whose fence is closed.
func NewLock(config Config) *Lock {
	return &Lock{Fence: NewFence(), config: config, allowed: map[string]bool{}}
}

// Lease returns the name of the Lease. It no longer changes once the fence has opened.
func (l *Lock) Lease() types.NamespacedName {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.config.Lease
}

// Identity implements resourcelock.Interface.
func (l *Lock) Identity() string { return l.config.Identity }

// Describe implements resourcelock.Interface.
func (l *Lock) Describe() string { return l.Lease().String() }

// RecordEvent implements resourcelock.Interface.
func (*Lock) RecordEvent(string) {}

// Get implements resourcelock.Interface. It reports the Lease as held for as long as this controller must wait, either for
// the Lease's own holder or for a peer.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	stored, holder, err := l.config.Observer.read(ctx, l.Lease(), l.config.Peers.OwnEvidence(ctx))
	if err := l.stopIfForbidden("get", err); err != nil {
		return nil, nil, err
	}
	l.stored = stored
	ours := stored != nil && holderOf(stored) == l.Identity()
	if l.wasLeader {
		// A deleted Lease may be recreated only while the fence is open, since nobody else can have used it in that time.
		if !ours && (stored != nil || l.Fence.Check() != nil) {
			return nil, nil, l.stop(fmt.Errorf("%w: %s was taken or deleted", ErrSuperseded, l.Lease()))
		}
		return l.record(l.Identity())
	}

	// Peers are checked even while the Lease is held, so that dead ones are seen to expire at the same time.
	peer, err := l.config.Peers.BlockingPeer(ctx)
	if err != nil {
		return nil, nil, err
	}
	if holder == nil || holder.Identity == l.Identity() {
		holder = peer
	}
	if holder == nil {
		return l.record("")
	}
	if *holder != l.waitingFor {
		l.waitingFor = *holder
		l.config.Logger.Info("waiting, because another controller does the work; this one takes over when that one's lease ends",
			"holder", holder.Identity, "lease", holder.Lease.String())
	}
	return l.record("another controller")
}

// record returns what leader election needs to know. A Lease that may be taken has no holder.
func (l *Lock) record(holder string) (*resourcelock.LeaderElectionRecord, []byte, error) {
	rec := &resourcelock.LeaderElectionRecord{}
	if l.stored != nil {
		rec = resourcelock.LeaseSpecToLeaderElectionRecord(&l.stored.Spec)
	}
	rec.HolderIdentity, rec.LeaseDurationSeconds = holder, int(Forever.Seconds())
	return rec, fmt.Append(nil, holder, rec.LeaderTransitions), nil
}

// Create implements resourcelock.Interface.
func (l *Lock) Create(ctx context.Context, rec resourcelock.LeaderElectionRecord) error {
	return l.Update(ctx, rec)
}

// Update implements resourcelock.Interface. It writes the Lease, and opens or extends the fence.
func (l *Lock) Update(ctx context.Context, rec resourcelock.LeaderElectionRecord) error {
	rec.LeaseDurationSeconds = int(Duration.Seconds())
	// Others start to count Duration when the request arrives, however late its reply is, so count from before it is sent.
	sent := l.Fence.now()
	if err := l.write(ctx, rec); err != nil {
		return err
	}
	if l.Fence.extend(sent) {
		return nil
	}
	switch err := l.config.Peers.Confirm(ctx, l.wasLeader); {
	case errors.Is(err, ErrSuperseded) && l.wasLeader:
		return l.stop(err)
	case errors.Is(err, ErrSuperseded):
		// Two controllers took their Leases at the same moment. Each tries again after a random wait.
		return errors.Join(err, l.Release(ctx))
	case err != nil:
		return err
	}
	if l.wasLeader {
		l.config.Logger.Info("working again: the lease had run out, but no other controller took over", "lease", l.Describe())
	}
	l.wasLeader = true
	l.Fence.open(sent)
	return nil
}

// Release closes the fence and frees the Lease, so that a successor need not wait for it to expire. It leaves the Lease
// alone while a call is in flight. Call it only once leader election has stopped.
func (l *Lock) Release(ctx context.Context) error {
	if calls := l.Fence.close(); calls > 0 {
		return fmt.Errorf("%d calls to brokers have not ended, so the lease %s is left to lapse", calls, l.Lease())
	}
	if !l.writeSent {
		return nil
	}
	for {
		// A renewal that was cancelled by the shutdown may still be applied, before this read or after it.
		stored, _, err := l.config.Observer.read(ctx, l.Lease(), Expected)
		if err != nil || stored == nil || holderOf(stored) != l.Identity() {
			return err
		}
		stored.Spec.HolderIdentity, stored.Spec.LeaseDurationSeconds = new(""), new(int32(1))
		if _, err := l.config.Observer.leases.Leases(stored.Namespace).Update(ctx, stored, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
			return err
		}
	}
}

// write stores the Lease under a version check.
func (l *Lock) write(ctx context.Context, rec resourcelock.LeaderElectionRecord) (err error) {
	name := l.Lease()
	l.writeSent = true
	leases, verb := l.config.Observer.leases.Leases(name.Namespace), "create"
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
		Spec:       resourcelock.LeaderElectionRecordToLeaseSpec(&rec),
	}
	if l.stored == nil {
		lease, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease.ObjectMeta, verb = l.stored.ObjectMeta, "update"
		lease, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || verb == "create" && apierrors.IsNotFound(err) {
		return l.useFallbackNamespace()
	}
	if err := l.stopIfForbidden(verb, err); err != nil {
		return err
	}
	l.stored = lease
	return nil
}

// useFallbackNamespace handles a namespace in which no Lease can be created, and returns the error for this attempt. A
// controller that has been the leader stops instead.
func (l *Lock) useFallbackNamespace() error {
	cause := fmt.Errorf("namespace %s is being deleted or does not exist, so it cannot hold the lease", l.Lease().Namespace)
	if l.wasLeader {
		return l.stop(fmt.Errorf("%w: %w", ErrSuperseded, cause))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.config.Lease.Namespace = FallbackNamespace
	return fmt.Errorf("%w; using namespace %s", cause, FallbackNamespace)
}

// stopIfForbidden stops a controller that has never been allowed to use its Lease, and names the missing permission.
func (l *Lock) stopIfForbidden(verb string, err error) error {
	if err == nil {
		l.allowed[verb] = true
	}
	if !apierrors.IsForbidden(err) || l.allowed[verb] {
		return err
	}
	return l.stop(fmt.Errorf("a controller works only while it holds the lease %s, which this one may not %s; grant it get, create and update on "+
		"leases.coordination.k8s.io in that namespace, or set POD_NAMESPACE to one where it has those rights: %w", l.Lease(), verb, err))
}

func (l *Lock) stop(cause error) error {
	l.Fence.close()
	l.config.Stop(cause)
	return cause
}
