package lifecycle_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

var serverDown = reply(lifecycle.Outcome{Err: &osb.Error{Kind: osb.Failed, Status: http.StatusServiceUnavailable, Description: "the server is down"}})

func TestAnOrderOutlastsAnOutageUnderOneID(t *testing.T) {
	for _, manual := range []bool{false, true} {
		r := newRig(t, record.Instance)
		r.in.Capabilities.ManualMitigation = manual
		for range 20 {
			r.expect("Create, waits BrokerUnavailable", serverDown)
			r.says("the broker is unavailable: HTTP 503: the server is down; will retry")
			if shown := fmt.Sprint(r.result); strings.Contains(shown, "delet") || strings.Contains(shown, "abandon") {
				t.Fatalf("the result talks of deleting: %s", shown)
			}
			r.sleep()
		}
		if r.expect("Create, ready", done); r.record.IDCount != 1 {
			t.Errorf("%d ids were used", r.record.IDCount)
		}
	}
}

func TestWhatFollowsA503ToACreate(t *testing.T) {
	for name, row := range map[string]struct {
		change func(*rig)
		script []answer
		want   string
	}{
		"the repeat fails":          {script: []answer{fails(osb.Failed)}, want: "Create, then Delete"},
		"the repeat is refused":     {script: []answer{fails(osb.Refused)}, want: "Create, then Delete"},
		"the repeat is not sent":    {script: []answer{fails(osb.Unreachable)}, want: "Create, waits BrokerUnreachable"},
		"the first had worked":      {script: []answer{existed, state(osb.StateSucceeded)}, want: "Create, Poll, ready"},
		"the repeat conflicts":      {script: []answer{fails(osb.Conflict), state(osb.StateSucceeded)}, want: "Create, Poll, ready"},
		"the instance is deleted":   {change: func(r *rig) { r.in.Delete = true }, want: "then Delete"},
		"the plan is edited":        {change: func(r *rig) { r.in.Want.Plan = large }, want: "then Delete"},
		"the parameters are edited": {change: func(r *rig) { r.in.Want.Request.Parameters = size(2) }, want: "then Delete"},
		"a restart, then a failure": {change: (*rig).restart, script: []answer{fails(osb.Failed)}, want: "Create, waits BrokerError"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, record.Instance)
			r.run(serverDown)
			if r.sleep(); row.change != nil {
				row.change(r)
			}
			r.expect(row.want, row.script...)
		})
	}
}

func TestABindOutlastsAnOutage(t *testing.T) {
	for fetchable, want := range map[bool]string{true: "Poll, Fetch, then Delete", false: "Poll, then Delete"} {
		r := newRig(t, record.Binding)
		r.in.Capabilities.Fetchable = fetchable
		r.expect("Create, waits BrokerUnavailable", serverDown)
		for range 20 {
			r.sleep()
			r.expect("Poll, waits BrokerUnavailable", serverDown)
		}
		r.sleep()
		r.expect(want, slices.Repeat([]answer{fails(osb.NotFound)}, strings.Count(want, ","))...)
	}
}

func TestALostBindIsPolledBeforeItsCredentialsAreBelieved(t *testing.T) {
	for _, row := range []struct {
		poll answer
		want string
	}{
		{state(osb.StateFailed), "then Delete"},
		{state(osb.StateInProgress), "waits Binding"},
		{state(osb.StateSucceeded), "then Fetch"},
		{fails(osb.NotFound), "then Fetch"},
		{fails(osb.Unauthorized), "then Fetch"},
		{fails(osb.Failed), "then Fetch"},
		{fails(osb.Unknown), "waits BrokerError"},
		{fails(osb.Unreachable), "waits BrokerUnreachable"},
	} {
		r := newRig(t, record.Binding)
		r.in.Capabilities.Fetchable = true
		r.expect("Create, Poll, "+row.want, fails(osb.Unknown), row.poll)
	}
}

func TestDetailsAreFetchedWhenAnOperationEnds(t *testing.T) {
	dashboard := func(url string) answer { return reply(lifecycle.Outcome{Dashboard: url, Drift: []string{"the plan"}}) }
	r := newRig(t, record.Instance)
	r.in.Capabilities.Fetchable = true
	for _, url := range []string{"https://created", "https://updated"} {
		r.run(accepted)
		r.sleep()
		r.expect("Poll, Fetch, ready", state(osb.StateSucceeded), dashboard(url))
		if r.record.Dashboard != url || r.record.Main().Drift != nil || !r.result.RequeueAt.IsZero() {
			t.Errorf("the record is %s, with the next run at %v", r.record.Encode(), r.result.RequeueAt)
		}
		r.in.Want.Plan = large
	}
}

func TestAFailedFetchOfDetailsLeavesTheInstanceReady(t *testing.T) {
	r := newRig(t, record.Instance)
	r.in.Capabilities.Fetchable = true
	r.run(accepted)
	r.sleep()
	r.expect("Poll, Fetch, ready", state(osb.StateSucceeded), fails(osb.NotFound))
	for range 2 {
		r.sleep()
		r.expect("Fetch, ready", fails(osb.NotFound))
	}
	if !r.result.RequeueAt.IsZero() {
		t.Errorf("it is still being fetched, at %v", r.result.RequeueAt)
	}
}

// checkedBinding returns a ready binding that is checked every hour.
func checkedBinding(t *testing.T) *rig {
	r := newRig(t, record.Binding)
	r.in.Capabilities.Fetchable, r.in.Capabilities.Rotatable, r.in.Capabilities.DriftInterval = true, true, time.Hour
	r.expect("Create, ready", lasting)
	return r
}

func TestAMissingBindingIsReportedAndReplacedOnlyOnRequest(t *testing.T) {
	missing := func() *rig {
		r := checkedBinding(t)
		for _, want := range []string{"ready", "ready", "stalls BindingMissing", "stalls BindingMissing", "stalls BindingMissing"} {
			r.sleep()
			r.expect("Fetch, "+want, fails(osb.NotFound))
		}
		r.says("chandler rotate binding orders -n shop")
		return r
	}

	r := missing()
	r.in.Want.Request.InstanceUpdates++
	r.now = r.now.AddDate(0, 1, 0)
	r.expect("Fetch, stalls BindingMissing", fails(osb.NotFound))
	r.in.Want.Request.Rotate = "now"
	if r.expect("Create, ready", lasting); r.calls[0].Request.Predecessor != "" {
		t.Error("a missing binding was named as the predecessor")
	}

	r = missing()
	r.sleep()
	r.expect("Fetch, ready", done)

	r = missing()
	r.in.Capabilities.DriftInterval = 0
	r.expect("ready")
}

func TestARoutineCheckOfABindingChangesNothing(t *testing.T) {
	r := checkedBinding(t)
	before := r.record.Encode()
	for _, answer := range []answer{done, fails(osb.Failed), fails(osb.Refused), done} {
		if wait := r.sleep(); wait < 30*time.Minute {
			t.Errorf("checked again after %v", wait)
		}
		if r.expect("Fetch, ready", answer); r.calls[0].Purpose != lifecycle.FetchPresence || r.record.Encode() != before {
			t.Errorf("after %+v the record is %s", r.calls[0], r.record.Encode())
		}
	}
	// An update of the instance does not wait for the next check.
	r.in.Want.Request.InstanceUpdates++
	if r.expect("Fetch, ready", lasting); r.calls[0].Purpose != lifecycle.FetchAll {
		t.Error("the credentials were not read again")
	}
}

func (r *rig) moveInstanceTo(plan v1.CatalogEntry) { r.record.FollowPlan(r.record.Service, plan) }

func (r *rig) plansSent() (ids string) {
	for _, call := range r.calls {
		ids += call.Plan.ID
	}
	return ids
}

func TestAnUnbindFallsBackOnThePlanThatTheBindingWasMadeWith(t *testing.T) {
	gone, refused := fails(osb.Gone), fails(osb.Refused)
	for _, row := range []struct {
		script []answer
		// next is the plan of the try after the back-off.
		want, plans, next string
	}{
		{[]answer{done}, "Delete, gone", "p2", ""},
		{[]answer{gone, done}, "Delete, Delete, gone", "p2p1", ""},
		{[]answer{gone, gone}, "Delete, Delete, gone", "p2p1", ""},
		{[]answer{gone, refused}, "Delete, Delete, gone", "p2p1", ""},
		{[]answer{gone, fails(osb.Failed)}, "Delete, Delete, waits BrokerError", "p2p1", "p1"},
		{[]answer{gone, accepted}, "Delete, Delete, waits Unbinding", "p2p1", "p1"},
		{[]answer{refused, done}, "Delete, Delete, gone", "p2p1", ""},
		{[]answer{fails(osb.NotFound), done}, "Delete, Delete, gone", "p2p1", ""},
		{[]answer{refused, gone}, "Delete, Delete, stalls BrokerRefused", "p2p1", "p2"},
		{[]answer{fails(osb.Failed)}, "Delete, waits BrokerError", "p2", "p2"},
	} {
		r := checkedBinding(t)
		r.moveInstanceTo(v1.CatalogEntry{ID: "p3", Name: "medium"})
		r.moveInstanceTo(large)
		r.in.Delete = true
		if r.expect(row.want, row.script...); r.plansSent() != row.plans {
			t.Errorf("%s: sent the plans %s, want %s", row.want, r.plansSent(), row.plans)
		}
		if row.next != "" {
			r.sleep()
			if r.run(); r.plansSent() != row.next {
				t.Errorf("%s: the next call names %s, want %s", row.want, r.plansSent(), row.next)
			}
		}
	}
}

func TestAnUnbindIsSentOnceIfThePlanIsWhatItWas(t *testing.T) {
	for _, plans := range [][]v1.CatalogEntry{{large, small}, {{ID: "new id", Name: small.Name}}} {
		r := checkedBinding(t)
		for _, plan := range plans {
			r.moveInstanceTo(plan)
		}
		r.in.Delete = true
		r.expect("Delete, gone", fails(osb.Gone))
	}
}

func TestABindingIsMissingOnlyIfNeitherPlanFindsIt(t *testing.T) {
	r := checkedBinding(t)
	r.moveInstanceTo(large)
	for range 5 {
		r.sleep()
		if r.expect("Fetch, Fetch, ready", fails(osb.NotFound), done); r.plansSent() != "p2p1" {
			t.Fatalf("sent the plans %s", r.plansSent())
		}
	}
	for _, want := range []string{"ready", "ready", "stalls BindingMissing"} {
		r.sleep()
		r.expect("Fetch, Fetch, "+want, fails(osb.NotFound), fails(osb.Refused))
	}
}

func TestAFailedBindIsUnboundUnderTheCurrentPlanFirst(t *testing.T) {
	r := newRig(t, record.Binding)
	r.expect("Create, Delete, waits Binding", fails(osb.Failed), fails(osb.Unreachable))
	r.moveInstanceTo(large)
	r.in.Delete, r.in.Trigger = true, "2"
	if r.expect("Delete, Delete, gone", fails(osb.Gone), done); r.plansSent() != "p2p1" {
		t.Errorf("sent the plans %s", r.plansSent())
	}
}
