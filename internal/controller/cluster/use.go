package cluster

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
)

// Unreadable reports whether an object has a record that is damaged or comes from a newer release.
func Unreadable(obj client.Object) bool {
	encoded := EncodedRecord(obj)
	if encoded == "" {
		return false
	}
	_, err := decodeShared(encoded)
	return err != nil
}

// A Use is what an instance or a binding needs of a broker. It is empty for one that needs none.
type Use struct {
	Broker  lifecycle.Name  `json:"broker"`
	Service v1.CatalogEntry `json:"service"`
	Plan    v1.CatalogEntry `json:"plan"`
}

// UseOf returns what an object uses. A record that cannot be read may stand for a live service,
// so then the status answers, or else whatever part of the record can be made out.
func UseOf(obj client.Object) Use {
	var use Use
	if record, ok := sharedRecordOf(obj); ok && len(record.Resources) > 0 {
		return Use{record.Broker, record.Service, record.Plan}
	} else if ok || !Unreadable(obj) {
		return use
	}
	if i, ok := obj.(*v1.ServiceInstance); ok && i.Status.Broker != nil && i.Status.Class != nil && i.Status.Plan != nil {
		return Use{lifecycle.Name{Namespace: i.Status.Broker.Namespace, Name: i.Status.Broker.Name}, *i.Status.Class, *i.Status.Plan}
	}
	for _, encoded := range []string{EncodedRecord(obj), obj.GetAnnotations()[v1.RecordAnnotation]} {
		if _ = json.Unmarshal([]byte(encoded), &use); use.Broker.Name != "" {
			return use
		}
	}
	return Use{}
}

func (u Use) keys() []Key {
	if u.Broker.Name == "" {
		return nil
	}
	return catalogKeys(types.NamespacedName(u.Broker), u.Service.ID, u.Plan.ID)
}
