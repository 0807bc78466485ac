package simulation

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/osb"
)

// quirks are the ways in which a broker always misbehaves. Unlike faults, they never stop.
type quirks struct {
	Async, Cancels, Tokens bool
	// Repeat is the status of a repeated create: 200, 409 or 500. Hasty sends 200 while still at work.
	Repeat int
	Hasty  bool
	// FirstIs200 answers a first create as if it were a repeat.
	FirstIs200 bool
	// IdlePoll answers a poll about work that was not asynchronous.
	IdlePoll string
	// Never410 fails the delete of what it does not have.
	Never410  bool
	NoUpdates bool
	// BadRepeat answers a repeated bind with a password that does not work.
	BadRepeat bool
	// Reask gives an asynchronous binding's credentials only to a repeated bind.
	Reask bool
	// EarlyCredentials answers a fetch with credentials while the bind is running, and after it has failed.
	EarlyCredentials bool
	// KeepsPlan finds a binding only under the plan that it was made with. StrictPlan refuses to unbind what it does
	// not have under any plan but the instance's.
	KeepsPlan, StrictPlan bool
	Lifetime              time.Duration
}

// A service is what the broker holds under one id.
type service struct {
	works    bool
	settings settings
	lifetime osb.BindingMetadata
	created  time.Time
}

// settings is what a request asks for.
type settings struct {
	Plan               string
	Parameters, Rotate int
	Maintenance        string
}

type operation struct {
	request
	token string
	ends  time.Time
	state osb.State
	fails bool
}

type request struct {
	action      record.Action
	id, token   string
	predecessor string
	settings    settings
	arrives     time.Time
}

// A reply is an outcome, and the credentials that came with it.
type reply struct {
	lifecycle.Outcome
	credentials *credentials
}

type credentials struct {
	id       string
	wrong    bool
	lifetime osb.BindingMetadata
}

type broker struct {
	quirks
	services   map[string]*service
	operations map[string]*operation
	late       []request
	tokens     int
}

func failure(kind osb.Kind, code string) reply {
	return reply{Outcome: lifecycle.Outcome{Err: &osb.Error{Kind: kind, Code: code}}}
}

func success(outcome osb.Outcome, token string) reply {
	return reply{Outcome: lifecycle.Outcome{Result: osb.Result{Outcome: outcome, Operation: token}}}
}

func progress(state osb.State) reply {
	return reply{Outcome: lifecycle.Outcome{Progress: osb.Progress{State: state}}}
}

func (b *broker) running(id string) *operation {
	if op := b.operations[id]; op != nil && op.state == osb.StateInProgress {
		return op
	}
	return nil
}

func (b *broker) idle() bool {
	for id := range b.operations {
		if b.running(id) != nil {
			return false
		}
	}
	return len(b.late) == 0
}

// advance moves the clock. Operations end, and late requests arrive.
func (s *sim) advance(d time.Duration) {
	s.now = s.now.Add(d)
	for id, op := range s.operations {
		if s.running(id) == nil || op.ends.After(s.now) {
			continue
		}
		if op.state = osb.StateFailed; !op.fails {
			op.state = osb.StateSucceeded
			s.complete(op.request)
		}
	}
	s.late = slices.DeleteFunc(s.late, func(req request) bool {
		if req.arrives.After(s.now) {
			return false
		}
		s.logf("  the late %s of %.4s arrives", req.action, req.id)
		if req.action == record.Create && s.fact(req.id).deleteSent {
			s.reach("a create that arrives after its delete")
		}
		if svc := s.services[req.id]; req.action == record.Update && svc != nil {
			if svc.settings != req.settings {
				s.reach("a late update that changes the service")
			}
			// A broker accepts only the version in its catalog, so a late copy cannot downgrade.
			req.settings.Maintenance = laterVersion(req.settings.Maintenance, svc.settings.Maintenance)
		}
		s.serve(req)
		return true
	})
}

// laterVersion compares versions that differ only in their last number, or are empty.
func laterVersion(a, b string) string {
	if len(a) > len(b) || len(a) == len(b) && a > b {
		return a
	}
	return b
}

func (s *sim) complete(req request) {
	switch svc := s.services[req.id]; req.action {
	case record.Create:
		svc.works = true
	case record.Update:
		svc.settings = req.settings
	default:
		delete(s.services, req.id)
	}
}

// start does a request's work, now or later.
func (s *sim) start(req request, done osb.Outcome) reply {
	if !s.Async || s.chance(20) {
		delete(s.operations, req.id)
		s.complete(req)
		return success(done, "")
	}
	op := &operation{request: req, state: osb.StateInProgress, fails: s.fault(25)}
	if op.ends = s.now.Add(oneOf(s, time.Second, 20*time.Second)); s.fault(15) {
		op.ends = s.now.Add(10 * maxPolling)
	}
	if s.tokens++; s.Tokens {
		op.token = fmt.Sprint("op", s.tokens)
	}
	s.operations[req.id] = op
	return success(osb.Accepted, op.token)
}

// serve answers a request that has reached the broker.
func (s *sim) serve(req request) reply {
	svc, op := s.services[req.id], s.running(req.id)
	if s.KeepsPlan && svc != nil && svc.settings.Plan != req.settings.Plan {
		s.reach("a binding that is not found under another plan")
		svc = nil
	}
	switch req.action {
	case record.Create:
		return s.serveCreate(req)
	case record.Poll:
		return s.servePoll(req)
	case record.Fetch:
		switch {
		case !s.abilities.Fetchable:
			return failure(osb.Refused, "")
		case svc != nil && !svc.works && s.EarlyCredentials:
			return reply{credentials: &credentials{id: req.id, wrong: true}}
		case svc == nil || !svc.works:
			return failure(osb.NotFound, "")
		case op != nil:
			return failure(osb.Busy, osb.CodeConcurrencyError)
		case s.Reask:
			return reply{}
		}
		return reply{Outcome: lifecycle.Outcome{Dashboard: dashboardOf(req.id)}, credentials: &credentials{id: req.id, lifetime: svc.lifetime}}
	case record.Update:
		switch {
		case s.NoUpdates:
			return failure(osb.Refused, "")
		case svc == nil || !svc.works:
			return failure(osb.NotFound, "")
		case op != nil:
			return failure(osb.Busy, osb.CodeConcurrencyError)
		}
		s.fact(req.id).updatedAt = s.versions
	default:
		switch {
		case s.StrictPlan && svc == nil && req.settings.Plan != s.object.spec.Plan:
			return failure(osb.Refused, "")
		case svc == nil && s.Never410:
			return failure(osb.Failed, "")
		case svc == nil:
			return failure(osb.Gone, "")
		case op != nil && op.action == record.Delete:
			return success(osb.Accepted, op.token)
		case op != nil && !s.Cancels:
			return failure(osb.Busy, osb.CodeConcurrencyError)
		}
	}
	return s.start(req, osb.Done)
}

// dashboardOf is a detail that only a fetch reveals.
func dashboardOf(id string) string { return "https://dashboard/" + id }

func (s *sim) serveCreate(req request) reply {
	svc, op := s.services[req.id], s.running(req.id)
	out := success(osb.Existed, "")
	switch {
	case svc == nil && req.predecessor != "" && s.services[req.predecessor] == nil:
		return failure(osb.Refused, "")
	case svc == nil:
		svc = &service{settings: req.settings, created: s.now}
		if from := s.services[req.predecessor]; from != nil {
			svc.settings.Parameters = from.settings.Parameters
			if svc.settings != req.settings && s.fact(req.predecessor).mayDiffer {
				s.fact(req.id).mayDiffer = true
			}
		}
		if s.Lifetime > 0 {
			if svc.lifetime.ExpiresAt = s.now.Add(s.Lifetime); s.fault(15) {
				svc.lifetime.ExpiresAt = s.now.Add(-time.Minute)
			}
		}
		s.services[req.id] = svc
		if out = s.start(req, osb.Done); s.FirstIs200 && svc.works {
			out.Result.Outcome = osb.Existed
		}
	case svc.settings.Plan != req.settings.Plan || svc.settings.Parameters != req.settings.Parameters:
		return failure(osb.Conflict, "")
	case op != nil && op.action != record.Create:
		return failure(osb.Busy, osb.CodeConcurrencyError)
	case s.BadRepeat && svc.works:
		return reply{credentials: &credentials{id: req.id, wrong: true}}
	case s.Reask && svc.works:
	case s.Repeat == 409:
		return failure(osb.Conflict, "")
	case s.Repeat == 500:
		return failure(osb.Failed, "")
	case op != nil && s.Hasty:
		return out
	case op != nil:
		return success(osb.Accepted, op.token)
	case !svc.works:
		out = s.start(req, osb.Done)
	}
	if svc.works {
		out.credentials = &credentials{id: req.id, lifetime: svc.lifetime}
	}
	return out
}

func (s *sim) servePoll(req request) reply {
	op, svc := s.operations[req.id], s.services[req.id]
	switch {
	case op != nil && req.token != "" && req.token != op.token:
		return failure(osb.Refused, "")
	case op != nil && svc == nil && !s.Never410:
		return failure(osb.Gone, "")
	case op != nil:
		out := progress(op.state)
		if op.state == osb.StateFailed && op.action == record.Update {
			out.Progress.InstanceUnusable = s.fault(30)
		}
		return out
	case s.IdlePoll == "500":
		return failure(osb.Failed, "")
	case s.IdlePoll == "failed" || svc != nil && !svc.works:
		return progress(osb.StateFailed)
	case svc == nil:
		return failure(osb.NotFound, "")
	}
	return progress(osb.StateSucceeded)
}

// A callFault is a way for a call to go wrong.
type callFault int

const (
	rejected callFault = iota
	failedEarly
	failedHalfway
	late
	replyLost
	// unavailable is a 503. It is usually the broker's, and sometimes that of a proxy which lost the reply.
	unavailable
	mishapKinds
)

// exchange carries a request to the broker and its reply back, through whatever goes wrong.
func (s *sim) exchange(req request) reply {
	if !s.fault(s.callFaults) {
		out := s.serve(req)
		if s.fault(10) {
			out.Result.RetryAfter, out.Progress.RetryAfter = 30*time.Second, 30*time.Second
		}
		return out
	}
	switch oneOf(s, s.enabledFaults...) {
	case rejected:
		out := failure(oneOf(s, osb.Unreachable, osb.Busy, osb.Refused, osb.Unauthorized, osb.NotFound, osb.VersionRefused, osb.Conflict), "")
		if req.action == record.Update || req.action == record.Create {
			out = oneOf(s, out, out, out, failure(osb.Gone, ""), failure(osb.Refused, osb.CodeMaintenanceInfoConflict))
		}
		if s.chance(20) {
			out.Err.RetryAfter = time.Minute
		}
		return out
	case failedEarly:
		out := failure(oneOf(s, osb.Failed, osb.Failed, osb.Unknown, osb.Garbled), "")
		if out.Err.Kind == osb.Failed && req.action == record.Update {
			out.Err.Damage = osb.Damage{InstanceUnusable: s.chance(30), UpdateUnrepeatable: s.chance(30)}
		}
		return out
	case unavailable:
		if req.action != record.Update && s.chance(25) {
			s.serve(req)
		}
		out := failure(osb.Failed, "")
		out.Err.Status = http.StatusServiceUnavailable
		return out
	case failedHalfway:
		if req.action == record.Create && s.services[req.id] == nil {
			s.services[req.id] = &service{settings: req.settings}
		}
		return failure(osb.Failed, "")
	case late:
		if req.action.Changes() {
			req.arrives = s.now.Add(oneOf(s, timeout+time.Second, 2*timeout, 4*timeout-time.Second))
			s.late = append(s.late, req)
		}
		s.advance(oneOf(s, 0, timeout))
		return failure(osb.Unknown, "")
	default:
		s.serve(req)
	}
	if req.action == record.Update {
		return failure(oneOf(s, osb.Unknown, osb.Garbled), "")
	}
	return failure(oneOf(s, osb.Unknown, osb.Garbled, osb.Failed), "")
}
