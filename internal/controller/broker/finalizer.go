package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// maxFailedWrites bounds the failures that are remembered. One that is forgotten is only tried again sooner.
const maxFailedWrites = 1024

// A finalizerWrite is what is asked of one object. A new retry request makes it another.
type finalizerWrite struct {
	uid     types.UID
	present bool
	retry   string
}

// A failedWrite is backed off from here, since one that is altered causes an event, which the queue serves at once.
type failedWrite struct {
	failures int
	until    time.Time
	err      error
}

var errFinalizerAltered = errors.New("the API server did not store metadata.finalizers as Chandler wrote it; " +
	"an operator must exempt Chandler's writes from the admission webhook or policy that does this")

// setFinalizer adds or removes the finalizer of a broker or a Secret. loop is woken when a failed write is due again.
func (r *reconciler) setFinalizer(ctx context.Context, loop *limits.Enqueuer, obj client.Object, present bool) error {
	if controllerutil.ContainsFinalizer(obj, v1.Finalizer) == present {
		return nil
	}
	write := finalizerWrite{obj.GetUID(), present, obj.GetAnnotations()[v1.RetryAnnotation]}
	known, _ := r.failedWrites.Get(write)
	failed, _ := known.(failedWrite)
	if !time.Now().Before(failed.until) {
		if failed.err = r.patchFinalizer(ctx, obj, present); settled(failed.err) == nil {
			r.failedWrites.Remove(write)
			return failed.err
		}
		failed.failures++
		failed.until = time.Now().Add(r.Speedup.Shorten(lifecycle.BackoffDelay(false, failed.failures, string(write.uid))))
		r.failedWrites.Add(write, failed)
	}
	loop.EnqueueAfter(client.ObjectKeyFromObject(obj), time.Until(failed.until))
	return fmt.Errorf("writing the finalizer of %q: %w", obj.GetName(), failed.err)
}

// patchFinalizer leaves obj as it was stored, or as it was if the write failed.
func (r *reconciler) patchFinalizer(ctx context.Context, obj client.Object, present bool) error {
	before := obj.DeepCopyObject().(client.Object)
	if present {
		controllerutil.AddFinalizer(obj, v1.Finalizer)
	} else {
		controllerutil.RemoveFinalizer(obj, v1.Finalizer)
	}
	if err := r.Client.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		obj.SetFinalizers(before.GetFinalizers())
		return err
	}
	if controllerutil.ContainsFinalizer(obj, v1.Finalizer) != present {
		return errFinalizerAltered
	}
	return nil
}

// warn makes an event of a failure that concerns a broker, once for each cause.
func (r *reconciler) warn(ctx context.Context, broker types.NamespacedName, failure error) {
	b := &v1.ServiceBroker{}
	if failure == nil || ctx.Err() != nil || r.Client.Get(ctx, broker, b, client.UnsafeDisableDeepCopy) != nil {
		return
	}
	cause := record.Digest(string(b.UID), failure.Error())
	if _, said := r.failedWrites.Get(cause); !said {
		r.failedWrites.Add(cause, nil)
		r.Events.Emit(b, corev1.EventTypeWarning, condition.WriteFailed, failure.Error()+"; trying again")
	}
}
