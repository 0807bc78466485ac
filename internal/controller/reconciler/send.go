package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// slowCall is how long a call runs before the status shows that it is running.
const slowCall = 2 * time.Second

// Send makes the call that Admit allowed. A failure of the broker is part of the outcome. An error means
// that the controller itself interrupted the call, or could not store the credentials.
func (io *engineIO) Send(rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	started := time.Now()
	outcome, err := io.sendAndWait(rec, call)
	io.releaseSemaphore()
	switch {
	case err != nil && io.ctx.Err() != nil:
		return outcome, io.ctx.Err()
	case errors.Is(err, lease.ErrNotHeld) && osb.KindOf(err) == osb.Unreachable:
		// The lease ran out before anything was written to the connection.
		return outcome, fmt.Errorf("%w: %w", lifecycle.ErrNotSent, lease.ErrNotHeld)
	case errors.Is(err, lease.ErrNotHeld):
		return outcome, err
	}
	io.recordMetrics(rec, call, started, outcome, err)

	shard := &io.req.state.Shard
	if io.req.Kind == record.Instance && (call.Action == record.Create || call.Action == record.Update) {
		shard.RememberSecrets(io.calls.Secrets())
	}
	secrets := func() []string { return slices.Concat(io.calls.Secrets(), shard.SentSecrets) }
	if io.connection.CompiledIn() {
		var cause error
		if err, cause = withoutCause(err); cause != nil {
			log.FromContext(io.ctx).Info("the provider failed", "action", call.Action, "id", call.ID, "cause", text.Redact(cause.Error(), secrets()...))
		}
	}
	outcome = sanitize(outcome, err, secrets)
	io.deps.Connections.ObserveCall(brokerOf(rec), outcome.Err)
	result := "ok"
	if e := outcome.Err; e != nil {
		result = e.Kind.String()
		// These failures suggest that the broker's catalog or address has changed.
		if e.Kind == osb.Refused && call.Action.Changes() || e.Kind == osb.NotFound && call.Action != record.Poll || connection.Refusal(err) != nil {
			io.req.refreshAfterRefusal(rec, call)
		}
	}
	log.FromContext(io.ctx).V(1).Info("called the broker", "action", call.Action, "id", call.ID, "result", result, "took", time.Since(started))
	return outcome, io.calls.StoreReply(io.ctx, rec, call, &outcome)
}

// sendAndWait makes the call and waits for its end. If the call is slow, it first lets another worker
// start, and later shows in the status that the call is running.
func (io *engineIO) sendAndWait(rec record.Record, call lifecycle.Call) (outcome lifecycle.Outcome, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = io.connection.Do(io.ctx, func(ctx context.Context) (err error) {
			if io.broker.Namespace != io.deps.Cluster.GlobalNamespace {
				ctx = memlimit.WithReplyLimit(ctx, memlimit.PrivateReply)
			}
			if io.requester != nil {
				ctx = osb.WithIdentity(ctx, *io.requester)
			}
			outcome, err = io.calls.Send(ctx, io.connection.Provider, rec, call)
			return err
		})
	}()
	endsWithin := func(limit time.Duration) bool {
		select {
		case <-done:
			return true
		case <-time.After(limit):
			return false
		}
	}
	if !endsWithin(limits.ReleaseWorkerAfter) {
		io.req.reconciler.queue.ReleaseWorker(io.req.Name)
		if !endsWithin(slowCall) {
			io.req.showRunningCall(io.ctx, rec, call)
		}
	}
	<-done
	return outcome, err
}

// showRunningCall writes a slow call to the status. Nothing depends on that write, so its failure is only logged.
func (req *Request) showRunningCall(ctx context.Context, rec record.Record, call lifecycle.Call) {
	status := record.StatusOf(req.Object)
	// During a retry, the last failure is more useful to show.
	if !call.Action.Changes() || slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Backoff != nil }) {
		return
	}
	report := condition.Report{Problem: call.InProgress, Ready: condition.IsReady(status.CommonStatus) && !req.Deleting()}
	if report.Ready {
		ready := status.Conditions[len(status.Conditions)-1]
		report.Reason, report.Message = condition.Reason(ready.Reason), ready.Message
	}
	condition.Set(&status.CommonStatus, req.Object.GetGeneration(), time.Now(), report)
	status.Record = rec.Encode()
	if err := req.writeStatus(ctx); err != nil {
		status.Record = record.StatusOf(req.stored).Record
		log.FromContext(ctx).V(1).Info("could not show the running call", "error", err.Error())
	}
}

// Poll asks the broker for the state of an operation. It is the same for both kinds.
func Poll(ctx context.Context, provider osb.Poller, ref osb.Ref, call lifecycle.Call) (lifecycle.Outcome, error) {
	progress, err := provider.LastOperation(ctx, osb.PollRequest{Ref: ref, Operation: call.Token})
	if err == nil && !slices.Contains([]osb.State{osb.StateInProgress, osb.StateSucceeded, osb.StateFailed}, progress.State) {
		err = osb.Errorf(osb.Garbled, "the operation's state is %q, which the standard does not define", progress.State)
	}
	return lifecycle.Outcome{Progress: progress}, err
}
