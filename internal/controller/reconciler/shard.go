package reconciler

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// shardBroker returns the broker that decides which shard reconciles the object. That is the broker in the record or,
// if nothing has been created yet, the one that the spec resolves to. The name is empty if there is neither.
func (req *Request) shardBroker(ctx context.Context) types.NamespacedName {
	rec, ok := record.Of(req.Object)
	if req.cluster.Shard.MultiShard() && !req.Deleting() && !rec.Live() && !record.Unreadable(req.Object) {
		if wanted := req.reconciler.handler.WantedBroker(ctx, req); wanted.Name != "" {
			return wanted
		}
	}
	if ok {
		// Use the record's broker even after the last id is deleted, so that the same shard finishes the clean-up.
		return brokerOf(rec)
	}
	return types.NamespacedName(record.UseOf(req.Object).Broker)
}

// pinBroker keeps a broker from moving to another shard while the object is worked on. It reports false
// if the broker does not belong to this shard.
func (req *Request) pinBroker(ctx context.Context, broker types.NamespacedName) bool {
	release, ok := req.cluster.Shard.Enter(ctx, broker)
	if !ok {
		return false
	}
	if !req.state.Shard.Active && record.Encoded(req.Object) != "" {
		// Another shard may have worked on the object, so what the engine remembers may be out of date.
		req.state.Object.Engine = lifecycle.Memory{}
	}
	req.state.Shard.Pin(release)
	return true
}

// leaveShard forgets an object that belongs to another shard.
func (req *Request) leaveShard(ctx context.Context) {
	if req.state.Shard.Active {
		req.reconciler.handler.Forget(ctx, req.Name)
	}
	req.state.LeaveShard()
}
