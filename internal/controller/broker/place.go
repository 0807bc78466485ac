package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/record"
)

const (
	// ReasonNoShard says that no controller has taken the broker.
	ReasonNoShard condition.Reason = "NoShard"
	// ReasonShardChanged is for events only.
	ReasonShardChanged condition.Reason = "ShardChanged"
)

const (
	// leasePoll is how often another shard's lease is looked at, and cachePoll a cache that is behind.
	leasePoll = time.Second
	cachePoll = 200 * time.Millisecond
	// unplacedFor is how long a broker may be between shards before its status says so.
	unplacedFor = 5 * time.Second
	// reclaimAfter is the least time between tries to store a lease under a CRD that has dropped one.
	reclaimAfter = time.Minute
)

// place takes, hands over or reports a broker that the shard does not hold.
func (r *reconciler) place(ctx context.Context, b *v1.ServiceBroker) error {
	name, wanted := client.ObjectKeyFromObject(b), r.Shard.Wants(b)
	if r.Shard.Has(b) {
		if wanted {
			return r.claim(ctx, b)
		}
		if r.Shard.Busy(name) {
			return nil
		}
		r.forget(name)
		after := b.DeepCopy()
		after.Status.Shard, after.Status.Lease, after.Status.Takeover = "", "", false
		return r.patchStatus(ctx, b, after)
	}
	r.forget(name)
	if !wanted && (b.Status.Shard != "" || !r.Shard.TakesStrays()) {
		r.unplaced.Delete(name)
		return nil
	}
	// A broker that names no shard belongs to the controller with no selector, if one runs.
	if holder, err := r.Shard.Holder(ctx, b); holder != nil || err != nil {
		if holder != nil && wanted {
			r.sayWaiting(ctx, name, *holder)
		}
		r.wakeAt(b, time.Now().Add(leasePoll))
		return err
	}
	r.awaited.Delete(name)
	if !wanted {
		return r.sayUnplaced(ctx, b)
	}
	return r.takeOver(ctx, b)
}

// takeOver takes a broker whose lease was seen to have ended after the broker was read.
//
// A standby may take that very lease at any moment, and it writes nothing to the brokers that
// already name it. So the takeover is announced first, and the lease is read again before it is
// completed. Either that read finds the standby, or the standby finds the announcement and must
// withdraw it under a version check before it works.
func (r *reconciler) takeOver(ctx context.Context, b *v1.ServiceBroker) error {
	name := client.ObjectKeyFromObject(b)
	if b.Status.Lease != "" && !b.Status.Takeover {
		after := b.DeepCopy()
		after.Status.Takeover = true
		return r.patchStatus(ctx, b, after)
	}
	if level, err := r.cacheIsLevel(ctx, name); !level || err != nil {
		r.wakeAt(b, time.Now().Add(cachePoll))
		return err
	}
	if err := r.claim(ctx, b); err != nil {
		return err
	}
	r.unplaced.Delete(name)
	r.Events.Emit(b, corev1.EventTypeNormal, ReasonShardChanged,
		fmt.Sprintf("now served by the controller with --broker-selector=%q and the lease %s", r.Shard.Name, r.Shard.Lease()))
	return nil
}

// claim writes this shard and its lease into the broker's status. The event of that write starts the work.
func (r *reconciler) claim(ctx context.Context, b *v1.ServiceBroker) error {
	after := b.DeepCopy()
	after.Status.Shard, after.Status.Lease, after.Status.Takeover = r.Shard.Name, r.Shard.Lease().String(), false
	if err := r.patchStatus(ctx, b, after); err != nil {
		return err
	}
	dropped := after.Status.Lease == ""
	if dropped {
		r.leaseDroppedAt.Store(new(time.Now()))
	}
	if !r.Shard.NoteLeaseDropped(dropped) {
		return nil
	}
	if dropped {
		log.FromContext(ctx).Info("the ServiceBroker CRD is too old to record who holds a broker, so a controller whose lease is " +
			"in another namespace may go unnoticed; upgrade the CRDs")
	}
	// This decides whether the brokers that name no lease are held, and no event will say so.
	return errors.Join(r.wakeAll(ctx, &v1.ServiceBrokerList{}, r.wakeWithSecrets),
		r.wakeAll(ctx, &v1.ServiceInstanceList{}, r.Instances.Enqueue), r.wakeAll(ctx, &v1.ServiceBindingList{}, r.Bindings.Enqueue))
}

// claimIsDue reports whether to try again to store the lease of a broker that is held without one,
// in case the CRD has been upgraded.
func (r *reconciler) claimIsDue(b *v1.ServiceBroker) bool {
	dropped := r.leaseDroppedAt.Load()
	return b.Status.Lease == "" && dropped != nil && time.Since(*dropped) > reclaimAfter
}

func (r *reconciler) wakeAll(ctx context.Context, list client.ObjectList, wake func(types.NamespacedName)) error {
	if err := r.Client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		wake(client.ObjectKeyFromObject(item.(client.Object)))
		return nil
	})
}

// sayWaiting logs once for each holder that a broker has.
func (r *reconciler) sayWaiting(ctx context.Context, broker types.NamespacedName, holder lease.Holder) {
	if last, _ := r.awaited.Swap(broker, holder); last != holder {
		log.FromContext(ctx).Info("waiting, because another controller holds the broker; this one takes it when that one lets go or its lease ends",
			"holder", holder.Identity, "lease", holder.Lease.String())
	}
}

// cacheIsLevel reports whether the cache shows all that the broker's last holder wrote. A stale
// record would look like a lost reply, and the call would be made again.
func (r *reconciler) cacheIsLevel(ctx context.Context, broker types.NamespacedName) (bool, error) {
	// Each check reads every instance and binding, so many at once would take much memory.
	r.leveling.Lock()
	defer r.leveling.Unlock()
	level, live := true, 0
	err := r.eachLiveUser(ctx, func(user client.Object) {
		cached := user.DeepCopyObject().(client.Object)
		found := r.Client.Get(ctx, client.ObjectKeyFromObject(user), cached, client.UnsafeDisableDeepCopy) == nil
		if found && cached.GetResourceVersion() == user.GetResourceVersion() {
			// The cache and the list may have trimmed a large object differently.
			user = cached
		}
		if !slices.Contains(r.Keys(user), kube.BrokerKey(broker)) {
			return
		}
		live++
		level = level && found && cached.GetUID() == user.GetUID() &&
			record.Encoded(cached) == record.Encoded(user) && len(cached.GetFinalizers()) == len(user.GetFinalizers())
	})
	for _, list := range userLists() {
		if err == nil {
			err = r.List(ctx, list, kube.BrokerKey(broker))
			live -= meta.LenList(list)
		}
	}
	return level && live == 0, err
}

func (r *reconciler) sayUnplaced(ctx context.Context, b *v1.ServiceBroker) error {
	since, _ := r.unplaced.LoadOrStore(client.ObjectKeyFromObject(b), time.Now())
	if at := since.(time.Time).Add(unplacedFor); time.Now().Before(at) {
		r.wakeAt(b, at)
		return nil
	}
	after := b.DeepCopy()
	condition.Set(&after.Status.CommonStatus, b.Generation, time.Now(), condition.Report{Problem: condition.Stall(ReasonNoShard,
		"no controller has taken the broker, so its instances and bindings wait; correct its labels, or start one whose --broker-selector matches them")})
	if equality.Semantic.DeepEqual(b.Status, after.Status) {
		return nil
	}
	return r.patchStatus(ctx, b, after)
}
