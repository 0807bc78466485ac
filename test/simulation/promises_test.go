package simulation

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// facts is what an observer of everything knows about one id.
type facts struct {
	// holdsData says that the instance was once Ready.
	holdsData  bool
	deleteSent bool
	// updatedAt is the newest object version at the time that the broker last took an update.
	updatedAt int
	// wasCurrent says that a stored record has had it in use.
	wasCurrent bool
	// markedOrphan says that a stored record, and so perhaps a backup, calls it an orphan.
	markedOrphan bool
	// confirmed says that the broker confirmed a delete.
	confirmed bool
	// turnedAway says that its last create got a 503.
	turnedAway bool

	// The remaining fields waive a check, in cases that no platform could handle.

	// mayLeak: it was left out of a backup, or abandoned.
	mayLeak bool
	// mayDiffer: it changed behind the record's back, or the broker's replies were misleading.
	mayDiffer bool
	// lostCopy: its kept credentials were destroyed.
	lostCopy bool
}

func (s *sim) fact(id string) *facts {
	if s.facts[id] == nil {
		s.facts[id] = &facts{}
	}
	return s.facts[id]
}

type decoded struct {
	record.Record
	live []string
}

// decode reads a stored record, which must always work.
func (s *sim) decode(encoded string) *decoded {
	if d := s.records[encoded]; d != nil {
		return d
	}
	d := &decoded{}
	if encoded != "" {
		var err error
		if d.Record, err = record.Decode(encoded); err != nil {
			s.fatalf("a stored record cannot be read: %v\n%s", err, encoded)
		}
	}
	d.live, s.records[encoded] = d.LiveIDs(), d
	return d
}

// checkRecorded checks that nothing leaks.
func (s *sim) checkRecorded() {
	rec := s.decode(s.object.encoded())
	check := func(id string) {
		if !slices.Contains(rec.live, id) && !s.fact(id).mayLeak {
			s.fatalf("leak: the broker has or will get %s, and the record is %s", id, s.object.encoded())
		}
	}
	for id := range s.services {
		check(id)
	}
	for _, req := range s.late {
		if req.action == record.Create {
			check(req.id)
		}
	}
	for i := range rec.Resources {
		r := &rec.Resources[i]
		if !r.Live() {
			continue
		}
		f := s.fact(rec.ID(r))
		f.wasCurrent = f.wasCurrent || r.Role == record.Current
		if f.markedOrphan = f.markedOrphan || r.Role == record.Orphan; f.markedOrphan && !r.DeleteSent {
			s.fatalf("%s may come into use, and a backup would delete it as an orphan", rec.ID(r))
		}
	}
}

// checkGivenUp checks that Chandler gives up by itself only on an id that was never in use, or that
// the broker has said is deleted.
func (s *sim) checkGivenUp(id string) {
	f := s.fact(id)
	if id != s.object.abandon && !f.mayDiffer && f.wasCurrent && !f.confirmed {
		s.fatalf("leak: %s was in use, and its delete was given up", id)
	}
	f.mayLeak = true
	s.reach("a failed id that is given up")
}

// use notes that the object is Ready with this id.
func (s *sim) use(id string) {
	f := s.fact(id)
	if s.kind == record.Binding {
		if kept, ok := s.replyStore[id]; ok {
			// After a rollback the same id is generated again, so a first bind can be a repeat without Chandler
			// knowing.
			if s.secret = kept; kept.wrong && !f.mayDiffer {
				s.fatalf("the Secret got a password that does not work")
			}
		}
		return
	}
	svc := s.services[id]
	if f.holdsData = svc != nil; f.markedOrphan || !f.mayDiffer && !s.asked[id] && (svc == nil || !svc.works) {
		s.fatalf("the object is ready, and %s is an orphan or unfinished: %+v", id, svc)
	}
}

// checkCall checks a call as it leaves.
func (r *reconcile) checkCall(call lifecycle.Call, req request) {
	if r.calls++; r.now.After(r.burstStart) {
		r.burstStart, r.burst = r.now, 0
	}
	if r.burst++; r.burst > 40 && !r.faulty {
		r.fatalf("busy loop: %d calls in an instant", r.burst)
	}
	f := r.fact(call.ID)
	switch call.Action {
	case record.Create:
		if f.deleteSent {
			r.fatalf("a create of %s follows its delete", call.ID)
		}
		if svc := r.services[call.ID]; svc != nil && !f.mayDiffer &&
			(svc.settings.Plan != req.settings.Plan || svc.settings.Parameters != req.settings.Parameters) {
			r.fatalf("the repeat asks for %+v, and the broker has %+v", req.settings, svc.settings)
		}
		if from := req.predecessor; from != "" && !call.Repeat {
			r.reach("a rotation from a predecessor")
			if expires := r.replyStore[from].lifetime.ExpiresAt; !r.abilities.Rotatable || !expires.IsZero() && !expires.After(r.now) {
				r.fatalf("%s may not be named as a predecessor", from)
			}
		}
	case record.Delete:
		r.checkDelete(call, f)
		f.deleteSent = true
	default:
	}
}

// checkDelete checks that nothing is destroyed unasked.
func (r *reconcile) checkDelete(call lifecycle.Call, f *facts) {
	id := call.ID
	if r.taken[id] {
		r.fatalf("destroyed: %s was someone else's", id)
	}
	if r.asked[id] {
		return
	}
	if r.kind == record.Instance {
		r.reach("an orphan mitigation")
		if f.holdsData || r.hinted[id] && !f.deleteSent {
			r.fatalf("destroyed: %s holds data, or drew a 200 or a 409, and nobody asked to delete it", id)
		}
		return
	}
	released, wasUsed := r.released[id]
	if (r.inUse.id == id || wasUsed && r.now.Before(released.Add(overlap))) && (!call.Mitigation || !f.lostCopy) {
		r.fatalf("revoked: %s is in use, or in its overlap", id)
	}
	if wasUsed {
		r.reach("a revocation after the overlap")
	}
}

// noteReply records what the controller was told.
func (r *reconcile) noteReply(call lifecycle.Call, out reply) {
	f, kind := r.fact(call.ID), osb.Kind(-1)
	if out.Err != nil {
		kind = out.Err.Kind
	}
	if out.Err != nil || out.Progress.State == osb.StateFailed {
		r.refusals++
	}
	svc := r.services[call.ID]
	r.noteQuirks(call, out, f)
	switch call.Action {
	case record.Create:
		existed := out.Err == nil && out.Result.Outcome == osb.Existed
		r.hinted[call.ID] = r.hinted[call.ID] || existed || kind == osb.Conflict || kind == osb.Garbled
		r.taken[call.ID] = kind == osb.Conflict && !call.Repeat && r.memory.ObservedCreate
		if (existed || kind == osb.Conflict) && !r.memory.ObservedCreate && len(r.late) == 0 && !r.KeepsPlan {
			// Whatever a backup lacked, the controller has now been told of it, though not of its plan.
			f.mayLeak = false
		}
		// A 200 for unfinished work is found out only if the next poll tells the truth.
		r.hastyReply = existed && !svc.works
	case record.Update:
		// If a broker refuses a resync, Chandler assumes that it already has that state.
		f.mayDiffer = f.mayDiffer || kind == osb.Refused && call.SendParameters
	case record.Delete:
		f.confirmed = f.confirmed || out.Err == nil && out.Result.Outcome != osb.Accepted
	default:
		f.confirmed = f.confirmed || f.deleteSent && (kind == osb.Gone || out.Progress.State == osb.StateSucceeded)
		if r.hastyReply && out.Progress.State != osb.StateInProgress && kind != osb.Unknown {
			f.mayDiffer = true
		}
	}
}

// noteQuirks records the replies that no platform could read correctly, and the states that quirks lead to.
func (r *reconcile) noteQuirks(call lifecycle.Call, out reply, f *facts) {
	err := out.Err
	unavailable := err != nil && err.Status == http.StatusServiceUnavailable
	switch {
	case call.Action == record.Create:
		if f.turnedAway && call.Repeat {
			r.reach("a create repeated after a 503")
		}
		f.turnedAway = unavailable
	case call.Action == record.Delete && call.UnderBoundPlan:
		r.reach("an unbind under the bound plan")
		// A passing refusal cannot be told from that of a broker which accepts only the current plan.
		f.mayLeak = f.mayLeak || r.KeepsPlan && err != nil && (err.Kind == osb.Refused || err.Kind == osb.NotFound)
	case call.Action == record.Poll && r.EarlyCredentials && err != nil:
		// Brokers that bind synchronously answer polls with errors too.
		f.mayDiffer = f.mayDiffer || !unavailable && err.Kind != osb.Unreachable && err.Kind != osb.Busy
	case call.Action == record.Poll && r.EarlyCredentials && r.Tokens && call.Token == "" && out.Progress.State == osb.StateFailed:
		r.reach("a lost bind that a poll shows to have failed")
	case call.Purpose == lifecycle.FetchDetails && err == nil && out.Dashboard != "":
		r.reach("a dashboard fetched after an operation")
		r.dashboard = out.Dashboard
	}
}

func (s *sim) checkResult(rec record.Record, in lifecycle.Input) {
	v := s.result
	if s.dashboard != "" && rec.Dashboard != s.dashboard {
		s.fatalf("the dashboard %s was fetched, and the record has %q", s.dashboard, rec.Dashboard)
	}
	for _, event := range v.Events {
		s.reach(string(event.Reason))
	}
	if v.Problem != nil {
		s.reach(string(v.Problem.Reason))
	}
	// A full record waits for a rollout, and a delayed call for whatever delays it. A watch requeues both.
	if p := v.Problem; p != nil && !p.Stalled && v.RequeueAt.IsZero() && !s.held && !strings.Contains(p.Message, "earlier ids") {
		s.fatalf("stuck: %q has no time to look again", p.Message)
	}
	if v.Problem == nil && !v.Gone && (in.Delete || rec.Find(record.Current) == nil) {
		s.fatalf("stuck: neither ready nor gone, and no problem is reported")
	}
}

// settle stops the faults, and runs the controller only when it asked to be run. A person steps
// in only at a stall, and does only what its message says.
func (s *sim) settle() {
	s.logf("the faults stop")
	s.faulty, s.burst = false, 0
	var person person
	for round, waits := 0, 0; round < 400; round++ {
		s.rollOut()
		if requeueAt := s.result.RequeueAt; s.dirty || !requeueAt.IsZero() && !requeueAt.After(s.now) {
			s.reconcile()
			continue
		}
		problem, requeueAt := s.result.Problem, s.result.RequeueAt
		advice := slices.IndexFunc(s.result.Warnings, func(w string) bool { return strings.Contains(w, "--id") })
		switch {
		case s.object.uid == "" || s.result.Gone:
			s.advance(24 * time.Hour)
			s.checkRecorded()
			s.reach("an end: gone")
			return
		case !s.idle() && (requeueAt.IsZero() || problem == nil || problem.Stalled):
			s.advance(5 * maxPolling)
		case problem == nil && advice >= 0 && s.Never410:
			person.act(s, &condition.Problem{Message: s.result.Warnings[advice]})
		case problem == nil && len(s.decode(s.object.status).Resources) == 1:
			s.checkAsWanted()
			s.reach("an end: ready")
			return
		case problem != nil && problem.Stalled && (requeueAt.IsZero() || waits >= 2):
			waits = 0
			person.act(s, problem)
		case requeueAt.IsZero():
			s.fatalf("stuck: work is left, and nothing will run it: %s", s.object.status)
		default:
			if problem != nil && problem.Stalled {
				waits++
			}
			s.advance(max(requeueAt.Sub(s.now), time.Duration(round)*time.Second))
		}
	}
	s.fatalf("stuck: no end in sight, at %+v", s.result.Problem)
}

// A person follows the advice in the messages.
type person struct {
	// retries counts those made since the last new id.
	retries, idCount int
	// calls and refusals are the broker's counts at the last retry.
	calls, refusals int
}

func (p *person) act(s *sim, problem *condition.Problem) {
	says := func(text string) bool { return strings.Contains(strings.ToLower(problem.Message), text) }
	s.logf("a person reads: %s", problem.Message)
	// The calls that a person asks for are no busy loop.
	s.burst = 0
	rec := s.decode(s.object.encoded())
	if rec.IDCount != p.idCount {
		*p = person{idCount: rec.IDCount}
	}
	switch {
	case says("create the secret"):
		s.object.unreadable = false
		s.edited()
	case says("chandler claim"):
		s.object.claimed = true
	case says("chandler rotate"):
		s.object.spec.Rotate++
		s.edited()
	case says("put them back"):
		s.object.spec.Parameters = slices.Index(fingerprints[:], rec.Main().Sent.Parameters)
		s.edited()
		s.reach("a way out: the old parameters")
	case says("chandler retry") && p.retries < 2:
		p.retries, p.calls, p.refusals = p.retries+1, s.calls, s.refusals
		s.object.retry++
		s.reach("a way out: retry")
	case says("chandler retry") && s.refusals == p.refusals:
		s.fatalf("stuck: the broker did not refuse the retry (%d calls), and still: %s", s.calls-p.calls, problem.Message)
	case says("--id") && s.Never410:
		_, s.object.abandon, _ = strings.Cut(problem.Message, "--id ")
		s.reach("a way out: abandon one id")
	case says("chandler abandon") && s.Never410:
		if !s.object.deleting && !s.object.withdrawn {
			s.fatalf("the advice would delete an object that is wanted: %s", problem.Message)
		}
		s.abandon()
		s.reach("a way out: abandon")
	case says("put the spec back") && s.NoUpdates && p.retries == 2:
		main := rec.Main()
		s.object.spec = settings{rec.Plan.ID, slices.Index(fingerprints[:], main.Sent.Parameters), 0, main.Sent.Maintenance}
		p.retries++
		s.edited()
	case says("delete this "+string(s.kind)) && !s.object.deleting:
		s.delete()
		s.reach("a way out: delete")
	default:
		s.fatalf("stuck: no way out is left in: %s", problem.Message)
	}
	s.touch()
	s.dirty = true
}

func (s *sim) checkAsWanted() {
	rec := s.decode(s.object.status)
	id, want := rec.live[0], s.object.spec
	svc := s.services[id]
	if s.fact(id).mayDiffer {
		return
	}
	if svc == nil || !svc.works {
		s.fatalf("the object is ready, and the broker's %s is %+v", id, svc)
	}
	if want.Maintenance == "" {
		want.Maintenance = svc.settings.Maintenance
	}
	if s.kind == record.Binding {
		want.Plan = svc.settings.Plan // A binding outlives a change of plan.
	}
	if svc.settings != want {
		s.fatalf("the object is ready and wants %+v, and the broker has %+v", want, svc.settings)
	}
	s.reach("an end: as wanted")
	if s.kind == record.Instance {
		return
	}
	if s.inUse.id != id {
		s.fatalf("the binding is %s, and applications use %q", id, s.inUse.id)
	}
	requeueAt, expires := s.result.RequeueAt, svc.lifetime.ExpiresAt
	if !expires.IsZero() && (requeueAt.IsZero() || expires.After(s.now.Add(time.Hour)) && !requeueAt.Before(expires)) {
		s.fatalf("the credentials expire at %v, and the next look is at %v", expires, requeueAt)
	}
	if s.every > 0 && (requeueAt.IsZero() || requeueAt.After(s.now.Add(s.every))) {
		s.fatalf("a rotation is due every %v, and the next look is at %v", s.every, requeueAt)
	}
}
