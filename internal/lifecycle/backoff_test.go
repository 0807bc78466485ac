package lifecycle_test

import (
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

func TestRetriesDoubleUpToTheirLimit(t *testing.T) {
	for kind, bounds := range map[osb.Kind][2]time.Duration{osb.Unreachable: {time.Second, 5 * time.Minute}, osb.Refused: {15 * time.Second, time.Hour}} {
		r := newRig(t, record.Instance)
		for try, want := 1, bounds[0]; try <= 80; try, want = try+1, min(2*want, bounds[1]) {
			r.run(fails(kind))
			if wait := r.sleep(); wait < want*4/5 || wait > min(want*6/5, bounds[1]) || try == 1 && wait < want {
				t.Fatalf("%v, try %d: waited %v, want about %v", kind, try, wait, want)
			}
		}
	}
	if lifecycle.BackoffDelay(true, 3, "a") == lifecycle.BackoffDelay(true, 3, "b") {
		t.Error("objects that failed together retry together")
	}
}

func TestOnlyAnEditOrARetryShortensAWait(t *testing.T) {
	r := newRig(t, record.Instance)
	r.run(fails(osb.Refused))
	r.restart()
	r.expect("stalls BrokerRefused")
	r.retry()
	r.expect("Create, stalls BrokerRefused", fails(osb.Refused))
	r.expect("stalls BrokerRefused")
	r.in.Trigger = "2"
	r.expect("Create, ready", done)
}

func TestPollsComeAfterATenthOfTheTimeElapsed(t *testing.T) {
	r := newRig(t, record.Instance)
	r.run(accepted)
	for r.now.Sub(noon) < 15*time.Minute {
		want := min(max(r.now.Sub(noon)/10, 500*time.Millisecond), time.Minute).Truncate(time.Millisecond)
		r.expect("waits Provisioning")
		if wait := r.sleep(); wait != want {
			t.Fatalf("waited %v, want %v", wait, want)
		}
		r.expect("Poll, waits Provisioning", state(osb.StateInProgress))
	}
}

func TestRetryAfterIsObeyedWithinBoundsAndAcrossARestart(t *testing.T) {
	for requested, want := range map[time.Duration]time.Duration{time.Millisecond: time.Second, time.Hour: time.Hour, 99 * time.Hour: 24 * time.Hour} {
		for _, script := range [][]answer{
			{reply(lifecycle.Outcome{Err: &osb.Error{Kind: osb.Busy, RetryAfter: requested}})},
			{reply(lifecycle.Outcome{Result: osb.Result{Outcome: osb.Accepted, RetryAfter: requested}})},
			{accepted, reply(lifecycle.Outcome{Progress: osb.Progress{State: osb.StateInProgress, RetryAfter: requested}})},
			{accepted, reply(lifecycle.Outcome{Err: &osb.Error{Kind: osb.Failed, RetryAfter: requested}})},
		} {
			r := newRig(t, record.Instance)
			for i, next := range script {
				r.run(next)
				r.restart()
				r.run()
				if wait := r.sleep(); i == len(script)-1 && wait != want {
					t.Errorf("asked for %v: waited %v, want %v", requested, wait, want)
				}
			}
		}
	}
}

func TestTheDeadlineIsThePlansOrSevenDays(t *testing.T) {
	const week = 7 * 24 * time.Hour
	for limit, want := range map[time.Duration]time.Duration{-1: week, 0: week, time.Hour: time.Hour, 2 * week: week} {
		op := record.Operation{Started: noon}
		if got := (lifecycle.Capabilities{MaxPolling: limit}).Deadline(&op).Sub(noon); got != want {
			t.Errorf("a limit of %v gives %v", limit, got)
		}
	}
}

func atDeadline(t *testing.T) *rig {
	r := newRig(t, record.Instance)
	r.in.Capabilities.MaxPolling = time.Hour
	r.run(reply(lifecycle.Outcome{Result: osb.Result{Outcome: osb.Accepted, RetryAfter: 2 * time.Hour}}))
	if wait := r.sleep(); wait != time.Hour {
		t.Fatalf("the last poll comes after %v", wait)
	}
	return r
}

func TestTheLastPollDecidesWhatADeadlineMeans(t *testing.T) {
	atDeadline(t).expect("Poll, ready", state(osb.StateSucceeded))
	// A slow service is deleted once, and not made again unasked.
	atDeadline(t).expect("Poll, Delete, stalls AttemptsExhausted", state(osb.StateInProgress), done)

	r := atDeadline(t)
	r.expect("Poll, stalls OperationTimedOut", fails(osb.Unreachable))
	r.retry()
	r.expect("Poll, ready", state(osb.StateSucceeded))
}

func TestTheBrokersReasonOutlastsLaterSilence(t *testing.T) {
	r := newRig(t, record.Instance)
	r.run(reply(lifecycle.Outcome{Err: &osb.Error{Kind: osb.Refused, Description: "quota exceeded"}}))
	r.sleep()
	r.expect("Create, stalls BrokerRefused", fails(osb.Busy))
	r.says("quota exceeded", "since then, provisioning: busy", "chandler retry instance orders -n shop")
}

func TestFiveErrorsInARowAreAStall(t *testing.T) {
	r := readyInstance(t)
	r.in.Delete = true
	for range 4 {
		r.expect("Delete, waits BrokerError", fails(osb.Failed))
		r.sleep()
	}
	r.expect("Delete, stalls BrokerError", fails(osb.Failed))
}
