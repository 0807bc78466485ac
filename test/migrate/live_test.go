package migrate_test

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func (s *site) set(obj *unstructured.Unstructured, value any, path ...string) {
	s.T.Helper()
	s.Edit(obj, func() { s.Must(unstructured.SetNestedField(obj.Object, value, path...)) })
}

func (s *site) wantNothingChanged() {
	s.T.Helper()
	if _, err := os.Stat(s.backup); err == nil || s.Exists(s.Broker.Object) || s.Broker.Count() > 0 {
		s.T.Error("a backup or a broker was made")
	}
}

func TestItRefusesWhileTheOldControllerRuns(t *testing.T) {
	s := newSite(t)
	s.pair("db")
	const pod = "{containers: [{name: c, image: mirror/any, args: [controller-manager, --cluster-id-configmap-namespace=$NS]}]}"
	deployment := s.other("{apiVersion: apps/v1, kind: Deployment, metadata: {name: old, namespace: $NS}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: %s}}}", pod)
	s.migrate().Fails("kubectl scale deployment old -n " + s.Namespace + " --replicas 0")
	s.set(deployment, int64(0), "spec", "replicas")

	s.Create(&corev1.ServiceAccount{ObjectMeta: s.Meta("old")})
	last := s.other("{apiVersion: v1, kind: Pod, metadata: {name: last, namespace: $NS}, spec: {serviceAccountName: old, %s}", pod[1:])
	s.migrate().Fails("runs in pod " + s.Namespace + "/last")
	s.Remove(last)

	lease := s.other("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: service-catalog-controller-manager, namespace: $NS}, spec: {leaseDurationSeconds: 3600, renewTime: '%s'}}",
		metav1.NowMicro().UTC().Format(metav1.RFC3339Micro))
	s.migrate().Fails("holds the Lease")
	s.set(lease, "2020-01-01T00:00:00.000000Z", "spec", "renewTime")

	wantText(t, s.migrate("--dry-run").OK(), s.instanceID("db"), "adopt with Secret db-secret")
	s.Chandler("migrate", "--from-cluster", "--backup", s.backup).Fails("add --yes")
	s.migrate("--backup", s.backup+"/no/folder").Fails("the backup cannot be written")
	s.migrate("--as", "nobody").Fails("you may not list", "a cluster administrator")
	s.migrate("--skip", "db").Fails("instance/NAMESPACE/NAME")
	s.wantNothingChanged()
}

func TestWhatCouldDoHarmBlocksThePlan(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"ordered", "replanned", "twin", "rewritten", "fine"} {
		s.pair(name)
	}
	s.instance("busy", "", "currentOperation: Update")
	s.set(s.instance("twin2", "", ""), s.instanceID("twin"), "spec", "externalID")
	s.set(s.instance("lost", "", ""), "gone", "spec", "clusterServiceClassRef", "name")
	// These are converted manifests that were applied too early.
	ordered, replanned, rewritten := s.Instance("ordered"), s.Instance("replanned"), s.Binding("rewritten", "rewritten")
	replanned.Spec.ExternalID, replanned.Spec.Plan = s.instanceID("replanned"), "large"
	rewritten.Spec.ExternalID, rewritten.Spec.Secret = s.bindingID("rewritten"), v1.BindingSecret{Name: "rewritten-secret", Omit: []string{"password"}}
	s.Create(ordered, replanned, rewritten)

	s.migrate().Fails("busy: an operation is in flight (Update)", "ordered: Chandler's instance of this name would ask for a new one",
		`would change the plan from "small" to "large"`, "twin has the same id", "lost: its broker, class or plan is gone",
		`would rename or change Secret "rewritten-secret"`, "nothing was changed")
	s.wantNothingChanged()

	s.Remove(ordered)
	s.Edit(replanned, func() { replanned.Spec.Plan = "small" })
	s.Edit(rewritten, func() { rewritten.Spec.Secret.Omit = nil })
	flags := []string{"--ignore-operation", "instance/" + s.Namespace + "/busy", "--skip", "instance/" + s.Namespace + "/twin2,instance/" + s.Namespace + "/lost"}
	wantText(t, s.migrate(append(flags, "--skip", "binding/"+s.Namespace+"/fine")...).OK(), "Skipped objects (3)")
	if s.Exists(s.newBinding("fine")) || s.Exists(s.newInstance("lost")) {
		t.Error("a skipped object was taken over")
	}
	wantText(t, s.migrate(flags...).OK(), "Skipped objects (2)", "would order anew", "kubectl get serviceinstances.chandler.dev,servicebindings.chandler.dev -A")
	s.WaitReady(replanned, rewritten, s.newInstance("ordered"), s.newInstance("busy"), s.newBinding("fine"))
	s.wantUntouched()
}

// A restore drops the status, and Service Catalog's webhook clears the resolved class and plan.
func TestARestoredInstanceIsNotTakenForOneThatWasNeverMade(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"bound", "unbound"} {
		s.Broker.SeedInstance(faultybroker.Instance{ID: s.instanceID(name), ServiceID: s.Namespace + "-id", PlanID: s.Namespace + "-small-id"})
		s.add("ServiceInstance", name, "spec: {externalID: %s, clusterServiceClassExternalName: $NS}", s.instanceID(name))
	}
	s.set(s.binding("bound", "bound", "", "password", "p"), nil, "status")
	s.migrate().Fails("chandler adopt bound -n "+s.Namespace+" --external-id "+s.instanceID("bound"),
		"unbound: it has no status", "spec.externalID "+s.instanceID("unbound"), "nothing was changed")
	s.wantNothingChanged()

	s.Register(s.Broker)
	s.Chandler("adopt", "bound", "-n", s.Namespace, "--external-id", s.instanceID("bound"), "--class", s.Namespace, "--plan", "small").OK()
	s.WaitReady(s.newInstance("bound"))
	s.migrate().OK()
	s.WaitReady(s.newBinding("bound"))
	s.wantUntouched()
}

func TestABrokerKeepsItsOwnLoginAndIsToldFromItsTwin(t *testing.T) {
	s := newSite(t)
	s.pair("db")
	name := s.Namespace + "-shared"
	s.Create(s.Secret(name, "username", faultybroker.Username, "password", faultybroker.Password))
	s.set(s.old[0], name, "spec", "authInfo", "basic", "secretRef", "name")
	s.other("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: %s}, stringData: {username: another, password: broker}}", name, harness.GlobalNamespace)
	s.other("{apiVersion: chandler.dev/v1, kind: ServiceBroker, metadata: {name: $NS-twin, namespace: %s}, spec: {url: '%s/', suspend: true}}", harness.GlobalNamespace, s.Broker.URL())

	result := s.migrate()
	wantText(t, result.OK(), "copy to "+harness.GlobalNamespace+"/"+s.Namespace+"-login")
	wantText(t, result.Stderr, "its login is named "+s.Namespace+"-login", s.Namespace+"-twin has the same URL")
	s.WaitReady(s.newInstance("db"), s.newBinding("db"))
	s.wantUntouched()
}

func TestABrokerThatChandlerCannotUseStopsItBeforeAnyOldObjectChanges(t *testing.T) {
	s := newSite(t)
	s.pair("db")
	s.Broker.Down()
	s.migrate("--timeout=1s").Fails("broker "+harness.GlobalNamespace+"/"+s.Namespace+" is not ready", "spec.suspend")
	for _, old := range s.old {
		was := old.GetResourceVersion()
		if s.Get(old); old.GetResourceVersion() != was {
			t.Errorf("the old %s was changed", old.GetKind())
		}
	}
	s.Edit(s.Broker.Object, func() { s.Broker.Object.Spec.Suspend = true })
	s.migrate().OK()
	s.Must(s.Broker.Up())
	s.Edit(s.Broker.Object, func() { s.Broker.Object.Spec.Suspend = false })
	s.WaitReason(s.newInstance("db"), condition.Provisioned)
	s.WaitReason(s.newBinding("db"), condition.Bound)
	s.wantUntouched()
}

func TestUntidyObjectsMoveWithNoCallAndAreExplained(t *testing.T) {
	s := newSite(t)
	// The name of the plan in effect has passed to another plan.
	s.Broker.Service.Plans[0].Name, s.Broker.Service.Plans[1].Name = "legacy", "small"
	s.Broker.SetCatalog(s.Broker.Service)
	s.set(s.instance("replanned", "", ""), s.Namespace+"-large-id", "spec", "clusterServicePlanRef", "name")
	s.Delete(s.instance("deleted", "", ""))
	s.binding("deleted", "deleted", "", "password", "p")
	s.instance("forgotten", "", "")
	s.binding("forgotten", "forgotten", "", "password", "p")
	s.Broker.RemoveInstance(s.instanceID("forgotten"))
	s.add("ServiceInstance", "refused", "spec: {externalID: never}\nstatus: {deprovisionStatus: NotRequired, conditions: [{type: Failed, status: 'True'}]}")
	s.binding("orphan", "nothing", "", "password", "p")
	s.binding("secretless", "replanned", "")
	withSources := s.instance("sources", "parametersFrom: [{secretKeyRef: {name: gone, key: k}}, {secretKeyRef: {name: source, key: k}}]", "")
	s.Edit(withSources, func() {
		withSources.SetLabels(map[string]string{"team": "a", "app.kubernetes.io/instance": "argo-app"})
	})
	source := s.Secret("source", "k", `{"a": 1}`)
	source.OwnerReferences = ownedBy(withSources)
	s.Create(source)
	for _, restored := range []*unstructured.Unstructured{s.instance("restored", "", ""), s.binding("restored", "restored", "", "password", "p")} {
		s.set(restored, nil, "status")
	}
	restoredSecret := s.Secret("restored-secret")
	s.Edit(restoredSecret, func() { restoredSecret.OwnerReferences = nil })
	s.instance("unsent", "parameters: {a: 1}", "")

	result := s.migrate()
	wantText(t, result.OK(), "leave out: the broker does not have it", "keep its id and its Secret")
	wantText(t, result.Stderr, `it stays on plan "small", since its change to "large" never took effect`, "deleted: its deletion was asked for",
		`key "k" of Secret "gone" is gone`, "unsent: its parameters have changed", `it has no Secret "secretless-secret"`)
	replanned, sources, secretless := s.newInstance("replanned"), s.newInstance("sources"), s.newBinding("secretless")
	s.WaitReady(replanned, sources, secretless, s.newBinding("deleted"), s.newInstance("unsent"), s.newBinding("restored"))
	s.Get(source)
	if replanned.Spec.Plan != "legacy" || s.Exists(s.newInstance("refused")) || source.OwnerReferences != nil || s.Credentials(secretless)["password"] == "" {
		t.Errorf("got plan %q, and the owners %v", replanned.Spec.Plan, source.OwnerReferences)
	}
	if diff := cmp.Diff(map[string]string{"team": "a", "chandler.dev/migrated": "true"}, sources.Labels); diff != "" {
		t.Error(diff)
	}
	orphan := s.Binding("orphan", "replanned")
	s.Create(orphan)
	s.WaitStalled(orphan, condition.ReceiptExists, s.bindingID("orphan"))

	// A service that is deleted under Chandler does not come back with another run.
	s.Remove(sources)
	wantText(t, s.migrate().OK(), "nothing is left to take over")
	s.wantUntouched()
}

func TestAPrivateBrokersSecretKeepsItsKeysThroughRepairAndRotation(t *testing.T) {
	s := newSite(t)
	s.add("ServiceBroker", "own", "spec: {url: '%s', authInfo: {basic: {secretRef: {name: login}}}}\nstatus: {%s}", s.Broker.URL(), ready)
	s.add("ServiceClass", "c", "spec: {externalID: $NS-id, externalName: $NS, serviceBrokerName: own}")
	s.add("ServicePlan", "p", "spec: {externalID: $NS-small-id, externalName: small, serviceBrokerName: own}")
	s.Broker.SeedInstance(faultybroker.Instance{ID: s.instanceID("db"), ServiceID: s.Namespace + "-id", PlanID: s.Namespace + "-small-id"})
	s.add("ServiceInstance", "db", "spec: {externalID: %s, serviceClassRef: {name: c}, servicePlanRef: {name: p}}\nstatus: {%s}", s.instanceID("db"), ready)
	s.binding("db", "db", "secretTransforms: [{renameKey: {from: user, to: USER}}, {renameKey: {from: absent, to: ABSENT}}, {removeKey: {key: admin}}]",
		"USER", "old", "type", "primary", "host", "db:5432")
	s.migrate().OK()
	instance, binding := s.newInstance("db"), s.newBinding("db")
	s.WaitReady(instance, binding)
	s.wantUntouched()
	if got := *instance.Status.Broker; got != (v1.Reference{Namespace: s.Namespace, Name: "own"}) {
		t.Errorf("the instance is at broker %v", got)
	}

	secret := s.Secret("db-secret")
	s.Delete(secret)
	s.WaitFor(secret, "its repair", func() bool { return secret.UID != s.secrets[0].UID })
	s.secrets[0].UID = secret.UID
	s.wantUntouched()

	s.Broker.OnBind(func(b *faultybroker.Binding) {
		b.Credentials = json.RawMessage(`{"user": "new", "type": "replica", "host": "db:5433", "admin": "x"}`)
	})
	s.Chandler("rotate", "binding", "db", "-n", s.Namespace).OK()
	s.WaitFor(secret, "new credentials", func() bool { return string(secret.Data["USER"]) == "new" })
	if d := secret.Data; string(d["type"]) != "replica" || string(d["host"]) != "db:5433" || d["admin"] != nil || d["user"] != nil || secret.Type != corev1.SecretTypeOpaque {
		t.Errorf("got a Secret of type %s with %v", secret.Type, slices.Sorted(maps.Keys(d)))
	}

	s.Edit(instance, func() { instance.Spec.Plan = "large" })
	if got := clusterIn(s.WaitCalls(s.Broker, faultybroker.Update, 1)[0]); got != formerCluster {
		t.Errorf("an update names cluster %q", got)
	}
}

// These are the commands of docs/migrating.md, less those for what these types lack: a status of its own, and webhooks.
func TestTheWayBackLeavesEverythingAsItWasAndOpenForAnotherTry(t *testing.T) {
	s := newSite(t)
	s.pair("db")
	s.migrate("--deletion-policy", "Delete").OK()
	const kinds = "servicebindings.chandler.dev,serviceinstances.chandler.dev"
	s.KubectlWith(s.Kubectl("get", kinds, "-l", "chandler.dev/migrated", "-o", "yaml").OK(),
		"patch", "-f", "-", "--type", "merge", "-p", `{"spec":{"deletionPolicy":"Retain"}}`).OK()
	s.Kubectl("delete", kinds, "-l", "chandler.dev/migrated").OK()
	s.Kubectl("apply", "--server-side", "--force-conflicts", "-f", s.backup, "-l", "chandler.dev/backup=object").OK()
	for _, old := range s.old[4:] {
		if s.Get(old); !slices.Equal(old.GetFinalizers(), []string{oldFinalizer}) {
			t.Errorf("the old %s has the finalizers %v", old.GetKind(), old.GetFinalizers())
		}
	}
	s.wantUntouched()
	secret := s.Secret("db-secret")
	s.Remove(secret)
	s.Kubectl("apply", "--server-side", "--force-conflicts", "-f", s.backup, "-l", "chandler.dev/backup=secret").OK()
	s.Get(secret)
	s.secrets[0].UID = secret.UID

	wantText(t, s.migrate().OK(), "binding "+s.Namespace+"/db is taken over")
	s.WaitReady(s.newInstance("db"), s.newBinding("db"))
	s.wantUntouched()
}
