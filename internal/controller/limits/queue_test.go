package limits

import (
	"strconv"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// startedQueue returns the queue of a controller that found settled instances, named by number, and then an edited one.
func startedQueue(t *testing.T, settled int) *Queue {
	t.Helper()
	q := NewQueue(priorityqueue.New[reconcile.Request](""))
	t.Cleanup(q.ShutDown)
	found := func(name string, generation int64) {
		instance := &v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{Name: name, Generation: generation}}
		instance.Status.ObservedGeneration = 1
		e := event.CreateEvent{Object: instance, IsInInitialList: true}
		q.PrioritizeChanged(e)
		new(handler.EnqueueRequestForObject).Create(t.Context(), e, q)
	}
	for i := range settled {
		found(strconv.Itoa(i), 1)
	}
	found("edited", 2)
	synctest.Wait()
	return q
}

func TestWhatWasEditedMeanwhileGoesBeforeTheFirstPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if first, _, _ := startedQueue(t, 100).GetWithPriority(); first.Name != "edited" {
			t.Errorf("the first is %s", first.Name)
		}
	})
}
