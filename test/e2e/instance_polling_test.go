package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestEachOperationShowsItsProgressAndBecomesEvents(t *testing.T) {
	r := newRig(t, rigOptions{})
	var in *ordered
	for _, step := range []struct {
		call        faultybroker.Kind
		start       func()
		kind        string
		doing, done condition.Reason
	}{
		{faultybroker.Provision, func() { in = r.order("orders", `{}`) }, "Create", condition.Provisioning, condition.Provisioned},
		{faultybroker.Update, func() { in.edit(`{"plan":"large"}`) }, "Update", condition.Updating, condition.Updated},
		{faultybroker.Deprovision, func() { r.e.Delete(in.object) }, "Delete", condition.Deprovisioning, condition.Deprovisioned},
	} {
		progress := "step 2 of 5 of the " + step.kind
		op := r.Next(step.call).Async(faultybroker.Async{Held: true, Progress: progress})
		step.start()
		shown := in.shows(v1.ConditionReconciling, step.doing, progress).Status.Operation
		r.equal("operation", []string{string(shown.Type), shown.Description}, []string{step.kind, progress})
		r.equal("time allowed", shown.Deadline.Sub(shown.StartedAt.Time), 7*24*time.Hour)
		r.e.WaitEvent(in.object, step.doing)
		op.Release()
		r.e.WaitEvent(in.object, step.done)
	}
	r.e.WaitGone(in.object)
}

func TestDashboardAndMetadataOutlastRepliesThatLackThem(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.Next(faultybroker.FetchInstance).Reply(200, `{}`)
	r.Next(faultybroker.Provision).AfterWork().Reply(202,
		`{"dashboard_url":"https://db.invalid/1","metadata":{"labels":{"tier":"gold","zone":"a"},"attributes":{"engine":"17"}}}`)
	in := r.ready("orders", `{}`)
	in.edit(`{"plan":"large"}`)
	status := in.settled().Status
	r.equal("dashboard", status.DashboardURL, "https://db.invalid/1")
	r.equal("metadata", status.Metadata,
		&v1.InstanceMetadata{Labels: map[string]string{"tier": "gold", "zone": "a"}, Attributes: map[string]string{"engine": "17"}})

	r.Next(faultybroker.Update).AfterWork().Reply(200, `{"dashboard_url":"https://db.invalid/2","metadata":{"labels":{"tier":"tin"}}}`)
	in.edit(`{"plan":"small"}`)
	status = in.settled().Status
	r.equal("new dashboard", status.DashboardURL, "https://db.invalid/2")
	r.equal("new labels", status.Metadata.Labels, map[string]string{"tier": "tin"})
}

func TestPollsEchoTheOperationAndObeyRetryAfter(t *testing.T) {
	r := newRig(t, rigOptions{})
	const awkward = `a b+c&d=%20/é"`
	token := awkward + strings.Repeat("x", 10_000-len([]rune(awkward)))
	r.Next(faultybroker.Provision).Async(faultybroker.Async{Polls: 2, Operation: token, RetryAfter: "2"})
	in := r.order("orders", `{}`)
	in.awaitCalls(1, faultybroker.PollInstance)
	in.touch()
	in.settled()
	in.called(3, faultybroker.PollInstance)
	in.spacedBy(2*time.Second, faultybroker.PollInstance)
	for _, poll := range in.calls(faultybroker.PollInstance) {
		r.equal("operation", poll.Query.Get("operation"), token)
	}
}

func TestPollingGoesOnThroughErrors(t *testing.T) {
	r := newFastRig(t, rigOptions{})
	for _, status := range []int{400, 404, 410, 500} {
		r.Next(faultybroker.PollInstance).Reply(status, `{}`)
	}
	r.Next(faultybroker.PollInstance).Reply(200, `{"state":"nearly"}`)
	r.Next(faultybroker.Provision).Async(faultybroker.Async{})
	in := r.ready("orders", `{}`)
	r.equal("answers", in.statuses(faultybroker.Provision, faultybroker.PollInstance), []int{202, 400, 404, 410, 500, 200, 200})
}

func TestDeletionIsSentAgainWhenItsPollFailsOrFindsNothing(t *testing.T) {
	shared := newRig(t, rigOptions{})
	shared.run("failed", func(r *rig) {
		in := r.ready("failed", `{}`)
		r.Next(faultybroker.Deprovision).Named(in.object.Name).Async(faultybroker.Async{Fail: "volume is busy"})
		r.e.Remove(in.object)
		r.equal("answers", in.statuses(faultybroker.Deprovision), []int{202, 200})
	})
	shared.run("not found", func(r *rig) {
		in := r.ready("not-found", `{}`)
		r.Next(faultybroker.Deprovision).Named(in.object.Name).Async(faultybroker.Async{})
		r.Every(faultybroker.PollInstance).Named(in.object.Name).AfterWork().Reply(404, `{}`)
		r.e.Remove(in.object)
		r.equal("answers", in.statuses(faultybroker.Deprovision), []int{202, 410})
	})
}

func TestOperationThatNeverEndsShowsItsDeadlineAndThenTimesOut(t *testing.T) {
	shared := newRig(t, rigOptions{service: func(s *faultybroker.Service) { s.Plans[0].MaximumPollingDuration = 4 }})
	forever := faultybroker.Async{Held: true, Cancellable: true, RetryAfter: "3600"}
	shared.run("a create is deleted, once", func(r *rig) {
		r.Every(faultybroker.Provision).Named("slow").Async(forever)
		in := r.order("slow", `{}`)
		op := in.shows(v1.ConditionReconciling, condition.Provisioning, "deadline").Status.Operation
		r.equal("time allowed", op.Deadline.Sub(op.StartedAt.Time), 4*time.Second)
		in.shows(v1.ConditionStalled, condition.AttemptsExhausted, "timed out at "+condition.Time(op.Deadline.Time))
		r.e.WaitEvent(in.object, condition.OperationTimedOut)
		r.equal("ids alive", in.life(), []bool{false})
	})
	shared.run("a create that cannot be polled is kept", func(r *rig) {
		op := r.Next(faultybroker.Provision).Named("silent").Async(forever)
		outage := r.Every(faultybroker.PollInstance).Named("silent").Reply(503, ``)
		in := r.order("silent", `{}`)
		in.shows(v1.ConditionStalled, condition.OperationTimedOut, "is kept", "chandler retry")
		op.Release()
		outage.Clear()
		r.e.Retry(in.object)
		in.settled()
		r.equal("ids alive", in.life(), []bool{true})
	})
	shared.run("an update stalls", func(r *rig) {
		in := r.ready("updated", `{}`)
		r.Next(faultybroker.Update).Named(in.object.Name).Async(forever)
		in.edit(`{"parameters":{"size":2}}`)
		stalled := in.shows(v1.ConditionStalled, condition.UpdateFailed, "timed out")
		r.equal("ready", condition.IsReady(stalled.Status.CommonStatus), true)
		in.called(1, faultybroker.Update, faultybroker.Deprovision)
	})
}

func TestInstanceAndItsBindingsChangeOneAtATime(t *testing.T) {
	r := newRig(t, rigOptions{})
	in := r.ready("orders", `{}`)
	bind := r.Next(faultybroker.Bind).Async(faultybroker.Async{Held: true})
	update := r.Next(faultybroker.Update).Async(faultybroker.Async{Held: true})
	first := in.bind("first")
	r.e.WaitReason(first, condition.Binding)
	in.edit(`{"plan":"large"}`)
	in.shows(v1.ConditionReconciling, condition.Queued, "behind binding", "first")
	bind.Release()
	in.shows(v1.ConditionReconciling, condition.Updating)
	second := in.bind("second")
	r.e.WaitReason(second, condition.Queued)
	update.Release()
	r.bound(second)
	r.equal("answers", in.statuses(faultybroker.Bind, faultybroker.Update), []int{202, 202, 201})
	r.equal("plan of the second bind", in.calls(faultybroker.Bind)[1].Request.PlanID, r.largeID)
}

func TestBrokerIsSentNoMoreRequestsAtOnceThanItTakes(t *testing.T) {
	r := newRig(t, rigOptions{spec: `{"maxConcurrentRequests":2}`})
	hang := r.Every(faultybroker.Provision).Hang()
	var all []*ordered
	for i := range 6 {
		in := r.order(fmt.Sprint("orders-", i), `{}`)
		if all = append(all, in); i < 2 {
			r.e.Eventually("the call is open", func() bool { return hang.Hits() == i+1 })
		}
	}
	all[0].shows(v1.ConditionReconciling, condition.Provisioning)
	for _, in := range all[2:] {
		in.shows(v1.ConditionReconciling, condition.Queued, "one of the 2 requests")
	}
	hang.Release()
	for _, in := range all {
		in.settled()
	}
	r.equal("most requests at once", r.MaxInFlight(), 2)
}

func TestSuspendedBrokerIsNotCalledAndWorkResumesAfterwards(t *testing.T) {
	r := newRig(t, rigOptions{})
	edited, deleted := r.ready("edited", `{}`), r.ready("deleted", `{}`)
	r.configure(`{"suspend":true}`)
	before := r.Count()
	edited.edit(`{"plan":"large"}`)
	deleted.e.Delete(deleted.object)
	added := r.order("added", `{}`)
	for _, in := range []*ordered{edited, deleted, added} {
		in.shows(v1.ConditionReconciling, condition.Suspended, "spec.suspend")
	}
	r.equal("ready while suspended", condition.IsReady(edited.object.Status.CommonStatus), true)
	r.equal("calls while suspended", r.Count()-before, 0)
	r.configure(`{"suspend":false}`)
	r.equal("plan", edited.settled().Status.Plan.Name, "large")
	added.settled()
	deleted.e.WaitGone(deleted.object)
}

func TestOutsideChangeIsReportedAndLeftAloneUntilAskedTo(t *testing.T) {
	r := newRig(t, rigOptions{spec: `{"driftInterval":"1s"}`})
	in := r.ready("orders", `{"parameters":{"size":1,"withheld":true}}`)
	agrees := func() bool { return harness.Condition(in.object, v1.ConditionDrifted).Type == "" }
	change := func(plan, parameters string) {
		r.ChangeInstance(in.held().ID, func(i *faultybroker.Instance) { i.PlanID, i.Parameters = plan, json.RawMessage(parameters) })
	}
	change(r.largeID, `{"size":5,"added":1}`)
	drifted := in.shows(v1.ConditionDrifted, condition.ChangedOutside, "for the plan, parameter /size.")
	r.equal("ready", condition.IsReady(drifted.Status.CommonStatus), true)
	r.e.WaitEvent(in.object, condition.ChangedOutside)
	change(r.smallID, `{"size":1.0,"added":1}`)
	r.e.WaitFor(in.object, "the drift to clear", agrees)
	in.called(0, faultybroker.Update)

	change(r.largeID, `{"size":6}`)
	in.shows(v1.ConditionDrifted, condition.ChangedOutside)
	r.e.Retry(in.object)
	r.e.WaitFor(in.object, "the drift to clear", agrees)
	r.equal("at the broker", []string{in.held().PlanID, string(in.held().Parameters)}, []string{r.smallID, `{"size":1,"withheld":true}`})
}

func TestMissingInstanceIsReportedAndNeverRecreated(t *testing.T) {
	r := newRig(t, rigOptions{spec: `{"driftInterval":"1s"}`})
	in := r.ready("orders", `{}`)
	lost := in.held()
	r.RemoveInstance(lost.ID)
	in.shows(v1.ConditionStalled, condition.InstanceMissing, lost.ID)
	in.edit(`{"parameters":{"size":2}}`)
	r.equal("ready", condition.IsReady(in.shows(v1.ConditionStalled, condition.InstanceMissing).Status.CommonStatus), false)
	in.called(0, faultybroker.Update, faultybroker.Deprovision)

	r.SeedInstance(lost)
	in.settled()
	in.called(1, faultybroker.Provision)
	r.equal("parameters at the broker", string(in.held().Parameters), `{"size":2}`)
}

func TestInstancesAreFetchedOnlyWhereAllowedAndAskedFor(t *testing.T) {
	r := newRig(t, rigOptions{spec: `{"driftInterval":"0s"}`})
	off := r.ready("off", `{}`)
	closed := r.another(rigOptions{spec: `{"driftInterval":"1s"}`, service: func(s *faultybroker.Service) { s.InstancesRetrievable = false }}).ready("closed", `{}`)
	clock := r.another(rigOptions{spec: `{"driftInterval":"1s"}`}).ready("clock", `{}`)
	clock.awaitCalls(3, faultybroker.FetchInstance)
	off.called(0, faultybroker.FetchInstance)
	closed.called(0, faultybroker.FetchInstance)
	r.configure(`{"driftInterval":"1s"}`)
	off.awaitCalls(1, faultybroker.FetchInstance)
}
