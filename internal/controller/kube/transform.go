package kube

import (
	"time"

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
	if isWorkload(obj) {
		shrinkWorkload(obj)
		return
	}
	if partial, ok := obj.(*metav1.PartialObjectMetadata); ok {
		partial.Annotations, partial.Labels, partial.OwnerReferences = nil, nil, nil
	}
	if dropUnread(obj); !whole(obj, string(s)) {
		Trim(obj)
	}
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
