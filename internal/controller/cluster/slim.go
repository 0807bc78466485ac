package cluster

import (
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// slim drops what no loop reads, and lets objects share the texts that most have in common.
// The last-applied annotation of a Secret holds all of its data.
func slim(in any) (any, error) {
	obj, ok := in.(client.Object)
	if !ok {
		return in, nil
	}
	obj.SetManagedFields(nil)
	delete(obj.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	switch o := in.(type) {
	case *metav1.PartialObjectMetadata:
		o.Annotations, o.Labels, o.OwnerReferences = nil, nil, nil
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
	return in, nil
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
