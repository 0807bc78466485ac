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

// saveIntent stores a record that announces a call. The copy that counts goes first, so that the
// annotation never holds an intent that a crash then takes back. Only a create needs the annotation
// and the finalizer: for any other call the status is enough, so that a deletion can always go on.
func (s *Request) saveIntent(ctx context.Context, rec record.Record) error {
	status := record.StatusOf(s.Object)
	// A record that was just accepted from the annotation goes there too, or an edit could hide this call.
	// So does an adopter's first, or the quota would go by the receipt's plan after a plan change.
	adopter := s.kind == record.Instance && rec.HeldID != ""
	if status.Record != "" || adopter || record.Encoded(s.stored) != "" && !s.state.called {
		status.Record = rec.Encode()
		if err := s.writeStatus(ctx); err != nil {
			return err
		}
	}
	err := s.writeAnnotation(ctx, rec)
	creating := slices.ContainsFunc(rec.Resources, func(r record.Resource) bool { return r.Sending != nil && r.Sending.Action == record.Create })
	if status.Record != "" && !creating && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		// Saving the outcome meets the same failure, and reports it.
		err = nil
	}
	s.state.called = s.state.called || err == nil
	return err
}

// writeAnnotation stores the record and the finalizer, unless they are there.
func (s *Request) writeAnnotation(ctx context.Context, rec record.Record) error {
	encoded, finalizers := rec.EncodeDurable(), s.Object.GetFinalizers()
	if !s.Deleting() && !slices.Contains(finalizers, v1.Finalizer) {
		finalizers = append(slices.Clone(finalizers), v1.Finalizer)
		if record.Encoded(s.stored) == "" {
			s.state.guarded = time.Now()
		}
	} else if s.Object.GetAnnotations()[v1.RecordAnnotation] == encoded {
		return nil
	}
	return s.patchMetadata(ctx, map[string]string{v1.RecordAnnotation: encoded}, finalizers)
}

// patchMetadata writes annotations and finalizers under a version check, and never touches the spec.
func (s *Request) patchMetadata(ctx context.Context, annotations map[string]string, finalizers []string) error {
	type metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations,omitempty"`
		Finalizers      []string          `json:"finalizers"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {s.Object.GetResourceVersion(), annotations, finalizers}})
	if err != nil {
		return err
	}
	defer s.Load.writing()()
	stored := metav1.ObjectMeta{ResourceVersion: s.Object.GetResourceVersion(), Annotations: annotations, Finalizers: finalizers}
	if s.state.overtaken == nil {
		if stored, err = s.MergePatch(ctx, s.Object, patch); err != nil {
			return explainRefusal(fmt.Errorf("writing the record and the finalizer: %w", err))
		}
	}
	merged := map[string]string{}
	maps.Copy(merged, s.Object.GetAnnotations())
	for key, value := range annotations {
		if merged[key] = stored.Annotations[key]; merged[key] != value {
			err = altered("the annotation " + key)
		}
	}
	if slices.Contains(stored.Finalizers, v1.Finalizer) != slices.Contains(finalizers, v1.Finalizer) {
		err = altered("the entry " + v1.Finalizer + " of metadata.finalizers")
	}
	s.wrote(s.Object.GetResourceVersion(), stored.ResourceVersion)
	for _, obj := range []client.Object{s.Object, s.stored} {
		obj.SetResourceVersion(stored.ResourceVersion)
		obj.SetAnnotations(merged)
		obj.SetFinalizers(stored.Finalizers)
	}
	return err
}

// writeStatus stores the status under a version check, unless it is there.
func (s *Request) writeStatus(ctx context.Context) error {
	if sameStatus(s.Object, s.stored) {
		return nil
	}
	newRecord := record.StatusOf(s.Object).Record != record.StatusOf(s.stored).Record
	if newRecord {
		defer s.Load.writing()()
	}
	version := s.Object.GetResourceVersion()
	if s.state.overtaken == nil {
		var err error
		if version, err = s.PutStatus(ctx, s.Object); err != nil {
			return explainRefusal(fmt.Errorf("saving the status: %w", err))
		}
		if newRecord && version == s.Object.GetResourceVersion() {
			return altered("status.record")
		}
	}
	s.wrote(s.Object.GetResourceVersion(), version)
	s.Object.SetResourceVersion(version)
	s.stored = copyOf(s.Object)
	return nil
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

func copyOf(obj client.Object) client.Object {
	return obj.DeepCopyObject().(client.Object)
}

func (s *Request) wrote(before, after string) {
	if before != after {
		s.state.superseded, s.state.supersededAt = append(s.state.superseded, before), time.Now()
	}
}

// spendClaim removes a claim that has taken effect. An etcd snapshot keeps uids, and would replay it.
func (s *Request) spendClaim(ctx context.Context) error {
	if !s.requested(v1.ClaimAnnotation) || s.Deleting() {
		return nil
	}
	version := s.Object.GetResourceVersion()
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null}}}`, version, v1.ClaimAnnotation)
	patched, err := s.MergePatch(ctx, s.Object, patch)
	if err != nil {
		return fmt.Errorf("removing the claim: %w", err)
	}
	s.wrote(version, patched.ResourceVersion)
	return nil
}

func (s *Request) release(ctx context.Context) error {
	finalizers := s.Object.GetFinalizers()
	s.state.released = s.Object.GetUID()
	if !slices.Contains(finalizers, v1.Finalizer) {
		return nil
	}
	version := s.Object.GetResourceVersion()
	err := s.patchMetadata(ctx, nil, slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool { return f == v1.Finalizer }))
	if err == nil {
		// A patch that ends the object returns no new version. Acting on the cached one again
		// could bring back a discarded receipt, or delete a successor's Secrets.
		s.wrote(version, "")
	}
	return err
}
