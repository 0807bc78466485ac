package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

var (
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	holder = record.Holder{Cluster: "east", Namespace: "shop", Name: "orders", UID: "uid-1"}
	small  = v1.CatalogEntry{ID: "p1", Name: "small"}
	large  = v1.CatalogEntry{ID: "p2", Name: "large"}
)

// An answer is the broker's reply to one call.
type answer func(lifecycle.Call) lifecycle.Outcome

func reply(out lifecycle.Outcome) answer {
	return func(lifecycle.Call) lifecycle.Outcome { return out }
}

func fails(kind osb.Kind) answer { return reply(lifecycle.Outcome{Err: &osb.Error{Kind: kind}}) }

func state(s osb.State) answer { return reply(lifecycle.Outcome{Progress: osb.Progress{State: s}}) }

func bound(lifetime osb.BindingMetadata) answer { return reply(lifecycle.Outcome{Stored: &lifetime}) }

var (
	done     = reply(lifecycle.Outcome{})
	existed  = reply(lifecycle.Outcome{Result: osb.Result{Outcome: osb.Existed}})
	accepted = reply(lifecycle.Outcome{Result: osb.Result{Outcome: osb.Accepted, Operation: "op"}})
)

func size(n int) record.Fingerprint {
	return record.Fingerprinter{Key: []byte("key")}.Of(map[string]json.RawMessage{"size": fmt.Append(nil, n)})
}

// A rig is one object, seen created, whose broker follows a script. Past the script, calls are held.
type rig struct {
	t      *testing.T
	now    time.Time
	in     lifecycle.Input
	record record.Record
	memory lifecycle.Memory
	result lifecycle.Result
	script []answer
	// calls are those of the last run, the held one included.
	calls []lifecycle.Call
}

func newRig(t *testing.T, kind record.Kind) *rig {
	r := &rig{t: t, now: noon, memory: lifecycle.Memory{ObservedCreate: true}}
	r.record = record.Record{
		Holder: holder, Broker: record.Name{Namespace: "global", Name: "data"}, Service: v1.CatalogEntry{ID: "s1", Name: "db"}, Plan: small,
	}
	r.in = lifecycle.Input{
		Kind: kind, Want: &record.Change{Plan: small, Request: record.Request{Parameters: size(1)}}, Trigger: "1",
		Capabilities: lifecycle.Capabilities{Timeout: time.Minute}, Stored: map[string]osb.BindingMetadata{},
	}
	return r
}

func readyInstance(t *testing.T) *rig {
	r := newRig(t, record.Instance)
	r.run(done)
	return r
}

func (r *rig) Now() time.Time { return r.now }

func (r *rig) Admit(_ record.Record, call lifecycle.Call) (*condition.Problem, error) {
	if r.calls = append(r.calls, call); len(r.script) == 0 {
		return condition.Wait(condition.Queued, "held"), nil
	}
	return nil, nil
}

func (r *rig) Save(rec record.Record) error {
	_, err := record.Decode(rec.EncodeDurable())
	return err
}

func (r *rig) Send(_ record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	out := r.script[0](call)
	if r.script = r.script[1:]; out.Stored != nil {
		r.in.Stored[call.ID] = *out.Stored
	}
	return out, nil
}

// run runs the engine, stores its record, and returns the calls and the result in a few words.
func (r *rig) run(script ...answer) string {
	r.t.Helper()
	r.script, r.calls = script, nil
	rec, result, err := lifecycle.Run(r, r.record, r.in, &r.memory)
	if err == nil {
		r.record, err = record.Decode(rec.Encode())
	}
	if r.result = result; err != nil {
		r.t.Fatal(err)
	}
	var words []string
	for _, call := range r.calls {
		words = append(words, string(call.Action))
	}
	switch p := result.Problem; {
	case len(r.calls) > len(script):
		words[len(words)-1] = "then " + words[len(words)-1]
	case result.Gone:
		words = append(words, "gone")
	case p == nil:
		words = append(words, "ready")
	case p.Stalled:
		words = append(words, "stalls "+string(p.Reason))
	default:
		words = append(words, "waits "+string(p.Reason))
	}
	return strings.Join(words, ", ")
}

func (r *rig) expect(want string, script ...answer) {
	r.t.Helper()
	if got := r.run(script...); got != want {
		r.t.Fatalf("got %q, want %q; the problem is %v", got, want, r.result.Problem)
	}
}

// sleep moves the clock to the requeue time, and returns how far that was.
func (r *rig) sleep() time.Duration {
	r.t.Helper()
	wait := r.result.RequeueAt.Sub(r.now)
	if wait <= 0 {
		r.t.Fatalf("there is no later requeue time: %+v", r.result)
	}
	r.now = r.result.RequeueAt
	return wait
}

func (r *rig) says(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(r.result.Problem), text) {
			r.t.Errorf("%q does not say %q", r.result.Problem, text)
		}
	}
}

func (r *rig) restart() { r.memory = lifecycle.Memory{} }

func (r *rig) retry() { r.in.Retry += "x" }
