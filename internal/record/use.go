package record

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// Unreadable reports whether an object has a record that is damaged or comes from a newer release.
func Unreadable(obj metav1.Object) bool {
	encoded := Encoded(obj)
	if encoded == "" {
		return false
	}
	_, err := decodeShared(encoded)
	return err != nil
}

// A Use is the broker, service and plan that an instance or a binding depends on. It is empty if the object has no
// resources.
type Use struct {
	Broker  Name            `json:"broker"`
	Service v1.CatalogEntry `json:"service"`
	Plan    v1.CatalogEntry `json:"plan"`
}

// UseOf returns what an object depends on. An object with an unreadable record may still have a service, so in that
// case UseOf falls back on the rest of the status, and then on whatever part of the record can be parsed.
func UseOf(obj metav1.Object) Use {
	var use Use
	if rec, ok := ReadOnly(obj); ok && len(rec.Resources) > 0 {
		return Use{rec.Broker, rec.Service, rec.Plan}
	} else if ok || !Unreadable(obj) {
		return use
	}
	if i, ok := obj.(*v1.ServiceInstance); ok && i.Status.Broker != nil && i.Status.Class != nil && i.Status.Plan != nil {
		return Use{Name{Namespace: i.Status.Broker.Namespace, Name: i.Status.Broker.Name}, *i.Status.Class, *i.Status.Plan}
	}
	for _, encoded := range []string{Encoded(obj), obj.GetAnnotations()[v1.RecordAnnotation]} {
		if _ = json.Unmarshal([]byte(encoded), &use); use.Broker.Name != "" {
			return use
		}
	}
	return Use{}
}
