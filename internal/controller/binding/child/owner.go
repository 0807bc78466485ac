// Package child holds the control functions for what a binding owns in the cluster.
package child

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
)

const bindingKind = "ServiceBinding"

// Owner is a binding, as its children see it. Ownership is a label and the owner's name, because
// backups strip owner references.
type Owner struct {
	*kube.Cluster
	Binding *v1.ServiceBinding
	// Retained says that the children outlive the binding, and so carry no owner reference.
	Retained bool
}

func with(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// Own marks a visible child, and gives it the owner reference that tools draw trees from.
func (o Owner) Own(obj client.Object) {
	ownership.Mark(o.Binding, obj)
	refs := withoutBindings(obj.GetOwnerReferences())
	if !o.Retained {
		refs = append(refs, metav1.OwnerReference{
			APIVersion: v1.GroupVersion.String(), Kind: bindingKind, Name: o.Binding.Name, UID: o.Binding.UID,
		})
	}
	obj.SetOwnerReferences(refs)
}

func withoutBindings(refs []metav1.OwnerReference) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(refs), func(ref metav1.OwnerReference) bool {
		return ref.Kind == bindingKind && ref.APIVersion == v1.GroupVersion.String()
	})
}

// list returns the metadata of the binding's children of one kind, from the API server: a child
// that the cache has yet to see would be left behind.
func (o Owner) list(ctx context.Context, kind metav1.TypeMeta) ([]metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind + "List"}}
	if err := o.APIReader.List(ctx, list, client.InNamespace(o.Binding.Namespace), client.MatchingLabels{ownership.Label: ownership.LabelValue(o.Binding)}); err != nil {
		return nil, err
	}
	for i := range list.Items {
		list.Items[i].TypeMeta = kind
	}
	return slices.DeleteFunc(list.Items, func(item metav1.PartialObjectMetadata) bool { return !ownership.Owns(o.Binding, &item) }), nil
}

// Disown takes the owner references off the children, so that they outlive the binding.
func (o Owner) Disown(ctx context.Context) error {
	items, err := o.list(ctx, secretKind)
	if err != nil {
		return err
	}
	for i := range items {
		before := &items[i]
		after := before.DeepCopy()
		if after.OwnerReferences = withoutBindings(before.OwnerReferences); len(after.OwnerReferences) == len(before.OwnerReferences) {
			continue
		}
		if err := o.Client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("retaining %s %q: %w", before.Kind, before.Name, err)
		}
	}
	return nil
}

var secretKind = metav1.TypeMeta{APIVersion: corev1.SchemeGroupVersion.String(), Kind: "Secret"}
