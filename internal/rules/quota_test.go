package rules_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/rules"
)

func TestAnUnreadableRecordTakesQuotaEvenIfItNamesNoPlan(t *testing.T) {
	instance := v1.ServiceInstance{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	instance.Status.Record = `{"v":99,"broker":{"namespace":"catalog","name":"postgres"}}`
	if uses := rules.NamespaceUsage([]v1.ServiceInstance{instance}, nil)["db"]; len(uses) != 0 {
		t.Errorf("with no service, it counts as %v", uses)
	}
	instance.Status.ExternalID = "an-id"
	if uses := rules.NamespaceUsage([]v1.ServiceInstance{instance}, nil)["db"]; len(uses) != 1 || uses[0].Broker.Name != "postgres" {
		t.Errorf("with a service, it counts as %v, want once at broker postgres", uses)
	}
}
