package receipt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// version1 is frozen: clusters hold receipts like it. The name ends in the SHA-256 of "abc".
func version1() *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "global", Name: "receipt-ba7816bf8f01cfea414140de", Labels: map[string]string{"chandler.dev/receipt": "shop"},
		},
		Data: map[string]string{
			"version": "1", "id": "abc", "brokerNamespace": "global", "broker": "data", "classID": "c1", "class": "postgresql",
			"planID": "p1", "plan": "small", "namespace": "shop", "instance": "orders", "reason": "Retained", "adopted": "true",
			"unchecked": "false",
		},
	}
}

func TestTheStoredFormatIsFrozen(t *testing.T) {
	want := receipt.Receipt{
		ID: "abc", Broker: types.NamespacedName{Namespace: "global", Name: "data"},
		Class: v1.CatalogEntry{ID: "c1", Name: "postgresql"}, Plan: v1.CatalogEntry{ID: "p1", Name: "small"},
		Instance: types.NamespacedName{Namespace: "shop", Name: "orders"}, Reason: receipt.Retained, Adopted: true,
	}
	got, err := receipt.Parse(version1())
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("reading: %v %s", err, diff)
	}
	if diff := cmp.Diff(version1(), want.ConfigMap("global")); diff != "" {
		t.Errorf("writing: %s", diff)
	}
}

func TestEveryIDHasAValidNameOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, id := range []string{"abc", "ABC", "a/b c", "日本", strings.Repeat("x", 1000)} {
		name := receipt.Name(id)
		if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 || seen[name] {
			t.Errorf("%q is named %s: %v", id, name, faults)
		}
		seen[name] = true
	}
}

func TestADamagedOrNewerReceiptIsRefused(t *testing.T) {
	for _, test := range []struct{ key, value, want string }{
		{"version", "2", `version "2"`}, {"version", "", `version ""`}, {"id", "another", "its id"}, {"id", "", "its id"},
		{"broker", "", "broker"}, {"brokerNamespace", "", "broker"}, {"classID", "", "class"}, {"planID", "", "plan"}, {"namespace", "", "namespace"},
	} {
		cm := version1()
		cm.Data[test.key] = test.value
		if _, err := receipt.Parse(cm); !strings.Contains(fmt.Sprint(err), test.want) || !strings.Contains(fmt.Sprint(err), cm.Name) {
			t.Errorf("%s=%q: got %v", test.key, test.value, err)
		}
	}
}
