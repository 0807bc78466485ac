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

// tenant is the namespace that is sent to the broker, and the prefix of each instance's name.
const tenant = "chandler-check"

var errLeftover = errors.New("something could not be deleted")

// lifecycleRun takes one instance from provision to deprovision.
type lifecycleRun struct {
	checker      *checker
	service      osb.Service
	plan, second osb.Plan
	// cluster and namespace are random ids, sent in place of those of a platform and its tenant.
	cluster, namespace string
}

func (c *checker) newLifecycleRun(offered osb.Catalog) (l *lifecycleRun, err error) {
	l = &lifecycleRun{checker: c, cluster: uuid.NewString(), namespace: uuid.NewString()}
	want := c.opts.Lifecycle
	if l.service, err = pick("--class", want.Class, offered.Services, serviceEntry); err != nil {
		return nil, err
	}
	describe := func(p osb.Plan) entry { return planEntry(l.service, p) }
	if l.plan, err = pick("--plan", want.Plan, l.service.Plans, describe); err != nil {
		return nil, err
	}
	if want.SecondPlan != "" {
		if l.second, err = pick("--second-plan", want.SecondPlan, l.service.Plans, describe); err != nil {
			return nil, err
		}
		if l.second.ID == l.plan.ID {
			return nil, errors.New("--second-plan names the same plan as --plan; choose another")
		}
	}
	if err := checkSchemaAllows("--parameters", want.Parameters, l.plan.Schemas.Instance.Create); err != nil || !l.bindable() {
		return l, err
	}
	return l, checkSchemaAllows("--bind-parameters", want.BindParameters, l.plan.Schemas.Binding.Create)
}

func checkSchemaAllows(flag string, set parameters.Set, schema osb.Schema) error {
	if err := catalog.CheckParameters(string(schema.Parameters), set.JSON(), func(string) bool { return true }); err != nil {
		return fmt.Errorf("the plan's schema is not met: %w; give a file with %s", err, flag)
	}
	return nil
}

func (l *lifecycleRun) bindable() bool { return *cmp.Or(l.plan.Bindable, &l.service.Bindable) }

func (l *lifecycleRun) run(ctx context.Context) error {
	instance := l.newInstance()
	async, err := l.provision(ctx, instance)
	if err != nil {
		return err
	}
	if !l.bindable() {
		l.checker.skip("bindings, since the plan is not bindable")
	} else if err := l.checkBindings(ctx, instance); err != nil {
		return err
	}
	l.checkConflict(ctx, instance)
	if err := l.update(ctx, instance); err != nil {
		return err
	}
	if err := l.checkRemoval(ctx, instance, l.service.InstancesRetrievable); err != nil {
		return err
	}
	return l.checkRefusals(ctx, async)
}

func (l *lifecycleRun) newInstance() *resource {
	res := &resource{Ref: osb.Ref{InstanceID: uuid.NewString(), ServiceID: l.service.ID, PlanID: l.plan.ID}, limit: l.checker.opts.Wait}
	if seconds := l.plan.MaximumPollingDuration; seconds > 0 {
		res.limit = min(l.checker.opts.Wait, time.Duration(seconds)*time.Second)
	}
	return res
}

// context follows the standard's profile for Kubernetes.
func (l *lifecycleRun) context(res *resource) json.RawMessage {
	return fmt.Appendf(nil, `{"platform":"kubernetes","namespace":%q,"clusterid":%q,"instance_name":"%s-%.8s"}`,
		tenant, l.cluster, tenant, res.InstanceID)
}

func maintenanceOf(p osb.Plan) string {
	return cmp.Or(p.MaintenanceInfo, &osb.MaintenanceInfo{}).Version
}

// provisionSender returns a function that sends the same provision request on every call. edit, if set, changes it first.
func (l *lifecycleRun) provisionSender(ctx context.Context, res *resource, edit func(*osb.ProvisionRequest)) func(name string) reply {
	req := osb.ProvisionRequest{
		Ref: res.Ref, Parameters: l.checker.opts.Lifecycle.Parameters.JSON(), Context: l.context(res),
		OrganizationGUID: l.cluster, SpaceGUID: l.namespace, MaintenanceVersion: maintenanceOf(l.plan), AcceptsIncomplete: true,
	}
	if edit != nil {
		edit(&req)
	}
	return func(name string) reply {
		return l.checker.put(ctx, name, res, func(ctx context.Context) (osb.Result, error) {
			result, err := l.checker.client.Provision(ctx, req)
			return result.Result, err
		})
	}
}

// create sends the first provision or bind for a resource, and waits until it has finished.
func (l *lifecycleRun) create(ctx context.Context, name string, res *resource, send func(string) reply) (reply, error) {
	r := l.checker.retryWhileBusy(ctx, func() reply { return send(name) })
	// A refusal may be correct, because of the parameters or a quota.
	if !r.refused() || r.is(osb.Conflict) {
		l.checker.expect(createStatus, r.err == nil && r.status != http.StatusOK, "%s", r)
	}
	if r.err != nil {
		return r, errors.New(r.String())
	}
	l.checkFields(r)
	return r, l.checker.follow(ctx, res, r, false, send)
}

func (l *lifecycleRun) checkFields(r reply) {
	l.checker.expect(replyFields, true, "")
	for _, warning := range r.Warnings {
		l.checker.expect(replyFields, false, "in the reply to %s, %s", r.call, l.checker.sanitize(warning))
	}
}

// repeat sends a finished create again, as a platform does after it has lost the reply.
func (l *lifecycleRun) repeat(ctx context.Context, res *resource, first reply, send func(string) reply) (reply, error) {
	r := l.checker.retryWhileBusy(ctx, func() reply { return send("a repeat of " + first.call) })
	// The standard reserves 200 for synchronous work, so a 202 that makes the platform poll again is correct too.
	held := r.err == nil && r.status != http.StatusCreated
	l.checker.expect(createRepeat.asWarningIf(r.status == http.StatusCreated || r.is(osb.Conflict)), held, "%s", r)
	if r.Outcome == osb.Accepted {
		return r, l.checker.await(ctx, res, r, false)
	}
	return r, nil
}

func (l *lifecycleRun) provision(ctx context.Context, res *resource) (async bool, err error) {
	send := l.provisionSender(ctx, res, nil)
	first, err := l.create(ctx, "a provision", res, send)
	if err != nil {
		return false, err
	}
	l.checkPlan(ctx, "a fetch of the new instance", res)
	if async = first.Outcome == osb.Accepted; !async {
		// A broker that never answers 202 need not serve polls at all.
		state, r := l.checker.poll(ctx, "a poll of the new instance", res.Ref, "")
		l.checker.expect(pollIdle, state == osb.StateSucceeded || r.refused(), "%s", r)
	}
	_, err = l.repeat(ctx, res, first, send)
	return async, err
}

// checkPlan fetches an instance, if the broker allows that, and checks which plan it has.
func (l *lifecycleRun) checkPlan(ctx context.Context, name string, res *resource) {
	if !l.service.InstancesRetrievable || !l.checker.supports("2.14") {
		return
	}
	if r := l.checker.fetch(ctx, name, res.Ref); l.checker.expect(fetchReply, r.err == nil, "%s", r) {
		var planID string
		_ = json.Unmarshal(r.fields["plan_id"], &planID) // The field is optional.
		l.checker.expect(fetchReply, planID == "" || planID == res.PlanID, "%s names the plan %.80q instead of %.80q", name, planID, res.PlanID)
	}
}

func (l *lifecycleRun) checkConflict(ctx context.Context, res *resource) {
	if l.second.ID == "" {
		l.checker.skip("a change of plan and a conflicting provision; add --second-plan PLAN")
		return
	}
	res.other = res.Ref
	res.other.PlanID = l.second.ID
	r := l.provisionSender(ctx, res, func(req *osb.ProvisionRequest) {
		req.PlanID, req.MaintenanceVersion = l.second.ID, maintenanceOf(l.second)
	})("a provision of the same id with another plan")
	if r.status == http.StatusBadRequest && checkSchemaAllows("", l.checker.opts.Lifecycle.Parameters, l.second.Schemas.Instance.Create) != nil {
		l.checker.skip("a conflicting provision, since the parameters do not suit the second plan")
		return
	}
	if l.checker.expectStatus(createConflict, r, http.StatusConflict); r.Outcome == osb.Accepted {
		_ = l.checker.await(ctx, res, r, false) // await has reported any failure, and the instance may still be usable.
	}
}

// update moves the instance to the second plan, or else asks for the plan that it has.
func (l *lifecycleRun) update(ctx context.Context, res *resource) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	name := "an update that changes nothing"
	req := osb.UpdateRequest{Ref: res.Ref, Context: l.context(res), PreviousPlanID: res.PlanID, AcceptsIncomplete: true}
	if l.second.ID != "" {
		if *cmp.Or(l.plan.PlanUpdateable, &l.service.PlanUpdateable) {
			name, req.PlanID = "a change of plan", l.second.ID
			req.MaintenanceVersion, req.PreviousMaintenanceVersion = maintenanceOf(l.second), maintenanceOf(l.plan)
		} else {
			l.checker.skip("a change of plan, since the catalog does not set plan_updateable")
		}
	}
	send := func(name string) reply {
		return l.checker.call(name, res.Ref, func() (osb.Result, error) {
			result, err := l.checker.client.Update(context.WithoutCancel(ctx), req)
			return result.Result, err
		})
	}
	r := l.checker.retryWhileBusy(ctx, func() reply { return send(name) })
	declined := r.status == http.StatusUnprocessableEntity || r.status == http.StatusBadRequest
	if l.checker.expect(updateStatus, r.err == nil || declined, "%s", r); declined {
		l.checker.skip("the effect of an update, since %s", r)
	}
	if r.err != nil {
		return nil //nolint:nilerr // A failed update changes nothing, so the check can go on.
	}
	l.checkFields(r)
	if err := l.checker.follow(ctx, res, r, false, send); err != nil {
		return err
	}
	if req.PlanID != res.PlanID {
		res.Ref, res.other = req.Ref, res.Ref
	}
	l.checkPlan(ctx, "a fetch after "+name, res)
	return nil
}

// checkRemoval deletes a resource twice.
func (l *lifecycleRun) checkRemoval(ctx context.Context, res *resource, retrievable bool) error {
	if !l.checker.remove(ctx, res, true) {
		return errLeftover
	}
	if retrievable && l.checker.supports("2.14") {
		l.checker.checkMissing(ctx, "a fetch of the deleted "+res.noun(), res.Ref)
	}
	r := l.checker.retryWhileBusy(ctx, func() reply { return l.checker.sendDelete(ctx, "a second DELETE of the "+res.noun(), res.Ref) })
	if l.checker.expectStatus(deleteRepeat.asWarningIf(r.err == nil), r, http.StatusGone); r.Outcome == osb.Accepted {
		_ = l.checker.await(ctx, res, r, true) // await has reported any failure, and the first deletion was confirmed.
	}
	return ctx.Err()
}

// checkRefusals sends provisions that the broker should refuse. They come last and one by one, so that there is never more
// than one instance.
func (l *lifecycleRun) checkRefusals(ctx context.Context, async bool) error {
	try := func(name string, edit func(*osb.ProvisionRequest), checkReply func(reply)) bool {
		res := l.newInstance()
		r := l.provisionSender(ctx, res, func(req *osb.ProvisionRequest) {
			edit(req)
			res.other = req.Ref
		})(name)
		checkReply(r)
		return l.checker.remove(ctx, res, false)
	}
	clean := try("a provision of an unknown plan", func(req *osb.ProvisionRequest) { req.PlanID = uuid.NewString() }, func(r reply) {
		l.checker.expect(createInvalid, r.refused(), "%s", r)
	})
	if clean && l.plan.MaintenanceInfo != nil && l.checker.supports("2.15") {
		clean = try("a provision of another maintenance version", func(req *osb.ProvisionRequest) { req.MaintenanceVersion = "0.0.0-" + tenant }, func(r reply) {
			l.checker.expect(maintenanceConflict, r.status == http.StatusUnprocessableEntity && r.code() == osb.CodeMaintenanceInfoConflict, "%s", r)
		})
	}
	if clean && async {
		clean = try("a provision without accepts_incomplete", func(req *osb.ProvisionRequest) { req.AcceptsIncomplete = false }, func(r reply) {
			l.checker.expect(asyncRequired, r.status == http.StatusCreated || r.status == http.StatusUnprocessableEntity && r.code() == osb.CodeAsyncRequired, "%s", r)
		})
	}
	if !clean {
		return errLeftover
	}
	return nil
}
