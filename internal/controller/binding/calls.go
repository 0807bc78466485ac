package binding

import (
	"context"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// Prepare implements remote.Calls.
func (w *work) Prepare(ctx context.Context, rec record.Record, call lifecycle.Call) (*condition.Problem, error) {
	if !w.Deleting() {
		// The service can move to another namespace while earlier calls run.
		p, err := w.knownParent(ctx, rec)
		if problem := p.Moved(rec); problem != nil || err != nil {
			return problem, err
		}
	}
	if call.Action != record.Create {
		return nil, nil
	}
	if call.Repeat && (w.offer.Plan == nil || w.offer.Plan.Spec.Bindable) {
		return nil, nil
	}
	// The binding has the instance's turn now, so this look is not overtaken by a deprovision.
	p, err := w.findParent(ctx)
	if err != nil {
		return nil, err
	}
	if problem := condition.Worst(reconciler.Terminating(w.namespace), p.problem); problem != nil {
		return problem, nil
	}
	// The turn can pass before the cache shows the update that ended it, and a bind must name the new plan.
	if current := p.record.Find(record.Current); current != nil && current.Change != nil || p.record.Updates != w.parent.record.Updates {
		return condition.Wait(condition.Queued, "%s waits its turn behind instance %s", call.InProgress.Message, p.name), nil
	}
	if plan := w.offer.Plan; plan != nil {
		if !plan.Spec.Bindable {
			return condition.Stall(condition.NotBindable,
				"plan %q of %q gives no credentials; delete this binding, or move the instance to a plan that does", plan.Spec.Name, rec.Service.Name), nil
		}
		if err := catalog.CheckParameters(plan.Spec.Schemas.Bind, w.parameters.JSON(), w.parameters.IsSecret); err != nil {
			return condition.Stall(condition.InvalidParameters, "%v", err), nil
		}
	}
	// Credentials may be revealed only once, so there must be somewhere to put them.
	if problem, err := w.children(osb.Binding{}).secret.CheckFree(ctx); problem != nil || err != nil {
		return problem, err
	}
	return nil, w.body.vault.checkWritable(ctx, w.replies)
}

// Send implements remote.Calls.
func (w *work) Send(ctx context.Context, provider osb.Provider, rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	ref := osb.Ref{InstanceID: rec.Instance.ID, BindingID: call.ID, ServiceID: call.ServiceID, PlanID: call.Plan.ID}
	w.reply = osb.Binding{}
	switch call.Action {
	case record.Create:
		result, err := provider.Bind(ctx, osb.BindRequest{
			Ref: ref, Parameters: w.parameters.JSON(), Context: w.Context(w.parent.record).JSON(), AppGUID: string(w.namespace.UID),
			PredecessorID: call.Request.Predecessor, AcceptsIncomplete: true,
		})
		w.reply = result.Binding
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
		w.reply, err = fetcher.FetchBinding(ctx, ref)
		return lifecycle.Outcome{}, err
	}
}

// Keep implements remote.Calls. A reply with no credentials never replaces one that had some.
func (w *work) Keep(ctx context.Context, rec record.Record, call lifecycle.Call, out *lifecycle.Outcome) error {
	gave := call.Action == record.Fetch || call.Action == record.Create && out.Result.Outcome != osb.Accepted
	if out.Err != nil || !gave || !call.AcceptEmpty && !hasCredentials(w.reply) {
		return nil //nolint:nilerr // The broker's failure is the engine's to weigh.
	}
	if w.replies.inherited(call.ID) != nil {
		// Applications run on the migrated Secret, so a fetch only confirms that the binding exists.
		return nil
	}
	if err := w.body.vault.keep(ctx, w.replies, rec, call.ID, w.reply); err != nil {
		return err
	}
	out.Stored = new(w.reply.Metadata)
	return nil
}

// Secrets implements remote.Calls.
func (w *work) Secrets() []string {
	secrets := append([]string(nil), w.parameters.Secrets...)
	secrets = append(secrets, parameters.Leaves(w.reply.Credentials)...)
	for _, kept := range w.replies.Replies {
		secrets = append(secrets, parameters.Leaves(kept.Reply.Credentials)...)
	}
	return secrets
}
