package reconciler

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// lockInstance takes the instance lock for a call that changes something. If another object holds the
// lock, this one is queued, and is enqueued again when the lock is free.
func (req *Request) lockInstance(rec record.Record, call lifecycle.Call) *condition.Problem {
	req.useLockOf(rec)
	holder, ok := req.reconciler.deps.Locks.TryLock(req.state.Lock.Key, req.waiter, call.Action == record.Delete)
	if ok {
		return nil
	}
	req.waitsForLock = true
	kind := record.Binding
	if holder.Enqueuer == req.cluster.Instances {
		kind = record.Instance
	}
	return condition.Wait(condition.Queued, "%s waits its turn behind %s %s", call.InProgress.Message, kind, holder.Name)
}

// useLockOf chooses the lock that the record's changes need, and releases any other that the object had.
func (req *Request) useLockOf(rec record.Record) {
	key := req.Name.String()
	if req.SeparateLock {
		key = "separate/" + req.Name.Namespace + "/" + rec.Instance.ID
	} else if req.Kind == record.Binding {
		key = rec.Instance.Namespace + "/" + rec.Instance.Name.Name
	}
	if old := req.state.Lock.Key; old != "" && old != key {
		req.reconciler.deps.Locks.Done(old, req.waiter, false, false)
	}
	req.state.Lock.Key = key
}

// countOperationAt counts the object among the running operations of a broker, or of none if the name is empty.
func (req *Request) countOperationAt(broker types.NamespacedName) {
	req.reconciler.deps.Load.MoveOperation(req.state.Lock.PollsAt, broker)
	req.state.Lock.PollsAt = broker
}

// releaseLimits releases what a reconcile held. The object keeps its place in a queue that it is still
// waiting in, the instance lock while an operation runs, and its broker's pin while a result is unsaved.
func (req *Request) releaseLimits() {
	deps, lock := &req.reconciler.deps, &req.state.Lock
	if !req.waitsForBroker {
		deps.Connections.Leave(req.waiter)
	}
	if lock.Key != "" {
		deps.Locks.Done(lock.Key, req.waiter, req.waitsForLock, lock.Operating)
	}
	if !lock.Operating {
		req.countOperationAt(types.NamespacedName{})
		if !req.waitsForLock {
			lock.Key = ""
		}
	}
	if req.state.Object.Unsaved.Record == nil {
		req.state.Shard.Unpin()
	}
}
