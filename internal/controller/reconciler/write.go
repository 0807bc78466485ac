package reconciler

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Every write in this file carries the object's resource version, so it fails if the object has changed
// since it was read. That keeps a reconcile with a stale cache from making a call twice.

// saveIntent stores the intent: a record that says which call is about to be made.
//
// The status is written before the annotation. In the other order, a crash between the two would leave the
// intent in the annotation, and so in backups, while the status, which takes precedence, lacks it.
//
// Only a create is held back if the annotation or the finalizer cannot be written. For any other call the
// status is enough, so that a deletion can always go on.
func (req *Request) saveIntent(ctx context.Context, rec record.Record) error {
	status, unsaved := record.StatusOf(req.Object), &req.state.Object.Unsaved
	// A new object's first intent goes only to the annotation, to save a write. Restored and adopted objects need
	// the status write too. Without it, a user could erase a restored object's intent by editing the annotation,
	// and the quota would count an adopted instance under its receipt's plan, which this call may change.
	restored := record.Encoded(req.stored) != "" && !unsaved.IntentSaved
	adopted := req.Kind == record.Instance && rec.HeldID != ""
	if status.Record != "" || restored || adopted {
		status.Record = rec.Encode()
		if err := req.writeStatus(ctx); err != nil {
			return err
		}
	}
	err := req.writeAnnotation(ctx, rec)
	creating := slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Sending != nil && r.Sending.Action == record.Create })
	if status.Record != "" && !creating && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		// The save after the call will fail in the same way, and report it.
		err = nil
	}
	unsaved.IntentSaved = unsaved.IntentSaved || err == nil
	return err
}

// writeAnnotation writes the record annotation and adds the finalizer, unless both are up to date.
func (req *Request) writeAnnotation(ctx context.Context, rec record.Record) error {
	encoded, finalizers := rec.EncodeDurable(), req.Object.GetFinalizers()
	if !req.Deleting() && !slices.Contains(finalizers, v1.Finalizer) {
		finalizers = append(slices.Clone(finalizers), v1.Finalizer)
		if record.Encoded(req.stored) == "" {
			req.state.Object.FinalizerAddedAt = time.Now()
		}
	} else if req.Object.GetAnnotations()[v1.RecordAnnotation] == encoded {
		return nil
	}
	return req.patchMetadata(ctx, map[string]string{v1.RecordAnnotation: encoded}, finalizers)
}

// patchMetadata sets the given annotations and replaces the finalizers. It fails if an admission webhook
// changed either.
func (req *Request) patchMetadata(ctx context.Context, annotations map[string]string, finalizers []string) error {
	type metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations,omitempty"`
		Finalizers      []string          `json:"finalizers"`
	}
	version := req.Object.GetResourceVersion()
	patch, err := json.Marshal(map[string]metadata{"metadata": {version, annotations, finalizers}})
	if err != nil {
		return err
	}
	defer req.reconciler.deps.Load.BeginWrite()()
	reply := metav1.ObjectMeta{ResourceVersion: version, Annotations: annotations, Finalizers: finalizers}
	if !req.objectGone {
		if reply, err = req.cluster.MergePatch(ctx, req.Object, patch); err != nil {
			return explainRefusal(fmt.Errorf("writing the record and the finalizer: %w", err))
		}
	}
	merged := map[string]string{}
	maps.Copy(merged, req.Object.GetAnnotations())
	for key, value := range annotations {
		if merged[key] = reply.Annotations[key]; merged[key] != value {
			err = alteredError("the annotation " + key)
		}
	}
	if slices.Contains(reply.Finalizers, v1.Finalizer) != slices.Contains(finalizers, v1.Finalizer) {
		err = alteredError("the entry " + v1.Finalizer + " of metadata.finalizers")
	}
	req.markStale(version, reply.ResourceVersion)
	for _, obj := range []client.Object{req.Object, req.stored} {
		obj.SetResourceVersion(reply.ResourceVersion)
		obj.SetAnnotations(merged)
		obj.SetFinalizers(reply.Finalizers)
	}
	return err
}

// writeStatus writes the status, unless it is unchanged.
func (req *Request) writeStatus(ctx context.Context) error {
	if sameStatus(req.Object, req.stored) {
		return nil
	}
	recordChanged := record.StatusOf(req.Object).Record != record.StatusOf(req.stored).Record
	if recordChanged {
		defer req.reconciler.deps.Load.BeginWrite()()
	}
	if !req.objectGone {
		before := req.Object.GetResourceVersion()
		after, err := req.cluster.UpdateStatus(ctx, req.Object)
		if err != nil {
			return explainRefusal(fmt.Errorf("saving the status: %w", err))
		}
		if recordChanged && after == before {
			return alteredError("status.record")
		}
		req.markStale(before, after)
		req.Object.SetResourceVersion(after)
	}
	req.stored = copyOf(req.Object)
	return nil
}

// removeClaimAnnotation removes the annotation once it has taken effect. An etcd snapshot keeps uids, so
// restoring one would otherwise repeat `chandler claim`.
func (req *Request) removeClaimAnnotation(ctx context.Context) error {
	if !req.requested(v1.ClaimAnnotation) || req.Deleting() {
		return nil
	}
	version := req.Object.GetResourceVersion()
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null}}}`, version, v1.ClaimAnnotation)
	reply, err := req.cluster.MergePatch(ctx, req.Object, patch)
	if err != nil {
		return fmt.Errorf("removing the claim: %w", err)
	}
	req.markStale(version, reply.ResourceVersion)
	return nil
}

func (req *Request) removeFinalizer(ctx context.Context) error {
	req.state.Object.Released = true
	finalizers, version := req.Object.GetFinalizers(), req.Object.GetResourceVersion()
	if !slices.Contains(finalizers, v1.Finalizer) {
		return nil
	}
	err := req.patchMetadata(ctx, nil, slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool { return f == v1.Finalizer }))
	if err == nil {
		// Removing the last finalizer deletes the object without giving it a new resource version. Mark the old
		// version stale anyway: reconciling the cached copy again could write back a deleted receipt, or delete
		// the Secrets of a new object of this name.
		req.markStale(version, "")
	}
	return err
}

// markStale records that a write replaced one resource version with another, so that read waits for the cache.
func (req *Request) markStale(before, after string) {
	if objectState := &req.state.Object; before != after {
		objectState.StaleVersions, objectState.LastWrite = append(objectState.StaleVersions, before), time.Now()
	}
}

func sameStatus(a, b client.Object) bool {
	if record.StatusOf(a).Record != record.StatusOf(b).Record {
		return false
	}
	if instance, ok := a.(*v1.ServiceInstance); ok {
		return equality.Semantic.DeepEqual(&instance.Status, &b.(*v1.ServiceInstance).Status)
	}
	return equality.Semantic.DeepEqual(&a.(*v1.ServiceBinding).Status, &b.(*v1.ServiceBinding).Status)
}

func copyOf(obj client.Object) client.Object { return obj.DeepCopyObject().(client.Object) }
