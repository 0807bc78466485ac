// Package ownership marks the objects that belong to a binding: its Secrets and what spec.expose creates.
// The marks are a label and an annotation, because backups drop owner references.
package ownership

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/naming"
)

const (
	// Label holds the binding's name. Only Secrets that have it are cached with their data.
	Label = "chandler.dev/binding"
	// Annotation holds "namespace/binding/name". It includes the object's own name, so that a copy
	// of the object is not mistaken for one that the binding owns.
	Annotation = "chandler.dev/owner"
)

// LabelValue returns the value of [Label] for a binding.
func LabelValue(b *v1.ServiceBinding) string {
	if len(b.Name) > validation.LabelValueMaxLength {
		return naming.Suffixed(b.Name, "long", validation.LabelValueMaxLength)
	}
	return b.Name
}

func annotationValue(b *v1.ServiceBinding, obj metav1.Object) string {
	return b.Namespace + "/" + b.Name + "/" + obj.GetName()
}

// Mark sets the label and the annotation.
func Mark(b *v1.ServiceBinding, obj metav1.Object) {
	obj.SetLabels(labels.Merge(obj.GetLabels(), labels.Set{Label: LabelValue(b)}))
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{Annotation: annotationValue(b, obj)}))
}

// Marked reports whether an object has both the label and the annotation.
func Marked(b *v1.ServiceBinding, obj metav1.Object) bool {
	return obj.GetLabels()[Label] == LabelValue(b) && obj.GetAnnotations()[Annotation] == annotationValue(b, obj)
}

// Owns reports whether an object belongs to the binding, even if an edit removed its marks.
func Owns(b *v1.ServiceBinding, obj metav1.Object) bool {
	return obj.GetAnnotations()[Annotation] == annotationValue(b, obj) || obj.GetUID() == b.Status.SecretUID
}

// OwnerOf returns the binding that an object belongs to.
func OwnerOf(obj metav1.Object) (types.NamespacedName, bool) {
	parts := strings.Split(obj.GetAnnotations()[Annotation], "/")
	if len(parts) != 3 || parts[0] != obj.GetNamespace() || parts[2] != obj.GetName() {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: parts[0], Name: parts[1]}, true
}
