package child

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
)

// The revision comes from Python's hmac. A change would restart every workload that a binding names.
func TestRevisionsAreFrozen(t *testing.T) {
	owner := Owner{
		Cluster: &kube.Cluster{FingerprintKey: []byte("key")},
		Binding: &v1.ServiceBinding{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders"}},
	}
	if got := owner.Revision(&corev1.Secret{Data: map[string][]byte{"password": []byte("secret")}}); got != "n175ypDi.16oUoaBDu7iK57dUwAZbJw" {
		t.Errorf("got %s", got)
	}
}
