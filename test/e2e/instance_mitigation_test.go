package e2e

import (
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

func TestFailedCreateIsDeletedAndTriedUnderANewID(t *testing.T) {
	shared := newRig(t, rigOptions{})
	for name, fail := range map[string]func(faultybroker.Match){
		"error":         func(m faultybroker.Match) { m.AfterWork().Reply(500, ``) },
		"malformed":     func(m faultybroker.Match) { m.AfterWork().Reply(201, `created`) },
		"bad-operation": func(m faultybroker.Match) { m.AfterWork().Reply(202, `{"operation":{}}`) },
		"no-content":    func(m faultybroker.Match) { m.AfterWork().Reply(204, ``) },
		"failed-poll":   func(m faultybroker.Match) { m.Async(faultybroker.Async{Fail: "no capacity"}) },
	} {
		shared.run(name, func(r *rig) {
			fail(r.Next(faultybroker.Provision).Named(name))
			r.Next(faultybroker.Deprovision).Named(name).Async(faultybroker.Async{Polls: 1})
			in := r.ready(name, `{}`)
			r.equal("ids alive", in.life(), []bool{false, true})
			r.equal("id deleted", in.only(faultybroker.Deprovision).InstanceID, in.calls(faultybroker.Provision)[0].InstanceID)
			r.equal("the id shown is alive", in.held().Alive, true)
			r.e.WaitEvent(in.object, condition.Mitigating)
		})
	}
}

func TestNewAttemptWaitsForACleanUpThatIsUnderWay(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.Next(faultybroker.Provision).AfterWork().Reply(500, ``)
	r.Next(faultybroker.Deprovision).Async(faultybroker.Async{Polls: 4})
	in := r.ready("orders", `{}`)
	r.equal("answers", in.statuses(faultybroker.Provision, faultybroker.Deprovision, faultybroker.PollInstance), []int{500, 202, 200, 200, 200, 200, 410, 201})
}

func TestOrphanIsStillDeletedAfterTheNewAttemptHasWorked(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.Next(faultybroker.Provision).AfterWork().Reply(500, ``)
	outage := r.Every(faultybroker.Deprovision).Reply(503, ``)
	in := r.ready("orders", `{}`)
	r.equal("ids alive", in.life(), []bool{true, true})
	outage.Clear()
	r.e.WaitFor(in.object, "the warning to end", func() bool { return len(r.LiveInstances()) == 1 && len(in.object.Status.Warnings) == 0 })
	r.equal("ids alive afterwards", in.life(), []bool{false, true})
}

func TestManualMitigationKeepsTheFailedCreateUntilAskedTo(t *testing.T) {
	r := newRig(t, rigOptions{spec: `{"orphanMitigation":"Manual"}`})
	r.Next(faultybroker.Provision).AfterWork().Reply(500, `{"description":"disk fell over"}`)
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionStalled, condition.CreateFailed, "disk fell over", "Manual", "chandler retry")
	in.touch()
	in.shows(v1.ConditionStalled, condition.CreateFailed, in.only(faultybroker.Provision).InstanceID)
	in.called(0, faultybroker.Deprovision)
	r.e.Retry(in.object)
	in.settled()
	r.equal("ids alive", in.life(), []bool{false, true})
}

func TestAttemptsAreCappedAndLeaveNothingBehind(t *testing.T) {
	r := newRig(t, rigOptions{})
	fault := r.Every(faultybroker.Provision).AfterWork().Reply(500, `{"description":"no capacity"}`)
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionStalled, condition.AttemptsExhausted, "no capacity", "chandler retry")
	r.equal("ids alive", in.life(), []bool{false, false, false, false})
	fault.Clear()
	r.e.Retry(in.object)
	in.settled()
	r.equal("ids alive after a retry", in.life(), []bool{false, false, false, false, true})
}

func TestCreateThatArrivesAfterItsMitigationIsDeletedAgain(t *testing.T) {
	r := newRig(t, rigOptions{spec: `{"timeout":"2s"}`})
	late := r.Next(faultybroker.Provision).Late().Hang()
	// The create takes effect just after the delete that was meant for it found nothing.
	r.Next(faultybroker.Deprovision).AfterWork().Hook(func(faultybroker.Call) { late.Release() })
	in := r.ready("orders", `{}`)
	first := in.calls(faultybroker.Provision)[0]
	in.awaitCalls(2, faultybroker.Deprovision)
	in.settled()
	r.equal("answers to the deletes", in.statuses(faultybroker.Deprovision), []int{410, 200})
	r.equal("ids alive", in.life(), []bool{false, true})
	if again := r.CallsFor(first.InstanceID, faultybroker.Deprovision)[1]; again.Time.Sub(first.Time) < 6*time.Second {
		t.Errorf("the delete was repeated %v after the create; want several time-outs", again.Time.Sub(first.Time))
	}
}

func TestDeletedInstanceWaitsOutACreateThatWasNeverAnswered(t *testing.T) {
	r := newRig(t, rigOptions{spec: `{"timeout":"5s","orphanMitigation":"Manual"}`})
	late := r.Next(faultybroker.Provision).Late().Drop()
	r.Next(faultybroker.Deprovision).AfterWork().Hook(func(faultybroker.Call) { late.Release() })
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionStalled, condition.CreateFailed)
	r.e.Remove(in.object)
	r.equal("answers to the deletes", in.statuses(faultybroker.Deprovision), []int{410, 200})
	r.equal("ids alive", in.life(), []bool{false})
}
