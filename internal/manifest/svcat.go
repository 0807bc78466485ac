package manifest

import (
	"encoding/json"
	"strings"
)

// ServiceCatalogAPIVersion is the version of all that svcat prints.
const ServiceCatalogAPIVersion = "servicecatalog.k8s.io/v1beta1"

// svcatType returns the apiVersion and kind of what `svcat get -o yaml` or `-o json` printed, or empty strings for anything
// else. svcat prints Go structs whose type fields are blank. It always prints a status, which sets its output apart
// from a manifest whose author forgot the kind.
func svcatType(fields map[string]json.RawMessage) (apiVersion, kind string) {
	var meta struct{ Namespace, SelfLink string }
	var spec map[string]json.RawMessage
	if fields["apiVersion"] != nil || fields["kind"] != nil || json.Unmarshal(fields["metadata"], &meta) != nil {
		return "", ""
	}
	if fields["items"] != nil {
		return "v1", "List"
	}
	if fields["status"] == nil || json.Unmarshal(fields["spec"], &spec) != nil {
		return "", ""
	}
	prefix := "ClusterService"
	if meta.Namespace != "" || strings.Contains(meta.SelfLink, "/namespaces/") {
		prefix = "Service"
	}
	switch {
	case spec["instanceRef"] != nil && spec["secretName"] != nil:
		kind = "ServiceBinding"
	case spec["updateRequests"] != nil:
		kind = "ServiceInstance"
	case spec["relistBehavior"] != nil:
		kind = prefix + "Broker"
	case spec["externalName"] != nil && spec["free"] != nil:
		kind = prefix + "Plan"
	case spec["externalName"] != nil:
		kind = prefix + "Class"
	default:
		return "", ""
	}
	return ServiceCatalogAPIVersion, kind
}
