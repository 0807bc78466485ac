// Package tracker holds what the controller remembers of each instance and binding between reconciles.
// None of it is stored. Each part says when it is reset, and what happens if a crash loses it.
package tracker

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
)

// State is what is remembered under one namespace and name. Only the worker that is reconciling that
// name uses it, so it needs no lock.
type State struct {
	Watch   Watch
	Object  Object
	Shard   Shard
	Lock    Lock
	Backoff Backoff
}

// Watch is what the watch has reported under the name. It lasts until the name has no object and
// [Tracker.Forget] drops the whole state.
//
// A crash loses the objects that vanished and were not handled yet. Their services stay at the broker
// without a receipt.
type Watch struct {
	// Vanished lists the objects that were removed without Chandler releasing their finalizer, oldest first.
	Vanished []Deleted
	// FinalizerRace is a vanished object whose deletion Chandler is carrying out from memory.
	FinalizerRace client.Object

	// current is the object that now has the name. The cache can show a newer one before the watch does.
	current created
}

// Exists reports whether the watch last showed an object under the name.
func (w *Watch) Exists() bool { return w.current.uid != "" }

// Object is what is remembered of one object. [State.Observe] resets it when another object takes the name.
//
// A crash loses the time of the next poll, the result of a call that could not be saved, and the knowledge
// that the object is new. The stored record still shows that a call was made, so the engine finds out how
// it ended, and asks a person before it deletes what a failed create left behind.
type Object struct {
	UID types.UID
	// Engine is the lifecycle engine's own memory.
	Engine  lifecycle.Memory
	Unsaved Unsaved
	// Released is set once Chandler has begun to remove its finalizer, so that the object does not count as vanished.
	Released bool
	// FinalizerAddedAt is when this process wrote the object's finalizer and its first record.
	FinalizerAddedAt time.Time
	// StaleVersions lists the resource versions that this process has overwritten, the last of them at LastWrite.
	// A cache that still shows one of them is out of date.
	StaleVersions []string
	LastWrite     time.Time
	// RequesterHash is a hash of the requester annotation, which was first read with that value at RequesterSeenAt.
	RequesterHash   uint64
	RequesterSeenAt time.Time
	// CRDCheckedAt holds, for each deleted object that was asked about, when its CRD was last found not to be terminating.
	CRDCheckedAt map[types.UID]time.Time
}

// Unsaved is work that the stored record does not show yet. It is reset when the record is saved.
type Unsaved struct {
	// Record is the record that could not be written, or nil. Events are published once it is.
	Record *record.Record
	Events []lifecycle.Event
	// Replaces is the encoded record that was stored when the write failed.
	Replaces string
	// IntentSaved is set from the write that announces a call until its result is saved. In that time this
	// process has the newest record, even if a user edits the annotation.
	IntentSaved bool
}

// Shard is what is remembered while this shard is responsible for the name. [State.LeaveShard] resets it.
//
// A crash loses the earlier secret parameters. If a broker then quotes one whose Secret has changed, it
// is not redacted.
type Shard struct {
	// Active is set once this shard has worked on the object.
	Active bool
	// WaitingSince is when a wait began that the status does not show yet.
	WaitingSince time.Time
	// SentSecrets are the secret parameters that were sent, oldest first.
	SentSecrets []string

	// release allows the object's broker to move to another shard. It is nil while the broker is not pinned.
	release func()
}

// Lock is the object's use of the instance lock and of its broker's polling capacity. Every reconcile
// works it out again from the record, so a crash loses only the object's place in the lock's queue.
type Lock struct {
	// Key names the instance whose lock the object holds or waits for.
	Key string
	// Operating is set while the broker runs an asynchronous operation for the object.
	Operating bool
	// PollsAt is the broker among whose operations the object is counted.
	PollsAt types.NamespacedName
}

// Backoff delays an object whose last reconcile failed. It is reset by a reconcile that succeeds, or by
// a new request from a user. After a crash the object is tried at once.
//
// The queue's rate limiter cannot do this: a write that half succeeds causes a watch event, and events
// are not rate limited.
type Backoff struct {
	Failures int
	Until    time.Time
	// UserRequests is a digest of what users had asked for when the reconcile failed.
	UserRequests string
	// Reported is the last failure that was published as an event.
	Reported string
}

// Observe is called with each object that is read. It reports false if the watch has not shown that
// object yet, since until then it is unknown whether the object is new, and what the previous object of
// its name left behind. The watch event will bring another reconcile.
func (s *State) Observe(obj client.Object) bool {
	current := &s.Watch.current
	if current.uid != obj.GetUID() {
		return false
	}
	if !current.observed {
		current.observed = true
		s.Shard.Unpin()
		s.Object = Object{UID: obj.GetUID(), Engine: lifecycle.Memory{ObservedCreate: current.isNew && record.Encoded(obj) == ""}}
	}
	return true
}

// LeaveShard forgets what would be out of date if the object later returned to this shard.
func (s *State) LeaveShard() {
	s.Shard.Unpin()
	s.Shard, s.Object.Unsaved, s.Lock.Operating = Shard{}, Unsaved{}, false
}

// Pin records that the object keeps its broker in this shard until release is called.
func (s *Shard) Pin(release func()) {
	s.Unpin()
	s.release, s.Active = release, true
}

// Pinned reports whether the object keeps its broker in this shard.
func (s *Shard) Pinned() bool { return s.release != nil }

// Unpin allows the object's broker to move to another shard.
func (s *Shard) Unpin() {
	if s.release != nil {
		s.release()
		s.release = nil
	}
}

// RememberSecrets adds the values that were just sent, because a broker may quote one after its Secret has
// changed. The oldest are dropped when they take more than memlimit.Large.
func (s *Shard) RememberSecrets(sent []string) {
	// entryBytes is what each value costs beyond its text.
	const entryBytes = 64
	var kept []string
	room := memlimit.Large
	for _, secret := range slices.Backward(slices.Concat(s.SentSecrets, sent)) {
		if size := len(secret) + entryBytes; size <= room && !slices.Contains(kept, secret) {
			kept, room = append(kept, secret), room-size
		}
	}
	slices.Reverse(kept)
	s.SentSecrets = kept
}
