package reconciler

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/limits"
	"github.com/chandler-catalog/chandler/internal/controller/tracker"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// A Request is one reconcile of one object.
type Request struct {
	Kind   record.Kind
	Name   types.NamespacedName
	Object client.Object
	Record record.Record
	// Trusted is set if the record is new, is in the status with this object's uid, or was checked by the
	// handler and passed to [Request.Accept]. Only a trusted record is saved.
	Trusted bool
	// SeparateLock makes a binding use a different lock from its instance's. It is set for a binding that
	// is not allowed to use its instance, so that the binding cannot hold up the instance's calls.
	SeparateLock bool

	reconciler *Reconciler
	cluster    *kube.Cluster
	state      *tracker.State
	waiter     limits.Waiter
	// shutdown ends as soon as the controller is told to stop, unlike the context that the steps are given.
	shutdown context.Context

	// stored is the object as it was last read or written. Object holds the changes that are not yet written.
	stored client.Object
	// objectGone is set if the object no longer exists, so that writes only change the copy in memory. See finalizerrace.go.
	objectGone bool
	// vanishedErr is the failure to handle an earlier object of the same name. See vanished.go.
	vanishedErr error
	// hadRunningOperation is whether the broker was running an operation for the object before this reconcile.
	hadRunningOperation bool
	// waitsForLock and waitsForBroker are set if the object was queued for the instance lock or the broker's semaphore.
	waitsForLock, waitsForBroker bool
	// events are published once the record is saved.
	events []lifecycle.Event
	// sources holds a fingerprint of each entry of parametersFrom, by the digest of the source's name.
	sources map[string]string
}

// A Result is what a handler found.
type Result struct {
	Report condition.Report
	// RemoveFinalizer is set when nothing is left to do for a deleted object.
	RemoveFinalizer bool
	// RequeueAt is when to reconcile again. If it is zero, only a watch event brings another reconcile.
	RequeueAt time.Time
}

// RequeueBy sets RequeueAt to t, if t is sooner or RequeueAt is unset. A zero t changes nothing.
func (r *Result) RequeueBy(t time.Time) {
	if !t.IsZero() && (r.RequeueAt.IsZero() || t.Before(r.RequeueAt)) {
		r.RequeueAt = t
	}
}

// Blocked returns the result for an object that is not ready, and can do nothing until the problem is solved.
func Blocked(problem *condition.Problem) Result {
	return Result{Report: condition.Report{Problem: problem}}
}

// AwaitReceipts returns the result for an instance whose receipts are not in the cache yet. err is the
// failure to write them, if any; back-off then sets the time of the next reconcile.
func AwaitReceipts(err error) Result {
	result := Blocked(condition.Wait(condition.Queued, "writing a receipt"))
	if err == nil {
		result.RequeueAt = time.Now().Add(time.Second)
	}
	return result
}

// Deleting reports whether the object has a deletion timestamp.
func (req *Request) Deleting() bool { return req.Object.GetDeletionTimestamp() != nil }

// Abandoned reports whether a user asked for the deleted object to be removed without calling the broker.
func (req *Request) Abandoned() bool { return req.Deleting() && req.requested(v1.AbandonAnnotation) }

// requested reports whether a user has asked to abandon or claim the object, by setting that annotation to
// the object's uid. A restored object has a new uid, so a request in a backup is not carried out again.
func (req *Request) requested(annotation string) bool {
	return req.Object.GetAnnotations()[annotation] == string(req.Object.GetUID())
}

// abandonedID returns the one id that a user has given up deleting, or "".
func (req *Request) abandonedID() string {
	if id, ok := strings.CutPrefix(req.Object.GetAnnotations()[v1.AbandonAnnotation], string(req.Object.GetUID())+"/"); ok {
		return id
	}
	return ""
}

// Command returns the command line that applies a verb to the object, for use in messages.
func (req *Request) Command(verb string) string {
	return lifecycle.Command(verb, req.Kind, record.Holder{Namespace: req.Name.Namespace, Name: req.Name.Name})
}

// self identifies the object in the way that a record names its holder.
func (req *Request) self() record.Holder {
	return record.Holder{Cluster: req.cluster.ID, Namespace: req.Name.Namespace, Name: req.Name.Name, UID: string(req.Object.GetUID())}
}

// Namespace returns the object's namespace. It belongs to the cache, and must not be changed.
func (req *Request) Namespace(ctx context.Context) (*corev1.Namespace, error) {
	namespace, name := &corev1.Namespace{}, types.NamespacedName{Name: req.Name.Namespace}
	err := req.cluster.Client.Get(ctx, name, namespace, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		err = req.cluster.APIReader.Get(ctx, name, namespace)
	}
	return namespace, err
}

// CheckNotTerminating returns a problem if the namespace is being deleted.
func CheckNotTerminating(namespace *corev1.Namespace) *condition.Problem {
	if namespace.DeletionTimestamp == nil {
		return nil
	}
	return condition.Wait(condition.NamespaceTerminating, "namespace %s is being deleted, so nothing is created in it", namespace.Name)
}
