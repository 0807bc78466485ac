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
	// Forever is the duration that leader election must be given. The [Lock] decides when a Lease
	// has lapsed, and a leader that cannot renew waits behind its fence for as long as that lasts.
	Forever = 365 * 24 * time.Hour
	// FallbackNamespace takes a Lease whose own namespace is missing or being deleted, since such a
	// deletion may wait for a working controller. It cannot be deleted itself, and no tenant writes to it.
	FallbackNamespace = metav1.NamespacePublic
)

// ErrSuperseded says that another controller has, or may have had, this one's work. What the loops
// remember is then out of date, so they must start afresh.
var ErrSuperseded = errors.New("the controller lost its lease")

// Rivals knows of the controllers that want the same work under another Lease.
type Rivals interface {
	// Rival returns the controller that this one must wait for, if there is one. It reads brokers from the cache.
	Rival(context.Context) (*Holder, error)
	// Confirm is called after the Lease was written and before the fence opens. It returns
	// [ErrSuperseded] if the work is another's, and any other error if that cannot be told yet.
	Confirm(ctx context.Context, resuming bool) error
	// OwnEvidence says whether a broker names this controller's Lease.
	OwnEvidence(context.Context) Evidence
}

// Config says which Lease a [Lock] takes.
type Config struct {
	Lease    types.NamespacedName
	Identity string
	Observer *Observer
	Rivals   Rivals
	Logger   logr.Logger
	// Stop is told why the controller cannot go on: [ErrSuperseded], or a fatal error.
	Stop func(error)
}

// A Lock is the resourcelock.Interface for one run of the loops. It records no event, so that a
// restart writes nothing but the Lease.
type Lock struct {
	Fence  *Fence
	config Config

	// mu guards config.Lease. The fields below it belong to leader election's one goroutine.
	mu sync.Mutex
	// stored is the Lease as it was last read or written, or nil if it is missing.
	stored *coordinationv1.Lease
	// tried says that a write of the Lease has been sent, and led that the fence has been opened.
	tried, led bool
	// allowed holds the verbs that have worked. A later refusal of one is taken for an API server that is starting.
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

// Get implements resourcelock.Interface. It shows the Lease as held for as long as this
// controller must wait, be that for the Lease's own holder or for a rival.
func (l *Lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	stored, holder, err := l.config.Observer.read(ctx, l.Lease(), l.config.Rivals.OwnEvidence(ctx))
	if err := l.explain("get", err); err != nil {
		return nil, nil, err
	}
	l.stored = stored
	ours := stored != nil && holderOf(stored) == l.Identity()
	if l.led {
		// A Lease that was deleted may be made again, but only while nobody can have used it in between.
		if !ours && (stored != nil || l.Fence.Check() != nil) {
			return nil, nil, l.stop(fmt.Errorf("%w: %s was taken or deleted", ErrSuperseded, l.Lease()))
		}
		return l.record(l.Identity())
	}

	// Rivals are looked at even while the Lease is held, so that dead ones lapse at the same time.
	rival, err := l.config.Rivals.Rival(ctx)
	if err != nil {
		return nil, nil, err
	}
	if holder == nil || holder.Identity == l.Identity() {
		holder = rival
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
	// Others can start to count as soon as the request has arrived, however late its reply is.
	sent := l.Fence.now()
	if err := l.write(ctx, rec); err != nil {
		return err
	}
	if l.Fence.extend(sent) {
		return nil
	}
	switch err := l.config.Rivals.Confirm(ctx, l.led); {
	case errors.Is(err, ErrSuperseded) && l.led:
		return l.stop(err)
	case errors.Is(err, ErrSuperseded):
		// Two controllers took their Leases at the same moment. Each tries again after a random wait.
		return errors.Join(err, l.Release(ctx))
	case err != nil:
		return err
	}
	if l.led {
		l.config.Logger.Info("working again: the lease had run out, but no other controller took over", "lease", l.Describe())
	}
	l.led = true
	l.Fence.open(sent)
	return nil
}

// Release closes the fence and frees the Lease, so that a successor need not wait for it to lapse.
// It leaves the Lease alone while a call is in flight. Call it only once leader election has stopped.
func (l *Lock) Release(ctx context.Context) error {
	if calls := l.Fence.close(); calls > 0 {
		return fmt.Errorf("%d calls to brokers have not ended, so the lease %s is left to lapse", calls, l.Lease())
	}
	if !l.tried {
		return nil
	}
	for {
		// A renewal that the stop cut short may still land, before this read or after it.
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
	l.tried = true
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
		return l.leaveNamespace()
	}
	if err := l.explain(verb, err); err != nil {
		return err
	}
	l.stored = lease
	return nil
}

// leaveNamespace deals with a namespace that can hold no new Lease, and returns why this try failed.
func (l *Lock) leaveNamespace() error {
	cause := fmt.Errorf("namespace %s is being deleted or does not exist, so it cannot hold the lease", l.Lease().Namespace)
	if l.led {
		return l.stop(fmt.Errorf("%w: %w", ErrSuperseded, cause))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.config.Lease.Namespace = FallbackNamespace
	return fmt.Errorf("%w; using namespace %s", cause, FallbackNamespace)
}

// explain stops a controller that has never been allowed to use its Lease, and names the right.
func (l *Lock) explain(verb string, err error) error {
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
