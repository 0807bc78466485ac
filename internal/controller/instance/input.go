package instance

import (
	"context"

	"k8s.io/utils/ptr"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// input turns the spec into the engine's input. If the spec cannot be carried out, Input.Blocked says why,
// and the engine only finishes the work that is in progress.
func (w *work) input(ctx context.Context) (in lifecycle.Input, err error) {
	rec, spec := &w.req.Record, w.instance.Spec
	in.Delete = w.req.Deleting()
	var badParameters *condition.Problem
	if w.parameters, badParameters, err = w.req.Parameters(ctx, spec.Parameters, spec.ParametersFrom); err != nil {
		return in, err
	}
	switch {
	case in.Delete || rec.Live():
	case spec.ExternalID == "":
		in.Blocked, err = w.startOrder(ctx)
	case badParameters != nil:
		in.Blocked = badParameters
	default:
		in.Blocked, err = w.adopt(ctx)
	}
	if err != nil {
		return in, err
	}
	if w.refs, err = reconciler.LookUp(ctx, w.cluster, *rec); err != nil {
		return in, err
	}
	in.Capabilities = w.refs.Capabilities(record.Instance)
	if in.Delete || in.Blocked != nil {
		return in, nil //nolint:nilerr // The engine reports it.
	}

	plan, badPlan := w.resolvePlan(ctx)
	if w.parameters, err = w.parameters.WithDefaults(rec.Defaults); err != nil {
		badParameters = condition.Worst(badParameters, invalidParameters(err))
	}
	if in.Blocked = condition.Worst(w.acceptEdit(), badPlan, badParameters); in.Blocked != nil {
		return in, nil //nolint:nilerr // The engine reports it.
	}
	in.Want = &record.Change{Plan: plan, RequestedPlan: spec.Plan, Request: w.wantedRequest()}
	in.Trigger = in.Want.Request.Maintenance + in.Want.Request.Context
	if m := spec.Maintenance; m != nil {
		in.Upgrade = m.Policy == v1.MaintenanceAutomatic || m.Version == in.Want.Request.Maintenance
	}
	return in, nil
}

func (w *work) wantedRequest() record.Request {
	return record.Request{
		Parameters:  w.req.Fingerprinter().Of(w.parameters.Values),
		Context:     record.Digest(string(w.context().JSON())),
		Maintenance: w.refs.MaintenanceOf(w.wantedPlan).Version,
	}
}

// requested returns the class, plan and broker as the spec spells them.
func (w *work) requested() record.Requested {
	spec := w.instance.Spec
	return record.Requested{Class: spec.Class, Plan: spec.Plan, Broker: ptr.Deref(spec.Broker, v1.Reference{})}
}

// startOrder looks up the class and plan of an instance that has nothing at a broker yet, and puts them in the record.
func (w *work) startOrder(ctx context.Context) (*condition.Problem, error) {
	if problem, err := w.checkNoReceipt(ctx); problem != nil || err != nil {
		return problem, err
	}
	spec := w.instance.Spec
	listing, err := w.visibleCatalog(ctx)
	if err != nil {
		return nil, err
	}
	class, err := listing.Class(spec.Class, spec.Broker)
	if err != nil {
		return w.classProblem(ctx, err)
	}
	plan, err := listing.Plan(class, spec.Plan)
	if err != nil {
		return lookupProblem(err), nil
	}
	rec, broker := &w.req.Record, record.Name{Namespace: class.Namespace, Name: class.Spec.Broker}
	if rec.Broker != broker || rec.Service.ID != class.Spec.ID || rec.Plan.ID != plan.Spec.ID {
		rec.Resources = nil
	}
	rec.Broker, rec.Service, rec.Plan = broker, class.Spec.CatalogEntry, plan.Spec.CatalogEntry
	rec.Requested, rec.Defaults, rec.FormerCluster = w.requested(), nil, ""
	if offer, _ := listing.Offer(plan); offer.DefaultParameters != nil && len(offer.DefaultParameters.Raw) <= catalog.MaxDefaults {
		rec.Defaults = offer.DefaultParameters.Raw
	}
	return nil, nil
}

// acceptEdit refuses an impossible edit, and otherwise records how the spec now spells the class and the broker.
func (w *work) acceptEdit() *condition.Problem {
	rec, requested := &w.req.Record, w.requested()
	if class := w.refs.Class; class != nil {
		rec.Service = class.Spec.CatalogEntry
	}
	_, problem := rules.CheckInstanceEdit(w.instance.Spec, *rec, w.refs.Class)
	if problem == nil {
		rec.Requested.Class, rec.Requested.Broker = requested.Class, requested.Broker
	}
	return problem
}
