// Package child holds the control functions for what a binding owns in the cluster.
package child

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/cluster"
)

// ownerAnnotation holds "namespace/binding/name". The child's own name is in it, so that a copy
// that someone makes of a child is not taken for one.
const ownerAnnotation = cluster.OwnerAnnotation

const bindingKind = "ServiceBinding"

// Owner is a binding, as its children see it. Ownership is a label and the owner's name, because
// backups strip owner references.
type Owner struct {
	*cluster.Cluster
	Binding *v1.ServiceBinding
	// Retained says that the children outlive the binding, and so carry no owner reference.
	Retained bool
}

// Suffixed returns name with a suffix and a hash, cut to fit a limit.
func Suffixed(name, suffix string, limit int) string {
	sum := sha256.Sum256([]byte(name))
	tail := "-" + suffix + "-" + hex.EncodeToString(sum[:4])
	return strings.TrimRight(name[:min(len(name), limit-len(tail))], ".-") + tail
}

// Label returns the value of the label that the children carry.
func (o Owner) Label() string {
	if name := o.Binding.Name; len(name) > validation.LabelValueMaxLength {
		return Suffixed(name, "long", validation.LabelValueMaxLength)
	}
	return o.Binding.Name
}

func (o Owner) stamp(obj client.Object) string {
	return o.Binding.Namespace + "/" + o.Binding.Name + "/" + obj.GetName()
}

// Mark labels an object as the binding's.
func (o Owner) Mark(obj client.Object) {
	obj.SetLabels(with(obj.GetLabels(), cluster.BindingLabel, o.Label()))
	obj.SetAnnotations(with(obj.GetAnnotations(), ownerAnnotation, o.stamp(obj)))
}

// Marked reports whether an object carries all that Mark puts on it.
func (o Owner) Marked(obj client.Object) bool {
	return obj.GetLabels()[cluster.BindingLabel] == o.Label() && obj.GetAnnotations()[ownerAnnotation] == o.stamp(obj)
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
	o.Mark(obj)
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

// Owns reports whether an object is the binding's, also after an edit took some of the marks off.
func (o Owner) Owns(obj client.Object) bool {
	return obj.GetAnnotations()[ownerAnnotation] == o.stamp(obj) || obj.GetUID() == o.Binding.Status.SecretUID
}

// OwnerOf returns the binding that an object belongs to.
func OwnerOf(obj client.Object) (types.NamespacedName, bool) {
	parts := strings.Split(obj.GetAnnotations()[ownerAnnotation], "/")
	if len(parts) != 3 || parts[0] != obj.GetNamespace() || parts[2] != obj.GetName() {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: parts[0], Name: parts[1]}, true
}

// list returns the metadata of the binding's children of one kind, from the API server: a child
// that the cache has yet to see would be left behind.
func (o Owner) list(ctx context.Context, kind metav1.TypeMeta) ([]metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: kind.Kind + "List"}}
	if err := o.Live.List(ctx, list, client.InNamespace(o.Binding.Namespace), client.MatchingLabels{cluster.BindingLabel: o.Label()}); err != nil {
		return nil, err
	}
	for i := range list.Items {
		list.Items[i].TypeMeta = kind
	}
	return slices.DeleteFunc(list.Items, func(item metav1.PartialObjectMetadata) bool { return !o.Owns(&item) }), nil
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
