package instance

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/text"
	"github.com/chandler-catalog/chandler/osb"
)

// Prepare implements remote.Calls.
func (w *work) Prepare(ctx context.Context, rec record.Record, call lifecycle.Call) (*condition.Problem, error) {
	if problem, err := w.checkHolder(ctx, rec, call.ID); problem != nil || err != nil {
		return problem, err
	}
	switch call.Action {
	case record.Create:
		w.toSend = w.parameters
		if problem := reconciler.Terminating(w.namespace); problem != nil {
			return problem, nil
		}
		if !call.Repeat {
			if problem := invalid(catalog.CheckParameters(w.schemas().Create, w.toSend.JSON(), w.toSend.IsSecret)); problem != nil {
				return problem, nil
			}
		}
		return w.admit(ctx, rec, call.Plan)
	case record.Update:
		if problem := w.prepareUpdate(rec, call); problem != nil || call.Plan.ID == rec.Plan.ID {
			return problem, nil
		}
		return w.admit(ctx, rec, call.Plan)
	case record.Delete:
		return w.checkNoBindings(ctx, call.ID)
	default:
		return nil, nil
	}
}

func (w *work) schemas() v1.PlanSchemas {
	if w.plan == nil {
		return v1.PlanSchemas{}
	}
	return w.plan.Spec.Schemas
}

func invalid(err error) *condition.Problem {
	if err == nil {
		return nil
	}
	return condition.Stall(condition.InvalidParameters, "%v", err)
}

// prepareUpdate leaves out the unchanged parameters that the update schema does not allow.
func (w *work) prepareUpdate(rec record.Record, call lifecycle.Call) *condition.Problem {
	if call.Plan.ID != rec.Plan.ID {
		if problem := w.checkPlanChange(rec, call.Plan); problem != nil {
			return problem
		}
	}
	w.toSend = parameters.Set{}
	if !call.SendParameters {
		return nil
	}
	sent, schema := rec.Find(record.Current).Sent.Parameters, w.schemas().Update
	var fixed, changed []string
	for _, name := range slices.Sorted(maps.Keys(w.parameters.Values)) {
		switch {
		case catalog.Updatable(schema, name):
		case sent.Sum == call.Request.Parameters.Sum || w.Fingerprinter().Includes(sent, name, w.parameters.Values[name]):
			fixed = append(fixed, name)
		default:
			changed = append(changed, parameters.Pointer(name))
		}
	}
	if len(changed) > 0 {
		return condition.Stall(condition.InvalidParameters,
			"plan %q does not allow %s to change once the service exists; put the old value back", call.Plan.Name, some(changed))
	}
	w.toSend = w.parameters.Without(fixed...)
	return invalid(catalog.CheckUpdateParameters(schema, w.toSend.JSON(), w.toSend.IsSecret))
}

// checkPlanChange says why the instance may not leave the plan in effect.
func (w *work) checkPlanChange(rec record.Record, to v1.CatalogEntry) *condition.Problem {
	switch from := w.offer.Plan; {
	case rec.Plan.ID != w.Record.Plan.ID:
		// The wish was resolved before this reconcile changed the plan. Saving the change starts another.
		return condition.Wait(condition.Queued, "updating waits for the change to plan %q to be recorded", rec.Plan.Name)
	case from == nil:
		return condition.Wait(condition.WaitingForCatalog,
			"plan %q is not in the catalog, so it is not known whether its instances may change plan", rec.Plan.Name)
	case !from.Spec.Updateable:
		return condition.Stall(condition.ImpossibleEdit,
			"the broker does not let an instance of plan %q change its plan. Nothing was deleted: put spec.plan back, "+
				"or create a second instance of plan %q", rec.Plan.Name, to.Name)
	}
	return nil
}

// Send implements remote.Calls.
func (w *work) Send(ctx context.Context, provider osb.Provider, rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	ref := osb.Ref{InstanceID: call.ID, ServiceID: call.ServiceID, PlanID: call.Plan.ID}
	switch call.Action {
	case record.Create:
		return outcomeOf(provider.Provision(ctx, osb.ProvisionRequest{
			Ref: ref, Parameters: w.toSend.JSON(), Context: w.context().JSON(), MaintenanceVersion: call.Request.Maintenance,
			OrganizationGUID: w.context().ClusterID, SpaceGUID: string(w.namespace.UID), AcceptsIncomplete: true,
		}))
	case record.Update:
		return w.update(ctx, provider, ref, rec, call)
	case record.Delete:
		result, err := provider.Deprovision(ctx, osb.DeleteRequest{Ref: ref, AcceptsIncomplete: true})
		return lifecycle.Outcome{Result: result}, err
	case record.Poll:
		return reconciler.Poll(ctx, provider, ref, call)
	default:
		return w.fetch(ctx, provider, ref, rec)
	}
}

func outcomeOf(result osb.InstanceResult, err error) (lifecycle.Outcome, error) {
	return lifecycle.Outcome{Result: result.Result, Dashboard: result.DashboardURL, Metadata: result.Metadata}, err
}

func (w *work) update(ctx context.Context, provider osb.Provider, ref osb.Ref, rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	updater, ok := provider.(osb.Updater)
	if !ok {
		return lifecycle.Outcome{}, osb.Errorf(osb.Refused, "the provider does not update instances")
	}
	sent := rec.Find(record.Current).Sent
	req := osb.UpdateRequest{
		Ref: ref, Parameters: w.toSend.JSON(), Context: w.context().JSON(), AcceptsIncomplete: true,
		PreviousPlanID: rec.Plan.ID, PreviousMaintenanceVersion: sent.Maintenance,
	}
	if call.SendParameters && len(w.parameters.Values) == 0 && sent.Parameters.Sum != "" {
		// The last parameter was removed. Leaving the field out would mean "no change".
		req.Parameters = json.RawMessage("{}")
	}
	if call.SendMaintenance {
		req.MaintenanceVersion = call.Request.Maintenance
	}
	return outcomeOf(updater.Update(ctx, req))
}

// fetch asks for the instance, and names what differs from what was sent.
func (w *work) fetch(ctx context.Context, provider osb.Provider, ref osb.Ref, rec record.Record) (lifecycle.Outcome, error) {
	fetcher, ok := provider.(osb.InstanceFetcher)
	if !ok {
		return lifecycle.Outcome{}, osb.Errorf(osb.Refused, "the provider does not describe instances")
	}
	found, err := fetcher.FetchInstance(ctx, ref)
	out := lifecycle.Outcome{Dashboard: found.DashboardURL, Metadata: found.Metadata, Maintenance: found.MaintenanceVersion}
	// A broker that changed its ids names a plan that is the same in all but its id.
	if found.PlanID != "" && found.PlanID != ref.PlanID && w.offer.Successor == nil {
		const longestID = 1024
		out.Drift, out.DriftPlan = append(out.Drift, "the plan"), text.Clean(found.PlanID, longestID)
	}
	if rec.Main().Sent.Parameters.Sum == w.Fingerprinter().Of(w.parameters.Values).Sum {
		const most, longest = 8, 128
		differences := w.parameters.Differences(found.Parameters)
		for _, pointer := range differences[:min(len(differences), most)] {
			out.Drift = append(out.Drift, "parameter "+text.Clean(pointer, longest))
		}
	}
	return out, err
}

// Keep implements remote.Calls. The record holds all there is to keep of an instance.
func (*work) Keep(context.Context, record.Record, lifecycle.Call, *lifecycle.Outcome) error {
	return nil
}

// Secrets implements remote.Calls.
func (w *work) Secrets() []string { return w.parameters.Secrets }
