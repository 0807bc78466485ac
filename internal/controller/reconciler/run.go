package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// Calls makes the broker calls of one kind.
type Calls interface {
	// Prepare checks the preconditions of a call and builds its request. A problem holds the call back.
	Prepare(context.Context, record.Record, lifecycle.Call) (*condition.Problem, error)
	// Send makes the call that was last prepared.
	Send(context.Context, osb.Provider, record.Record, lifecycle.Call) (lifecycle.Outcome, error)
	// StoreReply stores the part of the last reply that does not go in the record: a binding's credentials.
	StoreReply(context.Context, record.Record, lifecycle.Call, *lifecycle.Outcome) error
	// Secrets returns the values to redact if the broker quotes them.
	Secrets() []string
}

// RunEngine runs the lifecycle engine, which makes the calls that are due, and updates req.Record. It
// first fills in the parts of the input that are the same for both kinds.
func (req *Request) RunEngine(ctx context.Context, refs CatalogRefs, in lifecycle.Input, calls Calls) (lifecycle.Result, error) {
	deps := &req.reconciler.deps
	in.Kind, in.Abandon, in.Speedup = req.Kind, req.abandonedID(), req.cluster.Speedup
	if retry := req.Object.GetAnnotations()[v1.RetryAnnotation]; retry != "" {
		in.Retry = record.Digest(retry)
	}
	in.Trigger = record.Digest(in.Trigger, strconv.FormatInt(req.Object.GetGeneration(), 10), refs.digest())
	if in.Want != nil {
		in.Trigger = record.Digest(in.Trigger, in.Want.Request.Parameters.Sum, in.Want.Request.Rotate)
	}
	in.Capabilities.MinPollInterval = deps.Load.MinPollInterval(refs.Broker)

	io := &engineIO{ctx: ctx, req: req, deps: deps, broker: refs.Broker, calls: calls}
	defer io.releaseSemaphore()
	rec, result, err := lifecycle.Run(io, req.Record, in, &req.state.Object.Engine)

	req.Record, req.events = rec, append(req.events, result.Events...)
	if err == nil && in.Want != nil && (result.Problem == nil || result.InEffect) {
		req.markEditsApplied()
	}
	lock := &req.state.Lock
	// A create that timed out keeps its Operation, but has a Stage and no longer counts as running.
	if lock.OperationRunning = slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Operation != nil && r.Stage == "" }); lock.OperationRunning {
		req.setLockKey(rec)
		req.setOperationBroker(brokerOf(rec))
	}
	if io.needsRequeue && (result.RequeueAt.IsZero() || time.Until(result.RequeueAt) > cacheLagLimit) {
		result.RequeueAt = time.Now().Add(cacheLagLimit)
	}
	return result, err
}

// engineIO implements lifecycle.IO for one run of the engine.
type engineIO struct {
	ctx    context.Context
	req    *Request
	deps   *Dependencies
	broker *v1.ServiceBroker
	calls  Calls

	// Admit sets these three for the Send that follows. requester is nil unless exactly one user caused the call.
	connection *connection.Connection
	release    func()
	requester  *osb.Identity
	// needsRequeue is set if a call is blocked, and no watch event will say when it can go ahead.
	needsRequeue bool
}

func (io *engineIO) Now() time.Time { return time.Now() }

func (io *engineIO) Save(rec record.Record) error { return io.req.saveIntent(io.ctx, rec) }

// Admit runs the checks that come before every call, in order. The first problem holds the call back.
func (io *engineIO) Admit(rec record.Record, call lifecycle.Call) (*condition.Problem, error) {
	req := io.req
	if err := req.shutdown.Err(); err != nil {
		return nil, err
	}
	if problem := io.connect(rec, call); problem != nil {
		return problem, nil
	}
	if !req.pinBroker(io.ctx, brokerOf(rec)) {
		io.needsRequeue = true
		return condition.Wait(condition.Queued, "%s waits while broker %s moves to another shard", call.InProgress.Message, io.broker.Name), nil
	}
	if call.Action.Changes() {
		if problem := req.lockInstance(rec, call); problem != nil {
			return problem, nil
		}
	}
	if problem, err := io.calls.Prepare(io.ctx, rec, call); problem != nil || err != nil {
		return problem, err
	}
	var acquired bool
	if io.release, acquired = io.deps.Connections.Acquire(io.broker, req.waiter); !acquired {
		req.waitsForBroker = true
		return condition.Wait(condition.Queued, "%s waits for one of the %d requests that broker %s takes at once",
			call.InProgress.Message, io.broker.Spec.MaxConcurrentRequests, io.broker.Name), nil
	}
	var err error
	if io.requester, err = req.requesterOf(io.ctx, rec, call); err != nil {
		return nil, err
	}
	// A broker's finalizer is not removed while a call holds one of its slots. So checking after Acquire
	// ensures that the broker still exists when the create is recorded.
	if call.Action == record.Create && !rec.Live() && req.Kind == record.Instance {
		return io.checkBrokerTakesInstances()
	}
	return nil, nil
}

// connect sets io.connection, or returns why the broker cannot be called.
func (io *engineIO) connect(rec record.Record, call lifecycle.Call) *condition.Problem {
	name, abandonHint := brokerOf(rec), ""
	if io.req.Deleting() {
		abandonHint = fmt.Sprintf(". To give up and leave %s at the broker: %s", call.ID, io.req.Command("abandon"))
	}
	switch {
	case io.broker == nil:
		return condition.Stall(condition.BrokerNotFound, "broker %s does not exist; an operator must register it again%s", name, abandonHint)
	case io.broker.Spec.Suspend:
		return condition.Wait(condition.Suspended, "%s waits until an operator clears spec.suspend on broker %s%s", call.InProgress.Message, name, abandonHint)
	}
	var err error
	if io.connection, err = io.deps.Connections.Get(io.ctx, io.broker); err != nil {
		problem := condition.Wait(condition.BrokerNotReady, "broker %s cannot be called: %v%s", name, err, abandonHint)
		cause, ok := errors.AsType[*condition.Problem](err)
		problem.Stalled = ok && cause.Stalled
		io.needsRequeue = !problem.Stalled
		return problem
	}
	if c := condition.Headline(io.broker.Status.CommonStatus); c.Reason == string(connection.ReasonAddressRefused) {
		return condition.Stall(condition.BrokerNotReady, "broker %s cannot be called: %s%s", name, c.Message, abandonHint)
	}
	return nil
}

// checkBrokerTakesInstances refuses a new instance at a broker that is being deleted, or has no finalizer yet.
// Such a broker could be removed while the instance still needs it.
func (io *engineIO) checkBrokerTakesInstances() (*condition.Problem, error) {
	var b v1.ServiceBroker
	err := io.deps.Cluster.Client.Get(io.ctx, client.ObjectKeyFromObject(io.broker), &b, client.UnsafeDisableDeepCopy)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return nil, err
	case err != nil || b.DeletionTimestamp != nil:
		return condition.Stall(condition.BrokerDeleting,
			"broker %s is being deleted, and takes no new instances; choose another class or broker", io.broker.Name), nil
	case !slices.Contains(b.Finalizers, v1.Finalizer):
		return condition.Wait(condition.WaitingForCatalog, "waiting for broker %s to be registered", io.broker.Name), nil
	}
	return nil, nil
}

func (io *engineIO) releaseSemaphore() {
	if io.release != nil {
		io.release()
	}
}
