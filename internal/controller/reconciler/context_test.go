package reconciler

import (
	"testing"

	"github.com/chandler-catalog/chandler/internal/record"
)

// Records hold the digest, which comes from Python's hashlib. A change would send an update to every instance.
func TestTheDigestOfAContextIsFrozen(t *testing.T) {
	sent := Context{
		Platform: "kubernetes", Namespace: "shop", ClusterID: "east", InstanceName: "orders",
		NamespaceAnnotations: map[string]string{"a": "1"}, InstanceAnnotations: map[string]string{"b": "2"},
	}.JSON()
	if got := record.Digest(string(sent)); got != "KgGlCTXRCvFq" {
		t.Errorf("%s has the digest %s", sent, got)
	}
}
