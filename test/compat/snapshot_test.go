package compat

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A snapshot holds, by name, the facts that an upgrade must not change. It leaves out the record,
// which is the controller's to rewrite, and messages.
type snapshot map[string]string

// wantKept fails the test unless a later snapshot has each of these facts. It may have more.
func (facts snapshot) wantKept(t testing.TB, after snapshot) {
	t.Helper()
	for _, name := range slices.Sorted(maps.Keys(facts)) {
		if is, ok := after[name]; !ok {
			t.Errorf("%s was %s, and is gone since the upgrade", name, facts[name])
		} else if is != facts[name] {
			t.Errorf("%s was %s, and is %s since the upgrade", name, facts[name], is)
		}
	}
}

func (s *site) takeSnapshot() snapshot {
	namespaces := append([]string{s.Namespace}, s.otherNamespaces...)
	taken := takeSecrets(s.Env, namespaces...)
	objects := slices.Concat(s.objects(), s.receipts())
	for _, namespace := range namespaces {
		objects = slices.Concat(objects,
			list(s.Env, &corev1.ServiceList{}, client.InNamespace(namespace)), list(s.Env, &appsv1.DeploymentList{}, client.InNamespace(namespace)))
	}
	for _, broker := range s.brokers() {
		of := []client.ListOption{client.InNamespace(broker.Namespace), client.MatchingFields{"spec.broker": broker.Name}}
		objects = slices.Concat(objects, list(s.Env, &v1.ServiceClassList{}, of...), list(s.Env, &v1.ServicePlanList{}, of...))
	}
	for _, obj := range objects {
		taken.add(obj)
	}
	return taken
}

func takeSecrets(e *harness.Env, namespaces ...string) snapshot {
	taken := snapshot{}
	for _, namespace := range namespaces {
		for _, secret := range list(e, &corev1.SecretList{}, client.InNamespace(namespace)) {
			// Helm keeps its own history in Secrets.
			if secret.GetLabels()["owner"] != "helm" {
				taken.add(secret)
			}
		}
	}
	return taken
}

func (facts snapshot) add(obj client.Object) {
	note := func(what, format string, args ...any) {
		facts[fmt.Sprintf("%s %s: %s", reflect.TypeOf(obj).Elem().Name(), client.ObjectKeyFromObject(obj), what)] = fmt.Sprintf(format, args...)
	}
	noteResource := func(status v1.ResourceStatus) {
		note("the id", "%q", status.ExternalID)
		operation := ptr.Deref(status.Operation, v1.Operation{})
		note("the operation", "%q since %s", operation.Type, operation.StartedAt)
	}
	note("the uid", "%s", obj.GetUID())
	if conditionsOf(obj) != nil {
		for _, finalizer := range obj.GetFinalizers() {
			note("the finalizer "+finalizer, "set")
		}
		note("the generation", "%d", obj.GetGeneration())
		for _, kind := range []string{v1.ConditionReady, v1.ConditionReconciling, v1.ConditionStalled, v1.ConditionDrifted} {
			c := harness.Condition(obj, kind)
			note("the condition "+kind, "%q for the reason %q", c.Status, c.Reason)
		}
	}
	switch obj := obj.(type) {
	case *v1.ServiceInstance:
		noteResource(obj.Status.ResourceStatus)
		note("the plan", "%v", ptr.Deref(obj.Status.Plan, v1.CatalogEntry{}))
	case *v1.ServiceBinding:
		noteResource(obj.Status.ResourceStatus)
		note("the Secret", "%v", ptr.Deref(obj.Status.Binding, v1.LocalReference{}))
		note("the next rotation", "%v", obj.Status.NextRotation)
	case *corev1.Secret:
		note("the type", "%s", obj.Type)
		note("the data", "%q with the digest %.6x", slices.Sorted(maps.Keys(obj.Data)), sha256.Sum256(fmt.Appendf(nil, "%q", obj.Data)))
	case *corev1.ConfigMap:
		for key, value := range obj.Data {
			note("the key "+key, "%q", value)
		}
	case *corev1.Service:
		note("the address", "%q %q %v", obj.Spec.ExternalName, obj.Spec.ClusterIP, obj.Spec.Ports)
	case *appsv1.Deployment:
		note("the generation", "%d", obj.Generation)
	}
}

func conditionsOf(obj client.Object) []metav1.Condition {
	switch obj := obj.(type) {
	case *v1.ServiceBroker:
		return obj.Status.Conditions
	case *v1.ServiceInstance:
		return obj.Status.Conditions
	case *v1.ServiceBinding:
		return obj.Status.Conditions
	}
	return nil
}

func list(e *harness.Env, into client.ObjectList, opts ...client.ListOption) (objects []client.Object) {
	e.T.Helper()
	e.Must(e.Client.List(e.T.Context(), into, opts...))
	e.Must(meta.EachListItem(into, func(item runtime.Object) error {
		objects = append(objects, item.(client.Object))
		return nil
	}))
	return objects
}

func (s *site) brokers() []*v1.ServiceBroker {
	return append([]*v1.ServiceBroker{s.Broker.Object}, s.otherBrokers...)
}

// objects reads the site's brokers, instances and bindings.
func (s *site) objects() (objects []client.Object) {
	for _, broker := range s.brokers() {
		s.Get(broker)
		objects = append(objects, broker)
	}
	for _, namespace := range append([]string{s.Namespace}, s.otherNamespaces...) {
		objects = slices.Concat(objects,
			list(s.Env, &v1.ServiceInstanceList{}, client.InNamespace(namespace)), list(s.Env, &v1.ServiceBindingList{}, client.InNamespace(namespace)))
	}
	return objects
}

func (s *site) receipts() []client.Object {
	return list(s.Env, &corev1.ConfigMapList{}, client.InNamespace(harness.GlobalNamespace), client.MatchingLabels{"chandler.dev/receipt": s.Namespace})
}
