package remote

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
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/internal/controller/lease"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/limits"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// slowCall is how long a call runs before the status says that it is running.
const slowCall = 2 * time.Second

// Calls turns the engine's calls into the requests of one kind.
type Calls interface {
	// Prepare checks a call that is about to be made, and says why it may not be.
	Prepare(context.Context, lifecycle.Record, lifecycle.Call) (*condition.Problem, error)
	// Send makes the call that was last prepared.
	Send(context.Context, osb.Provider, lifecycle.Record, lifecycle.Call) (lifecycle.Outcome, error)
	// Keep stores what the last call returned, if that is more than the record can hold.
	Keep(context.Context, lifecycle.Record, lifecycle.Call, *lifecycle.Outcome) error
	// Secrets returns the values that must not be shown, should the broker repeat them.
	Secrets() []string
}

// Run drives the lifecycle engine, and leaves its outcome in s.Record.
func (s *Subject) Run(ctx context.Context, offer Offer, in lifecycle.Input, calls Calls) (lifecycle.Verdict, error) {
	in.Kind, in.Retry = s.kind, s.Object.GetAnnotations()[v1.RetryAnnotation]
	if in.Abandon = s.AbandonedID(); in.Retry != "" {
		in.Retry = lifecycle.Digest(in.Retry)
	}
	in.Trigger = lifecycle.Digest(in.Trigger, strconv.FormatInt(s.Object.GetGeneration(), 10), offer.trigger())
	if in.Want != nil {
		in.Trigger = lifecycle.Digest(in.Trigger, in.Want.Request.Parameters.Sum, in.Want.Request.Rotate)
	}
	in.Abilities.PollGap, in.Speedup = s.Load.pollGap(offer.Broker), s.Speedup
	w := &world{Subject: s, ctx: ctx, broker: offer.Broker, calls: calls}
	defer w.releaseSlot()
	record, verdict, err := lifecycle.Run(w, s.Record, in, &s.state.memory)
	s.Record, s.events = record, append(s.events, verdict.Events...)
	if err == nil && in.Want != nil && (verdict.Problem == nil || verdict.InEffect) {
		s.noteAnswered()
	}
	s.state.operating = slices.ContainsFunc(record.Resources, func(r lifecycle.Resource) bool {
		return r.Operation != nil && r.Stage == ""
	})
	if s.state.operating {
		s.joinTurn(s.turnOf(record))
		s.Load.operate(s.state, brokerName(record))
	}
	if w.retry && (verdict.Wake.IsZero() || time.Until(verdict.Wake) > staleLimit) {
		verdict.Wake = time.Now().Add(staleLimit)
	}
	return verdict, err
}

// world is the engine's I/O for one run.
type world struct {
	*Subject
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

func (w *world) Now() time.Time { return time.Now() }

func (w *world) Save(record lifecycle.Record) error { return w.saveIntent(w.ctx, record) }

func (w *world) Admit(record lifecycle.Record, call lifecycle.Call) (*condition.Problem, error) {
	if err := w.stop.Err(); err != nil {
		return nil, err
	}
	if problem := w.connect(record, call); problem != nil {
		return problem, nil
	}
	if !w.enter(w.ctx, brokerName(record)) {
		w.retry = true
		return condition.Wait(condition.Queued, "%s waits while broker %s moves to another shard", call.Doing.Message, w.broker.Name), nil
	}
	if call.Action.Changes() {
		if problem := w.takeTurn(record, call); problem != nil {
			return problem, nil
		}
	}
	if problem, err := w.calls.Prepare(w.ctx, record, call); problem != nil || err != nil {
		return problem, err
	}
	var ok bool
	if w.release, ok = w.Pool.Acquire(w.broker, w.waiter()); !ok {
		w.refusedSlot = true
		return condition.Wait(condition.Queued, "%s waits for one of the %d requests that broker %s takes at once",
			call.Doing.Message, w.broker.Spec.MaxConcurrentRequests, w.broker.Name), nil
	}
	var err error
	if w.requester, err = w.requesterOf(record, call); err != nil {
		return nil, err
	}
	// The broker loop lets a broker go only while no slot is held, so look again now that one is.
	if call.Action == lifecycle.Create && !record.Live() && w.kind == lifecycle.Instance {
		return w.brokerTakesWork(w.ctx, w.broker)
	}
	return nil, nil
}

func (w *world) connect(record lifecycle.Record, call lifecycle.Call) *condition.Problem {
	name, wayOut := record.Broker.Namespace+"/"+record.Broker.Name, ""
	if w.Deleting() {
		wayOut = fmt.Sprintf(". To give up and leave %s at the broker: %s", call.ID, w.Command("abandon"))
	}
	switch {
	case w.broker == nil:
		return condition.Stall(condition.BrokerNotFound, "broker %s does not exist; an operator must register it again%s", name, wayOut)
	case w.broker.Spec.Suspend:
		return condition.Wait(condition.Suspended, "%s waits until an operator clears spec.suspend on broker %s%s", call.Doing.Message, name, wayOut)
	}
	var err error
	if w.connection, err = w.Pool.Get(w.ctx, w.broker); err != nil {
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

func (s *Subject) waiter() cluster.Waiter { return cluster.Waiter{Waker: s.waker, Name: s.Name} }

// turnOf returns the name of the instance whose turn a record's changes need.
func (s *Subject) turnOf(record lifecycle.Record) string {
	if s.Apart {
		return "apart/" + s.Name.Namespace + "/" + record.Instance.ID
	}
	if s.kind == lifecycle.Binding {
		return record.Instance.Namespace + "/" + record.Instance.Name.Name
	}
	return s.Name.String()
}

func (w *world) takeTurn(record lifecycle.Record, call lifecycle.Call) *condition.Problem {
	w.joinTurn(w.turnOf(record))
	blocker, ok := w.Turns.take(w.state.turn, w.waiter(), call.Action == lifecycle.Delete)
	if ok {
		return nil
	}
	w.refusedTurn = true
	kind := lifecycle.Binding
	if blocker.Waker == w.Instances {
		kind = lifecycle.Instance
	}
	return condition.Wait(condition.Queued, "%s waits its turn behind %s %s", call.Doing.Message, kind, blocker.Name)
}

func (s *Subject) joinTurn(turn string) {
	if old := s.state.turn; old != "" && old != turn {
		s.Turns.done(old, s.waiter(), false, false)
	}
	s.state.turn = turn
}

// leaveQueues ends a reconcile: it gives back the turn, and any place that is no longer wanted.
func (s *Subject) leaveQueues() {
	if !s.refusedSlot {
		s.Pool.Leave(s.waiter())
	}
	st := s.state
	if st.turn != "" {
		s.Turns.done(st.turn, s.waiter(), s.refusedTurn, st.operating)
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

func (w *world) releaseSlot() {
	if w.release != nil {
		w.release()
	}
}

func (w *world) Send(record lifecycle.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	var outcome lifecycle.Outcome
	started, done := time.Now(), make(chan error, 1)
	go func() {
		done <- w.connection.Do(w.ctx, func(ctx context.Context) (err error) {
			if w.broker.Namespace != w.GlobalNamespace {
				ctx = limits.WithReplyLimit(ctx, limits.PrivateReply)
			}
			if w.requester != nil {
				ctx = osb.WithIdentity(ctx, *w.requester)
			}
			outcome, err = w.calls.Send(ctx, w.connection.Provider, record, call)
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
	if !endsWithin(stepAsideAfter) {
		if w.queue.stepAside(w.Name); !endsWithin(slowCall) {
			w.sayRunning(record, call)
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
	w.measure(record, call, started, outcome, err)

	if w.kind == lifecycle.Instance && (call.Action == lifecycle.Create || call.Action == lifecycle.Update) {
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
		if e.Kind == osb.Refused && call.Action.Changes() || e.Kind == osb.NotFound && call.Action != lifecycle.Poll || connection.Refusal(err) != nil {
			w.Pool.RequestRefresh(brokerName(record))
		}
	}
	log.FromContext(w.ctx).V(1).Info("called the broker", "action", call.Action, "id", call.ID, "result", result, "took", time.Since(started))
	return outcome, w.calls.Keep(w.ctx, record, call, &outcome)
}

// sayRunning shows a slow call in the status. It is a courtesy, so a failure is only logged.
func (w *world) sayRunning(record lifecycle.Record, call lifecycle.Call) {
	status := cluster.StatusOf(w.Object)
	// During a retry, the last failure is the more useful thing to show.
	if !call.Action.Changes() || slices.ContainsFunc(record.Resources, func(r lifecycle.Resource) bool { return r.Pace != nil }) {
		return
	}
	report := condition.Report{Problem: call.Doing, Ready: condition.IsReady(status.CommonStatus) && !w.Deleting()}
	if report.Ready {
		ready := status.Conditions[len(status.Conditions)-1]
		report.Reason, report.Message = condition.Reason(ready.Reason), ready.Message
	}
	condition.Set(&status.CommonStatus, w.Object.GetGeneration(), time.Now(), report)
	status.Record = record.Encode()
	if err := w.writeStatus(w.ctx); err != nil {
		status.Record = cluster.StatusOf(w.stored).Record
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
