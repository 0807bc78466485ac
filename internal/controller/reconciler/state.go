package reconciler

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
)

// state is what this process remembers of one name. A crash loses it, and that is always safe.
type state struct {
	// uid is the object that was last read, and memory is of that one.
	uid    types.UID
	memory lifecycle.Memory
	// watched is what the watch last said is under the name. The cache can be ahead of it.
	watched arrival
	// superseded lists the resource versions that this process has written over, since supersededAt.
	superseded   []string
	supersededAt time.Time
	// unsaved is an outcome that could not be written over the stored record unsavedOver.
	unsaved     *record.Record
	unsavedOver string
	// called says that this process announced a call under a version check, and has not saved since.
	// Its record is then the latest, whatever a user has done to the annotation meanwhile.
	called  bool
	unsaid  []lifecycle.Event
	backoff backoff
	// typeSeen holds when a CRD was last found not to be going, by the uid of the deleted object that it was asked for.
	typeSeen map[types.UID]time.Time
	// queuedSince is when a wait began that the status does not show yet.
	queuedSince time.Time
	// turn names the instance whose turn the object waits for, or keeps while it is operating.
	turn      string
	operating bool
	// pollsAt is the broker among whose operations the object counts.
	pollsAt types.NamespacedName
	// stay lets the object's broker go to another shard. served says that this one has worked on the object.
	stay   func()
	served bool
	// stamp is the hash of the requester annotation, which the object has had since stampSeen at the latest.
	stamp     uint64
	stampSeen time.Time
	// released is the uid that this process let go.
	released types.UID
	// vanished are the objects that went unasked, and are still to be dealt with.
	vanished []departure
	// guarded is when this process gave the object its finalizer and its first record.
	guarded time.Time
	// overtaken is a vanished object whose deletion is being carried out.
	overtaken client.Object
	// secrets are the secret parameters that were sent, oldest first. A broker can repeat one
	// after its Secret has changed or gone.
	secrets []string
}

// rememberSecrets keeps the values just sent, and then earlier ones, as far as they fit in limits.Large.
func (st *state) rememberSecrets(sent []string) {
	// entryBytes is what each value costs beyond its text.
	const entryBytes = 64
	var kept []string
	room := memlimit.Large
	for _, secret := range slices.Backward(slices.Concat(st.secrets, sent)) {
		if size := len(secret) + entryBytes; size <= room && !slices.Contains(kept, secret) {
			kept, room = append(kept, secret), room-size
		}
	}
	slices.Reverse(kept)
	st.secrets = kept
}

// An arrival is an object that the watch announced. The zero value stands for none.
type arrival struct {
	uid types.UID
	// newborn says that the object has just been created, and has not come back from the past.
	newborn bool
	// read says that a worker has looked at it.
	read bool
}

func (l *Reconciler) stateOf(name types.NamespacedName) *state {
	l.mu.Lock()
	defer l.mu.Unlock()
	st := l.states[name]
	if st == nil {
		st = &state{}
		l.states[name] = st
	}
	if seen := l.sightings.take(name); seen != nil {
		st.watched = seen.present
		for _, obj := range seen.deleted {
			if obj.GetUID() != st.released {
				st.vanished = append(st.vanished, obj)
			}
		}
	}
	return st
}

// meet reports whether the watch has announced the object. Until it has, it is not known whether
// the object is new, nor what its predecessor left behind. The announcement wakes the loop.
func (st *state) meet(obj client.Object) bool {
	if st.watched.uid != obj.GetUID() {
		return false
	}
	if !st.watched.read {
		st.watched.read = true
		st.uid, st.released, st.unsaved, st.unsaid, st.superseded = obj.GetUID(), "", nil, nil, nil
		st.called, st.stamp, st.guarded, st.typeSeen = false, 0, time.Time{}, nil
		st.leaveShard()
		st.memory = lifecycle.Memory{ObservedCreate: st.watched.newborn && record.Encoded(obj) == ""}
	}
	return true
}

// drop forgets a name whose object is gone, once the watch has said so: the cache can be ahead
// of the event, which must still find out that the object was released.
func (l *Reconciler) drop(name types.NamespacedName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if st := l.states[name]; st != nil && st.watched.uid == "" {
		delete(l.states, name)
	}
}
