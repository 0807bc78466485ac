package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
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

// slowCall is how long a call runs before the status says that it is running.
const slowCall = 2 * time.Second

// Calls turns the engine's calls into the requests of one kind.
type Calls interface {
	// Prepare checks a call that is about to be made, and says why it may not be.
	Prepare(context.Context, record.Record, lifecycle.Call) (*condition.Problem, error)
	// Send makes the call that was last prepared.
	Send(context.Context, osb.Provider, record.Record, lifecycle.Call) (lifecycle.Outcome, error)
	// Keep stores what the last call returned, if that is more than the record can hold.
	Keep(context.Context, record.Record, lifecycle.Call, *lifecycle.Outcome) error
	// Secrets returns the values that must not be shown, should the broker repeat them.
	Secrets() []string
}

// Run drives the lifecycle engine, and leaves its outcome in s.Record.
func (s *Request) Run(ctx context.Context, offer CatalogRefs, in lifecycle.Input, calls Calls) (lifecycle.Result, error) {
	in.Kind, in.Retry = s.kind, s.Object.GetAnnotations()[v1.RetryAnnotation]
	if in.Abandon = s.AbandonedID(); in.Retry != "" {
		in.Retry = record.Digest(in.Retry)
	}
	in.Trigger = record.Digest(in.Trigger, strconv.FormatInt(s.Object.GetGeneration(), 10), offer.trigger())
	if in.Want != nil {
		in.Trigger = record.Digest(in.Trigger, in.Want.Request.Parameters.Sum, in.Want.Request.Rotate)
	}
	in.Capabilities.MinPollInterval, in.Speedup = s.Load.pollGap(offer.Broker), s.Speedup
	w := &engineIO{Request: s, ctx: ctx, broker: offer.Broker, calls: calls}
	defer w.releaseSlot()
	rec, verdict, err := lifecycle.Run(w, s.Record, in, &s.state.memory)
	s.Record, s.events = rec, append(s.events, verdict.Events...)
	if err == nil && in.Want != nil && (verdict.Problem == nil || verdict.InEffect) {
		s.noteAnswered()
	}
	s.state.operating = slices.ContainsFunc(rec.Resources, func(r record.Resource) bool {
		return r.Operation != nil && r.Stage == ""
	})
	if s.state.operating {
		s.joinTurn(s.turnOf(rec))
		s.Load.operate(s.state, brokerName(rec))
	}
	if w.retry && (verdict.RequeueAt.IsZero() || time.Until(verdict.RequeueAt) > staleLimit) {
		verdict.RequeueAt = time.Now().Add(staleLimit)
	}
	return verdict, err
}

// engineIO is the engine's I/O for one run.
type engineIO struct {
	*Request
	ctx    context.Context
	broker *v1.ServiceBroker
	calls  Calls

	connection *connection.Connection
	release    func()
	// requester caused the call that was last admitted. It is nil if no one user did.
	requester *osb.Identity
	// retry says that a call was held back by something that no watch reports the end of.
	retry bool
}

func (w *engineIO) Now() time.Time { return time.Now() }

func (w *engineIO) Save(rec record.Record) error { return w.saveIntent(w.ctx, rec) }

func (w *engineIO) Admit(rec record.Record, call lifecycle.Call) (*condition.Problem, error) {
	if err := w.stop.Err(); err != nil {
		return nil, err
	}
	if problem := w.connect(rec, call); problem != nil {
		return problem, nil
	}
	if !w.enter(w.ctx, brokerName(rec)) {
		w.retry = true
		return condition.Wait(condition.Queued, "%s waits while broker %s moves to another shard", call.InProgress.Message, w.broker.Name), nil
	}
	if call.Action.Changes() {
		if problem := w.takeTurn(rec, call); problem != nil {
			return problem, nil
		}
	}
	if problem, err := w.calls.Prepare(w.ctx, rec, call); problem != nil || err != nil {
		return problem, err
	}
	var ok bool
	if w.release, ok = w.Connections.Acquire(w.broker, w.waiter()); !ok {
		w.refusedSlot = true
		return condition.Wait(condition.Queued, "%s waits for one of the %d requests that broker %s takes at once",
			call.InProgress.Message, w.broker.Spec.MaxConcurrentRequests, w.broker.Name), nil
	}
	var err error
	if w.requester, err = w.requesterOf(rec, call); err != nil {
		return nil, err
	}
	// The broker loop lets a broker go only while no slot is held, so look again now that one is.
	if call.Action == record.Create && !rec.Live() && w.kind == record.Instance {
		return w.brokerTakesWork(w.ctx, w.broker)
	}
	return nil, nil
}

func (w *engineIO) connect(rec record.Record, call lifecycle.Call) *condition.Problem {
	name, wayOut := rec.Broker.Namespace+"/"+rec.Broker.Name, ""
	if w.Deleting() {
		wayOut = fmt.Sprintf(". To give up and leave %s at the broker: %s", call.ID, w.Command("abandon"))
	}
	switch {
	case w.broker == nil:
		return condition.Stall(condition.BrokerNotFound, "broker %s does not exist; an operator must register it again%s", name, wayOut)
	case w.broker.Spec.Suspend:
		return condition.Wait(condition.Suspended, "%s waits until an operator clears spec.suspend on broker %s%s", call.InProgress.Message, name, wayOut)
	}
	var err error
	if w.connection, err = w.Connections.Get(w.ctx, w.broker); err != nil {
		problem := condition.Wait(condition.BrokerNotReady, "broker %s cannot be called: %v%s", name, err, wayOut)
		cause, ok := errors.AsType[*condition.Problem](err)
		problem.Stalled = ok && cause.Stalled
		w.retry = !problem.Stalled
		return problem
	}
	if c := condition.Headline(w.broker.Status.CommonStatus); c.Reason == string(connection.ReasonAddressRefused) {
		return condition.Stall(condition.BrokerNotReady, "broker %s cannot be called: %s%s", name, c.Message, wayOut)
	}
	return nil
}

func (s *Request) waiter() limits.Waiter { return limits.Waiter{Enqueuer: s.waker, Name: s.Name} }

// turnOf returns the name of the instance whose turn a record's changes need.
func (s *Request) turnOf(rec record.Record) string {
	if s.Apart {
		return "apart/" + s.Name.Namespace + "/" + rec.Instance.ID
	}
	if s.kind == record.Binding {
		return rec.Instance.Namespace + "/" + rec.Instance.Name.Name
	}
	return s.Name.String()
}

func (w *engineIO) takeTurn(rec record.Record, call lifecycle.Call) *condition.Problem {
	w.joinTurn(w.turnOf(rec))
	blocker, ok := w.Locks.TryLock(w.state.turn, w.waiter(), call.Action == record.Delete)
	if ok {
		return nil
	}
	w.refusedTurn = true
	kind := record.Binding
	if blocker.Enqueuer == w.Instances {
		kind = record.Instance
	}
	return condition.Wait(condition.Queued, "%s waits its turn behind %s %s", call.InProgress.Message, kind, blocker.Name)
}

func (s *Request) joinTurn(turn string) {
	if old := s.state.turn; old != "" && old != turn {
		s.Locks.Done(old, s.waiter(), false, false)
	}
	s.state.turn = turn
}

// leaveQueues ends a reconcile: it gives back the turn, and any place that is no longer wanted.
func (s *Request) leaveQueues() {
	if !s.refusedSlot {
		s.Connections.Leave(s.waiter())
	}
	st := s.state
	if st.turn != "" {
		s.Locks.Done(st.turn, s.waiter(), s.refusedTurn, st.operating)
	}
	if !st.operating && !s.refusedTurn {
		st.turn = ""
	}
	if !st.operating {
		s.Load.operate(st, types.NamespacedName{})
	}
	if st.unsaved == nil {
		st.leaveShard()
	}
}

func (w *engineIO) releaseSlot() {
	if w.release != nil {
		w.release()
	}
}

func (w *engineIO) Send(rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	var outcome lifecycle.Outcome
	started, done := time.Now(), make(chan error, 1)
	go func() {
		done <- w.connection.Do(w.ctx, func(ctx context.Context) (err error) {
			if w.broker.Namespace != w.GlobalNamespace {
				ctx = memlimit.WithReplyLimit(ctx, memlimit.PrivateReply)
			}
			if w.requester != nil {
				ctx = osb.WithIdentity(ctx, *w.requester)
			}
			outcome, err = w.calls.Send(ctx, w.connection.Provider, rec, call)
			return err
		})
	}()
	var err error
	endsWithin := func(limit time.Duration) bool {
		select {
		case err = <-done:
			return true
		case <-time.After(limit):
			return false
		}
	}
	if !endsWithin(limits.ReleaseWorkerAfter) {
		if w.queue.ReleaseWorker(w.Name); !endsWithin(slowCall) {
			w.sayRunning(rec, call)
			err = <-done
		}
	}
	w.releaseSlot()
	if err != nil && w.ctx.Err() != nil {
		// The call was cut short by a stop, which says nothing about the broker.
		return outcome, w.ctx.Err()
	}
	if errors.Is(err, lease.ErrNotHeld) {
		// Nor does the end of the lease say anything about the broker.
		if osb.KindOf(err) == osb.Unreachable {
			return outcome, fmt.Errorf("%w: %w", lifecycle.ErrNotSent, lease.ErrNotHeld)
		}
		return outcome, err
	}
	w.measure(rec, call, started, outcome, err)

	if w.kind == record.Instance && (call.Action == record.Create || call.Action == record.Update) {
		w.state.rememberSecrets(w.calls.Secrets())
	}
	secrets := func() []string { return slices.Concat(w.calls.Secrets(), w.state.secrets) }
	if w.connection.CompiledIn() {
		var cause error
		if err, cause = withoutCause(err); cause != nil {
			log.FromContext(w.ctx).Info("the provider failed", "action", call.Action, "id", call.ID, "cause", text.Redact(cause.Error(), secrets()...))
		}
	}
	outcome = sanitize(outcome, err, secrets)
	result := "ok"
	if e := outcome.Err; e != nil {
		result = e.Kind.String()
		if e.Kind == osb.Refused && call.Action.Changes() || e.Kind == osb.NotFound && call.Action != record.Poll || connection.Refusal(err) != nil {
			w.Connections.RequestRefresh(brokerName(rec))
		}
	}
	log.FromContext(w.ctx).V(1).Info("called the broker", "action", call.Action, "id", call.ID, "result", result, "took", time.Since(started))
	return outcome, w.calls.Keep(w.ctx, rec, call, &outcome)
}

// sayRunning shows a slow call in the status. It is a courtesy, so a failure is only logged.
func (w *engineIO) sayRunning(rec record.Record, call lifecycle.Call) {
	status := record.StatusOf(w.Object)
	// During a retry, the last failure is the more useful thing to show.
	if !call.Action.Changes() || slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Backoff != nil }) {
		return
	}
	report := condition.Report{Problem: call.InProgress, Ready: condition.IsReady(status.CommonStatus) && !w.Deleting()}
	if report.Ready {
		ready := status.Conditions[len(status.Conditions)-1]
		report.Reason, report.Message = condition.Reason(ready.Reason), ready.Message
	}
	condition.Set(&status.CommonStatus, w.Object.GetGeneration(), time.Now(), report)
	status.Record = rec.Encode()
	if err := w.writeStatus(w.ctx); err != nil {
		status.Record = record.StatusOf(w.stored).Record
		log.FromContext(w.ctx).V(1).Info("could not show the running call", "error", err.Error())
	}
}

// Poll asks how an operation is going.
func Poll(ctx context.Context, provider osb.Poller, ref osb.Ref, call lifecycle.Call) (lifecycle.Outcome, error) {
	progress, err := provider.LastOperation(ctx, osb.PollRequest{Ref: ref, Operation: call.Token})
	if err == nil && !slices.Contains([]osb.State{osb.StateInProgress, osb.StateSucceeded, osb.StateFailed}, progress.State) {
		err = osb.Errorf(osb.Garbled, "the operation's state is %q, which the standard does not define", progress.State)
	}
	return lifecycle.Outcome{Progress: progress}, err
}
