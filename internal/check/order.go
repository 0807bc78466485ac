package check

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/osb"
)

// tenant is the namespace that the broker is told of, and starts the name of each instance.
const tenant = "chandler-check"

var errLeft = errors.New("something could not be deleted")

// order takes one plan through its life.
type order struct {
	*checker
	service      osb.Service
	plan, second osb.Plan
	// cluster and namespace stand for the ids of a platform and its tenant.
	cluster, namespace string
}

func (c *checker) newOrder(offered osb.Catalog) (o *order, err error) {
	o = &order{checker: c, cluster: uuid.NewString(), namespace: uuid.NewString()}
	want := c.Lifecycle
	if o.service, err = pick("--class", want.Class, offered.Services, serviceEntry); err != nil {
		return nil, err
	}
	describe := func(p osb.Plan) entry { return planEntry(o.service, p) }
	if o.plan, err = pick("--plan", want.Plan, o.service.Plans, describe); err != nil {
		return nil, err
	}
	if want.SecondPlan != "" {
		if o.second, err = pick("--second-plan", want.SecondPlan, o.service.Plans, describe); err != nil {
			return nil, err
		}
		if o.second.ID == o.plan.ID {
			return nil, errors.New("--second-plan names the same plan as --plan; choose another")
		}
	}
	if err := fits("--parameters", want.Parameters, o.plan.Schemas.Instance.Create); err != nil || !o.bindable() {
		return o, err
	}
	return o, fits("--bind-parameters", want.BindParameters, o.plan.Schemas.Binding.Create)
}

func fits(flag string, set parameters.Set, schema osb.Schema) error {
	if err := catalog.CheckParameters(string(schema.Parameters), set.JSON(), func(string) bool { return true }); err != nil {
		return fmt.Errorf("the plan's schema is not met: %w; give a file with %s", err, flag)
	}
	return nil
}

func (o *order) bindable() bool { return *cmp.Or(o.plan.Bindable, &o.service.Bindable) }

func (o *order) run(ctx context.Context) error {
	instance := o.newInstance()
	async, err := o.provision(ctx, instance)
	if err != nil {
		return err
	}
	if !o.bindable() {
		o.skip("bindings, since the plan is not bindable")
	} else if err := o.checkBindings(ctx, instance); err != nil {
		return err
	}
	o.checkConflict(ctx, instance)
	if err := o.update(ctx, instance); err != nil {
		return err
	}
	if err := o.checkRemoval(ctx, instance, o.service.InstancesRetrievable); err != nil {
		return err
	}
	return o.checkRefusals(ctx, async)
}

func (o *order) newInstance() *resource {
	res := &resource{Ref: osb.Ref{InstanceID: uuid.NewString(), ServiceID: o.service.ID, PlanID: o.plan.ID}, limit: o.Wait}
	if seconds := o.plan.MaximumPollingDuration; seconds > 0 {
		res.limit = min(o.Wait, time.Duration(seconds)*time.Second)
	}
	return res
}

// context follows the standard's profile for Kubernetes.
func (o *order) context(res *resource) json.RawMessage {
	return fmt.Appendf(nil, `{"platform":"kubernetes","namespace":%q,"clusterid":%q,"instance_name":"%s-%.8s"}`,
		tenant, o.cluster, tenant, res.InstanceID)
}

func maintenanceOf(p osb.Plan) string {
	return cmp.Or(p.MaintenanceInfo, &osb.MaintenanceInfo{}).Version
}

// provisioner returns a function that sends one and the same provision, as edit leaves it.
func (o *order) provisioner(ctx context.Context, res *resource, edit func(*osb.ProvisionRequest)) func(name string) reply {
	req := osb.ProvisionRequest{
		Ref: res.Ref, Parameters: o.Lifecycle.Parameters.JSON(), Context: o.context(res),
		OrganizationGUID: o.cluster, SpaceGUID: o.namespace, MaintenanceVersion: maintenanceOf(o.plan), AcceptsIncomplete: true,
	}
	if edit != nil {
		edit(&req)
	}
	return func(name string) reply {
		return o.put(ctx, name, res, func(ctx context.Context) (osb.Result, error) {
			result, err := o.client.Provision(ctx, req)
			return result.Result, err
		})
	}
}

// create sends a first provision or bind, and sees it through.
func (o *order) create(ctx context.Context, name string, res *resource, send func(string) reply) (reply, error) {
	r := o.patiently(ctx, func() reply { return send(name) })
	// A refusal may well be right: the parameters, or a quota, can be at fault.
	if !r.refused() || r.is(osb.Conflict) {
		o.expect(createStatus, r.err == nil && r.status != http.StatusOK, "%s", r)
	}
	if r.err != nil {
		return r, errors.New(r.String())
	}
	o.checkFields(r)
	return r, o.follow(ctx, res, r, false, send)
}

func (o *order) checkFields(r reply) {
	o.expect(replyFields, true, "")
	for _, warning := range r.Warnings {
		o.expect(replyFields, false, "in the reply to %s, %s", r.call, o.quote(warning))
	}
}

// repeat sends a finished create again, as a platform does that has lost the reply.
func (o *order) repeat(ctx context.Context, res *resource, first reply, send func(string) reply) (reply, error) {
	r := o.patiently(ctx, func() reply { return send("a repeat of " + first.call) })
	// The standard keeps 200 for synchronous work, so a broker may send the platform back to its poll.
	held := r.err == nil && r.status != http.StatusCreated
	o.expect(createRepeat.lesserIf(r.status == http.StatusCreated || r.is(osb.Conflict)), held, "%s", r)
	if r.Outcome == osb.Accepted {
		return r, o.await(ctx, res, r, false)
	}
	return r, nil
}

func (o *order) provision(ctx context.Context, res *resource) (async bool, err error) {
	send := o.provisioner(ctx, res, nil)
	first, err := o.create(ctx, "a provision", res, send)
	if err != nil {
		return false, err
	}
	o.checkPlan(ctx, "a fetch of the new instance", res)
	if async = first.Outcome == osb.Accepted; !async {
		// A broker that never answers 202 need not serve polls at all.
		state, r := o.poll(ctx, "a poll of the new instance", res.Ref, "")
		o.expect(pollIdle, state == osb.StateSucceeded || r.refused(), "%s", r)
	}
	_, err = o.repeat(ctx, res, first, send)
	return async, err
}

// checkPlan fetches an instance, where the broker allows it.
func (o *order) checkPlan(ctx context.Context, name string, res *resource) {
	if !o.service.InstancesRetrievable || !o.speaks("2.14") {
		return
	}
	if r := o.fetch(ctx, name, res.Ref); o.expect(fetchReply, r.err == nil, "%s", r) {
		var planID string
		_ = json.Unmarshal(r.fields["plan_id"], &planID) // The field is optional.
		o.expect(fetchReply, planID == "" || planID == res.PlanID, "%s names the plan %.80q instead of %.80q", name, planID, res.PlanID)
	}
}

func (o *order) checkConflict(ctx context.Context, res *resource) {
	if o.second.ID == "" {
		o.skip("a change of plan and a conflicting provision; add --second-plan PLAN")
		return
	}
	res.otherPlanID = o.second.ID
	r := o.provisioner(ctx, res, func(req *osb.ProvisionRequest) {
		req.PlanID, req.MaintenanceVersion = o.second.ID, maintenanceOf(o.second)
	})("a provision of the same id with another plan")
	if r.status == http.StatusBadRequest && fits("", o.Lifecycle.Parameters, o.second.Schemas.Instance.Create) != nil {
		o.skip("a conflicting provision, since the parameters do not suit the second plan")
		return
	}
	if o.expectStatus(createConflict, r, http.StatusConflict); r.Outcome == osb.Accepted {
		_ = o.await(ctx, res, r, false) // It has made its findings, and the instance may well be usable.
	}
}

// update moves the instance to the second plan, or else asks for the plan that it has.
func (o *order) update(ctx context.Context, res *resource) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	name := "an update that changes nothing"
	req := osb.UpdateRequest{Ref: res.Ref, Context: o.context(res), PreviousPlanID: res.PlanID, AcceptsIncomplete: true}
	if o.second.ID != "" {
		if *cmp.Or(o.plan.PlanUpdateable, &o.service.PlanUpdateable) {
			name, req.PlanID = "a change of plan", o.second.ID
			req.MaintenanceVersion, req.PreviousMaintenanceVersion = maintenanceOf(o.second), maintenanceOf(o.plan)
		} else {
			o.skip("a change of plan, since the catalog does not set plan_updateable")
		}
	}
	send := func(name string) reply {
		return o.call(name, res.Ref, func() (osb.Result, error) {
			result, err := o.client.Update(context.WithoutCancel(ctx), req)
			return result.Result, err
		})
	}
	r := o.patiently(ctx, func() reply { return send(name) })
	declined := r.status == http.StatusUnprocessableEntity || r.status == http.StatusBadRequest
	if o.expect(updateStatus, r.err == nil || declined, "%s", r); declined {
		o.skip("the effect of an update, since %s", r)
	}
	if r.err != nil {
		return nil //nolint:nilerr // A failed update changes nothing, so the check can go on.
	}
	o.checkFields(r)
	if err := o.follow(ctx, res, r, false, send); err != nil {
		return err
	}
	if req.PlanID != res.PlanID {
		res.PlanID, res.otherPlanID = req.PlanID, res.PlanID
	}
	o.checkPlan(ctx, "a fetch after "+name, res)
	return nil
}

// checkRemoval deletes a resource twice.
func (o *order) checkRemoval(ctx context.Context, res *resource, retrievable bool) error {
	if !o.remove(ctx, res, true) {
		return errLeft
	}
	if retrievable && o.speaks("2.14") {
		o.checkMissing(ctx, "a fetch of the deleted "+res.noun(), res.Ref)
	}
	r := o.patiently(ctx, func() reply { return o.sendDelete(ctx, "a second DELETE of the "+res.noun(), res.Ref) })
	if o.expectStatus(deleteRepeat.lesserIf(r.err == nil), r, http.StatusGone); r.Outcome == osb.Accepted {
		_ = o.await(ctx, res, r, true) // It has made its findings, and the first deletion was confirmed.
	}
	return ctx.Err()
}

// checkRefusals sends provisions that should make nothing. They come last and one by one, so that
// there is never more than one instance.
func (o *order) checkRefusals(ctx context.Context, async bool) error {
	try := func(name string, edit func(*osb.ProvisionRequest), judge func(reply)) bool {
		res := o.newInstance()
		r := o.provisioner(ctx, res, func(req *osb.ProvisionRequest) {
			edit(req)
			res.otherPlanID = req.PlanID
		})(name)
		judge(r)
		return o.remove(ctx, res, false)
	}
	clean := try("a provision of an unknown plan", func(req *osb.ProvisionRequest) { req.PlanID = uuid.NewString() }, func(r reply) {
		o.expect(createInvalid, r.refused(), "%s", r)
	})
	if clean && o.plan.MaintenanceInfo != nil && o.speaks("2.15") {
		clean = try("a provision of another maintenance version", func(req *osb.ProvisionRequest) { req.MaintenanceVersion = "0.0.0-" + tenant }, func(r reply) {
			o.expect(maintenanceConflict, r.status == http.StatusUnprocessableEntity && r.code() == osb.CodeMaintenanceInfoConflict, "%s", r)
		})
	}
	if clean && async {
		clean = try("a provision without accepts_incomplete", func(req *osb.ProvisionRequest) { req.AcceptsIncomplete = false }, func(r reply) {
			o.expect(asyncRequired, r.status == http.StatusCreated || r.status == http.StatusUnprocessableEntity && r.code() == osb.CodeAsyncRequired, "%s", r)
		})
	}
	if !clean {
		return errLeft
	}
	return nil
}
