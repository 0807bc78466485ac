package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
)

// A finalizerWrite identifies one change to one object's finalizer. It includes the retry annotation, so that a user's retry
// request ends the back-off.
type finalizerWrite struct {
	uid     types.UID
	present bool
	retry   string
}

// A failedWrite holds the back-off of a finalizerWrite. The work queue's back-off is not enough: a write that a webhook
// alters still causes an event, which is reconciled at once.
type failedWrite struct {
	failures int
	until    time.Time
	err      error
}

var errFinalizerAltered = errors.New("the API server did not store metadata.finalizers as Chandler wrote it; " +
	"an operator must exempt Chandler's writes from the admission webhook or policy that does this")

// setFinalizer adds or removes the finalizer of a broker or a Secret. After a failure, it enqueues the object on retries for
// the end of the back-off.
func (r *reconciler) setFinalizer(ctx context.Context, retries *limits.Enqueuer, obj client.Object, present bool) error {
	if controllerutil.ContainsFinalizer(obj, v1.Finalizer) == present {
		return nil
	}
	write := finalizerWrite{obj.GetUID(), present, obj.GetAnnotations()[v1.RetryAnnotation]}
	known, _ := r.memory.failures.Get(write)
	failed, _ := known.(failedWrite)
	if !time.Now().Before(failed.until) {
		if failed.err = r.patchFinalizer(ctx, obj, present); ignoreStaleCache(failed.err) == nil {
			r.memory.failures.Remove(write)
			return failed.err
		}
		failed.failures++
		failed.until = time.Now().Add(r.cluster.Speedup.Shorten(lifecycle.BackoffDelay(false, failed.failures, string(write.uid))))
		r.memory.failures.Add(write, failed)
	}
	retries.EnqueueAfter(client.ObjectKeyFromObject(obj), time.Until(failed.until))
	return fmt.Errorf("writing the finalizer of %q: %w", obj.GetName(), failed.err)
}

// patchFinalizer updates obj to what was stored, and leaves it unchanged if the write failed.
func (r *reconciler) patchFinalizer(ctx context.Context, obj client.Object, present bool) error {
	before := obj.DeepCopyObject().(client.Object)
	if present {
		controllerutil.AddFinalizer(obj, v1.Finalizer)
	} else {
		controllerutil.RemoveFinalizer(obj, v1.Finalizer)
	}
	if err := r.cluster.Client.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		obj.SetFinalizers(before.GetFinalizers())
		return err
	}
	if controllerutil.ContainsFinalizer(obj, v1.Finalizer) != present {
		return errFinalizerAltered
	}
	return nil
}
