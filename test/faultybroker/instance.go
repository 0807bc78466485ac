package faultybroker

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
)

// Instance is the ledger's entry for a service instance.
type Instance struct {
	ID string
	// Name and Namespace come from the context of the provision request.
	Name, Namespace    string
	ServiceID, PlanID  string
	MaintenanceVersion string
	// Parameters is nil if none were ever sent. An update's keys are merged in.
	Parameters   json.RawMessage
	Context      json.RawMessage
	DashboardURL string
	// Metadata, if set, is sent with the instance.
	Metadata json.RawMessage
	// State and Alive are the broker's to set.
	State State
	Alive bool
}

type instance struct {
	Instance
	resource
	// formerPlans are still accepted in requests, since a platform may have missed a change.
	formerPlans []string
	bindings    []*binding
}

func (in *instance) view() Instance {
	v := in.Instance
	v.State, v.Alive = in.state(), in.alive()
	return v
}

func (in *instance) destroy() {
	in.erase()
	for _, bd := range in.bindings {
		bd.erase()
	}
}

func (in *instance) hasPlan(service, plan string) bool {
	return service == in.ServiceID && (plan == in.PlanID || slices.Contains(in.formerPlans, plan))
}

func (in *instance) wrongPlan() reply {
	return refuse(http.StatusBadRequest, "the instance has service_id %q and plan_id %q", in.ServiceID, in.PlanID)
}

func (in *instance) bindingBusy() bool { return slices.ContainsFunc(in.bindings, (*binding).busy) }

func (in *instance) summary() object {
	body := object{}
	if in.DashboardURL != "" {
		body["dashboard_url"] = in.DashboardURL
	}
	if in.Metadata != nil {
		body["metadata"] = in.Metadata
	}
	return body
}

// SeedInstance adds a ready instance that no call created. Its plan defaults to the small one.
func (b *Broker) SeedInstance(seed Instance) {
	seed.ServiceID, seed.PlanID = cmp.Or(seed.ServiceID, ServiceID), cmp.Or(seed.PlanID, SmallPlanID)
	origin := Request{ServiceID: seed.ServiceID, PlanID: seed.PlanID, Parameters: seed.Parameters}
	origin.MaintenanceInfo.Version = seed.MaintenanceVersion
	b.locked(func() { b.addInstance(&instance{Instance: seed, resource: resource{settled: Ready, origin: origin}}) })
}

// ChangeInstance edits a live instance behind the platform's back, and says whether there is one.
// The edit runs with the broker locked and must not call it.
func (b *Broker) ChangeInstance(id string, edit func(*Instance)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	in := b.liveInstance(id)
	if in != nil {
		in.formerPlans = append(in.formerPlans, in.PlanID)
		edit(&in.Instance)
	}
	return in != nil
}

// RemoveInstance deletes a live instance and its bindings behind the platform's back,
// and says whether there was one.
func (b *Broker) RemoveInstance(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	in := b.liveInstance(id)
	if in != nil {
		in.destroy()
	}
	return in != nil
}

func (b *Broker) addInstance(in *instance) {
	p := place{in.Namespace, in.Name}
	b.instances = append(b.instances, in)
	b.instanceByID[in.ID], b.places[in.ID] = in, p
	b.instanceByPlace[p] = append(b.instanceByPlace[p], in)
}

func (b *Broker) liveInstance(id string) *instance {
	if in := b.instanceByID[id]; in != nil && in.alive() {
		return in
	}
	return nil
}

func noInstance(status int) reply { return refuse(status, "no such instance") }

func notListed(service, plan string) reply {
	return refuse(http.StatusBadRequest, "the catalog has no plan %q of service %q", plan, service)
}

func maintenanceConflict() reply {
	return unprocessable("MaintenanceInfoConflict", "maintenance_info.version is not the one in the catalog")
}

func (b *Broker) provision(r *request) reply {
	q := r.Request
	if in := b.liveInstance(r.InstanceID); in != nil {
		if out, ok := b.repeat(r, &in.resource, in.summary()); ok {
			return out
		}
		return answer(http.StatusOK, in.summary())
	}
	plan := b.catalog.offer(q.ServiceID, q.PlanID)
	if !plan.listed {
		return notListed(q.ServiceID, q.PlanID)
	}
	if v := q.MaintenanceInfo.Version; v != "" && v != plan.maintenance {
		return maintenanceConflict()
	}
	in := &instance{resource: resource{settled: Creating, origin: q}, Instance: Instance{
		ID: r.InstanceID, Name: r.InstanceName, Namespace: r.Namespace,
		ServiceID: q.ServiceID, PlanID: q.PlanID, MaintenanceVersion: plan.maintenance,
		Parameters: q.Parameters, Context: q.Context,
		DashboardURL: "https://dashboard.invalid/" + url.PathEscape(r.InstanceID),
	}}
	created := http.StatusCreated
	if b.has(LooseProvisionReplies) {
		created, in.DashboardURL = http.StatusOK, "no dashboard: 100% command line"
	}
	op, ok := b.start(r, &in.resource, func() { in.settled = Ready })
	if !ok {
		return asyncRequired()
	}
	b.addInstance(in)
	switch {
	case op == nil:
		return answer(created, in.summary())
	case b.has(DashboardOnlyWhenDone):
		return op.accepted(object{})
	}
	return op.accepted(in.summary())
}

func (b *Broker) update(r *request) reply {
	q, in := r.Request, b.liveInstance(r.InstanceID)
	switch {
	case b.has(NoUpdateAndNeverGone):
		return refuse(http.StatusMethodNotAllowed, "method not allowed")
	case in == nil:
		return noInstance(http.StatusBadRequest)
	case q.ServiceID != in.ServiceID:
		return in.wrongPlan()
	case in.state() == Updating && sameRequest(in.last.request, q):
		return in.last.accepted(object{})
	case in.busy() || in.bindingBusy():
		return concurrencyError()
	case in.settled != Ready:
		return refuse(http.StatusUnprocessableEntity, "the instance was never created")
	}
	planID := cmp.Or(q.PlanID, in.PlanID)
	plan, moves := b.catalog.offer(in.ServiceID, planID), planID != in.PlanID
	switch version := q.MaintenanceInfo.Version; {
	case moves && !plan.listed:
		return notListed(in.ServiceID, planID)
	case moves && !b.catalog.offer(in.ServiceID, in.PlanID).updateable:
		b.violate(r, "the instance's plan is not updateable")
		return refuse(http.StatusUnprocessableEntity, "the instance's plan cannot be changed")
	case version != "" && version != plan.maintenance:
		return maintenanceConflict()
	}
	op, ok := b.start(r, &in.resource, func() {
		if moves {
			in.formerPlans, in.PlanID = append(in.formerPlans, in.PlanID), planID
		}
		if moves || q.MaintenanceInfo.Version != "" {
			in.MaintenanceVersion = plan.maintenance
		}
		if q.Parameters != nil {
			merged := fields(in.Parameters)
			maps.Copy(merged, fields(q.Parameters))
			in.Parameters = encode(merged)
		}
		if q.Context != nil {
			in.Context = q.Context
		}
	})
	switch {
	case !ok:
		return asyncRequired()
	case op != nil:
		return op.accepted(object{})
	}
	return answer(http.StatusOK, object{})
}

// deprovision takes live bindings with it, as most real brokers do. The ledger has noted them.
func (b *Broker) deprovision(r *request) reply {
	switch in := b.liveInstance(r.InstanceID); {
	case in == nil:
		return b.gone()
	case !in.hasPlan(r.Query.Get("service_id"), r.Query.Get("plan_id")):
		return in.wrongPlan()
	case in.bindingBusy():
		return concurrencyError()
	default:
		return b.remove(r, &in.resource, in.destroy)
	}
}

func (b *Broker) fetchInstance(r *request) reply {
	in := b.liveInstance(r.InstanceID)
	switch {
	case in == nil || in.settled != Ready:
		return noInstance(http.StatusNotFound)
	case !b.catalog.offer(in.ServiceID, in.PlanID).instancesRetrievable:
		return refuse(http.StatusBadRequest, "instances cannot be fetched")
	case in.state() == Updating:
		return concurrencyError()
	}
	body := in.summary()
	body["service_id"], body["plan_id"] = in.ServiceID, in.PlanID
	if in.Parameters != nil {
		body["parameters"] = in.Parameters
	}
	if in.MaintenanceVersion != "" {
		body["maintenance_info"] = MaintenanceInfo{Version: in.MaintenanceVersion}
	}
	return answer(http.StatusOK, body)
}

func (b *Broker) pollInstance(r *request) reply {
	in := b.instanceByID[r.InstanceID]
	switch idle := in == nil || in.last == nil; {
	case idle && b.has(IdlePollSaysFailed):
		return answer(http.StatusOK, object{"state": failed, "description": "no operation was found"})
	case idle && b.has(IdlePollErrs):
		return refuse(http.StatusInternalServerError, "no operation was found")
	case in == nil:
		return noInstance(http.StatusNotFound)
	}
	if plan := r.Query.Get("plan_id"); in.state() == Updating && plan != "" && !in.hasPlan(in.ServiceID, plan) {
		b.violate(r, "a poll during an update must name the old plan")
	}
	return b.poll(r, &in.resource)
}
