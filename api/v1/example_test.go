package v1_test

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// Write the manifest that orders a service.
func ExampleServiceInstance() {
	manifest, err := yaml.Marshal(v1.ServiceInstance{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: "ServiceInstance"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "events"},
		Spec: v1.ServiceInstanceSpec{
			Class: "nats", Plan: "small",
			Parameters:         &runtime.RawExtension{Raw: []byte(`{"maxStreams": 2}`)},
			DeletionProtection: true,
		},
	})
	if err != nil {
		panic(err)
	}
	fmt.Print(string(manifest))
	// Output:
	// apiVersion: chandler.dev/v1
	// kind: ServiceInstance
	// metadata:
	//   name: events
	//   namespace: shop
	// spec:
	//   class: nats
	//   deletionProtection: true
	//   parameters:
	//     maxStreams: 2
	//   plan: small
}

// Read a binding, and learn whether its credentials can be used. Conditions speak of the present
// spec only once the controller has observed its generation.
func ExampleAddToScheme() {
	scheme := runtime.NewScheme()
	if err := v1.AddToScheme(scheme); err != nil {
		panic(err)
	}
	object, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode([]byte(`
apiVersion: chandler.dev/v1
kind: ServiceBinding
metadata: {name: events, namespace: shop, generation: 1}
spec:
  instanceRef: {name: events}
status:
  observedGeneration: 1
  binding: {name: events}
  conditions:
  - {type: Ready, status: "True"}
`), nil, nil)
	if err != nil {
		panic(err)
	}
	binding := object.(*v1.ServiceBinding)
	if binding.Status.ObservedGeneration == binding.Generation && meta.IsStatusConditionTrue(binding.Status.Conditions, v1.ConditionReady) {
		fmt.Println("the credentials are in the Secret", binding.Status.Binding.Name)
	}
	// Output: the credentials are in the Secret events
}
