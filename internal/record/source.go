package record

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Source is where an object's record was found.
type Source int

const (
	// FromAnnotation is a record that anyone may have written.
	FromAnnotation Source = iota
	// FromRestoredStatus is Chandler's own work, but for an earlier object. It may be out of date.
	FromRestoredStatus
	// FromStatus is what Chandler last wrote for this very object.
	FromStatus
)

// SourceOf says how far an object's record can be believed.
func SourceOf(obj metav1.Object) Source {
	if StatusOf(obj).Record == "" {
		return FromAnnotation
	}
	if rec, ok := ReadOnly(obj); ok && rec.Holder.UID == string(obj.GetUID()) {
		return FromStatus
	}
	return FromRestoredStatus
}
