package reconciler

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/chandler-catalog/chandler/internal/record"
)

// newborn is how old an object can be when the watch shows its creation. An older one has come
// back with a restored etcd snapshot.
const newborn = 2 * time.Minute

// sightings holds what only the watch can tell, until a worker takes it. It is a predicate that
// lets every event pass.
type sightings struct {
	now     func() time.Time
	started time.Time

	mu      sync.Mutex
	pending map[types.NamespacedName]*sighting
	// diedYoung holds the creation times of deleted objects that could still pass for newborn.
	diedYoung map[types.UID]time.Time
	swept     time.Time
}

// A sighting is what happened under one name.
type sighting struct {
	deleted []departure
	present arrival
}

// A departure is an object's last known state.
type departure struct {
	client.Object
	// at is when the watch showed the deletion. It is zero if the object was merely found missing.
	at time.Time
	// unsaved is a later record than the object holds, if this process has one.
	unsaved *record.Record
	// reported says that an event has told of the failure to deal with it.
	reported bool
}

func newSightings(now func() time.Time) *sightings {
	return &sightings{
		now: now, started: now().Truncate(time.Second),
		pending: map[types.NamespacedName]*sighting{}, diedYoung: map[types.UID]time.Time{},
	}
}

func (s *sightings) Create(e event.CreateEvent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, returned := s.diedYoung[e.Object.GetUID()]
	s.of(e.Object).present = arrival{
		uid: e.Object.GetUID(),
		newborn: !e.IsInInitialList && !returned && s.young(e.Object.GetCreationTimestamp().Time) &&
			record.Encoded(e.Object) == "",
	}
	return true
}

// Update catches an object that was replaced while the watch was cut off, which shows as a change.
func (s *sightings) Update(e event.UpdateEvent) bool {
	if e.ObjectOld.GetUID() != e.ObjectNew.GetUID() {
		s.Delete(event.DeleteEvent{Object: e.ObjectOld, DeleteStateUnknown: true})
		s.Create(event.CreateEvent{Object: e.ObjectNew})
	}
	return true
}

func (s *sightings) Delete(e event.DeleteEvent) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, gone := s.of(e.Object), departure{Object: e.Object}
	if !e.DeleteStateUnknown {
		gone.at = s.now()
	}
	seen.deleted, seen.present = append(seen.deleted, gone), arrival{}
	if now := s.now(); now.Sub(s.swept) > newborn {
		maps.DeleteFunc(s.diedYoung, func(_ types.UID, created time.Time) bool { return !s.young(created) })
		s.swept = now
	}
	if created := e.Object.GetCreationTimestamp().Time; s.young(created) {
		s.diedYoung[e.Object.GetUID()] = created
	}
	return true
}

func (*sightings) Generic(event.GenericEvent) bool { return true }

// young reports whether an object is too recent to have had a life that this process knows nothing of.
func (s *sightings) young(created time.Time) bool {
	return !created.Before(s.started) && s.now().Sub(created) < newborn
}

func (s *sightings) of(obj client.Object) *sighting {
	name := client.ObjectKeyFromObject(obj)
	if s.pending[name] == nil {
		s.pending[name] = &sighting{}
	}
	return s.pending[name]
}

// take returns what happened under a name since it was last asked, or nil.
func (s *sightings) take(name types.NamespacedName) *sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.pending[name]
	delete(s.pending, name)
	return seen
}
