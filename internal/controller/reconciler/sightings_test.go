package reconciler

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/event"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
)

var orders = types.NamespacedName{Namespace: "shop", Name: "orders"}

// watchedLoop is a loop whose watch and clock the test plays.
type watchedLoop struct {
	*Reconciler
	now time.Time
}

func newWatchedLoop() *watchedLoop {
	l := &watchedLoop{Reconciler: New(Dependencies{}, record.Instance, nil, nil), now: time.Unix(1e9, 0)}
	l.sightings = newSightings(func() time.Time { return l.now })
	return l
}

func (l *watchedLoop) object(uid types.UID) *v1.ServiceInstance {
	return &v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{
		Namespace: orders.Namespace, Name: orders.Name, UID: uid, CreationTimestamp: metav1.NewTime(l.now),
	}}
}

func TestOnlyAnObjectWithNoPastCountsAsSeenCreated(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*watchedLoop, *event.CreateEvent)
		want   bool
	}{
		"just created":      {func(*watchedLoop, *event.CreateEvent) {}, true},
		"in the first list": {func(_ *watchedLoop, e *event.CreateEvent) { e.IsInInitialList = true }, false},
		"created long ago":  {func(l *watchedLoop, _ *event.CreateEvent) { l.now = l.now.Add(newborn) }, false},
		"older than the process": {func(l *watchedLoop, e *event.CreateEvent) {
			e.Object.SetCreationTimestamp(metav1.NewTime(l.now.Add(-time.Second)))
		}, false},
		"with a record": {func(_ *watchedLoop, e *event.CreateEvent) {
			e.Object.SetAnnotations(map[string]string{v1.RecordAnnotation: "{}"})
		}, false},
		"deleted, and brought back by a snapshot": {func(l *watchedLoop, e *event.CreateEvent) {
			l.sightings.Create(*e)
			l.stateOf(orders).meet(e.Object)
			l.sightings.Delete(event.DeleteEvent{Object: e.Object})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			l := newWatchedLoop()
			e := event.CreateEvent{Object: l.object("a")}
			c.before(l, &e)
			l.sightings.Create(e)
			if st := l.stateOf(orders); !st.meet(e.Object) || st.memory.ObservedCreate != c.want {
				t.Errorf("witnessed is %v, want %v", st.memory.ObservedCreate, c.want)
			}
		})
	}
}

func TestASuccessorWaitsForTheNewsOfItsPredecessor(t *testing.T) {
	for name, announce := range map[string]func(s *sightings, old, next *v1.ServiceInstance){
		"as a deletion and a creation": func(s *sightings, old, next *v1.ServiceInstance) {
			s.Delete(event.DeleteEvent{Object: old})
			s.Create(event.CreateEvent{Object: next})
		},
		"as one change, after a new list": func(s *sightings, old, next *v1.ServiceInstance) {
			s.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: next})
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newWatchedLoop()
			old, next := l.object("old"), l.object("next")
			l.sightings.Create(event.CreateEvent{Object: old})
			if st := l.stateOf(orders); !st.meet(old) || st.meet(next) {
				t.Fatal("the worker must take the object that the watch announced, and no other")
			}
			announce(l.sightings, old, next)
			st := l.stateOf(orders)
			if len(st.vanished) != 1 || st.vanished[0].Object != old {
				t.Errorf("vanished: %v, want the predecessor", st.vanished)
			}
			if !st.meet(next) || !st.memory.ObservedCreate {
				t.Error("the successor does not count as seen created")
			}
		})
	}
}

func TestDeletedObjectsAreForgotten(t *testing.T) {
	l := newWatchedLoop()
	first, unread := l.object("first"), l.object("unread")
	l.sightings.Create(event.CreateEvent{Object: first})
	st := l.stateOf(orders)
	st.meet(first)
	st.released = first.UID
	l.drop(orders) // The cache is ahead of the watch.

	l.sightings.Delete(event.DeleteEvent{Object: first})
	l.sightings.Create(event.CreateEvent{Object: unread})
	l.sightings.Delete(event.DeleteEvent{Object: unread})
	if vanished := l.stateOf(orders).vanished; len(vanished) != 1 || vanished[0].Object != unread {
		t.Errorf("vanished: %v, want only the object that was not released", vanished)
	}
	l.drop(orders)
	if len(l.states)+len(l.sightings.pending) != 0 {
		t.Errorf("still held: %v and %v", l.states, l.sightings.pending)
	}

	l.now = l.now.Add(newborn + time.Second)
	l.sightings.Delete(event.DeleteEvent{Object: l.object("later")})
	if len(l.sightings.diedYoung) != 1 {
		t.Errorf("remembered: %v, want only the latest", l.sightings.diedYoung)
	}
}
