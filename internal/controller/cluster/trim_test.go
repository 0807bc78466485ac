package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/limits"
)

var bulk = strings.Repeat("x", 200_000)

func bulkyMeta() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace: "shop", Name: "db", Labels: map[string]string{BindingLabel: "app"}, Finalizers: []string{v1.Finalizer},
		Annotations: map[string]string{"notes": bulk, v1.RetryAnnotation: bulk, OwnerAnnotation: "shop/app/db"},
	}
	for i := range 5000 {
		name := fmt.Sprint("example.com/n", i)
		meta.Labels[name], meta.Finalizers = "", append(meta.Finalizers, name)
		meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{Name: name})
	}
	return meta
}

func TestTheCachesKeepLittleOfALargeObject(t *testing.T) {
	raw := &runtime.RawExtension{Raw: []byte(bulk)}
	status := v1.ResourceStatus{RestoredRecord: bulk, CommonStatus: v1.CommonStatus{Conditions: []metav1.Condition{{Message: bulk}}}}
	service, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.Service{ObjectMeta: bulkyMeta(), Spec: corev1.ServiceSpec{ExternalName: bulk}})
	if err != nil {
		t.Fatal(err)
	}
	for _, obj := range []client.Object{
		&corev1.Secret{ObjectMeta: bulkyMeta(), Data: map[string][]byte{"a": raw.Raw}, Type: corev1.SecretType(bulk)},
		&metav1.PartialObjectMetadata{ObjectMeta: bulkyMeta()},
		&unstructured.Unstructured{Object: service},
		&v1.ServiceInstance{ObjectMeta: bulkyMeta(), Spec: v1.ServiceInstanceSpec{Parameters: raw}, Status: v1.ServiceInstanceStatus{ResourceStatus: *status.DeepCopy()}},
		&v1.ServiceBinding{ObjectMeta: bulkyMeta(), Spec: v1.ServiceBindingSpec{Parameters: raw, Secret: v1.BindingSecret{Omit: []string{bulk}}}},
		&v1.ServiceBroker{ObjectMeta: bulkyMeta(), Spec: v1.ServiceBrokerSpec{
			TLS: &v1.BrokerTLS{CABundle: bulk}, Offers: []v1.Offer{{OfferTerms: v1.OfferTerms{DefaultParameters: raw}}},
		}},
	} {
		shrinker("global").shrink(obj)
		if size := limits.SizeOf(obj); size > limits.Large || !Trimmed(obj) || !slices.Contains(obj.GetFinalizers(), v1.Finalizer) {
			t.Errorf("%T: kept %d bytes, and the finalizers %.5q", obj, size, obj.GetFinalizers())
		}
		if _, partial := obj.(*metav1.PartialObjectMetadata); !partial && (obj.GetLabels()[BindingLabel] != "app" || obj.GetAnnotations()[OwnerAnnotation] == "") {
			t.Errorf("%T no longer names its binding", obj)
		}
		if b, ok := obj.(*v1.ServiceBroker); ok && !SpecTooLarge(b) {
			t.Error("a broker that lost part of its spec does not say so")
		}
	}

	global := &v1.ServiceBroker{ObjectMeta: bulkyMeta()}
	if shrinker("shop").shrink(global); Trimmed(global) {
		t.Error("a global broker was trimmed")
	}
}

func TestATrimmedObjectStillHoldsWhatItsRecordNames(t *testing.T) {
	record := lifecycle.Record{
		Holder: lifecycle.Holder{Cluster: "c", Namespace: "shop", Name: "db", UID: "u"},
		Broker: lifecycle.Name{Namespace: "global", Name: "b"}, Service: v1.CatalogEntry{ID: "s"}, Plan: v1.CatalogEntry{ID: "p"},
		Resources: []lifecycle.Resource{{Adopted: "x", Role: lifecycle.Current, State: lifecycle.Exists}},
	}
	long, padded := record, record
	long.Warnings, padded.Held = []string{bulk}, bulk
	c := &Cluster{GlobalNamespace: "global"}
	for encoded, readable := range map[string]bool{record.Encode(): true, long.Encode(): true, padded.Encode(): false} {
		for _, inStatus := range []bool{true, false} {
			db := &v1.ServiceInstance{ObjectMeta: bulkyMeta()}
			if db.Annotations[v1.RecordAnnotation] = encoded; inStatus {
				db.Status.Record = encoded
			}
			keys := c.Keys(db)
			Trim(db)
			got, ok := RecordOf(db)
			if ok != readable || Unreadable(db) == readable || ok && !slices.Equal(got.LiveIDs(), []string{"x"}) || limits.SizeOf(db) > limits.Large {
				t.Errorf("a record of %d bytes: readable = %t, ids %v, %d bytes kept", len(encoded), ok, got.LiveIDs(), limits.SizeOf(db))
			}
			if diff := cmp.Diff(keys, c.Keys(db)); diff != "" || !slices.Contains(keys, BrokerKey(client.ObjectKey(record.Broker))) {
				t.Errorf("a record of %d bytes is filed under %q (-whole +trimmed):\n%s", len(encoded), keys, diff)
			}
		}
	}
}
