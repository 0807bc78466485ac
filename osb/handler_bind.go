package osb

import (
	"cmp"
	"slices"
)

func (x *exchange) bind() error {
	body, err := x.readBody()
	if err != nil {
		return err
	}
	// The standard lets a rotation name nothing but its predecessor.
	if body.PredecessorID == "" {
		if err := cmp.Or(require("service_id", body.ServiceID), require("plan_id", body.PlanID)); err != nil {
			return err
		}
	}
	if err := x.refuseUnknownIDs(); err != nil {
		return err
	}
	res, err := x.provider.Bind(x.r.Context(), BindRequest{
		Ref:               x.ref,
		Parameters:        body.Parameters,
		Context:           body.Context,
		AppGUID:           cmp.Or(body.BindResource.AppGUID, body.AppGUID),
		Route:             body.BindResource.Route,
		PredecessorID:     body.PredecessorID,
		AcceptsIncomplete: x.async,
	})
	if err != nil {
		return err
	}
	if res.Outcome == Accepted {
		return x.sendResult(res.Result, resultBody{})
	}
	return x.sendBinding(x.successStatus(res.Outcome), res.RetryAfter, res.Binding)
}

// refuseUnknownIDs refuses a bind whose service and plan are neither in the catalog nor the instance's own.
//
// The catalog alone cannot decide, because an instance keeps its plan after the plan has left the catalog, and must
// stay bindable. So when the provider cannot say which plan the instance has, the bind is left to the provider.
func (x *exchange) refuseUnknownIDs() error {
	fetcher, ok := x.provider.(InstanceFetcher)
	if !ok || x.ref.ServiceID == "" || x.ref.PlanID == "" {
		return nil
	}
	catalog, err := x.provider.Catalog(x.r.Context(), CatalogRequest{})
	if err != nil || len(catalog.Services) == 0 {
		return nil //nolint:nilerr // A catalog that is down, or not loaded yet, must not stop binds.
	}
	offeredBy := servicesOffering(catalog, x.ref.PlanID)
	if slices.Contains(offeredBy, x.ref.ServiceID) {
		return nil
	}
	instance, err := fetcher.FetchInstance(x.r.Context(), Ref{InstanceID: x.ref.InstanceID})
	switch {
	case err != nil, instance.PlanID == "":
		return nil //nolint:nilerr // The provider gives its own answer about an instance that is missing or busy.
	case instance.PlanID != x.ref.PlanID:
		return Errorf(Refused, "the catalog has no plan %.100q of service %.100q, and the instance has the plan %.100q; bind with the instance's service and plan",
			x.ref.PlanID, x.ref.ServiceID, instance.PlanID)
	case len(offeredBy) > 0 && instance.ServiceID != x.ref.ServiceID:
		// A plan that has left the catalog may have taken its service along, so only an offered plan gets here.
		return Errorf(Refused, "the plan %.100q belongs to the service %.100q, not to %.100q; fetch the catalog again, and bind with the instance's service",
			x.ref.PlanID, offeredBy[0], x.ref.ServiceID)
	}
	return nil
}

// servicesOffering returns the ids of the services that list a plan.
func servicesOffering(catalog Catalog, planID string) (ids []string) {
	for _, s := range catalog.Services {
		if slices.ContainsFunc(s.Plans, func(p Plan) bool { return p.ID == planID }) {
			ids = append(ids, s.ID)
		}
	}
	return ids
}
