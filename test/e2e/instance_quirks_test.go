package e2e

import (
	"fmt"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// finishLife binds, changes plan, unbinds and deletes, and checks that nothing is left.
func (in *ordered) finishLife() {
	in.e.T.Helper()
	binding := in.bind("app")
	in.bound(binding)
	in.edit(`{"plan":"large"}`)
	in.equal("plan shown", in.settled().Status.Plan.Name, "large")
	in.bound(binding)
	in.e.Remove(binding)
	in.e.Remove(in.object)
	in.equal("instances ever made", in.life(), []bool{false})
}

func TestWholeLifeWithAQuirkyBroker(t *testing.T) {
	t.Parallel()
	for name, quirk := range map[string]faultybroker.Quirk{
		"old dialect":                  faultybroker.OldDialect,
		"refuses empty values":         faultybroker.RefusesEmptyValues | faultybroker.LooseProvisionReplies,
		"empty credentials in the 202": faultybroker.AcceptedBindHasEmptyCredentials,
		"credentials only on a repeat": faultybroker.CredentialsOnlyOnRepeat,
		"idle polls say failed":        faultybroker.IdlePollSaysFailed,
	} {
		for _, async := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, async %v", name, async), func(t *testing.T) {
				r := newRig(t, rigOptions{quirks: quirk})
				if async {
					r.Every().Async(faultybroker.Async{})
				}
				in := r.ready("orders", `{}`)
				if status := in.object.Status; quirk&faultybroker.LooseProvisionReplies != 0 {
					r.equal("dashboard", status.DashboardURL, "")
					r.contains("warnings", fmt.Sprint(status.Warnings), "dashboard_url")
				}
				in.finishLife()
				r.equal("bindings ever made", len(r.Bindings()), 1)
			})
		}
	}
}

func TestCreateInDoubtIsConfirmedWhateverARepeatOrAnIdlePollDraws(t *testing.T) {
	t.Parallel()
	for name, quirk := range map[string]faultybroker.Quirk{
		"409 and failed": faultybroker.RepeatConflicts | faultybroker.IdlePollSaysFailed,
		"500 and 500":    faultybroker.RepeatFails | faultybroker.IdlePollErrs,
	} {
		t.Run(name, func(t *testing.T) {
			r := newFastRig(t, rigOptions{quirks: quirk})
			r.Next(faultybroker.Provision).AfterWork().Reply(200, `garbled`)
			r.Next(faultybroker.FetchInstance).Reply(500, ``)
			in := r.ready("orders", `{}`)
			in.called(2, faultybroker.Provision)
			in.finishLife()
		})
	}
}

func TestRepeatThatClaimsToBeDoneIsNotBelievedWhileWorkGoesOn(t *testing.T) {
	r := newRig(t, rigOptions{quirks: faultybroker.RepeatClaimsDone})
	op := r.Next(faultybroker.Provision).Async(faultybroker.Async{Held: true, Progress: "still at it"})
	r.Next(faultybroker.Provision).AfterWork().Reply(200, `garbled`)
	r.Next(faultybroker.PollInstance).Reply(500, ``)
	in := r.order("orders", `{}`)
	r.equal("ready", condition.IsReady(in.shows(v1.ConditionReconciling, condition.Provisioning, "still at it").Status.CommonStatus), false)
	r.equal("answers", in.statuses(faultybroker.Provision), []int{200, 200})
	op.Release()
	in.settled()
	in.finishLife()
}

func TestLostBindReplyYieldsAWorkingPasswordWhateverARepeatDraws(t *testing.T) {
	t.Parallel()
	for name, quirk := range map[string]faultybroker.Quirk{"dead password": faultybroker.RepeatBindGivesDeadPassword, "409": faultybroker.RepeatConflicts} {
		for retrievable, made := range map[bool]int{true: 1, false: 2} {
			t.Run(fmt.Sprintf("%s, retrievable %v", name, retrievable), func(t *testing.T) {
				r := newRig(t, rigOptions{
					quirks: quirk, spec: `{"timeout":"2s"}`,
					service: func(s *faultybroker.Service) { s.BindingsRetrievable = retrievable },
				})
				r.Next(faultybroker.Bind).AfterWork().Drop()
				r.ready("orders", `{}`).finishLife()
				r.equal("bindings ever made", len(r.Bindings()), made)
			})
		}
	}
}

func TestWholeLifeWithABrokerThatCannotUpdateAndNeverSaysGone(t *testing.T) {
	r := newRig(t, rigOptions{quirks: faultybroker.NoUpdateAndNeverGone, spec: `{"timeout":"2s"}`})
	r.Next(faultybroker.Provision).AfterWork().Drop()
	in := r.ready("orders", `{}`)
	// The checks on the first id end first, since an edit starts their count afresh.
	in.awaitCalls(4, faultybroker.Deprovision)
	in.settled()
	in.edit(`{"plan":"large"}`)
	in.shows(v1.ConditionStalled, condition.BrokerRefused, "405")
	binding := in.bind("app")
	r.equal("port", r.bound(binding)["port"], "5432")
	in.edit(`{"plan":"small"}`)
	in.settled()
	r.Every().Async(faultybroker.Async{})
	r.e.Remove(binding)
	in.e.Remove(in.object)
	r.equal("answers to the deletes", in.statuses(faultybroker.Deprovision), []int{200, 500, 500, 500, 202})
}

func TestEveryCallFollowsABrokerThatChangesItsIDsOnRestart(t *testing.T) {
	t.Parallel()
	// Each case is the first to meet the new ids, with nobody refreshing the catalog for it.
	for name, first := range map[string]func(*rig, *ordered){
		"provision": func(r *rig, _ *ordered) { r.e.Remove(r.ready("second", `{}`).object) },
		"bind":      func(r *rig, in *ordered) { b := in.bind("second"); r.bound(b); r.e.Remove(b) },
		"update":    func(_ *rig, in *ordered) { in.edit(`{"parameters":{"size":2}}`); in.settled() },
		"new plan": func(r *rig, in *ordered) {
			in.edit(`{"plan":"large"}`)
			r.equal("plan shown", in.settled().Status.Plan.ID, in.held().PlanID)
			r.contains("plan at the broker", in.held().PlanID, r.largeID)
		},
		"delete": func(*rig, *ordered) {},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rigOptions{quirks: faultybroker.NewIDsOnRestart})
			in := r.ready("orders", `{}`)
			binding := in.bind("app")
			r.bound(binding)
			r.Down()
			r.e.Must(r.Up())
			first(r, in)
			r.e.Remove(binding)
			in.e.Remove(in.object)
			r.e.WaitEvent(in.object, condition.Relinked)
			r.equal("instances ever made", in.life(), []bool{false})
		})
	}
}
