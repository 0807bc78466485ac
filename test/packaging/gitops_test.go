package packaging

import (
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/chandler-catalog/chandler/test/harness"
)

// Argo CD renders with helm template, at first with none of Chandler's kinds in the cluster. It leaves an object with a hook's
// annotation out of its comparison with Git, for as long as the live object has that annotation.
func TestArgoCDGetsNoHook(t *testing.T) {
	t.Parallel()
	manifests, err := render(t, "postgres: {enabled: true, dsnSecret: a}\npostgresBrokers: {more: {dsnSecret: b}}")
	if err != nil {
		t.Fatal(err)
	}
	brokers := 0
	for _, obj := range objectsOf(t, manifests) {
		if hook, found := obj.GetAnnotations()["helm.sh/hook"]; found {
			t.Errorf("%s %s is a hook for %s", obj.GetKind(), obj.GetName(), hook)
		}
		if obj.GetKind() == "ServiceBroker" {
			brokers++
		}
	}
	if brokers != 2 {
		t.Errorf("want 2 brokers, got %d", brokers)
	}
}

// Flux deletes each object that it has applied and that has left its source, unless the object has one annotation or label.
func TestServicesOutliveAPruneByFlux(t *testing.T) {
	e := emptyCluster(t)
	manifests, err := os.ReadFile(plainManifests(e))
	e.Must(err)
	e.Run(string(manifests), e.ControlPlane.Kubectl, "apply", "--server-side", "--filename", "-").OK()
	pod := startPod(e)
	e.Register(e.Broker)
	instance, binding := e.Provision("orders"), e.Bind("orders", "orders")
	pod.Stop(t)

	var kept []string
	for _, obj := range objectsOf(t, string(manifests)) {
		if e.Get(obj); obj.GetAnnotations()["kustomize.toolkit.fluxcd.io/prune"] == "disabled" {
			kept = append(kept, obj.GetName())
		} else {
			e.Delete(obj)
		}
	}
	e.WaitGone(&appsv1.Deployment{ObjectMeta: system("chandler")})
	wantUntouched(e, e.Broker.Object, instance, binding, &corev1.Secret{ObjectMeta: inGlobal("chandler-fingerprint-key")},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: global}}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: harness.SystemNamespace}})
	e.Kubectl("get", "validatingadmissionpolicy,validatingadmissionpolicybinding", "deletion-protection.chandler.dev").OK()
	if going := e.Kubectl("get", "crd", "-o", "jsonpath={.items[*].metadata.deletionTimestamp}").OK(); going != "" {
		t.Errorf("the prune deleted types at %s, and kept only %s", going, strings.Join(kept, ", "))
	}

	e.Run(string(manifests), e.ControlPlane.Kubectl, "apply", "--server-side", "--filename", "-").OK()
	startPod(e)
	e.Bind("reports", "orders")
}
