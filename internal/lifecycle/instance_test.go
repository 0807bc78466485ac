package lifecycle_test

import (
	"net/http"
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

func TestAFailedCreateIsTriedUnderThreeNewIDs(t *testing.T) {
	r, ids := newRig(t, record.Instance), map[string]bool{}
	for range 3 {
		r.expect("Create, Delete, waits Provisioning", fails(osb.Failed), done)
		ids[r.calls[0].ID] = true
		r.sleep()
	}
	r.expect("Create, Delete, stalls AttemptsExhausted", fails(osb.Failed), done)
	if ids[r.calls[0].ID] = true; len(ids) != 4 || r.record.Live() {
		t.Errorf("sent %v, and kept %v", ids, r.record.LiveIDs())
	}
	r.retry()
	r.expect("Create, ready", done)
}

func TestManualMitigationWaitsForAPerson(t *testing.T) {
	r := newRig(t, record.Instance)
	r.in.Capabilities.ManualMitigation = true
	r.expect("Create, stalls CreateFailed", fails(osb.Failed))
	r.retry()
	r.expect("Delete, Create, ready", done, done)
}

func TestACreateThatWasNotSeenFromTheStartIsRepeatedAndNeverDeleted(t *testing.T) {
	r := newRig(t, record.Instance)
	r.restart()
	r.expect("Create, waits BrokerError", fails(osb.Failed))
	first := r.calls[0]
	r.in.Want.Plan = large
	r.sleep()
	r.expect("Poll, Create, Poll, then Update", state(osb.StateFailed), existed, state(osb.StateSucceeded))
	if again := r.calls[1]; again.ID != first.ID || again.Plan != first.Plan || again.Request != first.Request {
		t.Errorf("sent %+v, then %+v", first, again)
	}
}

func TestABrokerThatAcceptsWhatItCannotFindEndsInAStall(t *testing.T) {
	r := newRig(t, record.Instance)
	r.in.Capabilities.Fetchable = true
	r.run(fails(osb.Garbled))
	r.sleep()
	r.run(fails(osb.Failed), fails(osb.NotFound))
	for range 4 {
		r.run(existed, fails(osb.Failed), fails(osb.NotFound))
		r.sleep()
	}
	if !r.result.Problem.Stalled {
		t.Errorf("still waiting: %v", r.result.Problem)
	}
}

func TestAHasty200IsNotBelievedBecauseAPollTimedOut(t *testing.T) {
	r := newRig(t, record.Instance)
	r.run(fails(osb.Garbled))
	r.sleep()
	r.expect("Poll, Create, Poll, waits BrokerError", fails(osb.Failed), existed, fails(osb.Unknown))
	r.sleep()
	r.expect("Poll, waits Provisioning", state(osb.StateInProgress))
}

// afterLateCreateWait returns a deleted instance whose unanswered create has had its time to arrive.
func afterLateCreateWait(t *testing.T) *rig {
	r := newRig(t, record.Instance)
	r.run(fails(osb.Unknown))
	r.in.Delete = true
	r.expect("Delete, waits Settling", done)
	if wait := r.sleep(); wait != 4*r.in.Capabilities.Timeout {
		t.Errorf("settled for %v", wait)
	}
	return r
}

func TestADeleteIsRepeatedOnceALateCreateHasHadItsTime(t *testing.T) {
	afterLateCreateWait(t).expect("Delete, gone", fails(osb.Gone))

	r := afterLateCreateWait(t)
	for range 2 {
		r.expect("Delete, waits BrokerError", fails(osb.Failed))
		r.sleep()
	}
	r.expect("Delete, gone", fails(osb.Failed))
	if len(r.record.TakeGivenUp()) != 1 {
		t.Error("the id was forgotten, although a late create may have made it again")
	}
}

func TestAnOutageDoesNotEndTheRepeatOfADelete(t *testing.T) {
	r := afterLateCreateWait(t)
	unavailable := reply(lifecycle.Outcome{Err: &osb.Error{Kind: osb.Failed, Status: http.StatusServiceUnavailable}})
	for _, failure := range []answer{fails(osb.Failed), fails(osb.Unknown), unavailable, fails(osb.Failed), unavailable} {
		if r.run(failure); r.result.Gone {
			t.Fatalf("the deletion ended after %d calls", len(r.calls))
		}
		r.sleep()
	}
	r.expect("Delete, gone", done)
}

func TestALateCreateThatArrivedIsNotForgottenWhenItsDeleteFails(t *testing.T) {
	r := afterLateCreateWait(t)
	r.run(accepted)
	r.sleep()
	r.run(state(osb.StateFailed))
	for !r.result.Gone {
		r.sleep()
		r.run(fails(osb.Failed))
	}
	if len(r.record.TakeGivenUp()) != 1 {
		t.Error("the id was forgotten")
	}
}

func TestADeleteThatCannotCancelWaitsForTheCreate(t *testing.T) {
	r := newRig(t, record.Instance)
	r.run(accepted)
	r.in.Delete = true
	r.expect("Delete, waits Deprovisioning", reply(lifecycle.Outcome{Err: &osb.Error{Kind: osb.Busy, Code: osb.CodeConcurrencyError}}))
	r.sleep()
	r.expect("Poll, Delete, gone", state(osb.StateSucceeded), done)
}

func TestAnUpdateCarriesOnlyWhatWasAskedFor(t *testing.T) {
	r := readyInstance(t)
	sent := func(parameters, maintenance bool) {
		t.Helper()
		r.expect("Update, ready", done)
		if call := r.calls[0]; call.SendParameters != parameters || call.SendMaintenance != maintenance {
			t.Errorf("sent %+v", call)
		}
	}
	r.in.Want.Request.Maintenance, r.in.Want.Request.Context = "2.0.0", "new"
	r.expect("ready")
	r.in.Capabilities.ContextUpdates = true
	sent(false, false)
	r.in.Want.Request.Parameters = size(2)
	sent(true, false)
	r.in.Upgrade = true
	sent(false, true)
	r.in.Upgrade, r.in.Want.Plan = false, large
	sent(false, true)
}

func TestAnUnrepeatableUpdateIsSentAgainOnlyOnRequest(t *testing.T) {
	unrepeatable := reply(lifecycle.Outcome{Err: &osb.Error{Kind: osb.Failed, Damage: osb.Damage{UpdateUnrepeatable: true}}})
	r := readyInstance(t)
	r.in.Want.Plan = large
	r.expect("Update, stalls UpdateFailed", unrepeatable)
	r.now, r.in.Trigger = noon.AddDate(1, 0, 0), "2"
	r.expect("stalls UpdateFailed")
	r.retry()
	r.expect("Update, stalls UpdateFailed", unrepeatable)
	r.in.Want.Request.Parameters = size(2)
	r.expect("Update, ready", done)
}

func TestAMissingInstanceIsReportedAndNeverMadeAgain(t *testing.T) {
	r := readyInstance(t)
	r.in.Capabilities.Fetchable, r.in.Capabilities.DriftInterval = true, time.Hour
	r.run()
	for _, want := range []string{"ready", "ready", "stalls InstanceMissing", "stalls InstanceMissing"} {
		r.sleep()
		r.expect("Fetch, "+want, fails(osb.NotFound))
	}
	r.sleep()
	r.expect("Fetch, ready", done)
}

func TestNewCatalogIDsAreUsedOnlyOnceTheOldAreRefused(t *testing.T) {
	r := readyInstance(t)
	next := lifecycle.Republished{Service: v1.CatalogEntry{ID: "s9", Name: "db"}, Plan: v1.CatalogEntry{ID: "p9", Name: "small"}}
	r.in.Delete, r.in.Capabilities.Republished = true, &next
	r.run(fails(osb.Refused))
	old := r.calls[0]
	r.expect("Delete, gone", done)
	if again := r.calls[0]; old.Plan != small || again.ID != old.ID || again.ServiceID != "s9" || again.Plan != next.Plan {
		t.Errorf("sent %+v, then %+v", old, again)
	}
}

func TestABrokerThatStaysBusyIsPolledAndItsAnswerIsNotBelieved(t *testing.T) {
	busy := reply(lifecycle.Outcome{Err: &osb.Error{Kind: osb.Busy, Code: osb.CodeConcurrencyError}})
	r := readyInstance(t)
	r.in.Want = &record.Change{Plan: large, Request: r.in.Want.Request}
	r.expect("Update, waits BrokerBusy", busy)
	r.sleep()
	r.expect("Update, Poll, waits BrokerBusy", busy, state(osb.StateSucceeded))
	if r.record.Plan != small {
		t.Fatalf("a poll with no operation moved the record to %v", r.record.Plan)
	}
	r.sleep()
	r.expect("Update, ready", done)
}

func TestASpecThatFollowsAPlanChangedOutsideSendsNothing(t *testing.T) {
	r := readyInstance(t)
	r.in.Capabilities.Fetchable, r.in.Capabilities.DriftInterval = true, time.Hour
	r.expect("ready")
	r.sleep()
	r.expect("Fetch, ready", reply(lifecycle.Outcome{Drift: []string{"the plan"}, DriftPlan: large.ID}))
	r.in.Want = &record.Change{Plan: large, Request: r.in.Want.Request}
	r.expect("ready")
	if current := r.record.Find(record.Current); r.record.Plan != large || current.Drift != nil {
		t.Errorf("the record has plan %v and drift %v", r.record.Plan, current.Drift)
	}
}

func TestANewContextIsSentAfterAnotherFailed(t *testing.T) {
	r := readyInstance(t)
	r.in.Capabilities.ContextUpdates = true
	r.in.Want.Request.Context = "first"
	r.expect("Update, waits Updating", accepted)
	r.sleep()
	r.expect("Poll, stalls UpdateFailed", state(osb.StateFailed))
	r.in.Want.Request.Context = "second"
	r.expect("Update, ready", done)
}
