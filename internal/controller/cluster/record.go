package cluster

import (
	"encoding/json"
	"errors"

	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/limits"
)

// StatusOf returns the status of an instance or a binding, and nil for any other object.
func StatusOf(obj client.Object) *v1.ResourceStatus {
	switch o := obj.(type) {
	case *v1.ServiceInstance:
		return &o.Status.ResourceStatus
	case *v1.ServiceBinding:
		return &o.Status.ResourceStatus
	}
	return nil
}

// EncodedRecord returns the copy of an object's record that counts: the status, which users
// cannot write, or else the annotation.
func EncodedRecord(obj client.Object) string {
	if status := StatusOf(obj); status != nil && status.Record != "" {
		return status.Record
	}
	return obj.GetAnnotations()[v1.RecordAnnotation]
}

// RecordOf returns an object's record, unless it has none, or it is unreadable or a copy.
func RecordOf(obj client.Object) (lifecycle.Record, bool) {
	if record, ok := sharedRecordOf(obj); ok {
		return record.Clone(), true
	}
	return lifecycle.Record{}, false
}

// sharedRecordOf is [RecordOf] for those who change nothing.
func sharedRecordOf(obj client.Object) (*lifecycle.Record, bool) {
	encoded := EncodedRecord(obj)
	if encoded == "" {
		return nil, false
	}
	record, err := decodeShared(encoded)
	return record, err == nil && record.Holder.Namespace == obj.GetNamespace() && record.Holder.Name == obj.GetName()
}

// decoded holds the latest records: each index, handler and reconcile reads the same one in turn.
var decoded = lru.New(512)

// maxRemembered keeps users' long annotations out of decoded.
const maxRemembered = 4 << 10

// DecodeRecord is lifecycle.Decode, and quick for a record that was just read.
func DecodeRecord(encoded string) (lifecycle.Record, error) {
	record, err := decodeShared(encoded)
	return record.Clone(), err
}

func decodeShared(encoded string) (*lifecycle.Record, error) {
	if known, ok := decoded.Get(encoded); ok {
		return known.(*lifecycle.Record), nil
	}
	if len(encoded) > maxRemembered {
		return decodeLong(encoded)
	}
	record, err := lifecycle.Decode(encoded)
	if err == nil {
		decoded.Add(encoded, &record)
	}
	return &record, err
}

// maxListed is far more resources than a valid record lists, and few enough to decode.
const maxListed = 1000

var errLongRecord = errors.New("it is larger than any that Chandler writes")

// decodeLong refuses a record that would take much memory to decode, or to keep in the cache.
func decodeLong(encoded string) (*lifecycle.Record, error) {
	var outline struct{ Resources []struct{} }
	if _ = json.Unmarshal([]byte(encoded), &outline); len(outline.Resources) > maxListed {
		return &lifecycle.Record{}, errLongRecord
	}
	record, err := lifecycle.Decode(encoded)
	if err == nil && len(encoded) > limits.Large && len(record.EncodeEssentials()) > limits.Large {
		return &lifecycle.Record{}, errLongRecord
	}
	return &record, err
}
