package reconciler

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/tracker"
)

// The API server checks for finalizers only at the start of a delete request (kubernetes/kubernetes#77988).
// If Chandler adds its finalizer during such a request, both succeed: the object is removed, and Chandler
// goes on to create its service. To avoid leaking that service, the removed object is kept in memory and
// reconciled as an ordinary deletion.

const (
	// raceWindow is well above the API server's time limit for one request.
	raceWindow = 2 * time.Minute
	// maxSuccessorWait is how long the deletion may delay a new object of the same name, whose status stays empty meanwhile.
	maxSuccessorWait = time.Minute
)

// detectFinalizerRace starts the deletion in memory if an object was removed soon after this process gave
// it its first finalizer, with that finalizer still set and no deletion timestamp.
func (req *Request) detectFinalizerRace(ctx context.Context, deleted tracker.Deleted) {
	obj, known := deleted.Object, &req.state.Object
	if obj.GetUID() != known.UID || deleted.At.IsZero() || deleted.At.Sub(known.FinalizerAddedAt) > raceWindow ||
		obj.GetDeletionTimestamp() != nil || !slices.Contains(obj.GetFinalizers(), v1.Finalizer) {
		return
	}
	log.FromContext(ctx).Info("a delete overtook the finalizer, so the deletion is carried out without the object")
	req.state.Watch.FinalizerRace = copyOf(obj)
	req.state.Watch.FinalizerRace.SetDeletionTimestamp(new(metav1.NewTime(deleted.At)))
}

// continueFinalizerRace decides whether the deletion in memory needs another reconcile. It gives up if the
// deletion stalls, since there is no object for a person to act on. The receipt that [Handler.HandleVanished]
// wrote then remains.
func (req *Request) continueFinalizerRace(ctx context.Context, err error) (ctrl.Result, error) {
	state, status := req.state, headline(req.Object)
	delaysSuccessor := state.Watch.Exists() && time.Since(req.Object.GetDeletionTimestamp().Time) > maxSuccessorWait
	switch {
	case state.Object.Released:
	case !state.Shard.Active, status.Type == v1.ConditionStalled, delaysSuccessor:
		log.FromContext(ctx).Info("giving up the deletion of an object that is gone", "ids", req.Record.LiveIDs(), "cause", status.Message)
	default:
		// A removed object gets no more watch events, so poll.
		return requeue(time.Second, err)
	}
	state.Watch.FinalizerRace, state.Object.Unsaved, state.Lock.Operating = nil, tracker.Unsaved{}, false
	return requeue(time.Millisecond, nil)
}
