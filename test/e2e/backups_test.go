package e2e

import (
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// backUp returns an object as a backup tool would create it again: with no uid, status or owners.
func backUp[T client.Object](e *harness.Env, obj T) T {
	e.T.Helper()
	e.Get(obj)
	saved := obj.DeepCopyObject().(T)
	saved.SetUID("")
	saved.SetResourceVersion("")
	saved.SetManagedFields(nil)
	saved.SetOwnerReferences(nil)
	switch saved := client.Object(saved).(type) {
	case *v1.ServiceInstance:
		saved.Status = v1.ServiceInstanceStatus{}
	case *v1.ServiceBinding:
		saved.Status = v1.ServiceBindingStatus{}
	}
	return saved
}

// secretsOfBinding returns the Secret that applications read, and the private one.
func secretsOfBinding(e *harness.Env, name string) []client.Object {
	e.T.Helper()
	var list corev1.SecretList
	e.Must(e.Client.List(e.T.Context(), &list, client.InNamespace(e.Namespace), client.MatchingLabels{"chandler.dev/binding": name}))
	var secrets []client.Object
	for i := range list.Items {
		secrets = append(secrets, &list.Items[i])
	}
	return secrets
}

// A savedPair is a backup of the instance db, the binding app and its Secrets.
type savedPair struct {
	db            *v1.ServiceInstance
	app           *v1.ServiceBinding
	secrets       []client.Object
	id, bindingID string
	password      string
}

// savePairAndLoseIt leaves a service and a binding at the broker, and no trace of them in the cluster.
func savePairAndLoseIt(e *harness.Env) savedPair {
	e.T.Helper()
	db, app := e.Provision("db"), e.Bind("app", "db")
	saved := savedPair{
		db: backUp(e, db), app: backUp(e, app),
		id: db.Status.ExternalID, bindingID: app.Status.ExternalID, password: e.Credentials(app)["password"],
	}
	for _, secret := range secretsOfBinding(e, "app") {
		saved.secrets = append(saved.secrets, backUp(e, secret))
	}
	loseBinding(e, app)
	loseInstance(e, db)
	return saved
}

func loseBinding(e *harness.Env, binding *v1.ServiceBinding) {
	e.T.Helper()
	chandlerIn(e, "abandon", "binding", binding.Name, "--yes").OK()
	e.WaitGone(binding)
}

func loseInstance(e *harness.Env, instance *v1.ServiceInstance) {
	e.T.Helper()
	e.Get(instance)
	id := instance.Status.ExternalID
	chandlerIn(e, "abandon", "instance", instance.Name, "--yes").OK()
	e.WaitGone(instance)
	e.Chandler("discard", id).OK()
}

// rewriteRecord edits the record in an export.
func rewriteRecord(e *harness.Env, obj client.Object, edit func(*record.Record)) {
	e.T.Helper()
	rec, err := record.Decode(obj.GetAnnotations()[v1.RecordAnnotation])
	e.Must(err)
	edit(&rec)
	obj.GetAnnotations()[v1.RecordAnnotation] = rec.Encode()
}

func fromAnotherCluster(e *harness.Env, objects ...client.Object) {
	e.T.Helper()
	for _, obj := range objects {
		rewriteRecord(e, obj, func(r *record.Record) { r.Holder.Cluster = "another-cluster" })
	}
}

// chandlerIn runs the command in the test's namespace.
func chandlerIn(e *harness.Env, args ...string) harness.Result {
	e.T.Helper()
	return e.Chandler(append(args, "-n", e.Namespace)...)
}

func wantSaid(e *harness.Env, output string, texts ...string) {
	e.T.Helper()
	for _, text := range texts {
		if text == "" || !strings.Contains(output, text) {
			e.T.Errorf("the output lacks %q:\n%s", text, output)
		}
	}
}

// wantAtBroker fails the test unless the broker holds just these instances and bindings.
func wantAtBroker(e *harness.Env, ids ...string) {
	e.T.Helper()
	var live []string
	for _, instance := range e.Broker.LiveInstances() {
		live = append(live, instance.ID)
	}
	for _, binding := range e.Broker.LiveBindings() {
		live = append(live, binding.ID)
	}
	if diff := cmp.Diff(ids, live, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		e.T.Fatalf("what the broker holds (-want +got):\n%s", diff)
	}
}

// wantChanges fails the test unless these are all the calls that could change something, in order.
func wantChanges(e *harness.Env, want ...faultybroker.Kind) {
	e.T.Helper()
	var got []faultybroker.Kind
	for _, call := range e.Broker.Calls(faultybroker.Provision, faultybroker.Update, faultybroker.Deprovision, faultybroker.Bind, faultybroker.Unbind) {
		got = append(got, call.Kind)
	}
	if !slices.Equal(got, want) {
		e.T.Fatalf("the broker was asked to %q, want %q", got, want)
	}
}

// expectSilence returns a check that no call but a catalog's reached the broker in between.
func expectSilence(e *harness.Env) (check func()) {
	before := len(e.Broker.Calls())
	return func() {
		e.T.Helper()
		for _, call := range e.Broker.Calls()[before:] {
			if call.Kind != faultybroker.Catalog {
				e.T.Errorf("the broker was called: %v", call)
			}
		}
	}
}

func storedReceipt(id string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: harness.GlobalNamespace, Name: receipt.Name(id)}}
}

// wantReceiptRows compares the instance, id, reason and mark in each row of `chandler get receipts`.
func wantReceiptRows(e *harness.Env, want ...string) {
	e.T.Helper()
	var got []string
	for line := range strings.Lines(chandlerIn(e, "get", "receipts").OK()) {
		if cells := strings.Fields(line); cells[0] != "NAMESPACE" {
			got = append(got, strings.Join([]string{cells[1], cells[2], cells[6], cells[7]}, " "))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		e.T.Fatalf("receipts (-want +got):\n%s", diff)
	}
}

// retainedService leaves a service with a receipt, and returns its id.
func retainedService(e *harness.Env, name string) string {
	e.T.Helper()
	instance := e.Instance(name)
	instance.Spec.DeletionPolicy = v1.DeletionPolicyRetain
	e.Create(instance)
	e.WaitReady(instance)
	id := instance.Status.ExternalID
	e.Remove(instance)
	return id
}

func dropFinalizers(e *harness.Env, obj client.Object) {
	e.T.Helper()
	e.Edit(obj, func() { obj.SetFinalizers(nil) })
}
