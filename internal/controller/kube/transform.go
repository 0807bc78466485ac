package kube

import (
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// A shrinker removes from objects what the caches need not hold. Its value is the global namespace.
type shrinker string

func (s shrinker) transform(in any) (any, error) {
	if obj, ok := in.(client.Object); ok {
		s.shrink(obj)
	}
	return in, nil
}

func (s shrinker) informer(source toolscache.ListerWatcher, empty runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	return NewInformer(source, empty, resync, indexers, s.shrink)
}

func (s shrinker) shrink(obj client.Object) {
	if partial, ok := obj.(*metav1.PartialObjectMetadata); ok {
		partial.Annotations, partial.Labels, partial.OwnerReferences = nil, nil, nil
	}
	if dropUnread(obj); !whole(obj, string(s)) {
		Trim(obj)
	}
	shareTexts(obj)
}

// whole reports whether an object is never trimmed, because only operators and Chandler write it.
func whole(obj client.Object, globalNamespace string) bool {
	switch obj.(type) {
	case *v1.ServiceClass, *v1.ServicePlan, *corev1.Namespace, *corev1.ConfigMap: // The cached ConfigMaps are receipts.
		return true
	case *v1.ServiceBroker:
		return obj.GetNamespace() == globalNamespace
	}
	return false
}

// dropUnread drops the fields that no controller reads. The last-applied annotation of a Secret holds all of its data.
func dropUnread(obj client.Object) {
	obj.SetManagedFields(nil)
	delete(obj.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
}

// shareTexts lets objects share the texts that most have in common.
func shareTexts(obj client.Object) {
	switch o := obj.(type) {
	case *metav1.PartialObjectMetadata:
		share(&o.Namespace)
	case *corev1.Secret:
		shareMeta(&o.TypeMeta, &o.ObjectMeta)
		shareKeys(o.Data)
		share(&o.Type)
	case *v1.ServiceBinding:
		shareMeta(&o.TypeMeta, &o.ObjectMeta)
		shareConditions(o.Status.Conditions)
		share(&o.Status.SecretType)
	case *v1.ServiceInstance:
		shareMeta(&o.TypeMeta, &o.ObjectMeta)
		shareConditions(o.Status.Conditions)
		share(&o.Spec.Class, &o.Spec.Plan)
		if s := o.Status; s.Broker != nil && s.Class != nil && s.Plan != nil {
			share(&s.Broker.Namespace, &s.Broker.Name, &s.Class.ID, &s.Class.Name, &s.Plan.ID, &s.Plan.Name)
		}
	}
}

func share[T ~string](texts ...*T) {
	for _, text := range texts {
		*text = unique.Make(*text).Value()
	}
}

// shareKeys relies on an assignment replacing an equal key.
func shareKeys[V any](entries map[string]V) {
	for key, value := range entries {
		share(&key)
		entries[key] = value
	}
}

func shareMeta(kind *metav1.TypeMeta, meta *metav1.ObjectMeta) {
	share(&kind.APIVersion, &kind.Kind, &meta.Namespace)
	shareKeys(meta.Labels)
	shareKeys(meta.Annotations)
	if stamp, ok := meta.Annotations[v1.RequesterAnnotation]; ok {
		share(&stamp)
		meta.Annotations[v1.RequesterAnnotation] = stamp
	}
	for i := range meta.Finalizers {
		share(&meta.Finalizers[i])
	}
}

func shareConditions(conditions []metav1.Condition) {
	for i := range conditions {
		share(&conditions[i].Type, &conditions[i].Reason)
	}
}
