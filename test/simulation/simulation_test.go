package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

const (
	timeout    = time.Minute
	maxPolling = 3 * time.Minute
	overlap    = 10 * time.Minute
)

// TestMain sets defaults, which the command line overrides. The count is for each kind.
func TestMain(m *testing.M) {
	histories := 6000
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		histories = 1000
	}
	for name, value := range map[string]string{"rapid.checks": strconv.Itoa(histories), "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

func TestInstancesAreNeverDestroyedLeakedOrStuck(t *testing.T) {
	simulate(t, record.Instance, "an orphan mitigation", "Updated", "UpdateFailed", "InstanceUnusable", "InstanceMissing",
		"CreateUnconfirmed", "a way out: the old parameters", "a way out: delete", "a late update that changes the service",
		"a dashboard fetched after an operation", "a create repeated after a 503")
}

func TestBindingsAreNeverRevokedEarlyLeakedOrStuck(t *testing.T) {
	simulate(t, record.Binding, "Rotated", "CredentialsLost", "a rotation from a predecessor", "a revocation after the overlap",
		"BindingMissing", "a binding that is not found under another plan", "an unbind under the bound plan", "a lost bind that a poll shows to have failed")
}

// simulate runs the histories, and checks that they reached the states that matter.
func simulate(t *testing.T, kind record.Kind, wanted ...string) {
	t.Parallel()
	reached, histories := map[string]int{}, 0
	rapid.Check(t, func(t *rapid.T) {
		histories++
		seed := rapid.Uint64().Draw(t, "world")
		// Each step has a seed of its own, and zero skips it, so that shrinking leaves the others alone.
		steps := rapid.SliceOfN(rapid.Uint64(), 12, 80).Draw(t, "steps")
		s := newSim(t, kind, seed, reached)
		for _, step := range steps {
			if step != 0 {
				s.source.Seed(seed, step)
				s.step()
				s.checkRecorded()
			}
		}
		s.settle()
	})
	t.Logf("%d histories reached: %v", histories, reached)
	if t.Failed() || histories < 1000 {
		return
	}
	for _, state := range append(wanted,
		"Mitigating", "Settling", "CreateFailed", "IDConflict", "OperationTimedOut", "OperationFailed", "AttemptsExhausted",
		"a create that arrives after its delete", "a crash between two steps", "a held call", "a stale read", "a stale write",
		"a write that worked and said otherwise", "an outcome saved from memory", "a reattached record", "an etcd rollback",
		"an adoption", "a way out: retry", "a way out: abandon", "an end: gone", "an end: as wanted",
		"a way out: abandon one id", "a failed id that is given up", "BrokerUnavailable",
	) {
		if reached[state] == 0 {
			t.Errorf("no history reached %q", state)
		}
	}
}

// A sim is one history of one name.
type sim struct {
	etcd
	process
	broker

	t       *rapid.T
	source  *rand.PCG
	rand    *rand.Rand
	log     []func() string
	reached map[string]int

	kind      record.Kind
	abilities lifecycle.Capabilities
	every     time.Duration
	// callFaults, writeFaults and crashes are percentages, which count while faulty is set.
	callFaults, writeFaults, crashes int
	faulty, restores                 bool
	// enabledFaults leaves some kinds out of each history, so that the others come in long runs.
	enabledFaults []callFault

	now time.Time
	// result is the last run's. dirty means that a watch or an error has requeued the object.
	result      lifecycle.Result
	dirty, held bool
	versions    int
	previous    object
	backups     []etcd

	facts           map[string]*facts
	records         map[string]*decoded
	calls, refusals int
	burst           int
	burstStart      time.Time
	hastyReply      bool
	// dashboard is the one that this reconcile fetched after an operation.
	dashboard string
}

func newSim(t *rapid.T, kind record.Kind, seed uint64, reached map[string]int) *sim {
	s := &sim{
		t: t, source: rand.NewPCG(seed, 0), reached: reached, kind: kind, faulty: true,
		now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), facts: map[string]*facts{}, records: map[string]*decoded{},
		etcd:   etcd{cluster: "east", replyStore: map[string]credentials{}, released: map[string]time.Time{}, asked: map[string]bool{}},
		broker: broker{services: map[string]*service{}, operations: map[string]*operation{}},
	}
	s.rand = rand.New(s.source)
	s.callFaults, s.writeFaults, s.crashes, s.restores = oneOf(s, 10, 35, 70), oneOf(s, 0, 3, 12), oneOf(s, 0, 0, 2, 8), s.chance(50)
	for range 2 + s.rand.IntN(5) {
		s.enabledFaults = append(s.enabledFaults, callFault(s.rand.IntN(int(mishapKinds))))
	}
	s.abilities = lifecycle.Capabilities{
		Fetchable: s.chance(50), Rotatable: s.chance(50), ManualMitigation: s.chance(15),
		Timeout: timeout, MaxPolling: maxPolling, DriftInterval: oneOf(s, 0, time.Hour),
	}
	s.quirks = quirks{
		Async: s.chance(50), Cancels: s.chance(50), Tokens: s.chance(70), Repeat: oneOf(s, 200, 200, 409, 500), Hasty: s.chance(40),
		FirstIs200: s.chance(20), IdlePoll: oneOf(s, "true", "failed", "500"), Never410: s.chance(15), NoUpdates: s.chance(10),
	}
	if kind == record.Binding {
		s.BadRepeat, s.Reask = !s.Async && s.chance(50), s.Async && (!s.abilities.Fetchable || s.chance(30))
		s.EarlyCredentials, s.KeepsPlan = s.chance(30), !s.Never410 && s.chance(30)
		s.StrictPlan = !s.KeepsPlan && s.chance(50)
		s.every, s.Lifetime = oneOf(s, 0, 5*time.Hour), oneOf(s, 0, 6*time.Hour)
	}
	s.logf("%+v %+v", s.abilities, s.quirks)
	s.restart()
	s.create()
	if s.chance(8) {
		s.object.adopt = "old"
		s.services["old"] = &service{works: true, settings: s.object.spec}
		s.facts["old"] = &facts{holdsData: true, mayLeak: true, mayDiffer: true}
	}
	return s
}

func (s *sim) chance(percent int) bool { return s.rand.IntN(100) < percent }

func (s *sim) fault(percent int) bool { return s.faulty && s.chance(percent) }

func oneOf[T any](s *sim, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

func (s *sim) reach(state string) { s.reached[state]++ }

// logf formats only if the history fails.
func (s *sim) logf(format string, args ...any) {
	now := s.now
	s.log = append(s.log, func() string { return now.Format("02 15:04:05 ") + fmt.Sprintf(format, args...) })
}

func (s *sim) fatalf(format string, args ...any) {
	s.t.Helper()
	for _, line := range s.log {
		s.t.Log(line())
	}
	s.t.Fatalf(format, args...)
}

// step lets the controller, the clock, a user or an accident act.
func (s *sim) step() {
	if s.object.uid == "" && s.chance(50) {
		s.create()
	}
	switch n := s.rand.IntN(100); {
	case n < 45:
		if requeueAt := s.result.RequeueAt; !s.dirty && requeueAt.After(s.now) {
			s.advance(requeueAt.Sub(s.now))
		}
	case n < 55:
		s.advance(oneOf(s, time.Second, time.Minute, maxPolling, overlap, 5*time.Hour))
	case n < 60:
		s.backUp()
	case n < 63:
		s.restart()
	case n < 70 && s.restores && len(s.backups) > 0:
		s.restore()
	case s.object.uid != "":
		s.userActs()
		s.touch()
		s.dirty = true
	}
	if s.chance(40) {
		s.rollOut()
	}
	if s.chance(85) {
		s.reconcile()
	}
}

func (s *sim) userActs() {
	o, binding := &s.object, s.kind == record.Binding
	switch n := s.rand.IntN(20); {
	case n < 2:
		s.delete()
	case n < 6:
		o.retry++
	case n < 10:
		o.spec.Parameters = s.rand.IntN(len(fingerprints))
		s.edited()
	case n < 12:
		o.unreadable = !o.unreadable && s.chance(50)
		s.edited()
	case n < 13:
		o.claimed = true
	case n < 14 && binding && s.chance(70):
		s.changeInstancePlan()
	case n < 14 && binding:
		s.revokeAtBroker()
	case n < 17 && binding:
		o.spec.Rotate++
		s.edited()
	case n < 19 && binding:
		s.loseReplyStore()
	case binding:
		o.withdrawn = !o.withdrawn
		s.edited()
	case n < 18:
		o.spec.Plan = oneOf(s, "small", "large")
		s.edited()
	default:
		o.spec.Maintenance = fmt.Sprint("1.0.", s.versions)
		s.edited()
	}
	s.logf("the user leaves %+v retry %d unreadable %v withdrawn %v deleting %v", o.spec, o.retry, o.unreadable, o.withdrawn, o.deleting)
}

func (s *sim) edited() { s.object.generation++ }

func (s *sim) create() {
	s.touch()
	s.object = object{uid: fmt.Sprint("uid", s.versions), version: s.versions, spec: settings{Plan: "small", Parameters: 1}}
	s.sawCreated, s.behind, s.dirty = s.object.uid, nil, true
	s.logf("the user creates %s", s.object.uid)
}

func (s *sim) delete() {
	s.edited()
	// The finalizer comes with the first record.
	if s.object.deleting = true; s.object.annotation == "" {
		s.object = object{}
	}
}

// abandon removes the object without calling the broker.
func (s *sim) abandon() {
	for _, id := range s.decode(s.object.encoded()).live {
		s.fact(id).mayLeak = true
	}
	s.object, s.replyStore, s.secret, s.inUse = object{}, map[string]credentials{}, credentials{}, credentials{}
}

// changeInstancePlan moves a binding's instance to another plan. The instance lock rules that out during a bind, and
// the model has no way to repeat one under an earlier plan.
func (s *sim) changeInstancePlan() {
	if s.decode(s.object.encoded()).Find(record.Candidate) == nil && s.unsaved == nil && s.idle() {
		s.object.spec.Plan = oneOf(s, "small", "large", "huge")
		s.edited()
	}
}

// revokeAtBroker deletes the current binding behind Chandler's back.
func (s *sim) revokeAtBroker() {
	rec := s.decode(s.object.encoded())
	if current := rec.Find(record.Current); current != nil && s.idle() {
		id := rec.ID(current)
		s.logf("the broker forgets %.4s", id)
		delete(s.services, id)
		s.fact(id).mayDiffer, s.fact(id).lostCopy = true, true
	}
}

func (s *sim) loseReplyStore() {
	s.logf("the kept credentials are destroyed")
	for id := range s.replyStore {
		s.fact(id).lostCopy = true
	}
	clear(s.replyStore)
}

// rollOut has the applications take up what is in the Secret.
func (s *sim) rollOut() {
	if s.inUse == s.secret {
		return
	}
	s.logf("applications use %.4s", s.secret.id)
	s.released[s.inUse.id], s.inUse, s.dirty = s.now, s.secret, true
}

func (s *sim) backUp() {
	if s.restores && s.object.uid != "" {
		s.logf("backup %d", len(s.backups))
		s.backups = append(s.backups, s.clone())
	}
}

// restore replaces the cluster's state with a backup's. Later backups are discarded, as their history is undone.
func (s *sim) restore() {
	n := s.rand.IntN(len(s.backups))
	before, how := s.object, oneOf(s, "etcd", "etcd", "etcd, with the controller running", "annotation", "annotation, onto a new object", "elsewhere")
	s.etcd, s.backups = s.backups[n].clone(), s.backups[:n+1]
	s.logf("restore of backup %d: %s", n, how)
	s.previous, s.behind, s.spare, s.dirty = object{}, nil, nil, true
	clear(s.hinted)
	clear(s.taken)
	backup := s.object
	switch how {
	case "etcd":
		s.reach("an etcd rollback")
		s.restart()
	case "etcd, with the controller running":
		// The model rolls applications back too, so no memory of a later delivery may survive.
		if s.uid != before.uid || s.kind == record.Binding && s.unsaved != nil {
			s.restart()
		}
	default:
		// A status can be a step ahead of its annotation. Like a later backup, it then describes an undone history.
		for i := range s.backups {
			if b := &s.backups[i].object; b.annotation == backup.annotation {
				b.status = ""
			}
		}
		s.create()
		if how == "annotation, onto a new object" {
			// The object came first, from Git, and was still waiting for its parameters.
			s.object.unreadable = true
			s.reconcile()
		}
		o := &s.object
		o.spec, o.adopt, o.retry, o.unreadable, o.annotation = backup.spec, backup.adopt, backup.retry, false, backup.annotation
		if s.dirty = true; how == "elsewhere" {
			s.cluster = fmt.Sprint("cluster", s.versions)
			s.restart()
		}
		if s.chance(30) {
			s.loseReplyStore()
		}
	}
	s.touch()
	s.excuseWhatTheBackupLacks(backup.version)
}

func (s *sim) excuseWhatTheBackupLacks(backupVersion int) {
	rec := s.decode(s.object.encoded())
	for id, f := range s.facts {
		f.mayDiffer, f.markedOrphan = true, false
		at := slices.IndexFunc(rec.Resources, func(r record.Resource) bool { return rec.ID(&r) == id })
		if at < 0 || !rec.Resources[at].Live() {
			f.mayLeak, f.deleteSent = true, false
			continue
		}
		r := rec.Resources[at]
		f.deleteSent = r.DeleteSent
		f.mayLeak = f.mayLeak || r.State == record.Deleted || slices.ContainsFunc(s.late, func(req request) bool { return req.id == id })
		// The backup polls a delete, and the broker would answer about an update that the backup lacks.
		if r.Operation != nil && r.Operation.Action == record.Delete && s.services[id] != nil && f.updatedAt >= backupVersion {
			f.mayLeak = true
		}
	}
}
