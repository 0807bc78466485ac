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
	// maxNewObjectWait is how long the deletion may delay a new object of the same name, whose status stays empty meanwhile.
	maxNewObjectWait = time.Minute
)

// detectFinalizerRace looks for an object that was removed soon after this process first gave it a finalizer, with
// that finalizer still set and no deletion timestamp. It starts deleting at the broker, using a copy of the object.
func (req *Request) detectFinalizerRace(ctx context.Context, deleted tracker.Deleted) {
	obj, objectState := deleted.Object, &req.state.Object
	if obj.GetUID() != objectState.UID || deleted.At.IsZero() || deleted.At.Sub(objectState.FinalizerAddedAt) > raceWindow ||
		obj.GetDeletionTimestamp() != nil || !slices.Contains(obj.GetFinalizers(), v1.Finalizer) {
		return
	}
	log.FromContext(ctx).Info("the object was deleted while its finalizer was being added; deleting it at the broker anyway")
	req.state.Watch.FinalizerRace = copyOf(obj)
	req.state.Watch.FinalizerRace.SetDeletionTimestamp(new(metav1.NewTime(deleted.At)))
}

// continueFinalizerRace decides whether that deletion needs another reconcile. It gives up if the
// deletion stalls, since there is no object for a person to act on. The receipt that [Handler.HandleVanished]
// wrote then remains.
func (req *Request) continueFinalizerRace(ctx context.Context, err error) (ctrl.Result, error) {
	state, status := req.state, summaryCondition(req.Object)
	blocksNewObject := state.Watch.Exists() && time.Since(req.Object.GetDeletionTimestamp().Time) > maxNewObjectWait
	switch {
	case state.Object.Released:
	case !state.Shard.Active, status.Type == v1.ConditionStalled, blocksNewObject:
		log.FromContext(ctx).Info("giving up the deletion of an object that is gone", "ids", req.Record.LiveIDs(), "cause", status.Message)
	default:
		// A removed object gets no more watch events, so poll.
		return requeue(time.Second, err)
	}
	state.Watch.FinalizerRace, state.Object.Unsaved, state.Lock.OperationRunning = nil, tracker.Unsaved{}, false
	return requeue(time.Millisecond, nil)
}
