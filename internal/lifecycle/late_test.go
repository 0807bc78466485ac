package lifecycle_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

func TestTheSpecIsSentAgainOnceAnUnansweredUpdateCanNoLongerUndoIt(t *testing.T) {
	r := readyInstance(t)
	r.in.Want.Plan = large
	r.expect("Update, waits BrokerError", fails(osb.Unknown))
	r.in.Want.Plan, r.in.Trigger = small, "2"
	r.expect("Update, waits Settling", done)
	if got := r.record.Main().OtherPlan; got != large {
		t.Errorf("the other plan is %v, want the one that may yet arrive", got)
	}
	r.restart()
	if wait := r.sleep(); wait != 4*time.Minute {
		t.Errorf("it waited %s, want four time-outs", wait)
	}
	r.expect("Update, ready", done)
	if call, main := r.calls[0], r.record.Main(); !call.SendParameters || call.Plan != small || main.OtherPlan.ID != "" {
		t.Errorf("sent %+v, and the record keeps %+v", call, main)
	}
}

func TestTheVersionIsSentAgainIfThePollOfItsUpgradeCouldBeAboutALateUpdate(t *testing.T) {
	for offered, wantSent := range map[string]bool{"2.0.0": true, "3.0.0": false} {
		r := readyInstance(t)
		r.in.Want.Request.Parameters = size(2)
		r.run(fails(osb.Unknown))
		r.in.Want.Request.Maintenance, r.in.Upgrade, r.in.Trigger = "2.0.0", true, "2"
		r.run(accepted)
		r.sleep()
		r.expect("Poll, waits Settling", state(osb.StateSucceeded))
		r.in.Want.Request.Maintenance, r.in.Upgrade = offered, false
		r.sleep()
		r.expect("Update, ready", done)
		if call := r.calls[0]; call.SendMaintenance != wantSent || call.Request.Maintenance != "2.0.0" {
			t.Errorf("with %s on offer, sent %+v", offered, call)
		}
	}
}

func TestALateCopyOfTheSameUpdateNeedsNoRepeat(t *testing.T) {
	r := readyInstance(t)
	r.in.Want.Plan = large
	r.run(fails(osb.Unknown))
	r.sleep()
	r.expect("Update, ready", done)
	r.sleep()
	r.expect("ready")
}

func TestADeleteIsRepeatedIfItsPollCouldBeAboutALateUpdate(t *testing.T) {
	r := readyInstance(t)
	r.in.Want.Plan = large
	r.run(fails(osb.Unknown))
	r.in.Delete, r.in.Trigger = true, "2"
	r.run(accepted)
	r.sleep()
	r.expect("Poll, waits Settling", state(osb.StateSucceeded))
	r.sleep()
	r.expect("Delete, gone", fails(osb.Gone))
}

func TestOnlyTheBrokersOwnRefusalsEndTheDeleteOfAFailedID(t *testing.T) {
	for name, c := range map[string]struct {
		err     osb.Error
		givenUp bool
		inUse   bool
	}{
		"500":              {err: osb.Error{Kind: osb.Failed, Status: http.StatusInternalServerError}, givenUp: true},
		"404":              {err: osb.Error{Kind: osb.NotFound, Status: http.StatusNotFound}, givenUp: true},
		"503":              {err: osb.Error{Kind: osb.Failed, Status: http.StatusServiceUnavailable}},
		"a proxy's page":   {err: osb.Error{Kind: osb.Refused, Status: http.StatusGone}},
		"a time-out":       {err: osb.Error{Kind: osb.Unknown}},
		"a wrong login":    {err: osb.Error{Kind: osb.Unauthorized}},
		"a service in use": {err: osb.Error{Kind: osb.Failed}, inUse: true},
	} {
		r := newRig(t, record.Instance)
		if r.in.Capabilities.ManualMitigation = true; c.inUse {
			r.run(done)
		} else {
			r.expect("Create, stalls CreateFailed", fails(osb.Failed))
		}
		r.in.Delete = true
		for range 10 {
			if r.run(reply(lifecycle.Outcome{Err: &c.err})); !r.result.Gone {
				r.sleep()
			}
		}
		if left := r.record.TakeGivenUp(); r.result.Gone != c.givenUp || (len(left) == 1) != c.givenUp {
			t.Errorf("%s: gone is %v, and %d ids are given up", name, r.result.Gone, len(left))
		}
	}
}
