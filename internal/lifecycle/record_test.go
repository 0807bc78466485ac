package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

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
	rec, err := record.Decode(version1)
	if err != nil {
		t.Fatal(err)
	}
	var want, got any
	if json.Unmarshal([]byte(version1), &want) != nil || json.Unmarshal([]byte(rec.EncodeDurable()), &got) != nil || !cmp.Equal(want, got) {
		t.Error(cmp.Diff(want, got))
	}
	r := newRig(t, record.Instance)
	r.record = rec
	r.run()
	r.sleep()
	r.expect("then Poll")
	if poll := r.calls[0]; poll.ID != "0ee2cdaa-bd02-5c03-8b4f-2ff8c759c56e" || poll.Token != "op 7" {
		t.Errorf("sent %+v", poll)
	}
}

func TestANewFingerprintKeyCausesNoUpdate(t *testing.T) {
	r := readyInstance(t)
	rekeyed := record.Fingerprinter{Key: []byte("new")}
	r.in.Want.Request.Parameters = rekeyed.Of(map[string]json.RawMessage{"size": []byte(`1`)})
	r.expect("ready")
	r.in.Want.Request.Parameters = rekeyed.Of(map[string]json.RawMessage{"size": []byte(`2`)})
	r.expect("then Update")
}

// Users can write the annotation, so whatever decodes must run, and must be stored readably again.
func FuzzARecordThatDecodesRuns(f *testing.F) {
	f.Add(version1, byte(0), []byte{})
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
		rec, err := record.Decode(encoded)
		if err != nil {
			return
		}
		r := newRig(t, []record.Kind{record.Instance, record.Binding}[flags&1])
		r.record, r.in.Delete, r.in.Capabilities.Fetchable = rec, flags&2 != 0, flags&4 != 0
		if len(rec.Resources) == 0 {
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
			if r.result.RequeueAt.After(r.now) && r.result.RequeueAt.Year() < 9000 {
				r.sleep()
			}
		}
	})
}
