package binding

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/osb"
)

// Prepare implements reconciler.Calls. It runs before every call, and holds the call back by returning a problem.
func (w *work) Prepare(ctx context.Context, rec record.Record, call lifecycle.Call) (*condition.Problem, error) {
	if !w.req.Deleting() {
		// The service can move to another namespace between two calls of one reconcile.
		p, err := w.parentEvidence(ctx, rec)
		if problem := p.Moved(rec); problem != nil || err != nil {
			return problem, err
		}
	}
	// A repeated bind finds out how an earlier one ended, so it is checked again only if the plan is not bindable.
	if call.Action != record.Create || call.Repeat && (w.refs.Plan == nil || w.refs.Plan.Spec.Bindable) {
		return nil, nil
	}
	if problem, err := w.req.CheckIntact(ctx, rec, call, w.binding.Spec.Parameters, w.parameters); problem != nil || err != nil {
		return problem, err
	}
	return w.prepareBind(ctx, call)
}

// prepareBind checks the preconditions of a bind.
func (w *work) prepareBind(ctx context.Context, call lifecycle.Call) (*condition.Problem, error) {
	// Read the instance again. The binding holds the instance lock now, so no deprovision can start after this check.
	p, err := w.findParent(ctx)
	if err != nil {
		return nil, err
	}
	if problem := condition.Worst(reconciler.CheckNotTerminating(w.namespace), p.problem); problem != nil {
		return problem, nil
	}
	// An update may have released the lock before the cache shows its result, and a bind must name the new plan.
	if current := p.record.Find(record.Current); current != nil && current.Change != nil || p.record.Updates != w.parent.record.Updates {
		return condition.Wait(condition.Queued, "%s waits its turn behind instance %s", call.InProgress.Message, p.name), nil
	}
	if plan := w.refs.Plan; plan != nil {
		if problem := rules.CheckBindable(plan); problem != nil {
			return problem, nil
		}
	}
	if _, problem := w.checkSchema(); problem != nil {
		return problem, nil
	}
	// A broker may reveal credentials only once, so make sure that both Secrets can be written.
	if problem, err := w.children(osb.Binding{}).secret.CheckConflict(ctx); problem != nil || err != nil {
		return problem, err
	}
	return nil, w.handler.replyStore.checkWritable(ctx, w.replies)
}

// checkSchema checks the parameters against the plan's bind schema.
func (w *work) checkSchema() (warning string, _ *condition.Problem) {
	plan := w.refs.Plan
	if plan == nil {
		return "", nil
	}
	return reconciler.JudgeSchemaFaults(plan, catalog.CheckParameters(plan.Spec.Schemas.Bind, w.parameters.JSON(), w.parameters.IsSecret))
}

// Send implements reconciler.Calls.
func (w *work) Send(ctx context.Context, provider osb.Provider, rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	ref := osb.Ref{InstanceID: rec.Instance.ID, BindingID: call.ID, ServiceID: call.ServiceID, PlanID: call.Plan.ID}
	w.lastReply = osb.Binding{}
	switch call.Action {
	case record.Create:
		result, err := provider.Bind(ctx, osb.BindRequest{
			Ref: ref, Parameters: w.parameters.JSON(), Context: w.req.Context(w.parent.record).JSON(), AppGUID: string(w.namespace.UID),
			PredecessorID: call.Request.Predecessor, AcceptsIncomplete: true,
		})
		w.lastReply = result.Binding
		if !rules.EnforcesSchemas(w.refs.Plan) {
			warning, _ := w.checkSchema()
			result.Result = reconciler.WithWarning(result.Result, warning)
		}
		return lifecycle.Outcome{Result: result.Result}, err
	case record.Delete:
		result, err := provider.Unbind(ctx, osb.DeleteRequest{Ref: ref, AcceptsIncomplete: true})
		return lifecycle.Outcome{Result: result}, err
	case record.Poll:
		return reconciler.Poll(ctx, provider, ref, call)
	default:
		fetcher, ok := provider.(osb.BindingFetcher)
		if !ok {
			return lifecycle.Outcome{}, osb.Errorf(osb.Refused, "the provider does not give credentials a second time")
		}
		var err error
		w.lastReply, err = fetcher.FetchBinding(ctx, ref)
		return lifecycle.Outcome{}, err
	}
}

// StoreReply implements reconciler.Calls. A reply without credentials is stored only if the engine allows that.
func (w *work) StoreReply(ctx context.Context, rec record.Record, call lifecycle.Call, out *lifecycle.Outcome) error {
	hasBinding := call.Action == record.Fetch && call.Purpose != lifecycle.FetchPresence || call.Action == record.Create && out.Result.Outcome != osb.Accepted
	if out.Err != nil || !hasBinding || !call.AcceptEmpty && !hasCredentials(w.lastReply) {
		return nil //nolint:nilerr // The engine handles the broker's failure.
	}
	if w.replies.find(call.ID).Inherited != nil {
		// Applications use the migrated Secret, so a fetch only confirms that the binding exists.
		return nil
	}
	if err := w.handler.replyStore.add(ctx, w.replies, rec, call.ID, w.lastReply); err != nil {
		return err
	}
	out.Stored = new(w.lastReply.Metadata)
	return nil
}

func hasCredentials(reply osb.Binding) bool {
	var values map[string]json.RawMessage
	return json.Unmarshal(reply.Credentials, &values) == nil && len(values) > 0
}

// Secrets implements reconciler.Calls.
func (w *work) Secrets() []string {
	secrets := slices.Concat(w.parameters.Secrets, parameters.Leaves(w.lastReply.Credentials))
	for _, stored := range w.replies.Replies {
		secrets = append(secrets, parameters.Leaves(stored.Reply.Credentials)...)
	}
	return secrets
}
