package reconciler

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
)

// The API server looks for finalizers only at the start of a delete request (kubernetes/kubernetes#77988).
// So a delete can overtake the write that adds Chandler's: both succeed, and the create is sent for an
// object that is gone. Such an object is then kept in memory, and deleted as its user asked.

const (
	// longestDelete is well beyond the API server's limit on a request.
	longestDelete = 2 * time.Minute
	// successorPatience is how long a new object of the same name waits, with nothing in its status.
	successorPatience = time.Minute
)

// noteIfOvertaken takes up the deletion of an object that went with its first finalizer in place.
func (st *state) noteIfOvertaken(ctx context.Context, gone departure) {
	obj := gone.Object
	if obj.GetUID() != st.uid || gone.at.IsZero() || gone.at.Sub(st.guarded) > longestDelete ||
		obj.GetDeletionTimestamp() != nil || !slices.Contains(obj.GetFinalizers(), v1.Finalizer) {
		return
	}
	log.FromContext(ctx).Info("a delete overtook the finalizer, so the deletion is carried out without the object")
	st.overtaken = copyOf(obj)
	st.overtaken.SetDeletionTimestamp(new(metav1.NewTime(gone.at)))
}

// deleteOvertaken gives up where a person would have to act, since there is no object to act on.
// What [Body.Vanished] wrote then stays.
func (s *Request) deleteOvertaken(ctx context.Context) (ctrl.Result, error) {
	st := s.state
	s.Object, s.stored = st.overtaken, copyOf(st.overtaken)
	_, err := s.work(ctx, nil)
	headline := condition.Headline(record.StatusOf(s.Object).CommonStatus)
	switch {
	case st.released == s.Object.GetUID():
	case !st.served, headline.Type == v1.ConditionStalled,
		st.watched.uid != "" && time.Since(s.Object.GetDeletionTimestamp().Time) > successorPatience:
		log.FromContext(ctx).Info("giving up the deletion of an object that is gone", "ids", s.Record.LiveIDs(), "cause", headline.Message)
	default:
		// No watch wakes an object that is gone.
		return retry(time.Second, err)
	}
	st.overtaken, st.unsaved, st.operating = nil, nil, false
	return retry(time.Millisecond, nil)
}
