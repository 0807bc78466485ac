package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

func TestPlanChangeIsPolledUnderTheOldPlanAndShownOnlyWhenDone(t *testing.T) {
	r := newRig(t, rigOptions{})
	in := r.ready("orders", `{"parameters":{"size":1}}`)
	op := r.Next(faultybroker.Update).Async(faultybroker.Async{Held: true, Progress: "moving the data"})
	in.edit(`{"plan":"large"}`)
	during := in.shows(v1.ConditionReconciling, condition.Updating, "moving the data")
	r.equal("plan shown during the update", during.Status.Plan.Name, "small")
	r.equal("ready during the update", condition.IsReady(during.Status.CommonStatus), true)
	op.Release()

	r.equal("plan shown afterwards", in.settled().Status.Plan.Name, "large")
	update := in.only(faultybroker.Update).Request
	r.equal("plans sent", []string{update.PreviousValues.PlanID, update.PlanID}, []string{r.smallID, r.largeID})
	r.equal("unchanged parameters sent", string(update.Parameters), "")
	for _, poll := range in.calls(faultybroker.PollInstance) {
		r.equal("plan polled", poll.Query.Get("plan_id"), r.smallID)
	}
	r.e.Remove(in.object)
	r.equal("plan deleted", in.only(faultybroker.Deprovision).Query.Get("plan_id"), r.largeID)
}

func TestImpossibleEditsStallWithNoCallUntilPutBack(t *testing.T) {
	r := newRig(t, rigOptions{service: func(s *faultybroker.Service) { s.Plans[0].PlanUpdateable = new(false) }})
	in := r.ready("orders", `{}`)
	for _, c := range []struct {
		edit   string
		reason condition.Reason
		says   string
	}{
		{`{"plan":"large"}`, condition.ImpossibleEdit, "put spec.plan back"},
		{`{"plan":"larg"}`, condition.PlanNotFound, `did you mean "large"`},
		{`{"plan":"small","class":"queue"}`, condition.ImpossibleEdit, "put spec.class"},
	} {
		in.edit(c.edit)
		r.equal("ready after "+c.edit, condition.IsReady(in.shows(v1.ConditionStalled, c.reason, c.says).Status.CommonStatus), true)
	}
	in.edit(fmt.Sprintf(`{"class":%q}`, r.e.Broker.Service.Name))
	in.settled()
	in.called(0, faultybroker.Update, faultybroker.Deprovision)
}

func TestRemovingTheLastParameterTellsTheBroker(t *testing.T) {
	r := newRig(t, rigOptions{})
	in := r.ready("orders", `{"parameters":{"size":1}}`)
	in.edit(`{"parameters":null}`)
	in.settled()
	r.equal("parameters sent", in.sent(faultybroker.Update), []string{`{}`})
}

func TestFailedUpdateLeavesTheInstanceBindableAndAFixGoesThrough(t *testing.T) {
	t.Parallel()
	for status, reason := range map[int]condition.Reason{400: condition.BrokerRefused, 500: condition.BrokerError} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r := newRig(t, rigOptions{})
			in := r.ready("orders", `{"parameters":{"size":1}}`)
			fault := r.Every(faultybroker.Update).Reply(status, `{"description":"size 99 is too much"}`)
			in.edit(`{"parameters":{"size":99}}`)
			failed := in.shows("", reason, "size 99 is too much")
			ready := meta.FindStatusCondition(failed.Status.Conditions, v1.ConditionReady)
			r.equal("Ready and its generation", fmt.Sprintf("%s %d", ready.Status, ready.ObservedGeneration), "True 1")
			r.bound(in.bind("app"))

			fault.Clear()
			in.edit(`{"parameters":{"size":2}}`)
			in.settled()
			r.equal("parameters at the broker", string(in.held().Parameters), `{"size":2}`)
			in.called(0, faultybroker.Deprovision)
		})
	}
}

func TestEditsDuringAnOperationWaitAndGoAsOneUpdate(t *testing.T) {
	r := newRig(t, rigOptions{})
	op := r.Next(faultybroker.Provision).Async(faultybroker.Async{Held: true})
	in := r.order("orders", `{"parameters":{"size":1}}`)
	in.shows(v1.ConditionReconciling, condition.Provisioning, "deadline")
	for _, edit := range []string{`{"parameters":{"size":2}}`, `{"plan":"large","parameters":{"size":3}}`} {
		in.edit(edit)
		in.shows(v1.ConditionReconciling, condition.Provisioning)
	}
	in.called(0, faultybroker.Update)
	op.Release()
	in.settled()
	r.equal("parameters sent", in.sent(faultybroker.Provision, faultybroker.Update), []string{`{"size":1}`, `{"size":3}`})
	r.equal("plan at the broker", in.held().PlanID, r.largeID)
}

func TestPlanEditDuringAPlanChangeTakesEffectAfterIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit, want string
		updates    int
	}{
		"put back": {`{"plan":"small"}`, "small", 2},
		"left out": {`{"plan":null}`, "large", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rigOptions{})
			in := r.ready("orders", `{}`)
			op := r.Next(faultybroker.Update).Async(faultybroker.Async{Held: true})
			in.edit(`{"plan":"large"}`)
			in.shows(v1.ConditionReconciling, condition.Updating, "deadline")
			in.edit(c.edit)
			in.shows(v1.ConditionReconciling, condition.Updating)
			op.Release()
			r.equal("plan shown", in.settled().Status.Plan.Name, c.want)
			r.equal("plan at the broker", in.held().PlanID, in.object.Status.Plan.ID)
			in.called(c.updates, faultybroker.Update)
		})
	}
}

func TestKubectlWaitOutlastsAnUpdate(t *testing.T) {
	r := newRig(t, rigOptions{})
	in := r.ready("orders", `{}`)
	op := r.Next(faultybroker.Update).Async(faultybroker.Async{Held: true})
	in.edit(`{"plan":"large"}`)
	in.shows(v1.ConditionReconciling, condition.Updating)
	r.e.Kubectl("wait", "serviceinstance/orders", "--for=condition=Ready", "--timeout=3s").Fails("timed out waiting for the condition")
	op.Release()
	r.e.Kubectl("wait", "serviceinstance/orders", "--for=condition=Ready", "--timeout=60s").OK()
	r.e.Get(in.object)
	r.equal("plan shown when kubectl returned", in.object.Status.Plan.Name, "large")
}

func TestListedAnnotationsReachTheBrokerAsContext(t *testing.T) {
	t.Parallel()
	for _, allowed := range []bool{true, false} {
		t.Run(fmt.Sprint("context updates allowed: ", allowed), func(t *testing.T) {
			r := newRig(t, rigOptions{
				spec:    `{"contextAnnotations":["example.com/*","*retry"]}`,
				service: func(s *faultybroker.Service) { s.AllowContextUpdates = allowed },
			})
			in := r.ready("orders", `{}`)
			r.e.Annotate(in.object, "other.example/private", "unlisted")
			r.e.Retry(in.object)
			r.e.Annotate(in.object, "example.com/team", "checkout")
			if allowed {
				r.e.Eventually("the instance's annotation arrives", func() bool { return strings.Contains(string(in.held().Context), "checkout") })
				r.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.e.Namespace}}, `{"metadata":{"annotations":{"example.com/cost":"42"}}}`)
				r.e.Eventually("the namespace's annotation arrives", func() bool {
					return strings.Contains(string(in.held().Context), `"namespace_annotations":{"example.com/cost":"42"}`)
				})
			}
			in.touch()
			in.settled()
			in.called(map[bool]int{true: 2}[allowed], faultybroker.Update)

			in.edit(`{"plan":"large"}`)
			in.settled()
			r.contains("context", string(in.held().Context), `"platform":"kubernetes"`, `"instance_name":"orders"`, `"clusterid":"`,
				`"namespace":"`+r.e.Namespace+`"`, `"instance_annotations":{"example.com/team":"checkout"}`)
		})
	}
}

func TestInstanceOfARemovedPlanStillUpdates(t *testing.T) {
	r := newRig(t, rigOptions{})
	in := r.ready("orders", `{}`)
	r.publish(func(s *faultybroker.Service) { s.Plans = s.Plans[1:] })

	in.edit(`{"parameters":{"size":2}}`)
	in.settled()
	r.equal("parameters at the broker", string(in.held().Parameters), `{"size":2}`)
	in.edit(`{"plan":"large"}`)
	in.settled()
	r.equal("plan at the broker", in.held().PlanID, r.largeID)
	in.edit(`{"plan":"small"}`)
	in.shows(v1.ConditionStalled, condition.PlanNotFound, `"small"`)
	in.called(2, faultybroker.Update)
}

func offeringVersion(version string) func(*faultybroker.Service) {
	return func(s *faultybroker.Service) {
		s.Plans[0].MaintenanceInfo = faultybroker.MaintenanceInfo{Version: version, Description: "restarts into " + version}
		s.Plans[1].MaintenanceInfo = faultybroker.MaintenanceInfo{Version: "7.0.0"}
	}
}

func (in *ordered) maintenanceIs(version, available string) v1.MaintenanceStatus {
	in.e.T.Helper()
	in.e.WaitFor(in.object, fmt.Sprintf("version %q in effect and %q on offer", version, available), func() bool {
		m := in.object.Status.Maintenance
		return m != nil && m.Version == version && m.Available == available
	})
	return *in.object.Status.Maintenance
}

func TestUpgradeIsReportedAndAppliedOnlyOnRequest(t *testing.T) {
	r := newRig(t, rigOptions{service: offeringVersion("1.0.0")})
	in := r.ready("orders", `{}`)
	r.equal("version provisioned", in.only(faultybroker.Provision).Request.MaintenanceInfo.Version, "1.0.0")
	r.publish(offeringVersion("1.1.0"))
	r.equal("description", in.maintenanceIs("1.0.0", "1.1.0").Description, "restarts into 1.1.0")

	for _, edit := range []string{`{"parameters":{"size":2}}`, `{"maintenance":{"version":"1.1.0"}}`} {
		in.edit(edit)
		in.settled()
	}
	in.maintenanceIs("1.1.0", "")
	r.publish(offeringVersion("1.2.0"))
	in.maintenanceIs("1.1.0", "1.2.0")
	in.edit(`{"maintenance":{"version":"9.9.9"}}`)
	in.shows(v1.ConditionStalled, condition.MaintenanceUnavailable, `"1.2.0", not "9.9.9"`)
	in.edit(`{"maintenance":null,"plan":"large"}`)
	in.maintenanceIs("7.0.0", "")

	var sent []string
	for _, update := range in.calls(faultybroker.Update) {
		sent = append(sent, update.Request.PreviousValues.MaintenanceInfo.Version+">"+update.Request.MaintenanceInfo.Version)
	}
	r.equal("versions sent", sent, []string{"1.0.0>", "1.0.0>1.1.0", "1.1.0>7.0.0"})
}

func TestAutomaticPolicyAppliesEachUpgrade(t *testing.T) {
	r := newRig(t, rigOptions{service: offeringVersion("1.0.0")})
	in := r.ready("orders", `{"maintenance":{"policy":"Automatic"}}`)
	for _, version := range []string{"1.1.0", "1.1.0+hotfix"} {
		r.publish(offeringVersion(version))
		in.maintenanceIs(version, "")
		r.equal("version at the broker", in.held().MaintenanceVersion, version)
	}
	in.called(2, faultybroker.Update)
}

func TestMaintenanceConflictRefreshesTheCatalog(t *testing.T) {
	t.Parallel()
	t.Run("provision", func(t *testing.T) {
		r := newRig(t, rigOptions{service: offeringVersion("1.0.0")})
		r.offer(offeringVersion("1.1.0"))
		in := r.ready("orders", `{}`)
		in.maintenanceIs("1.1.0", "")
		r.equal("answers", in.statuses(faultybroker.Provision, faultybroker.Deprovision), []int{422, 201})
	})
	t.Run("update", func(t *testing.T) {
		r := newRig(t, rigOptions{service: offeringVersion("1.0.0")})
		in := r.ready("orders", `{}`)
		r.publish(offeringVersion("1.1.0"))
		in.maintenanceIs("1.0.0", "1.1.0")
		r.offer(offeringVersion("1.2.0"))
		in.edit(`{"maintenance":{"policy":"Automatic"}}`)
		in.maintenanceIs("1.2.0", "")
		r.equal("answers", in.statuses(faultybroker.Update), []int{422, 200})
	})
}

func TestUpdateThatMustNotBeRepeatedWaitsForAPerson(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(faultybroker.Match){
		"in a reply": func(m faultybroker.Match) { m.Reply(500, `{"description":"no disk","update_repeatable":false}`) },
		"in a poll":  func(m faultybroker.Match) { m.Async(faultybroker.Async{Fail: "no disk", UpdateUnrepeatable: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rigOptions{})
			in := r.ready("orders", `{}`)
			fail(r.Next(faultybroker.Update).Times(2))
			in.edit(`{"parameters":{"size":2}}`)
			in.shows(v1.ConditionStalled, condition.UpdateFailed, "no disk", "chandler retry")
			in.touch()
			r.equal("ready", condition.IsReady(in.shows(v1.ConditionStalled, condition.UpdateFailed).Status.CommonStatus), true)
			in.edit(`{"parameters":{"size":3}}`)
			in.shows(v1.ConditionStalled, condition.UpdateFailed)
			r.e.Retry(in.object)
			in.settled()
			r.equal("parameters sent", in.sent(faultybroker.Update), []string{`{"size":2}`, `{"size":3}`, `{"size":3}`})
		})
	}
}

func TestUnusableInstanceIsNotBoundUntilAnUpdateRepairsIt(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(faultybroker.Match){
		"in a reply": func(m faultybroker.Match) { m.Reply(500, `{"description":"half moved","instance_usable":false}`) },
		"in a poll":  func(m faultybroker.Match) { m.Async(faultybroker.Async{Fail: "half moved", InstanceUnusable: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rigOptions{})
			in := r.ready("orders", `{}`)
			fail(r.Next(faultybroker.Update))
			in.edit(`{"plan":"large"}`)
			in.shows(v1.ConditionStalled, condition.UpdateFailed, "half moved")
			in.shows(v1.ConditionReady, condition.InstanceUnusable)
			binding := in.bind("app")
			r.e.WaitReason(binding, condition.WaitingForInstance)
			in.called(0, faultybroker.Bind)

			in.edit(`{"plan":"small"}`)
			in.settled()
			r.bound(binding)
			in.called(2, faultybroker.Update)
			in.called(0, faultybroker.Deprovision)
		})
	}
}
