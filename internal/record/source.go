package record

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Source is where an object's record was found, which decides how far it can be trusted.
type Source int

const (
	// FromAnnotation means that only the annotation has a record. Any user may have written it.
	FromAnnotation Source = iota
	// FromRestoredStatus means that Chandler wrote the record, but for an object with another uid. It comes from a
	// backup, and may be out of date.
	FromRestoredStatus
	// FromStatus means that the record is the last that Chandler wrote for this object.
	FromStatus
)

// SourceOf returns the source of an object's record.
func SourceOf(obj metav1.Object) Source {
	if StatusOf(obj).Record == "" {
		return FromAnnotation
	}
	if rec, ok := ReadOnly(obj); ok && rec.Holder.UID == string(obj.GetUID()) {
		return FromStatus
	}
	return FromRestoredStatus
}
