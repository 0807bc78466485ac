package tracker

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/chandler-catalog/chandler/internal/record"
)

// maxNewObjectAge is how old an object may be when the watch shows it and still count as just created. An
// older one may come from a restored etcd snapshot.
const maxNewObjectAge = 2 * time.Minute

// A Tracker holds the states of one kind. It is also a watch predicate, which lets every event pass and
// notes what only the watch can show: that an object was just created, and how a deleted object last looked.
type Tracker struct {
	now     func() time.Time
	started time.Time

	mu     sync.Mutex
	states map[types.NamespacedName]*State
	// pending holds the watch events that [Tracker.Get] has not yet copied into a state.
	pending map[types.NamespacedName]*watchEvents
	// recentlyDeleted holds the creation times of objects that were deleted soon after they were created, so
	// that they are not mistaken for new ones if an etcd restore brings them back.
	recentlyDeleted map[types.UID]time.Time
	prunedAt        time.Time
}

type watchEvents struct {
	deleted []Deleted
	current watchedObject
}

// watchedObject is an object that the watch has shown. The zero value stands for none.
type watchedObject struct {
	uid types.UID
	// isNew is set if the object was just created, as opposed to listed at the start or restored.
	isNew bool
	// readByWorker is set once a worker has read the object.
	readByWorker bool
}

// Deleted is the last known state of a deleted object.
type Deleted struct {
	Object client.Object
	// At is when the watch showed the deletion. It is zero if the deletion was noticed only on a relist.
	At time.Time
	// Unsaved is a newer record than the object holds, or nil.
	Unsaved *record.Record
	// Reported is set once the failure to handle the deletion has been published as an event.
	Reported bool
}

// New returns an empty tracker.
func New(now func() time.Time) *Tracker {
	return &Tracker{
		now: now, started: now().Truncate(time.Second), states: map[types.NamespacedName]*State{},
		pending: map[types.NamespacedName]*watchEvents{}, recentlyDeleted: map[types.UID]time.Time{},
	}
}

// Get returns the state of a name, updated with the watch events since the last call.
func (t *Tracker) Get(name types.NamespacedName) *State {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := t.states[name]
	if state == nil {
		state = &State{}
		t.states[name] = state
	}
	if events := t.pending[name]; events != nil {
		delete(t.pending, name)
		state.Watch.current = events.current
		for _, deleted := range events.deleted {
			if !state.Object.Released || deleted.Object.GetUID() != state.Object.UID {
				state.Watch.Vanished = append(state.Watch.Vanished, deleted)
			}
		}
	}
	return state
}

// Forget drops the state of a name that has no object. It does nothing until the watch has shown the
// deletion. Otherwise Object.Released would be lost, and a normal deletion mistaken for a vanished object.
func (t *Tracker) Forget(name types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.states[name]; state != nil && !state.Watch.Exists() {
		delete(t.states, name)
	}
}

// Create implements predicate.Predicate.
func (t *Tracker) Create(e event.CreateEvent) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, restored := t.recentlyDeleted[e.Object.GetUID()]
	t.eventsOf(e.Object).current = watchedObject{
		uid:   e.Object.GetUID(),
		isNew: !e.IsInInitialList && !restored && t.recent(e.Object.GetCreationTimestamp().Time) && record.Encoded(e.Object) == "",
	}
	return true
}

// Update implements predicate.Predicate. An object that was replaced while the watch was disconnected
// arrives as an update with another uid.
func (t *Tracker) Update(e event.UpdateEvent) bool {
	if e.ObjectOld.GetUID() != e.ObjectNew.GetUID() {
		t.Delete(event.DeleteEvent{Object: e.ObjectOld, DeleteStateUnknown: true})
		t.Create(event.CreateEvent{Object: e.ObjectNew})
	}
	return true
}

// Delete implements predicate.Predicate.
func (t *Tracker) Delete(e event.DeleteEvent) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	events, deleted := t.eventsOf(e.Object), Deleted{Object: e.Object}
	if !e.DeleteStateUnknown {
		deleted.At = t.now()
	}
	events.deleted, events.current = append(events.deleted, deleted), watchedObject{}
	if now := t.now(); now.Sub(t.prunedAt) > maxNewObjectAge {
		maps.DeleteFunc(t.recentlyDeleted, func(_ types.UID, createdAt time.Time) bool { return !t.recent(createdAt) })
		t.prunedAt = now
	}
	if createdAt := e.Object.GetCreationTimestamp().Time; t.recent(createdAt) {
		t.recentlyDeleted[e.Object.GetUID()] = createdAt
	}
	return true
}

// Generic implements predicate.Predicate.
func (*Tracker) Generic(event.GenericEvent) bool { return true }

// recent reports whether an object was created after this process started, and less than maxNewObjectAge ago.
func (t *Tracker) recent(createdAt time.Time) bool {
	return !createdAt.Before(t.started) && t.now().Sub(createdAt) < maxNewObjectAge
}

func (t *Tracker) eventsOf(obj client.Object) *watchEvents {
	name := client.ObjectKeyFromObject(obj)
	if t.pending[name] == nil {
		t.pending[name] = &watchEvents{}
	}
	return t.pending[name]
}
