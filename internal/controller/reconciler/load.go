package reconciler

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/record"
)

// cacheLagLimit is how long to wait for the cache to show this process's own write before asking the API server.
const cacheLagLimit = 5 * time.Second

// load reads the object into req.Object. If there is nothing to work on now, it reports false and
// returns what Reconcile should return.
func (req *Request) load(ctx context.Context) (next ctrl.Result, loaded bool, err error) {
	skip := func(after time.Duration, err error) (ctrl.Result, bool, error) {
		next, err := requeue(after, err)
		return next, false, err
	}

	// First handle the vanished objects of this name, so that their receipts exist before a new object orders
	// anything. After a persistent error, go on, so that the new object's status can report it.
	done, vanishedErr := req.handleVanished(ctx)
	if !done && (vanishedErr == nil || apierrors.IsConflict(vanishedErr) || errors.Is(vanishedErr, limits.ErrOverBudget)) {
		return skip(time.Second, nil)
	}

	if removed := req.state.Watch.FinalizerRace; removed != nil {
		req.Object, req.stored, req.objectGone = removed, copyOf(removed), true
	} else {
		switch upToDate, err := req.read(ctx); {
		case apierrors.IsNotFound(err):
			req.forget(ctx, vanishedErr == nil)
			return skip(0, vanishedErr)
		case !upToDate || err != nil:
			return skip(cacheLagLimit, err)
		}
		req.vanishedErr = vanishedErr
	}

	// An object with an unsaved result still has its broker pinned from the last reconcile.
	if !req.state.Shard.Pinned() && !req.pinBroker(ctx, req.shardBroker(ctx)) {
		req.leaveShard(ctx)
		return skip(0, nil)
	}
	if wait := req.remainingBackoff(); wait > 0 {
		return skip(wait, nil)
	}
	if savedCopy := record.StatusOf(req.Object).RestoredRecord; savedCopy != "" && record.Encoded(req.Object) == "" {
		return skip(time.Second, req.restoreAnnotation(ctx, savedCopy))
	}

	// RunEngine sets OperationRunning again if an operation is still running.
	req.hadRunningOperation, req.state.Lock.OperationRunning = req.state.Lock.OperationRunning, false
	return ctrl.Result{}, true, nil
}

// read gets the object from the cache. It reports false if the watch has not shown the object yet, or
// if the cache does not yet show this process's last write.
func (req *Request) read(ctx context.Context) (upToDate bool, err error) {
	if err := req.cluster.Client.Get(ctx, req.Name, req.Object); err != nil || !req.state.Observe(req.Object) {
		return false, err
	}
	switch objectState := &req.state.Object; {
	case !slices.Contains(objectState.StaleVersions, req.Object.GetResourceVersion()):
		objectState.StaleVersions = nil
	case time.Since(objectState.LastWrite) < cacheLagLimit:
		return false, nil
	default:
		req.Object = req.reconciler.handler.NewObject()
		if err := req.cluster.APIReader.Get(ctx, req.Name, req.Object); err != nil || !req.state.Observe(req.Object) {
			return false, err
		}
	}
	req.stored = copyOf(req.Object)
	req.noteRequester()
	return true, nil
}

// forget releases what a deleted object held. Its state is dropped only once the watch has shown the
// deletion and every vanished object is handled.
func (req *Request) forget(ctx context.Context, vanishedHandled bool) {
	req.state.Lock.OperationRunning = false
	req.state.Shard.Unpin()
	if vanishedHandled && !req.state.Watch.Exists() {
		req.reconciler.handler.Forget(ctx, req.Name)
		req.reconciler.tracker.Forget(req.Name)
	}
}

// restoreAnnotation writes the record annotation back from status.restoredRecord. A GitOps tool may remove
// the annotation from a restored object before Chandler has accepted the record. See keepRestoredRecord.
func (req *Request) restoreAnnotation(ctx context.Context, encoded string) error {
	err := req.patchMetadata(ctx, map[string]string{v1.RecordAnnotation: encoded}, req.Object.GetFinalizers())
	if req.problemOf(err) != nil {
		req.reportFailure(err)
		req.backOff(time.Time{})
	}
	return err
}
