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

// Watch is what the watch has reported for this namespace and name. It lasts until the name has no object and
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
	current watchedObject
}

// Exists reports whether the watch last showed an object with this namespace and name.
func (w *Watch) Exists() bool { return w.current.uid != "" }

// Object is what is remembered of one object. [State.Observe] resets it when another object takes the name.
//
// A crash loses the time of the next poll, the result of a call that could not be saved, and the knowledge
// that the object is new. The stored record still shows that a call was made, so the engine finds out how
// it ended. If a provision failed, the engine now asks a person before it deletes the id, unless it had
// already started to.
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
	// CRDCheckedAt caches, by uid, when the reconciler's CRDTerminating last returned false.
	CRDCheckedAt map[types.UID]time.Time
}

// Unsaved is work that the stored record does not show yet. It is reset when the record is saved.
type Unsaved struct {
	// Record is the record that could not be written, or nil. Events are published once it is.
	Record *record.Record
	Events []lifecycle.Event
	// StoredAtFailure is the encoded record that was stored when the write failed.
	StoredAtFailure string
	// IntentSaved is set from when a call's intent is saved until its result is saved. In that time this
	// process has the newest record, even if a user edits the annotation.
	IntentSaved bool
}

// Shard is what is remembered while this shard is responsible for the name. [State.LeaveShard] resets it.
//
// A crash loses SentSecrets. If a broker's message then contains an old secret value, it is not redacted.
type Shard struct {
	// Active is set once this shard has worked on the object.
	Active bool
	// WaitingSince is when a wait began that the status does not show yet.
	WaitingSince time.Time
	// RefusedAt is when the broker refused a change that a new catalog might cure. It is zero once that is decided.
	RefusedAt time.Time
	// SentSecrets are the secret parameters that were sent, oldest first.
	SentSecrets []string

	// release allows the object's broker to move to another shard. It is nil while the broker is not pinned.
	release func()
}

// Lock is the object's use of the instance lock, and its part in its broker's count of running operations. Every
// reconcile works it out again from the record. After a crash, the lock is free until the object is reconciled.
type Lock struct {
	// Key names the instance whose lock the object holds or waits for.
	Key string
	// OperationRunning is set while the broker runs an asynchronous operation for the object.
	OperationRunning bool
	// OperationBroker is the broker whose count of running operations includes this object.
	OperationBroker types.NamespacedName
}

// Backoff delays an object whose last reconcile failed. It is reset by a reconcile that succeeds, or by
// a new request from a user. After a crash the object is tried at once.
//
// The queue's rate limiter cannot do this. If the annotation is written and the status write fails, the first
// write causes a watch event, and events are not rate limited.
type Backoff struct {
	Failures int
	Until    time.Time
	// UserInputDigest is a digest of the spec's generation and the users' annotations, as they were when the reconcile failed.
	UserInputDigest string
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
	if !current.readByWorker {
		current.readByWorker = true
		s.Shard.Unpin()
		s.Object = Object{UID: obj.GetUID(), Engine: lifecycle.Memory{ObservedCreate: current.isNew && record.Encoded(obj) == ""}}
	}
	return true
}

// LeaveShard forgets what would be out of date if the object later returned to this shard.
func (s *State) LeaveShard() {
	s.Shard.Unpin()
	s.Shard, s.Object.Unsaved, s.Lock.OperationRunning = Shard{}, Unsaved{}, false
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
