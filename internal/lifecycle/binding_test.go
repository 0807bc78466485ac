package lifecycle_test

import (
	"testing"
	"time"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

var lasting = bound(osb.BindingMetadata{})

func TestALostBindIsFetchedOrReplacedAndNeverRepeated(t *testing.T) {
	newRig(t, record.Binding).expect("Create, then Delete", fails(osb.Unknown))

	r := newRig(t, record.Binding)
	r.in.Capabilities.Fetchable = true
	r.expect("Create, Poll, Fetch, ready", fails(osb.Unknown), state(osb.StateSucceeded), lasting)
}

func TestABindingWithOtherAttributesIsNotTakenOver(t *testing.T) {
	r := newRig(t, record.Binding)
	r.in.Capabilities.Fetchable = true
	r.restart()
	r.expect("Create, then Delete", fails(osb.Conflict))
}

func TestAnAsynchronousBindIsFetchedAndThenAskedAgain(t *testing.T) {
	succeeded, refused := state(osb.StateSucceeded), fails(osb.Refused)
	for want, script := range map[string][]answer{
		"Poll, Fetch, ready":                      {succeeded, lasting},
		"Poll, Fetch, Create, ready":              {succeeded, done, lasting},
		"Poll, Fetch, Create, Fetch, ready":       {succeeded, done, done, lasting},
		"Poll, Fetch, Create, Fetch, then Delete": {succeeded, refused, refused, refused},
	} {
		r := newRig(t, record.Binding)
		r.run(accepted)
		r.sleep()
		r.expect(want, script...)
	}
}

func TestTheOverlapStartsOnDelivery(t *testing.T) {
	r := newRig(t, record.Binding)
	r.in.Capabilities.Rotatable, r.in.Rotation.Overlap = true, time.Hour
	r.run(lasting)
	old := r.calls[0].ID
	r.in.Want.Request.Rotate = "now"
	r.expect("Create, ready", lasting)
	next := r.calls[0]
	r.now = noon.AddDate(0, 1, 0)
	r.expect("ready")
	r.in.Rotation.Delivered = next.ID
	r.run()
	wait := r.sleep()
	r.expect("Delete, ready", done)
	if next.Request.Predecessor != old || wait != time.Hour || r.calls[0].ID != old {
		t.Errorf("sent %+v, waited %v, and revoked %s", next, wait, r.calls[0].ID)
	}
}

func TestALongOverlapNeverLetsShortCredentialsExpire(t *testing.T) {
	const lifetime = 5 * time.Minute
	r := newRig(t, record.Binding)
	r.in.Rotation.Overlap = 24 * time.Hour
	var expires time.Time
	broker := func(call lifecycle.Call) lifecycle.Outcome {
		if call.Action == record.Delete {
			if left := r.in.Stored[call.ID].ExpiresAt.Sub(r.now); left > 0 {
				t.Errorf("revoked credentials that had %v left", left)
			}
			return lifecycle.Outcome{}
		}
		expires = r.now.Add(lifetime)
		return lifecycle.Outcome{Stored: &osb.BindingMetadata{ExpiresAt: expires}}
	}
	for i := range 40 {
		r.run(broker, broker)
		r.in.Rotation.Delivered = r.record.ID(r.record.Main())
		r.run(broker, broker)
		if r.sleep(); !expires.After(r.now) {
			t.Fatalf("the credentials expired after %d rotations: %v", i, r.result.Problem)
		}
	}
}

func TestWhenARotationIsDue(t *testing.T) {
	in := func(hours int) time.Time { return noon.Add(time.Duration(hours) * time.Hour) }
	for _, row := range []struct {
		lifetime    osb.BindingMetadata
		every, want time.Duration
	}{
		{osb.BindingMetadata{}, time.Hour, time.Hour},
		{osb.BindingMetadata{ExpiresAt: in(3)}, 0, 2 * time.Hour},
		{osb.BindingMetadata{ExpiresAt: in(3)}, time.Hour, time.Hour},
		{osb.BindingMetadata{ExpiresAt: in(3), RenewBefore: in(1)}, 0, 54 * time.Minute},
		{osb.BindingMetadata{ExpiresAt: in(3), RenewBefore: in(4)}, 0, 2 * time.Hour},
		{osb.BindingMetadata{RenewBefore: in(100)}, 0, 99 * time.Hour},
		{osb.BindingMetadata{}, time.Second, 10 * time.Second},
	} {
		r := newRig(t, record.Binding)
		r.in.Rotation.Every = row.every
		r.run(bound(row.lifetime))
		if wait := r.sleep(); wait != row.want {
			t.Errorf("%+v: due after %v", row, wait)
		}
		r.expect("then Create")
	}
}

func TestPastDatesDoubleTheGapBetweenRotations(t *testing.T) {
	r := newRig(t, record.Binding)
	for want := 10 * time.Second; want < 10*time.Minute; want *= 2 {
		r.expect("Create, ready", bound(osb.BindingMetadata{ExpiresAt: noon.Add(-time.Hour)}))
		if wait := r.sleep(); wait != want {
			t.Fatalf("waited %v, want %v", wait, want)
		}
	}
}

func TestAnAdoptedBindingWithNoCredentialsIsAskedForSlowly(t *testing.T) {
	r := newRig(t, record.Binding)
	r.in.Capabilities.Fetchable = true
	r.record.Adopt("old", r.in.Want.Request, noon)
	r.expect("Fetch, stalls CredentialsLost", done)
	r.sleep()
	r.expect("Fetch, ready", lasting)
}

func TestCredentialsThatTurnUpAfterTheirUnbindWasSentAreNotUsed(t *testing.T) {
	r := newRig(t, record.Binding)
	r.run(fails(osb.Unknown))
	r.in.Delete = true
	r.run(fails(osb.Unknown))
	r.in.Delete, r.in.Stored[r.calls[0].ID] = false, osb.BindingMetadata{}
	if r.expect("then Delete"); r.record.Find(record.Current) != nil {
		t.Errorf("they are in use: %s", r.record.Encode())
	}
}
