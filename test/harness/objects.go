package harness

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
)

// Meta names an object in the test's namespace.
func (e *Env) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: e.Namespace, Name: name}
}

// Instance builds an instance of the small plan of the test's broker. Like the other builders, it creates nothing.
func (e *Env) Instance(name string) *v1.ServiceInstance {
	return &v1.ServiceInstance{ObjectMeta: e.Meta(name), Spec: v1.ServiceInstanceSpec{Class: e.Broker.Service.Name, Plan: faultybroker.SmallPlan}}
}

// Binding builds a binding to an instance.
func (e *Env) Binding(name, instance string) *v1.ServiceBinding {
	return &v1.ServiceBinding{ObjectMeta: e.Meta(name), Spec: v1.ServiceBindingSpec{InstanceRef: v1.Reference{Name: instance}}}
}

// Secret builds a Secret from keys and values in turn.
func (e *Env) Secret(name string, pairs ...string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: e.Meta(name), Data: map[string][]byte{}}
	for pair := range slices.Chunk(pairs, 2) {
		secret.Data[pair[0]] = []byte(pair[1])
	}
	return secret
}

// ConfigMap builds a ConfigMap from keys and values in turn.
func (e *Env) ConfigMap(name string, pairs ...string) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{ObjectMeta: e.Meta(name), Data: map[string]string{}}
	for pair := range slices.Chunk(pairs, 2) {
		configMap.Data[pair[0]] = pair[1]
	}
	return configMap
}

// JSON builds inline parameters.
func JSON(text string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(text)} }

// Duration builds a duration for a spec.
func Duration(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }

// Key builds a reference to a key of a Secret or a ConfigMap.
func Key(name, key string) *v1.KeyReference {
	return &v1.KeyReference{LocalReference: v1.LocalReference{Name: name}, Key: key}
}

// Provision creates [Env.Instance] and waits until it is ready.
func (e *Env) Provision(name string) *v1.ServiceInstance {
	e.T.Helper()
	instance := e.Instance(name)
	e.Create(instance)
	e.WaitReady(instance)
	return instance
}

// Bind creates [Env.Binding] and waits until it is ready.
func (e *Env) Bind(name, instance string) *v1.ServiceBinding {
	e.T.Helper()
	binding := e.Binding(name, instance)
	e.Create(binding)
	e.WaitReady(binding)
	return binding
}

// Credentials returns the data of the Secret that a binding's status names.
func (e *Env) Credentials(binding *v1.ServiceBinding) map[string]string {
	e.T.Helper()
	if binding.Status.Binding == nil {
		e.T.Fatalf("%s names no Secret%s", describe(binding), conditions(binding))
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: binding.Namespace, Name: binding.Status.Binding.Name}}
	e.Get(secret)
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

// Events returns the events so far about an object, which may be gone.
func (e *Env) Events(obj client.Object) []corev1.Event {
	e.T.Helper()
	var list corev1.EventList
	e.Must(e.Client.List(e.T.Context(), &list, client.InNamespace(obj.GetNamespace()), client.MatchingFields{"involvedObject.uid": string(obj.GetUID())}))
	return list.Items
}
