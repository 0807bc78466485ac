package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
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
)

// place takes, hands over or reports a broker that the shard does not hold.
func (r *reconciler) place(ctx context.Context, b *v1.ServiceBroker) error {
	name := client.ObjectKeyFromObject(b)
	if b.Status.Shard == r.Shard.Name {
		if r.Shard.Busy(name) {
			return nil
		}
		r.forget(name)
		return r.assign(ctx, b, "")
	}
	r.forget(name)
	wanted := r.Shard.Wants(b)
	if !wanted && (b.Status.Shard != "" || !r.Shard.TakesStrays()) {
		r.unplaced.Delete(name)
		return nil
	}
	// A broker that names no shard belongs to the controller with no selector, if one runs.
	if stopped, err := r.Shard.Stopped(ctx, b.Status.Shard); !stopped || err != nil {
		r.wakeAt(b, time.Now().Add(leasePoll))
		return err
	}
	if !wanted {
		return r.sayUnplaced(ctx, b)
	}
	if level, err := r.cacheIsLevel(ctx, name); !level || err != nil {
		r.wakeAt(b, time.Now().Add(cachePoll))
		return err
	}
	if err := r.assign(ctx, b, r.Shard.Name); err != nil {
		return err
	}
	r.unplaced.Delete(name)
	r.Events.Emit(b, corev1.EventTypeNormal, ReasonShardChanged, fmt.Sprintf("now served by the controller with --broker-selector=%q", r.Shard.Name))
	return nil
}

func (r *reconciler) assign(ctx context.Context, b *v1.ServiceBroker, shard string) error {
	after := b.DeepCopy()
	after.Status.Shard = shard
	return r.patchStatus(ctx, b, after)
}

// cacheIsLevel reports whether the cache shows all that the broker's last holder wrote. A stale
// record would look like a lost reply, and the call would be made again.
func (r *reconciler) cacheIsLevel(ctx context.Context, broker types.NamespacedName) (bool, error) {
	level, live := true, 0
	err := r.eachLiveUser(ctx, func(user client.Object) {
		if !slices.Contains(r.Keys(user), cluster.BrokerKey(broker)) {
			return
		}
		live++
		cached := user.DeepCopyObject().(client.Object)
		level = level && r.Client.Get(ctx, client.ObjectKeyFromObject(user), cached) == nil && cached.GetUID() == user.GetUID() &&
			cluster.EncodedRecord(cached) == cluster.EncodedRecord(user) && len(cached.GetFinalizers()) == len(user.GetFinalizers())
	})
	for _, list := range userLists() {
		if err == nil {
			err = r.List(ctx, list, cluster.BrokerKey(broker))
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
