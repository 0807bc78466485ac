package simulation

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// An object is an instance or a binding as the API server has it. With no uid, there is none.
type object struct {
	uid                 string
	version, generation int
	spec                settings
	adopt               string
	retry               int
	// abandon is an id that a person has given up on.
	abandon string
	// unreadable stands for a missing parameter Secret, and withdrawn for an instance no longer shared.
	unreadable, withdrawn bool
	claimed, deleting     bool
	annotation, status    string
}

func (o object) encoded() string { return cmp.Or(o.status, o.annotation) }

// etcd is all that a snapshot holds.
type etcd struct {
	cluster string
	object  object
	// replyStore is the reply Secret, secret is the user's Secret, and inUse is what applications have.
	replyStore    map[string]credentials
	secret, inUse credentials
	// released holds when applications stopped using each earlier binding.
	released map[string]time.Time
	// asked holds the ids that the user has asked to delete.
	asked map[string]bool
}

func (e etcd) clone() etcd {
	e.replyStore, e.released, e.asked = maps.Clone(e.replyStore), maps.Clone(e.released), maps.Clone(e.asked)
	return e
}

// A process is all that a crash loses.
type process struct {
	uid, sawCreated string
	memory          lifecycle.Memory
	unsaved         *record.Record
	unsavedOver     string
	// called means that the annotation holds an intent of this process, which has saved nothing since.
	called bool
	spare  *credentials
	// behind is what the cache shows at first, if that is out of date.
	behind *object
	// hinted holds the ids whose create got a 200 or a 409, and taken those whose first create got a 409.
	hinted, taken map[string]bool
}

type crash struct{}

var errWrite = errors.New("the write failed")

// A reconcile models the reconciler for one run. It stores the record in the same order as the real one.
type reconcile struct {
	*sim
	// seen is the object as this reconcile believes it to be.
	seen     object
	deleting bool
}

// reconcile runs the engine once, and sets s.result and s.dirty.
func (s *sim) reconcile() {
	defer func() {
		if cause := recover(); cause == (crash{}) {
			s.restart()
		} else if cause != nil {
			panic(cause)
		}
	}()
	r, stale := &reconcile{sim: s, seen: s.object}, s.behind != nil
	if stale {
		r.seen, s.behind = *s.behind, nil
		s.reach("a stale read")
	}
	s.dirty, s.held, s.result, s.dashboard = stale, false, lifecycle.Result{}, ""
	if r.seen.uid == "" {
		return
	}
	rec, ok := r.identify()
	if !ok {
		return
	}
	in := r.input(&rec)
	rec, result, err := lifecycle.Run(r, rec, in, &s.memory)
	s.result = result
	s.logf("  result %+v requeue %v gone %v error %v", result.Problem, result.RequeueAt, result.Gone, err)
	if err == nil {
		s.checkResult(rec, in)
	}
	if current := rec.Find(record.Current); current != nil && !in.Delete && !stale {
		s.use(rec.ID(current))
	}
	// The controller hands these on to a receipt or an event.
	for _, id := range rec.TakeGivenUp() {
		s.checkGivenUp(id)
		s.dirty = s.dirty || !result.Gone
	}
	if err = errors.Join(err, r.save(rec)); err == nil && result.Gone {
		err = r.release()
	}
	s.dirty = s.dirty || err != nil
}

func (r *reconcile) identify() (record.Record, bool) {
	o, p := r.seen, &r.process
	if p.uid != o.uid {
		p.uid, p.memory, p.unsaved = o.uid, lifecycle.Memory{}, nil
	}
	if p.sawCreated == o.uid {
		p.sawCreated, p.memory.ObservedCreate = "", o.encoded() == ""
	}
	if p.unsaved != nil && o.encoded() == p.unsavedOver {
		r.reach("an outcome saved from memory")
		return p.unsaved.Clone(), true
	}
	p.unsaved, p.called = nil, false
	self := record.Holder{Cluster: r.cluster, Namespace: "shop", Name: "orders", UID: o.uid}
	if o.encoded() == "" {
		return record.Record{Holder: self}, true
	}
	rec := r.decode(o.encoded()).Clone()
	switch standing := rec.RelationTo(self); {
	case standing == record.OtherCluster && !o.claimed:
		r.result.Problem = condition.Stall(condition.HeldElsewhere, "chandler claim")
		if o.deleting {
			r.abandon()
		}
		return rec, false
	case standing != record.Own:
		rec.Reattach(self)
		r.reach("a reattached record")
	}
	return rec, true
}

var fingerprints = func() (all [3]record.Fingerprint) {
	for i := 1; i < len(all); i++ {
		all[i] = record.Fingerprinter{Key: []byte("key")}.Of(map[string]json.RawMessage{"size": []byte(strconv.Itoa(i))})
	}
	return all
}()

func entry(name string) v1.CatalogEntry { return v1.CatalogEntry{ID: name, Name: name} }

func (r *reconcile) input(rec *record.Record) lifecycle.Input {
	o := r.seen
	r.deleting = o.deleting || o.withdrawn
	in := lifecycle.Input{
		Kind: r.kind, Delete: r.deleting, Capabilities: r.abilities, Upgrade: true, Retry: count(o.retry), Abandon: o.abandon,
		Trigger: strconv.Itoa(o.generation), Stored: map[string]osb.BindingMetadata{},
	}
	request := record.Request{Parameters: fingerprints[o.spec.Parameters], Rotate: count(o.spec.Rotate), Maintenance: o.spec.Maintenance}
	switch {
	case in.Delete:
	case o.unreadable:
		in.Blocked = condition.Stall(condition.ParametersUnavailable, "create the Secret")
	default:
		in.Want = &record.Change{Plan: entry(o.spec.Plan), RequestedPlan: o.spec.Plan, Request: request}
		if !rec.Live() {
			r.begin(rec, request)
		}
	}
	if r.kind == record.Instance {
		return in
	}
	if rec.Live() {
		rec.FollowPlan(entry("db"), entry(o.spec.Plan))
	}
	if spare := r.spare; spare != nil {
		r.replyStore[spare.id], r.spare = *spare, nil
	}
	for id, kept := range r.replyStore {
		in.Stored[id] = kept.lifetime
	}
	in.Rotation = lifecycle.Rotation{Every: r.every, Overlap: overlap}
	if r.inUse == r.secret {
		in.Rotation.Delivered = r.inUse.id
	}
	return in
}

func count(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func (r *reconcile) begin(rec *record.Record, request record.Request) {
	if rec.Plan.ID != r.seen.spec.Plan {
		rec.Resources = nil
	}
	rec.Broker, rec.Service, rec.Plan = record.Name{Namespace: "global", Name: "data"}, entry("db"), entry(r.seen.spec.Plan)
	if r.kind == record.Binding {
		rec.Instance.ID = "parent"
	}
	if id := r.seen.adopt; id != "" {
		rec.Adopt(id, request, r.now)
		r.reach("an adoption")
	}
}

func (r *reconcile) Now() time.Time { return r.now }

func (r *reconcile) Admit(_ record.Record, call lifecycle.Call) (*condition.Problem, error) {
	if r.deleting {
		r.asked[call.ID] = true
	}
	if !r.fault(5) {
		return nil, nil
	}
	r.reach("a held call")
	r.held, r.dirty = true, true
	return condition.Wait(oneOf(r.sim, condition.Queued, condition.Suspended), "held"), nil
}

// Save writes the authoritative copy of the record first.
func (r *reconcile) Save(rec record.Record) error {
	if r.seen.status != "" || r.seen.annotation != "" && !r.called {
		if err := r.write(r.seen.annotation, rec.Encode()); err != nil {
			return err
		}
	}
	err := r.write(rec.EncodeDurable(), r.seen.status)
	r.called = r.called || err == nil
	return err
}

// save writes an outcome, the annotation first, and remembers one that it could not write.
func (r *reconcile) save(rec record.Record) error {
	if r.seen.encoded() == "" && len(rec.Resources) == 0 {
		return nil
	}
	err := r.write(rec.EncodeDurable(), r.seen.status)
	if err == nil {
		err = r.write(r.seen.annotation, rec.Encode())
	}
	if r.unsaved, r.called = nil, r.called && err != nil; err != nil {
		r.unsaved, r.unsavedOver = &rec, r.seen.encoded()
	}
	return err
}

func (r *reconcile) write(annotation, status string) error {
	if annotation == r.seen.annotation && status == r.seen.status {
		return nil
	}
	r.decode(annotation)
	r.interleave()
	if r.seen.version != r.object.version {
		r.reach("a stale write")
		return errWrite
	}
	if r.fault(r.writeFaults) {
		r.logf("  a write fails")
		return errWrite
	}
	r.previous = r.object
	r.object.annotation, r.object.status = annotation, status
	r.touch()
	r.logf("  stored %s", r.object.encoded())
	r.checkRecorded()
	if r.fault(r.writeFaults) {
		r.reach("a write that worked and said otherwise")
		return errWrite
	}
	r.seen = r.object
	r.interleave()
	return nil
}

func (r *reconcile) release() error {
	r.interleave()
	if r.seen.version != r.object.version {
		return errWrite
	}
	r.replyStore, r.secret, r.inUse = map[string]credentials{}, credentials{}, credentials{}
	if r.seen.deleting {
		r.object = object{}
	}
	return nil
}

func (r *reconcile) Send(rec record.Record, call lifecycle.Call) (lifecycle.Outcome, error) {
	req := request{action: call.Action, id: call.ID, token: call.Token, predecessor: call.Request.Predecessor, settings: r.seen.spec}
	req.settings.Plan, req.settings.Maintenance = call.Plan.ID, call.Request.Maintenance
	req.settings.Rotate, _ = strconv.Atoi(call.Request.Rotate)
	if svc := r.services[call.ID]; call.Action == record.Update && svc != nil {
		if !call.SendParameters {
			req.settings.Parameters = svc.settings.Parameters
		}
		if !call.SendMaintenance {
			req.settings.Maintenance = svc.settings.Maintenance
		}
	}
	r.checkCall(call, req)
	out := r.exchange(req)
	r.logf("  %s %.4s %+v: %v %v %s", call.Action, call.ID, req.settings, out.Err, out.Result.Outcome, out.Progress.State)
	r.noteReply(call, out)
	r.checkRecorded()
	r.interleave()

	if r.kind == record.Instance || out.credentials == nil || call.Purpose == lifecycle.FetchPresence {
		return out.Outcome, nil
	}
	if r.fault(r.writeFaults) {
		r.spare = out.credentials
		return out.Outcome, fmt.Errorf("keeping the credentials: %w", errWrite)
	}
	current := rec.Find(record.Current)
	maps.DeleteFunc(r.replyStore, func(id string, _ credentials) bool { return current == nil || id != rec.ID(current) })
	r.replyStore[call.ID], out.Stored = *out.credentials, &out.credentials.lifetime
	r.interleave()
	return out.Outcome, nil
}

// interleave lets other actors change things between two steps of a reconcile.
func (s *sim) interleave() {
	switch {
	case s.fault(s.crashes):
		s.reach("a crash between two steps")
		panic(crash{})
	case s.fault(2):
		s.touch()
		s.dirty = true
	case s.fault(6):
		s.backUp()
	}
}

func (s *sim) touch() {
	s.versions++
	s.object.version = s.versions
}

func (s *sim) restart() {
	s.logf("  the process restarts")
	s.advance(time.Millisecond)
	s.process, s.dirty = process{hinted: map[string]bool{}, taken: map[string]bool{}}, true
	if s.previous.uid == s.object.uid && s.fault(25) {
		s.behind = new(s.previous)
	}
}
