package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	// ReasonNoShard means that no controller has taken the broker.
	ReasonNoShard condition.Reason = "NoShard"
	// ReasonShardChanged is for events only.
	ReasonShardChanged condition.Reason = "ShardChanged"
)

const (
	// leasePoll is how often another shard's lease is read, and cachePoll is how often a stale cache is checked.
	leasePoll = time.Second
	cachePoll = 200 * time.Millisecond
	// unassignedGrace is how long a broker may have no shard before its status reports that.
	unassignedGrace = 5 * time.Second
	// leaseRetryInterval is the least time between attempts to write status.lease under a CRD that has dropped it.
	leaseRetryInterval = time.Minute
)

// reconcileAssignment handles a broker that this shard does not hold. A broker that is assigned to the shard but no longer
// selected is released once its work has ended. A selected one is taken once no other controller can be working on it. The
// default shard reports a broker that no shard takes.
func (r *reconciler) reconcileAssignment(ctx context.Context, b *v1.ServiceBroker) error {
	name, selected := client.ObjectKeyFromObject(b), r.cluster.Shard.Selects(b)
	if r.cluster.Shard.IsAssigned(b) {
		if selected {
			return r.assign(ctx, b)
		}
		if r.cluster.Shard.Busy(name) {
			return nil
		}
		r.forget(name)
		after := b.DeepCopy()
		after.Status.Shard, after.Status.Lease, after.Status.Takeover = "", "", false
		return r.patchStatus(ctx, b, after)
	}
	r.forget(name)
	if !selected && (b.Status.Shard != "" || !r.cluster.Shard.IsDefault()) {
		r.memory.unassignedSince.Delete(name)
		return nil
	}
	// A broker that names no shard belongs to the controller with no selector, if one runs.
	if holder, err := r.cluster.Shard.Holder(ctx, b); holder != nil || err != nil {
		if holder != nil && selected {
			r.logWaiting(ctx, name, *holder)
		}
		r.requeueAt(b, time.Now().Add(leasePoll))
		return err
	}
	r.memory.loggedHolder.Delete(name)
	if !selected {
		return r.reportUnassigned(ctx, b)
	}
	return r.takeOver(ctx, b)
}

// takeOver takes a broker from a shard whose lease was seen to have ended after the broker was read.
//
// A standby of that shard may acquire the lease at any moment, and it writes nothing to the brokers that already name the
// lease. So one reconcile sets status.takeover, and a later one reads the lease again before it completes the takeover.
// Either that read finds the standby, or the standby finds status.takeover and must clear it, under a resourceVersion check,
// before it works on the broker.
func (r *reconciler) takeOver(ctx context.Context, b *v1.ServiceBroker) error {
	name := client.ObjectKeyFromObject(b)
	if b.Status.Lease != "" && !b.Status.Takeover {
		after := b.DeepCopy()
		after.Status.Takeover = true
		return r.patchStatus(ctx, b, after)
	}
	if current, err := r.cacheIsCurrent(ctx, name); !current || err != nil {
		r.requeueAt(b, time.Now().Add(cachePoll))
		return err
	}
	if err := r.assign(ctx, b); err != nil {
		return err
	}
	r.memory.unassignedSince.Delete(name)
	r.cluster.Events.Emit(b, corev1.EventTypeNormal, ReasonShardChanged,
		fmt.Sprintf("now served by the controller with --broker-selector=%q and the lease %s", r.cluster.Shard.Name, r.cluster.Shard.Lease()))
	return nil
}

// assign writes this shard and its lease into the broker's status. The watch event for that write starts the work.
func (r *reconciler) assign(ctx context.Context, b *v1.ServiceBroker) error {
	after := b.DeepCopy()
	after.Status.Shard, after.Status.Lease, after.Status.Takeover = r.cluster.Shard.Name, r.cluster.Shard.Lease().String(), false
	if err := r.patchStatus(ctx, b, after); err != nil {
		return err
	}
	dropped := after.Status.Lease == ""
	if dropped {
		r.memory.leaseDroppedAt.Store(new(time.Now()))
	}
	if !r.cluster.Shard.SetLeaseDropped(dropped) {
		return nil
	}
	if dropped {
		log.FromContext(ctx).Info("the ServiceBroker CRD is too old to record who holds a broker, so a controller whose lease is " +
			"in another namespace may go unnoticed; upgrade the CRDs")
	}
	// The change decides whether this shard holds the brokers that name no lease, and it causes no watch event.
	return errors.Join(r.enqueueAll(ctx, &v1.ServiceBrokerList{}, r.enqueueWithSecrets),
		r.enqueueAll(ctx, &v1.ServiceInstanceList{}, r.cluster.Instances.Enqueue), r.enqueueAll(ctx, &v1.ServiceBindingList{}, r.cluster.Bindings.Enqueue))
}

// leaseRetryDue reports whether to write a broker's missing status.lease again, in case the CRD has been upgraded.
func (r *reconciler) leaseRetryDue(b *v1.ServiceBroker) bool {
	dropped := r.memory.leaseDroppedAt.Load()
	return b.Status.Lease == "" && dropped != nil && time.Since(*dropped) > leaseRetryInterval
}

func (r *reconciler) enqueueAll(ctx context.Context, list client.ObjectList, enqueue func(types.NamespacedName)) error {
	if err := r.cluster.Client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		enqueue(client.ObjectKeyFromObject(item.(client.Object)))
		return nil
	})
}

// logWaiting logs once each time that the controller holding a broker changes.
func (r *reconciler) logWaiting(ctx context.Context, broker types.NamespacedName, holder lease.Holder) {
	if last, _ := r.memory.loggedHolder.Swap(broker, holder); last != holder {
		log.FromContext(ctx).Info("waiting, because another controller holds the broker; this one takes it when that one releases it or its lease ends",
			"holder", holder.Identity, "lease", holder.Lease.String())
	}
}

// cacheIsCurrent reports whether the cache has everything that the broker's previous shard wrote. A stale record would look
// like a call whose reply was lost, and the call would be repeated.
func (r *reconciler) cacheIsCurrent(ctx context.Context, broker types.NamespacedName) (bool, error) {
	// Each check reads every instance and binding, so many at once would take much memory.
	r.cacheCheck.Lock()
	defer r.cacheCheck.Unlock()
	current, unmatched := true, 0
	err := r.eachUser(ctx, func(user client.Object) {
		cached := user.DeepCopyObject().(client.Object)
		found := r.cluster.Client.Get(ctx, client.ObjectKeyFromObject(user), cached, client.UnsafeDisableDeepCopy) == nil
		if found && cached.GetResourceVersion() == user.GetResourceVersion() {
			// The cache and the list may have trimmed a large object differently.
			user = cached
		}
		if !slices.Contains(r.cluster.Keys(user), kube.BrokerKey(broker)) {
			return
		}
		unmatched++
		current = current && found && cached.GetUID() == user.GetUID() &&
			record.Encoded(cached) == record.Encoded(user) && len(cached.GetFinalizers()) == len(user.GetFinalizers())
	})
	// The cache must also have dropped the users that were deleted.
	for _, list := range userLists() {
		if err == nil {
			err = r.cluster.List(ctx, list, kube.BrokerKey(broker))
			unmatched -= meta.LenList(list)
		}
	}
	return current && unmatched == 0, err
}

func (r *reconciler) reportUnassigned(ctx context.Context, b *v1.ServiceBroker) error {
	since, _ := r.memory.unassignedSince.LoadOrStore(client.ObjectKeyFromObject(b), time.Now())
	if at := since.(time.Time).Add(unassignedGrace); time.Now().Before(at) {
		r.requeueAt(b, at)
		return nil
	}
	return r.setConditions(ctx, b, condition.Report{Problem: condition.Stall(ReasonNoShard,
		"no controller has taken the broker, so its instances and bindings wait; correct its labels, or start one whose --broker-selector matches them")})
}
