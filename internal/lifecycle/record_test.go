package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/osb"
)

// The ids come from Python's uuid.uuid5. If one changes, every existing service is lost.
func TestIDsAreFrozen(t *testing.T) {
	for _, row := range []struct {
		namespace string
		seed      lifecycle.Seed
		want      string
	}{
		{"shop", lifecycle.Seed{Cluster: "east", UID: "uid-1"}, "bf3096dd-d283-5989-928d-e4e35e9a50d5"},
		{"shop", lifecycle.Seed{Cluster: "east", UID: "uid-1", Count: 1}, "0ee2cdaa-bd02-5c03-8b4f-2ff8c759c56e"},
		{"billing", lifecycle.Seed{Cluster: "east", UID: "uid-1"}, "27c1f987-63b4-5692-b384-9e6dd7778352"},
		{"shop", lifecycle.Seed{Cluster: "a/b", UID: "c"}, "42f2b9b5-6364-50d3-943c-fb46e29cb14d"},
		{"shop", lifecycle.Seed{Cluster: "a", UID: "b/c"}, "26304260-d4ec-5c07-8f85-50ff4d0bbb2d"},
		{"shop", lifecycle.Seed{Cluster: "é", UID: "u"}, "6f2a9cd3-241c-52e9-8b14-49369d802b1d"},
	} {
		record := lifecycle.Record{Holder: lifecycle.Holder{Cluster: "west", Namespace: row.namespace, Name: "orders", UID: "uid-2"}}
		if got := record.ID(&lifecycle.Resource{Seed: row.seed}); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}

// version1 is frozen: backups hold records like it for ever.
const version1 = `{"v":1,"holder":{"cluster":"east","namespace":"shop","name":"orders","uid":"uid-1"},` +
	`"broker":{"namespace":"global","name":"data"},"service":{"id":"s1","name":"db"},"plan":{"id":"p1","name":"small"},` +
	`"asked":{"class":"db","plan":"small"},"minted":2,"resources":[` +
	`{"seed":{"cluster":"east","uid":"uid-1","n":0},"role":"orphan","state":"unseen","planID":"p1",` +
	`"sending":{"action":"Delete","at":"2030-01-01T11:59:00Z"},"deleteSent":true,"lateUntil":"2030-01-01T12:04:00Z"},` +
	`{"seed":{"cluster":"east","uid":"uid-1","n":1},"role":"current","state":"exists",` +
	`"sent":{"parameters":{"key":"k","sum":"s","parts":"p"},"context":"c","maintenance":"1.0.0"},` +
	`"operation":{"action":"Update","token":"op 7","started":"2030-01-01T11:00:00Z"},` +
	`"change":{"plan":{"id":"p2","name":"large"},"asked":"large","request":{"context":"c"}},"doubt":true}],` +
	`"retry":"r","updates":3,"dashboard":"https://db.example.com"}`

func TestAVersion1RecordIsReadWholeAndCarriedOn(t *testing.T) {
	record, err := lifecycle.Decode(version1)
	if err != nil {
		t.Fatal(err)
	}
	var want, got any
	if json.Unmarshal([]byte(version1), &want) != nil || json.Unmarshal([]byte(record.EncodeDurable()), &got) != nil || !cmp.Equal(want, got) {
		t.Error(cmp.Diff(want, got))
	}
	r := newRig(t, lifecycle.Instance)
	r.record = record
	r.run()
	r.sleep()
	r.expect("then Poll")
	if poll := r.calls[0]; poll.ID != "0ee2cdaa-bd02-5c03-8b4f-2ff8c759c56e" || poll.Token != "op 7" {
		t.Errorf("sent %+v", poll)
	}
}

var damage = []struct{ from, to, want string }{
	{`"v":1`, `"v":2,"minted":"many"`, "version 2"},
	{`"v":1,`, ``, "no version"},
	{`}],`, ``, "not the JSON"},
	{`"name":"orders"`, `"name":""`, "no holder"},
	{`"id":"s1"`, `"id":""`, "no broker, service or plan"},
	{`"minted":2`, `"minted":1`, "never minted"},
	{`"n":1`, `"n":0`, "twice"},
	{`"orphan"`, `"current"`, "twice"},
	{`"orphan"`, `"stray"`, "unknown role"},
	{`"role":"current"`, `"adopted":"x","role":"current"`, "single source"},
	{`"exists"`, `"absent"`, "never created"},
	{`"Update"`, `"Fetch"`, "unknown operation"},
	{`"doubt"`, `"sending":{"action":"Update"},"doubt"`, "during an operation"},
	{`"change"`, `"other"`, "updated to nothing"},
}

func TestADamagedOrNewerRecordIsRefused(t *testing.T) {
	for _, row := range damage {
		if _, err := lifecycle.Decode(strings.Replace(version1, row.from, row.to, 1)); !strings.Contains(fmt.Sprint(err), row.want) {
			t.Errorf("%+v: got %v", row, err)
		}
	}
}

func TestStandingFollowsTheHolder(t *testing.T) {
	record := lifecycle.Record{Holder: holder}
	for self, want := range map[[4]string]lifecycle.Standing{
		{"east", "shop", "orders", "uid-1"}: lifecycle.Own, {"east", "shop", "orders", "uid-2"}: lifecycle.Restored,
		{"west", "shop", "orders", "uid-1"}: lifecycle.Elsewhere, {"west", "test", "orders", "uid-1"}: lifecycle.Copy,
		{"east", "shop", "orders2", "uid-1"}: lifecycle.Copy,
	} {
		if got := record.Standing(lifecycle.Holder{Cluster: self[0], Namespace: self[1], Name: self[2], UID: self[3]}); got != want {
			t.Errorf("%v: got %v, want %v", self, got, want)
		}
	}
}

func TestFingerprintsAreFrozenKeyedAndSalted(t *testing.T) {
	values := map[string]json.RawMessage{"size": []byte(`1`), "pw": []byte(`"x"`)}
	f := lifecycle.Fingerprinter{Key: []byte("key"), Salt: "orders"}
	// From Python's hmac. A change would send an update to every instance.
	want := lifecycle.Fingerprint{Key: "n175ypDi", Sum: "zjFwvg1EDG9ZkvPvVvokDg", Parts: "cFE9gz3Zywt.wHbN1cOjSAJ"}
	if got := f.Of(values); got != want || f.Of(nil) != (lifecycle.Fingerprint{}) {
		t.Errorf("got %+v, and %+v for none", got, f.Of(nil))
	}
	if !f.Holds(want, "size", []byte(`1`)) || f.Holds(want, "size", []byte(`2`)) || f.Holds(want, "pw", []byte(`1`)) {
		t.Error("single parameters are not told apart")
	}
	for _, other := range []lifecycle.Fingerprinter{{Key: []byte("other"), Salt: "orders"}, {Key: []byte("key"), Salt: "other"}} {
		if other.Of(values).Sum == want.Sum {
			t.Errorf("%+v gives the same sum", other)
		}
	}
}

func TestANewFingerprintKeyCausesNoUpdate(t *testing.T) {
	r := readyInstance(t)
	rekeyed := lifecycle.Fingerprinter{Key: []byte("new")}
	r.in.Want.Request.Parameters = rekeyed.Of(map[string]json.RawMessage{"size": []byte(`1`)})
	r.expect("ready")
	r.in.Want.Request.Parameters = rekeyed.Of(map[string]json.RawMessage{"size": []byte(`2`)})
	r.expect("then Update")
}

// Users can write the annotation, so whatever decodes must run, and must be stored readably again.
func FuzzARecordThatDecodesRuns(f *testing.F) {
	f.Add(version1, byte(0), []byte{})
	for _, row := range damage {
		f.Add(strings.Replace(version1, row.from, row.to, 1), byte(0), []byte{})
	}
	for i, role := range []string{"candidate", "current", "retired", "orphan"} {
		for j, stage := range []string{"", "poll", "fetch", "reask", "lastFetch", "failed", "permitted", "parked"} {
			for _, more := range []string{``, `"sending":{"action":"Update"},`, `"sending":{"action":"Create"},`} {
				encoded := strings.Replace(version1, `"role":"current"`, fmt.Sprintf(`%s"role":%q,"stage":%q`, more, role, stage), 1)
				f.Add(encoded, byte(i*8+j), []byte{byte(j), byte(i), 3, 4, 0, 1})
			}
		}
	}
	answers := []answer{done, existed, accepted, lasting, state(osb.StateSucceeded), state(osb.StateFailed), state(osb.StateInProgress)}
	for kind := range osb.VersionRefused + 1 {
		answers = append(answers, fails(kind))
	}
	f.Fuzz(func(t *testing.T, encoded string, flags byte, replies []byte) {
		record, err := lifecycle.Decode(encoded)
		if err != nil {
			return
		}
		r := newRig(t, []lifecycle.Kind{lifecycle.Instance, lifecycle.Binding}[flags&1])
		r.record, r.in.Delete, r.in.Abilities.Fetchable = record, flags&2 != 0, flags&4 != 0
		if len(record.Resources) == 0 {
			return // The controller resolves such a record afresh.
		}
		if flags&8 != 0 {
			r.record.Reattach(holder)
		}
		if flags&16 != 0 {
			r.retry()
		}
		if flags&32 != 0 {
			r.in.Want = nil
		}
		for _, n := range replies {
			r.run(answers[int(n)%len(answers)])
			if r.verdict.Wake.After(r.now) && r.verdict.Wake.Year() < 9000 {
				r.sleep()
			}
		}
	})
}
