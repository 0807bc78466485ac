package faultybroker

import (
	"net/http"
	"slices"
)

// Match picks the calls that a script acts on. Its methods narrow it, and Reply, Drop, Hang,
// Hook or Async then puts the script in play.
//
// A call meets every Hook that matches, one of Reply, Drop and Hang, and one Async. Where several
// compete, scripts made with Next go first, oldest first, and then the newest made with Every.
type Match struct {
	broker              *Broker
	kinds               []Kind
	left                int // negative: no limit
	id, name, namespace string
	timing              timing
	header              http.Header
}

type timing int

const (
	beforeWork timing = iota
	afterWork
	late
)

type action int

const (
	actReply action = iota
	actDrop
	actHang
	actHook
	actAsync
)

// Next matches the next call of one of these kinds, or of any kind if none is given.
func (b *Broker) Next(kinds ...Kind) Match { return Match{broker: b, kinds: kinds, left: 1} }

// Every matches all calls of these kinds, or of any kind if none is given, until the script is cleared.
func (b *Broker) Every(kinds ...Kind) Match { return Match{broker: b, kinds: kinds, left: -1} }

// Times matches the next n calls.
func (m Match) Times(n int) Match { m.left = n; return m }

// ID matches calls with this instance or binding id.
func (m Match) ID(id string) Match { m.id = id; return m }

// Named matches calls about an instance, or its bindings, whose context gave this instance_name.
func (m Match) Named(name string) Match { m.name = name; return m }

// In matches calls about an instance, or its bindings, whose context gave this namespace.
func (m Match) In(namespace string) Match { m.namespace = namespace; return m }

// AfterWork lets the broker carry out the request before the script acts. Without it,
// Reply and Drop leave the work undone, and Hang and Hook come before it.
func (m Match) AfterWork() Match { m.timing = afterWork; return m }

// Late keeps a request that met Reply, Drop or Hang, and carries it out on [Script.Release],
// however long ago the platform gave up on it.
func (m Match) Late() Match { m.timing = late; return m }

// Header adds a header to the script's Reply.
func (m Match) Header(name, value string) Match {
	if m.header = m.header.Clone(); m.header == nil {
		m.header = http.Header{}
	}
	m.header.Add(name, value)
	return m
}

// Reply answers with this status and body, whatever the request and its login.
func (m Match) Reply(status int, body string) *Script {
	return m.play(&Script{action: actReply, reply: reply{status: status, header: m.header, body: []byte(body)}})
}

// Drop closes the connection with no answer. Go's HTTP client silently repeats a GET that is
// dropped on a reused connection, so failing one of those takes Every.
func (m Match) Drop() *Script { return m.play(&Script{action: actDrop}) }

// Hang holds the call until [Script.Release], and then lets it go on. If the caller hangs up
// first, work that was not yet done stays undone.
func (m Match) Hang() *Script { return m.play(&Script{action: actHang}) }

// Hook calls f during the call, which waits for it and then goes on even if the caller has died.
func (m Match) Hook(f func(Call)) *Script { return m.play(&Script{action: actHook, hook: f}) }

// Async makes provisions, updates, binds, unbinds and deprovisions asynchronous.
// Only calls that start an operation count: repeats and refusals do not.
func (m Match) Async(a Async) *Script { return m.play(&Script{action: actAsync, async: a}) }

// Async describes an asynchronous operation. The zero value succeeds at the first poll.
type Async struct {
	// Polls is how many polls are answered "in progress" before the end.
	Polls int
	// Held keeps the operation going until [Script.Release], or for ever without one.
	Held bool
	// Fail, if set, ends the operation in failure with this description. A failed create
	// leaves its resource alive, for the platform to clean up.
	Fail string
	// InstanceUnusable and UpdateUnrepeatable send instance_usable and update_repeatable as false with the failure.
	InstanceUnusable, UpdateUnrepeatable bool
	// Cancellable lets a DELETE end a create, where it would otherwise draw a ConcurrencyError.
	Cancellable bool
	// Progress is the description while the operation goes on.
	Progress string
	// RetryAfter is the Retry-After header of polls that say "in progress".
	RetryAfter string
	// Operation replaces the operation's token, which is otherwise unique and needs escaping.
	Operation string
}

// Script is a fault in play.
type Script struct {
	match  Match
	action action
	reply  reply
	hook   func(Call)
	async  Async

	hits              int
	reached, released chan struct{}
	onRelease         []func()
}

func (m Match) play(s *Script) *Script {
	s.match, s.reached, s.released = m, make(chan struct{}), make(chan struct{})
	if b := m.broker; m.left != 0 {
		b.locked(func() { b.scripts = append(b.scripts, s) })
	}
	return s
}

// Reached is closed when the first call meets the script, after the work if it says AfterWork.
func (s *Script) Reached() <-chan struct{} { return s.reached }

// Hits returns how many calls have met the script.
func (s *Script) Hits() (n int) {
	s.match.broker.locked(func() { n = s.hits })
	return n
}

// Clear stops the script from matching. What it holds stays held.
func (s *Script) Clear() { s.match.broker.locked(s.remove) }

// Release clears the script and lets go of all that it holds: hung calls go on, and by the time
// it returns, held operations have ended and late requests have been carried out.
func (s *Script) Release() { s.match.broker.locked(s.release) }

// ClearScripts releases every script that is still matching. One that has spent its calls needs its own Release.
func (b *Broker) ClearScripts() {
	b.locked(func() {
		for _, s := range slices.Clone(b.scripts) {
			s.release()
		}
	})
}

func (s *Script) release() {
	s.remove()
	if s.isReleased() {
		return
	}
	close(s.released)
	for _, f := range s.onRelease {
		f()
	}
	s.onRelease = nil
}

func (s *Script) isReleased() bool {
	select {
	case <-s.released:
		return true
	default:
		return false
	}
}

func (s *Script) remove() {
	b := s.match.broker
	b.scripts = slices.DeleteFunc(b.scripts, func(o *Script) bool { return o == s })
}

// whenReleased runs f on release, which may have come already. The broker must be locked.
func (s *Script) whenReleased(f func()) {
	if s.isReleased() {
		f()
		return
	}
	s.onRelease = append(s.onRelease, f)
}

func (s *Script) hit() {
	if s.hits++; s.hits == 1 {
		close(s.reached)
	}
}

func (s *Script) spend() {
	if s.match.left > 0 {
		if s.match.left--; s.match.left == 0 {
			s.remove()
		}
	}
}

func (m *Match) matches(c *Call) bool {
	return (len(m.kinds) == 0 || slices.Contains(m.kinds, c.Kind)) &&
		(m.id == "" || m.id == c.InstanceID || m.id == c.BindingID) &&
		(m.name == "" || m.name == c.InstanceName) &&
		(m.namespace == "" || m.namespace == c.Namespace)
}

// take spends and returns the script that wins the call among those with one of the actions, if any.
func (b *Broker) take(c *Call, actions ...action) *Script {
	var winner *Script
	for _, s := range b.scripts {
		if slices.Contains(actions, s.action) && s.match.matches(c) {
			if winner = s; s.match.left > 0 {
				break
			}
		}
	}
	if winner != nil {
		winner.spend()
	}
	return winner
}

func (b *Broker) takeHooks(c *Call) []*Script {
	var hooks []*Script
	for _, s := range b.scripts {
		if s.action == actHook && s.match.matches(c) {
			hooks = append(hooks, s)
		}
	}
	for _, s := range hooks {
		s.spend()
	}
	return hooks
}
