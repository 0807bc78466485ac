package kube

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
	"github.com/chandler-catalog/chandler/internal/text"
)

// A tenant can store 1.5 MiB in any object, so the caches keep only those parts of a large object that watches,
// indexes and other objects need. The object's own reconcile reads it from the API server: see [cachedClient.Get].

const (
	// trimMark is added as an annotation to every trimmed object, and as a finalizer if finalizers were dropped.
	// It is not a valid name, so nobody can forge it, and the API server refuses to store a trimmed object.
	trimMark = "chandler.dev/(trimmed)"
	// maxPart is the most that a trimmed object keeps of its labels, its finalizers, its owners, or one text.
	maxPart = 4 << 10
)

// keptAnnotations are those that are read from the cache, besides the record.
var keptAnnotations = []string{
	ownership.Annotation, v1.RequesterAnnotation, v1.RetryAnnotation, v1.RotateAnnotation, v1.AbandonAnnotation, v1.ClaimAnnotation,
}

// Trimmed reports whether an object lacks parts because it is large.
func Trimmed(obj metav1.Object) bool {
	_, trimmed := obj.GetAnnotations()[trimMark]
	return trimmed
}

// SpecTooLarge reports whether a broker's spec is over the size limit for private brokers.
func SpecTooLarge(b *v1.ServiceBroker) bool {
	return b.Annotations[trimMark] == "spec" || memlimit.SizeOf(b.Spec) > memlimit.Large
}

// Trim cuts a large object down in place, and leaves a small or trimmed one as it is.
func Trim(obj client.Object) {
	if memlimit.SizeOf(obj) <= memlimit.Large || Trimmed(obj) {
		return
	}
	annotations := trimMetadata(obj)
	switch o := obj.(type) {
	case *corev1.Secret:
		o.Data, o.Type = nil, corev1.SecretType(text.Clean(string(o.Type), maxPart))
	case *v1.ServiceInstance:
		o.Spec.Parameters, o.Status.Metadata = nil, nil
		trimSources(o.Spec.ParametersFrom)
		trimRecords(o, annotations)
	case *v1.ServiceBinding:
		o.Spec.Parameters, o.Spec.Secret, o.Status.Workloads = nil, v1.BindingSecret{Name: o.Spec.Secret.Name}, nil
		trimSources(o.Spec.ParametersFrom)
		trimRecords(o, annotations)
	case *v1.ServiceBroker:
		if SpecTooLarge(o) {
			annotations[trimMark], o.Spec.Offers = "spec", nil
			if o.Spec.TLS != nil {
				o.Spec.TLS.CABundle = ""
			}
		}
	case *unstructured.Unstructured:
		o.Object = map[string]any{"apiVersion": o.GetAPIVersion(), "kind": o.GetKind(), "metadata": o.Object["metadata"]}
	}
	obj.SetAnnotations(annotations)
}

// trimMetadata trims all but the annotations, and returns those that are to stay.
func trimMetadata(obj client.Object) map[string]string {
	obj.SetManagedFields(nil)
	if labels := obj.GetLabels(); memlimit.SizeOf(labels) > maxPart {
		obj.SetLabels(pick(labels, ownership.Label))
	}
	if memlimit.SizeOf(obj.GetOwnerReferences()) > maxPart {
		owners := obj.GetOwnerReferences()
		at := slices.IndexFunc(owners, func(owner metav1.OwnerReference) bool {
			return owner.APIVersion == v1.GroupVersion.String() && memlimit.SizeOf(owner) <= maxPart
		})
		if obj.SetOwnerReferences(nil); at >= 0 {
			obj.SetOwnerReferences([]metav1.OwnerReference{owners[at]})
		}
	}
	if finalizers := obj.GetFinalizers(); memlimit.SizeOf(finalizers) > maxPart {
		if obj.SetFinalizers([]string{trimMark}); slices.Contains(finalizers, v1.Finalizer) {
			obj.SetFinalizers([]string{trimMark, v1.Finalizer})
		}
	}
	annotations := pick(obj.GetAnnotations(), keptAnnotations...)
	annotations[trimMark] = ""
	return annotations
}

func pick(entries map[string]string, keys ...string) map[string]string {
	picked := map[string]string{}
	for _, key := range keys {
		if value, ok := entries[key]; ok && len(value) <= maxPart {
			picked[key] = value
		}
	}
	return picked
}

// trimSources keeps only the names, which the index needs.
func trimSources(sources []v1.ParameterSource) {
	for i := range sources {
		sources[i].Path = ""
		for _, ref := range []*v1.KeyReference{sources[i].SecretKeyRef, sources[i].ConfigMapKeyRef} {
			if ref != nil {
				ref.Key = ""
			}
		}
	}
}

func trimRecords(obj client.Object, annotations map[string]string) {
	status := record.StatusOf(obj)
	if status.Record != "" {
		status.Record = trimRecord(obj, status.Record)
	} else if encoded := record.Encoded(obj); encoded != "" {
		annotations[v1.RecordAnnotation] = trimRecord(obj, encoded)
	}
	status.RestoredRecord, status.Warnings = "", nil
	for i := range status.Conditions {
		if c := &status.Conditions[i]; len(c.Message) > maxPart {
			c.Message = text.Clean(c.Message, maxPart)
		}
	}
}

// trimRecord shortens a long record. An unreadable one stays unreadable, but still names its broker, class and plan.
func trimRecord(obj client.Object, encoded string) string {
	if len(encoded) <= maxPart {
		return encoded
	}
	if rec, err := record.DecodeCached(encoded); err == nil {
		return rec.EncodeEssentials()
	}
	use, err := json.Marshal(record.UseOf(obj))
	if err != nil || len(use) > maxPart {
		return "{}"
	}
	return string(use)
}
