package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const concurrencyErrorBody = `{"error":"ConcurrencyError","description":"wait"}`

// A cannedReply is a row of the response table, with what the user is to see of it.
type cannedReply struct {
	name    string
	status  int
	body    string
	reason  condition.Reason
	stalled bool
}

// play gives the reply to every such call, and puts the next try off so that the status holds still.
func (c cannedReply) play(m faultybroker.Match) *faultybroker.Script {
	return m.Header("Retry-After", "3600").Reply(c.status, c.body)
}

func (c cannedReply) shownBy(in *ordered) *v1.ServiceInstance {
	in.e.T.Helper()
	return in.shows(map[bool]string{true: v1.ConditionStalled, false: v1.ConditionReconciling}[c.stalled], c.reason, "chandler retry")
}

func TestRejectedProvisionIsRetriedUnderTheSameIDAndNeverDeleted(t *testing.T) {
	shared := newRig(t, rigOptions{})
	for _, c := range []cannedReply{
		{"bad-request", 400, `<html>no</html>`, condition.BrokerRefused, true},
		{"forbidden", 403, ``, condition.Unauthorized, true},
		{"not-found", 404, ``, condition.BrokerRefused, true},
		{"request-timeout", 408, ``, condition.BrokerUnreachable, false},
		{"gone", 410, `{}`, condition.BrokerRefused, true},
		{"version", 412, `{}`, condition.VersionRefused, true},
		{"async-required", 422, `{"error":"AsyncRequired"}`, condition.BrokerRefused, true},
		{"concurrency", 422, concurrencyErrorBody, condition.BrokerBusy, false},
		{"too-many", 429, ``, condition.BrokerBusy, false},
	} {
		shared.run(c.name, func(r *rig) {
			fault := c.play(r.Every(faultybroker.Provision).Named(c.name))
			in := r.order(c.name, `{}`)
			id := c.shownBy(in).Status.ExternalID
			fault.Clear()
			r.e.Retry(in.object)
			r.equal("id", in.settled().Status.ExternalID, id)
			r.equal("answers", in.statuses(faultybroker.Provision, faultybroker.Deprovision), []int{c.status, 201})
		})
	}
}

func TestInstanceThatWasOnlyEverRejectedGoesWithNoCall(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.Every(faultybroker.Provision).Reply(400, `{}`)
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionStalled, condition.BrokerRefused)
	r.e.Remove(in.object)
	in.called(0, faultybroker.Deprovision)
}

func TestIDThatTheBrokerAlreadyHasIsLeftAlone(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.Next(faultybroker.Provision).Reply(409, `{}`)
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionStalled, condition.IDConflict)
	taken := in.only(faultybroker.Provision).InstanceID
	r.e.Retry(in.object)
	in.settled()
	r.e.Remove(in.object)
	r.equal("calls for the id that was taken", len(r.CallsFor(taken)), 1)
}

func TestProvisionThatMayPredateTheRequestIsConfirmedAndNotDeleted(t *testing.T) {
	shared := newRig(t, rigOptions{})
	for _, c := range []cannedReply{{name: "malformed", status: 200, body: `ok`}, {name: "redirect", status: 302}} {
		shared.run(c.name, func(r *rig) {
			r.Next(faultybroker.Provision).Named(c.name).AfterWork().Header("Location", "/v2/catalog").Reply(c.status, c.body)
			in := r.ready(c.name, `{}`)
			r.equal("calls", in.kinds(), []faultybroker.Kind{faultybroker.Provision, faultybroker.PollInstance, faultybroker.FetchInstance})
		})
	}
}

func TestUnreachableBrokerIsRetriedWithNoMitigation(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.Down()
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionReconciling, condition.BrokerUnreachable)
	r.e.Must(r.Up())
	in.settled()
	r.equal("calls", in.kinds(), []faultybroker.Kind{faultybroker.Provision})
}

func TestRefusedProvisionSucceedsUnaidedOnceTheBrokerRelents(t *testing.T) {
	r := newFastRig(t, rigOptions{})
	refusal := r.Every(faultybroker.Provision).Reply(422, `{"description":"no entitlement yet"}`)
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionStalled, condition.BrokerRefused, "no entitlement yet", "Next try at")
	refusal.Clear()
	in.settled()
	in.spacedBy(15*time.Second/harness.Speedup, faultybroker.Provision)
}

func TestTellingErrorStaysVisibleBehindRateLimitsWhoseRetryAfterIsObeyed(t *testing.T) {
	r := newRig(t, rigOptions{})
	r.Next(faultybroker.Provision).Header("Retry-After", "2").Reply(400, `{"description":"quota of 3 reached"}`)
	limit := r.Every(faultybroker.Provision).Header("Retry-After", "2").Reply(429, ``)
	in := r.order("orders", `{}`)
	in.shows(v1.ConditionStalled, condition.BrokerRefused, "quota of 3 reached", "429")
	limit.Clear()
	r.e.Annotate(in.object, "example.com/note", "an unrelated write ends no wait")
	in.settled()
	in.spacedBy(2*time.Second, faultybroker.Provision)
}

func TestFailedUpdateIsSentAgainOnlyIfItIsStillWantedOrInDoubt(t *testing.T) {
	shared := newRig(t, rigOptions{spec: `{"timeout":"3s"}`})
	for _, c := range []struct {
		cannedReply
		inDoubt bool
	}{
		{cannedReply{"conflict", 409, `{}`, condition.BrokerRefused, true}, false},
		{cannedReply{"gone", 410, `{}`, condition.BrokerRefused, true}, false},
		{cannedReply{"concurrency", 422, concurrencyErrorBody, condition.BrokerBusy, false}, false},
		{cannedReply{"error", 500, ``, condition.BrokerError, false}, false},
		{cannedReply{"malformed", 200, `[]`, condition.BrokerError, false}, true},
		{cannedReply{"created", 201, `{}`, condition.BrokerError, false}, true},
		{cannedReply{"bad-operation", 202, `{"operation":7}`, condition.BrokerError, false}, true},
		{cannedReply{"no-content", 204, ``, condition.BrokerError, false}, true},
		{cannedReply{"gateway", 504, ``, condition.BrokerError, false}, true},
	} {
		shared.run(c.name, func(r *rig) {
			in := r.ready(c.name, `{"parameters":{"size":1}}`)
			match, want := r.Next(faultybroker.Update).Named(c.name), []string{`{"size":2}`}
			if c.inDoubt {
				match, want = match.AfterWork(), append(want, `{"size":1}`)
			}
			c.play(match)
			in.edit(`{"parameters":{"size":2}}`)
			r.equal("ready", condition.IsReady(c.shownBy(in).Status.CommonStatus), true)
			in.edit(`{"parameters":{"size":1}}`)
			in.settled()
			sent := in.sent(faultybroker.Update)
			if c.name == "gateway" {
				// It could have arrived late, so the spec is sent again once that time has passed.
				sent = slices.Compact(sent)
			}
			r.equal("parameters sent", sent, want)
			r.equal("parameters at the broker", string(in.held().Parameters), `{"size":1}`)
			in.called(0, faultybroker.Deprovision)
		})
	}
}

func TestUpdateWhoseReplyIsLostIsSentAgainUnaided(t *testing.T) {
	r := newRig(t, rigOptions{})
	in := r.ready("orders", `{}`)
	r.Next(faultybroker.Update).AfterWork().Drop()
	in.edit(`{"plan":"large"}`)
	r.equal("plan shown", in.settled().Status.Plan.Name, "large")
	r.equal("calls", in.kinds(), []faultybroker.Kind{faultybroker.Provision, faultybroker.Update, faultybroker.Update})
}

func TestUnconfirmedDeleteKeepsTheInstanceUntilOneIsConfirmed(t *testing.T) {
	shared := newRig(t, rigOptions{})
	for _, c := range []cannedReply{
		{"empty", 200, ``, condition.BrokerError, false},
		{"created", 201, `{}`, condition.BrokerError, false},
		{"no-content", 204, ``, condition.BrokerError, false},
		{"redirect", 302, ``, condition.BrokerError, false},
		{"bad-request", 400, `{}`, condition.BrokerRefused, true},
		{"unauthorized", 401, ``, condition.Unauthorized, true},
		{"not-found", 404, `{}`, condition.BrokerRefused, true},
		{"concurrency", 422, concurrencyErrorBody, condition.BrokerBusy, false},
		{"error", 500, ``, condition.BrokerError, false},
	} {
		shared.run(c.name, func(r *rig) {
			in := r.ready(c.name, `{}`)
			c.play(r.Next(faultybroker.Deprovision).Named(c.name))
			r.e.Delete(in.object)
			c.shownBy(in)
			in.shows("", c.reason, "chandler abandon")
			r.e.Retry(in.object)
			r.e.WaitGone(in.object)
			r.equal("answers", in.statuses(faultybroker.Deprovision), []int{c.status, 200})
		})
	}
}

func TestGoneCompletesADeletionAndLenientDeleteAcceptsMore(t *testing.T) {
	t.Parallel()
	for _, status := range []int{410, 404, 204, 200} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			options := rigOptions{spec: `{"lenientDelete":true}`}
			if status == http.StatusGone {
				options = rigOptions{}
			}
			r := newRig(t, options)
			in := r.ready("orders", `{}`)
			r.Every(faultybroker.Deprovision).AfterWork().Reply(status, ``)
			r.e.Remove(in.object)
			in.called(1, faultybroker.Deprovision)
		})
	}
}
