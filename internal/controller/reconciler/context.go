package reconciler

import (
	"cmp"
	"encoding/json"

	"github.com/chandler-catalog/chandler/internal/record"
)

// Context is the "context" object of a broker request, as the Kubernetes profile of the standard defines it.
type Context struct {
	Platform             string            `json:"platform"`
	Namespace            string            `json:"namespace"`
	ClusterID            string            `json:"clusterid"`
	InstanceName         string            `json:"instance_name,omitempty"`
	NamespaceAnnotations map[string]string `json:"namespace_annotations,omitempty"`
	InstanceAnnotations  map[string]string `json:"instance_annotations,omitempty"`
}

// Context returns the fields that every request of the object carries. Pass the instance's record even
// for a binding, because a migrated instance keeps the cluster id that it was created under.
func (req *Request) Context(instance record.Record) Context {
	return Context{Platform: "kubernetes", Namespace: req.Name.Namespace, ClusterID: cmp.Or(instance.FormerCluster, req.cluster.ID)}
}

// JSON returns the context as it is sent.
func (c Context) JSON() json.RawMessage {
	data, _ := json.Marshal(c) // Strings always encode.
	return data
}
