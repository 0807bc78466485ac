package disruption

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestRemovals(t *testing.T) {
	run := inTurn(t)
	run("deleting the global namespace does not deadlock", deletedGlobalNamespace)
	run("deleting the CRDs deletes no service, and a restore reattaches", deletedTypes)
	run("deleting the instances' CRD revokes no shared binding", deletedInstanceType)
	run("a controller starts under CRDs that wait for it", typesDeletedWhileDown)
}

func deletedGlobalNamespace(s scene) {
	instance, binding := s.pair("orders")
	kept := s.Instance("kept")
	kept.Spec.DeletionPolicy = v1.DeletionPolicyRetain
	s.Create(kept)
	s.WaitReady(kept)
	s.WaitFor(s.Broker.Login, "a finalizer", func() bool { return len(s.Broker.Login.Finalizers) > 0 })

	global := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: harness.GlobalNamespace}}
	s.Delete(global)
	s.WaitFor(global, "all to be deleted that can be", func() bool { return len(global.Status.Conditions) > 0 })
	// Only the controller can let the namespace go, so it must be able to start without it.
	s.controller.Restart(s.T)
	s.WaitReady(instance, binding)
	s.wantChanges(map[faultybroker.Kind]int{faultybroker.Provision: 2, faultybroker.Bind: 1})

	id := kept.Status.ExternalID
	s.Remove(binding, instance, kept)
	s.WaitGone(s.Broker.Object, s.Broker.Login, global)
	if left := s.Broker.LiveInstances(); len(left) != 1 || left[0].ID != id {
		s.T.Errorf("the broker holds %v, want only the retained %s", left, id)
	}
	if len(s.controller.Log.Lines("the only receipt", id)) == 0 {
		s.T.Errorf("no line of the log stands in for the receipt of %s", id)
	}
}

// backup returns an object's metadata as a backup keeps it.
func backup(obj client.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), Annotations: obj.GetAnnotations(), Finalizers: obj.GetFinalizers()}
}

func deletedTypes(s scene) {
	instance, binding := s.pair("orders")
	id := instance.Status.ExternalID
	restoredBroker := &v1.ServiceBroker{ObjectMeta: backup(s.Broker.Object), Spec: s.Broker.Object.Spec}
	restoredInstance := &v1.ServiceInstance{ObjectMeta: backup(instance), Spec: instance.Spec}
	restoredBinding := &v1.ServiceBinding{ObjectMeta: backup(binding), Spec: binding.Spec}

	s.WaitGone(s.deleteTypes("servicebindings", "servicebrokers", "serviceclasses", "serviceinstances", "serviceplans")...)
	s.wantChanges(onePairMade)
	s.wantWorkingSecret(binding)
	secret := s.Secret(binding.Status.Binding.Name)
	if s.Get(secret); len(secret.OwnerReferences) > 0 {
		s.T.Errorf("the garbage collector will take the Secret, whose owners are %v", secret.OwnerReferences)
	}
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: harness.GlobalNamespace, Name: receipt.Name(id)}}
	s.Get(stored)
	if r, err := receipt.Parse(stored); err != nil || r.Instance != client.ObjectKeyFromObject(instance) || r.Reason != receipt.Retained {
		s.T.Errorf("the receipt is %+v (%v), want one that retains the instance", r, err)
	}

	// The same process carries on.
	s.InstallTypes(s.T)
	s.Create(restoredBinding, restoredInstance, restoredBroker)
	s.WaitReady(restoredBroker, restoredInstance, restoredBinding)
	if restoredInstance.Status.ExternalID != id || restoredBinding.Status.ExternalID != binding.Status.ExternalID {
		s.T.Errorf("the restored pair has other ids: %s and %s", restoredInstance.Status.ExternalID, restoredBinding.Status.ExternalID)
	}
	s.wantChanges(onePairMade)
	s.wantWorkingSecret(restoredBinding)
	s.removeAll(restoredBinding, restoredInstance)
	s.WaitGone(stored, secret)
}

func deletedInstanceType(s scene) {
	instance, guest := s.Instance("orders"), s.Binding("orders", "orders")
	guest.Namespace, guest.Spec.InstanceRef.Namespace = s.NewNamespace("guest"), s.Namespace
	instance.Spec.ShareWith = []v1.Share{{Namespace: guest.Namespace}}
	// It keeps the instance in sight while it is being deleted.
	instance.Finalizers = []string{"example.com/hold"}
	s.Create(instance, guest)
	s.WaitReady(instance, guest)
	crds := s.deleteTypes("serviceinstances")
	s.WaitFor(instance, "its release", func() bool { return len(instance.Finalizers) == 1 })
	// The answer to this shows that the binding has met the deletion.
	s.Annotate(guest, v1.RotateAnnotation, "now")
	s.WaitStalled(guest, condition.WaitingForInstance, "is being deleted")
	s.wantChanges(onePairMade)
	s.wantWorkingSecret(guest)

	s.Edit(instance, func() { instance.Finalizers = nil })
	s.WaitGone(crds...)
	s.InstallTypes(s.T)
	s.Remove(guest)
}

func typesDeletedWhileDown(s scene) {
	instance, binding := s.pair("orders")
	s.controller.Stop(s.T)
	s.deleteTypes("servicebindings", "serviceinstances")
	s.WaitFor(binding, "its deletion", func() bool { return binding.DeletionTimestamp != nil })
	s.controller.Start(s.T)
	s.WaitGone(binding, instance)
	s.wantChanges(onePairMade)
}

func (s scene) deleteTypes(plurals ...string) (crds []client.Object) {
	for _, plural := range plurals {
		crd := &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
			ObjectMeta: metav1.ObjectMeta{Name: plural + "." + v1.GroupVersion.Group},
		}
		s.Delete(crd.DeepCopy())
		crds = append(crds, crd)
	}
	return crds
}
