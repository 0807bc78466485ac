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
	req.setLockKey(rec)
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

// setLockKey chooses the instance lock for this object's calls, without taking it. It releases any other lock.
func (req *Request) setLockKey(rec record.Record) {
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

// setOperationBroker counts this object's operation towards a broker's total. An empty name stops counting it.
func (req *Request) setOperationBroker(broker types.NamespacedName) {
	req.reconciler.deps.Load.MoveOperation(req.state.Lock.OperationBroker, broker)
	req.state.Lock.OperationBroker = broker
}

// releaseLimits releases what a reconcile held, except for:
//
//   - the object's position in a queue, if it is still waiting;
//   - the instance lock, if an operation is running;
//   - the pin that keeps its broker in this shard, if a result is unsaved.
func (req *Request) releaseLimits() {
	deps, lock := &req.reconciler.deps, &req.state.Lock
	if !req.waitsForBroker {
		deps.Connections.Leave(req.waiter)
	}
	if lock.Key != "" {
		deps.Locks.Done(lock.Key, req.waiter, req.waitsForLock, lock.OperationRunning)
	}
	if !lock.OperationRunning {
		req.setOperationBroker(types.NamespacedName{})
		if !req.waitsForLock {
			lock.Key = ""
		}
	}
	if req.state.Object.Unsaved.Record == nil {
		req.state.Shard.Unpin()
	}
}
