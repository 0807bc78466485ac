package record_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chandler-catalog/chandler/internal/record"
)

var holder = record.Holder{Cluster: "east", Namespace: "shop", Name: "orders", UID: "uid-1"}

// The ids come from Python's uuid.uuid5. If one changes, every existing service is lost.
func TestIDsAreFrozen(t *testing.T) {
	for _, row := range []struct {
		namespace string
		seed      record.Seed
		want      string
	}{
		{"shop", record.Seed{Cluster: "east", UID: "uid-1"}, "bf3096dd-d283-5989-928d-e4e35e9a50d5"},
		{"shop", record.Seed{Cluster: "east", UID: "uid-1", Count: 1}, "0ee2cdaa-bd02-5c03-8b4f-2ff8c759c56e"},
		{"billing", record.Seed{Cluster: "east", UID: "uid-1"}, "27c1f987-63b4-5692-b384-9e6dd7778352"},
		{"shop", record.Seed{Cluster: "a/b", UID: "c"}, "42f2b9b5-6364-50d3-943c-fb46e29cb14d"},
		{"shop", record.Seed{Cluster: "a", UID: "b/c"}, "26304260-d4ec-5c07-8f85-50ff4d0bbb2d"},
		{"shop", record.Seed{Cluster: "é", UID: "u"}, "6f2a9cd3-241c-52e9-8b14-49369d802b1d"},
	} {
		rec := record.Record{Holder: record.Holder{Cluster: "west", Namespace: row.namespace, Name: "orders", UID: "uid-2"}}
		if got := rec.ID(&record.Resource{Seed: row.seed}); got != row.want {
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
		if _, err := record.Decode(strings.Replace(version1, row.from, row.to, 1)); !strings.Contains(fmt.Sprint(err), row.want) {
			t.Errorf("%+v: got %v", row, err)
		}
	}
}

func TestRelationFollowsTheHolder(t *testing.T) {
	rec := record.Record{Holder: holder}
	for self, want := range map[[4]string]record.Relation{
		{"east", "shop", "orders", "uid-1"}: record.Own, {"east", "shop", "orders", "uid-2"}: record.Restored,
		{"west", "shop", "orders", "uid-1"}: record.OtherCluster, {"west", "test", "orders", "uid-1"}: record.Copy,
		{"east", "shop", "orders2", "uid-1"}: record.Copy,
	} {
		if got := rec.RelationTo(record.Holder{Cluster: self[0], Namespace: self[1], Name: self[2], UID: self[3]}); got != want {
			t.Errorf("%v: got %v, want %v", self, got, want)
		}
	}
}

func TestFingerprintsAreFrozenKeyedAndSalted(t *testing.T) {
	values := map[string]json.RawMessage{"size": []byte(`1`), "pw": []byte(`"x"`)}
	f := record.Fingerprinter{Key: []byte("key"), Salt: "orders"}
	// From Python's hmac. A change would send an update to every instance.
	want := record.Fingerprint{Key: "n175ypDi", Sum: "zjFwvg1EDG9ZkvPvVvokDg", Parts: "cFE9gz3Zywt.wHbN1cOjSAJ"}
	if got := f.Of(values); got != want || f.Of(nil) != (record.Fingerprint{}) {
		t.Errorf("got %+v, and %+v for none", got, f.Of(nil))
	}
	if !f.Includes(want, "size", []byte(`1`)) || f.Includes(want, "size", []byte(`2`)) || f.Includes(want, "pw", []byte(`1`)) {
		t.Error("single parameters are not told apart")
	}
	for _, other := range []record.Fingerprinter{{Key: []byte("other"), Salt: "orders"}, {Key: []byte("key"), Salt: "other"}} {
		if other.Of(values).Sum == want.Sum {
			t.Errorf("%+v gives the same sum", other)
		}
	}
}
