// Package child holds the control functions for what a binding owns in the cluster.
package child

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
)

const bindingKind = "ServiceBinding"

// Owner is the binding that children belong to. Ownership is recorded as a label and the binding's name, because backups
// strip owner references.
type Owner struct {
	Cluster *kube.Cluster
	Binding *v1.ServiceBinding
	// Retained is set if the children outlive the binding, and so carry no owner reference.
	Retained bool
}

// Own marks a child as the binding's. It also sets the owner reference, from which tools draw object trees.
func (o Owner) Own(obj client.Object) {
	ownership.Mark(o.Binding, obj)
	refs := withoutBindingRefs(obj)
	if !o.Retained {
		refs = append(refs, metav1.OwnerReference{
			APIVersion: v1.GroupVersion.String(), Kind: bindingKind, Name: o.Binding.Name, UID: o.Binding.UID,
		})
	}
	obj.SetOwnerReferences(refs)
}

func isBindingRef(ref metav1.OwnerReference) bool {
	return ref.Kind == bindingKind && ref.APIVersion == v1.GroupVersion.String()
}

func hasBindingRef(obj metav1.Object) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), isBindingRef)
}

func withoutBindingRefs(obj metav1.Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), isBindingRef)
}

// Disown removes the owner references from the binding's Secrets, so that they outlive it. It lists them from the API
// server, because the cache may not have seen a new one yet.
func (o Owner) Disown(ctx context.Context) error {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}}
	labelled := client.MatchingLabels{ownership.Label: ownership.LabelValue(o.Binding)}
	if err := o.Cluster.APIReader.List(ctx, list, client.InNamespace(o.Binding.Namespace), labelled); err != nil {
		return err
	}
	for _, item := range list.Items {
		before := kube.Partial("Secret")
		before.ObjectMeta = item.ObjectMeta
		if !ownership.Owns(o.Binding, before) || !hasBindingRef(before) {
			continue
		}
		after := before.DeepCopy()
		after.OwnerReferences = withoutBindingRefs(before)
		if err := o.Cluster.Client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("retaining Secret %q: %w", before.Name, err)
		}
	}
	return nil
}
