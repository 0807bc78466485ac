package record

import (
	"encoding/json"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/memlimit"
)

// StatusOf returns the status of an instance or a binding, and nil for any other object.
func StatusOf(obj metav1.Object) *v1.ResourceStatus {
	switch o := obj.(type) {
	case *v1.ServiceInstance:
		return &o.Status.ResourceStatus
	case *v1.ServiceBinding:
		return &o.Status.ResourceStatus
	}
	return nil
}

// Encoded returns an object's stored record. The copy in the status, which users cannot write, takes
// precedence over the annotation.
func Encoded(obj metav1.Object) string {
	if status := StatusOf(obj); status != nil && status.Record != "" {
		return status.Record
	}
	return obj.GetAnnotations()[v1.RecordAnnotation]
}

// Of returns an object's record. It reports false if there is none, it is unreadable, or it was copied from an object of another name.
func Of(obj metav1.Object) (Record, bool) {
	if rec, ok := ReadOnly(obj); ok {
		return rec.Clone(), true
	}
	return Record{}, false
}

// ReadOnly is like [Of], but returns a shared record that must not be changed.
func ReadOnly(obj metav1.Object) (*Record, bool) {
	encoded := Encoded(obj)
	if encoded == "" {
		return nil, false
	}
	rec, err := decodeShared(encoded)
	return rec, err == nil && rec.Holder.Namespace == obj.GetNamespace() && rec.Holder.Name == obj.GetName()
}

// decoded caches the latest records, because each index, watch handler and reconcile reads the same one in turn.
// Without it, a burst of 2,000 instances and bindings takes 6% longer, and a quarter more of the controller's CPU.
var decoded = lru.New(512)

// maxRemembered keeps users' long annotations out of decoded.
const maxRemembered = 4 << 10

// DecodeCached is like [Decode], but fast for a record that was decoded recently. It also refuses a record that is too large.
func DecodeCached(encoded string) (Record, error) {
	rec, err := decodeShared(encoded)
	return rec.Clone(), err
}

func decodeShared(encoded string) (*Record, error) {
	if known, ok := decoded.Get(encoded); ok {
		return known.(*Record), nil
	}
	if len(encoded) > maxRemembered {
		return decodeLong(encoded)
	}
	rec, err := Decode(encoded)
	if err == nil {
		decoded.Add(encoded, &rec)
	}
	return &rec, err
}

// maxListed is far more resources than a valid record lists, and few enough to decode.
const maxListed = 1000

var errLongRecord = errors.New("it is larger than any that Chandler writes")

// decodeLong refuses a record that would take much memory to decode, or to keep in the cache.
func decodeLong(encoded string) (*Record, error) {
	var outline struct{ Resources []struct{} }
	if _ = json.Unmarshal([]byte(encoded), &outline); len(outline.Resources) > maxListed {
		return &Record{}, errLongRecord
	}
	rec, err := Decode(encoded)
	if err == nil && len(encoded) > memlimit.Large && len(rec.EncodeEssentials()) > memlimit.Large {
		return &Record{}, errLongRecord
	}
	return &rec, err
}
