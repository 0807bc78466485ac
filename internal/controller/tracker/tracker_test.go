package tracker

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/event"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

var orders = types.NamespacedName{Namespace: "shop", Name: "orders"}

// watched is a tracker whose watch and clock the test plays.
type watched struct {
	tracker *Tracker
	now     time.Time
}

func newWatched() *watched {
	w := &watched{now: time.Unix(1e9, 0)}
	w.tracker = New(func() time.Time { return w.now })
	return w
}

func (w *watched) object(uid types.UID) *v1.ServiceInstance {
	return &v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{
		Namespace: orders.Namespace, Name: orders.Name, UID: uid, CreationTimestamp: metav1.NewTime(w.now),
	}}
}

func TestOnlyAnObjectWithNoPastCountsAsSeenCreated(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*watched, *event.CreateEvent)
		want   bool
	}{
		"just created":      {func(*watched, *event.CreateEvent) {}, true},
		"in the first list": {func(_ *watched, e *event.CreateEvent) { e.IsInInitialList = true }, false},
		"created long ago":  {func(w *watched, _ *event.CreateEvent) { w.now = w.now.Add(maxNewObjectAge) }, false},
		"older than the process": {func(w *watched, e *event.CreateEvent) {
			e.Object.SetCreationTimestamp(metav1.NewTime(w.now.Add(-time.Second)))
		}, false},
		"with a record": {func(_ *watched, e *event.CreateEvent) {
			e.Object.SetAnnotations(map[string]string{v1.RecordAnnotation: "{}"})
		}, false},
		"deleted, and brought back by a snapshot": {func(w *watched, e *event.CreateEvent) {
			w.tracker.Create(*e)
			w.tracker.Get(orders).Observe(e.Object)
			w.tracker.Delete(event.DeleteEvent{Object: e.Object})
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatched()
			e := event.CreateEvent{Object: w.object("a")}
			c.before(w, &e)
			w.tracker.Create(e)
			if st := w.tracker.Get(orders); !st.Observe(e.Object) || st.Object.Engine.ObservedCreate != c.want {
				t.Errorf("ObservedCreate is %v, want %v", st.Object.Engine.ObservedCreate, c.want)
			}
		})
	}
}

func TestASuccessorWaitsForTheNewsOfItsPredecessor(t *testing.T) {
	for name, announce := range map[string]func(s *Tracker, old, next *v1.ServiceInstance){
		"as a deletion and a creation": func(s *Tracker, old, next *v1.ServiceInstance) {
			s.Delete(event.DeleteEvent{Object: old})
			s.Create(event.CreateEvent{Object: next})
		},
		"as one change, after a new list": func(s *Tracker, old, next *v1.ServiceInstance) {
			s.Update(event.UpdateEvent{ObjectOld: old, ObjectNew: next})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatched()
			old, next := w.object("old"), w.object("next")
			w.tracker.Create(event.CreateEvent{Object: old})
			if st := w.tracker.Get(orders); !st.Observe(old) || st.Observe(next) {
				t.Fatal("the worker must take the object that the watch announced, and no other")
			}
			announce(w.tracker, old, next)
			st := w.tracker.Get(orders)
			if len(st.Watch.Vanished) != 1 || st.Watch.Vanished[0].Object != old {
				t.Errorf("vanished: %v, want the predecessor", st.Watch.Vanished)
			}
			if !st.Observe(next) || !st.Object.Engine.ObservedCreate {
				t.Error("the successor does not count as seen created")
			}
		})
	}
}

func TestDeletedObjectsAreForgotten(t *testing.T) {
	w := newWatched()
	first, unread := w.object("first"), w.object("unread")
	w.tracker.Create(event.CreateEvent{Object: first})
	st := w.tracker.Get(orders)
	st.Observe(first)
	st.Object.Released = true
	w.tracker.Forget(orders) // The cache is ahead of the watch.

	w.tracker.Delete(event.DeleteEvent{Object: first})
	w.tracker.Create(event.CreateEvent{Object: unread})
	w.tracker.Delete(event.DeleteEvent{Object: unread})
	if vanished := w.tracker.Get(orders).Watch.Vanished; len(vanished) != 1 || vanished[0].Object != unread {
		t.Errorf("vanished: %v, want only the object that was not released", vanished)
	}
	w.tracker.Forget(orders)
	if len(w.tracker.states)+len(w.tracker.pending) != 0 {
		t.Errorf("still held: %v and %v", w.tracker.states, w.tracker.pending)
	}

	w.now = w.now.Add(maxNewObjectAge + time.Second)
	w.tracker.Delete(event.DeleteEvent{Object: w.object("later")})
	if len(w.tracker.recentlyDeleted) != 1 {
		t.Errorf("remembered: %v, want only the latest", w.tracker.recentlyDeleted)
	}
}
