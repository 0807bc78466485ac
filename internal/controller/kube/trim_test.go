package kube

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
	"github.com/chandler-catalog/chandler/internal/memlimit"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/ownership"
)

var bulk = strings.Repeat("x", 200_000)

func bulkyMeta() metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace: "shop", Name: "db", Labels: map[string]string{ownership.Label: "app"}, Finalizers: []string{v1.Finalizer},
		Annotations: map[string]string{"notes": bulk, v1.RetryAnnotation: bulk, ownership.Annotation: "shop/app/db"},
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
		if size := memlimit.SizeOf(obj); size > memlimit.Large || !Trimmed(obj) || !slices.Contains(obj.GetFinalizers(), v1.Finalizer) {
			t.Errorf("%T: kept %d bytes, and the finalizers %.5q", obj, size, obj.GetFinalizers())
		}
		if _, partial := obj.(*metav1.PartialObjectMetadata); !partial && (obj.GetLabels()[ownership.Label] != "app" || obj.GetAnnotations()[ownership.Annotation] == "") {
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
	rec := record.Record{
		Holder: record.Holder{Cluster: "c", Namespace: "shop", Name: "db", UID: "u"},
		Broker: record.Name{Namespace: "global", Name: "b"}, Service: v1.CatalogEntry{ID: "s"}, Plan: v1.CatalogEntry{ID: "p"},
		Resources: []record.Resource{{Adopted: "x", Role: record.Current, State: record.Exists}},
	}
	long, padded := rec, rec
	long.Warnings, padded.HeldID = []string{bulk}, bulk
	c := &Cluster{GlobalNamespace: "global"}
	for encoded, readable := range map[string]bool{rec.Encode(): true, long.Encode(): true, padded.Encode(): false} {
		for _, inStatus := range []bool{true, false} {
			db := &v1.ServiceInstance{ObjectMeta: bulkyMeta()}
			if db.Annotations[v1.RecordAnnotation] = encoded; inStatus {
				db.Status.Record = encoded
			}
			keys := c.Keys(db)
			Trim(db)
			got, ok := record.Of(db)
			if ok != readable || record.Unreadable(db) == readable || ok && !slices.Equal(got.LiveIDs(), []string{"x"}) || memlimit.SizeOf(db) > memlimit.Large {
				t.Errorf("a record of %d bytes: readable = %t, ids %v, %d bytes kept", len(encoded), ok, got.LiveIDs(), memlimit.SizeOf(db))
			}
			if diff := cmp.Diff(keys, c.Keys(db)); diff != "" || !slices.Contains(keys, BrokerKey(client.ObjectKey(rec.Broker))) {
				t.Errorf("a record of %d bytes is indexed under %q (-whole +trimmed):\n%s", len(encoded), keys, diff)
			}
		}
	}
}
