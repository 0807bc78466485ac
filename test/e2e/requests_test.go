package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestSynchronousLifeSendsExactlyTheseRequests(t *testing.T) {
	e := harness.New(t)
	db, app := e.Instance("db"), e.Binding("app", "db")
	db.Spec.Parameters, app.Spec.Parameters = harness.JSON(`{"storageGB":20}`), harness.JSON(`{"role":"reader"}`)
	e.Create(db, app)
	e.WaitReady(db, app)

	made := e.Broker.LiveBindings()[0]
	if got := e.Credentials(app); got["password"] != made.Password || got["uri"] == "" {
		t.Errorf("the Secret holds %q, want the credentials %s", got, made.Credentials)
	}
	e.WaitEvent(db, condition.Provisioned)
	e.WaitEvent(app, condition.Bound)
	id := db.Status.ExternalID
	instancePath := "/v2/service_instances/" + id
	bindingPath := instancePath + "/service_bindings/" + app.Status.ExternalID
	e.Remove(app, db)

	var secrets corev1.SecretList
	e.Must(e.Client.List(t.Context(), &secrets, client.InNamespace(e.Namespace)))
	if len(secrets.Items)+len(e.Broker.LiveInstances())+len(e.Broker.LiveBindings()) > 0 {
		t.Errorf("%d Secrets, %d instances and %d bindings are left", len(secrets.Items), len(e.Broker.LiveInstances()), len(e.Broker.LiveBindings()))
	}

	service, plan := e.Broker.Service.ID, e.Broker.Service.Plans[0].ID
	ids := "&plan_id=" + plan + "&service_id=" + service
	var lines []string
	for _, call := range e.Broker.CallsFor(id) {
		lines = append(lines, fmt.Sprint(call.Method, " ", call.Path, "?", call.Query.Encode(), " ", call.Header.Get("X-Broker-API-Version")))
	}
	if diff := cmp.Diff([]string{
		"PUT " + instancePath + "?accepts_incomplete=true 2.17",
		"PUT " + bindingPath + "?accepts_incomplete=true 2.17",
		"DELETE " + bindingPath + "?accepts_incomplete=true" + ids + " 2.17",
		"DELETE " + instancePath + "?accepts_incomplete=true" + ids + " 2.17",
	}, lines); diff != "" {
		t.Errorf("the requests (-want +got):\n%s", diff)
	}

	system, own := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system"}}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}}
	e.Get(system)
	e.Get(own)
	fill := strings.NewReplacer("SERVICE", service, "PLAN", plan, "CLUSTER", string(system.UID), "SPACE", string(own.UID), "NS", e.Namespace).Replace
	wantSameJSON(t, e.Broker.Calls(faultybroker.Provision)[0].Body, fill(`{
		"service_id": "SERVICE", "plan_id": "PLAN", "organization_guid": "CLUSTER", "space_guid": "SPACE",
		"context": {"platform": "kubernetes", "namespace": "NS", "clusterid": "CLUSTER", "instance_name": "db"},
		"parameters": {"storageGB": 20}}`))
	wantSameJSON(t, e.Broker.Calls(faultybroker.Bind)[0].Body, fill(`{
		"service_id": "SERVICE", "plan_id": "PLAN", "app_guid": "SPACE", "bind_resource": {"app_guid": "SPACE"},
		"context": {"platform": "kubernetes", "namespace": "NS", "clusterid": "CLUSTER"},
		"parameters": {"role": "reader"}}`))
}

func TestAsynchronousLifeShowsProgressAndWaitsForEachEnd(t *testing.T) {
	e := harness.New(t)
	hold := func(kind faultybroker.Kind) *faultybroker.Script {
		return e.Broker.Next(kind).Async(faultybroker.Async{Held: true, Progress: "busy with " + string(kind), Operation: "op &/" + string(kind)})
	}
	provision, bind, unbind, deprovision := hold(faultybroker.Provision), hold(faultybroker.Bind), hold(faultybroker.Unbind), hold(faultybroker.Deprovision)
	db, app, secret := e.Instance("db"), e.Binding("app", "db"), e.Secret("app")

	e.Create(db, app)
	e.WaitReconciling(db, condition.Provisioning, "busy with provision")
	e.WaitReconciling(app, condition.WaitingForInstance, `"db"`)
	e.WantCalls(faultybroker.Bind, 0)
	provision.Release()
	e.WaitReady(db)

	e.WaitReconciling(app, condition.Binding, "busy with bind")
	if e.Exists(secret) {
		t.Error("the Secret exists before the bind has ended")
	}
	bind.Release()
	e.WaitReady(app)
	if got, want := e.Credentials(app)["password"], e.Broker.LiveBindings()[0].Password; got != want {
		t.Errorf("the Secret has the password %q, want %q", got, want)
	}

	e.Delete(app)
	e.WaitReconciling(app, condition.Unbinding, "busy with unbind")
	unbind.Release()
	e.WaitGone(app, secret)

	e.Delete(db)
	e.WaitReconciling(db, condition.Deprovisioning, "busy with deprovision")
	deprovision.Release()
	e.WaitGone(db)

	var operations []string
	for _, poll := range e.Broker.Calls(faultybroker.PollInstance, faultybroker.PollBinding) {
		operations = append(operations, poll.Query.Get("operation"))
	}
	if diff := cmp.Diff([]string{"op &/provision", "op &/bind", "op &/unbind", "op &/deprovision"}, slices.Compact(operations)); diff != "" {
		t.Errorf("the operations polled (-want +got):\n%s", diff)
	}
	for _, kind := range []faultybroker.Kind{faultybroker.Provision, faultybroker.Bind, faultybroker.Unbind, faultybroker.Deprovision} {
		e.WantCalls(kind, 1)
	}
}

func TestParametersFromEveryKindOfSourceAreMerged(t *testing.T) {
	e := harness.New(t)
	const s = harness.SecretPrefix
	e.Create(
		e.Secret("private", "json", `{"admin": {"token": "`+s+`json"}}`, "yaml", "\uFEFFkey: "+s+"yaml\r\n", "password", s+`pa"ss`),
		e.ConfigMap("public", "json", `{"serial": 12345678901234567890}`, "yaml", "zones: [a, b]\n", "region", "007"),
	)
	inline := harness.JSON(`{"admin": {"name": "root"}}`)
	sources := []v1.ParameterSource{
		{SecretKeyRef: harness.Key("private", "json")},
		{SecretKeyRef: harness.Key("private", "yaml")},
		{SecretKeyRef: harness.Key("private", "password"), Path: "/admin/password"},
		{ConfigMapKeyRef: harness.Key("public", "json")},
		{ConfigMapKeyRef: harness.Key("public", "yaml")},
		{ConfigMapKeyRef: harness.Key("public", "region"), Path: "/where/a~1b"},
	}
	db, app := e.Instance("db"), e.Binding("app", "db")
	db.Spec.Parameters, db.Spec.ParametersFrom = inline, sources
	app.Spec.Parameters, app.Spec.ParametersFrom = inline, sources
	e.Create(db.DeepCopy(), app.DeepCopy())
	e.WaitReady(db, app)

	want := `{"admin": {"name": "root", "token": "` + s + `json", "password": "` + s + `pa\"ss"}, "key": "` + s + `yaml",
		"serial": 12345678901234567890, "zones": ["a", "b"], "where": {"a/b": "007"}}`
	wantSameJSON(t, e.WantCalls(faultybroker.Provision, 1)[0].Request.Parameters, want)
	wantSameJSON(t, e.WantCalls(faultybroker.Bind, 1)[0].Request.Parameters, want)
}

func TestOnlyPlanNeedsNoName(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.SetCatalog(faultybroker.NewService(e.Broker.Service.Name, "only"))
	e.Register(e.Broker)
	db := e.Instance("db")
	db.Spec.Class, db.Spec.Plan = e.Broker.Service.ID, ""
	e.Create(db)
	e.WaitReady(db)
	if db.Status.Plan.Name != "only" || db.Spec.Plan != "" || db.Generation != 1 {
		t.Errorf("the status has plan %q and the spec %q at generation %d, want it in the status alone", db.Status.Plan.Name, db.Spec.Plan, db.Generation)
	}
}

func wantSameJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	decode := func(text string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil {
			t.Fatalf("%v: %s", err, text)
		}
		return value
	}
	if diff := cmp.Diff(decode(want), decode(string(got))); diff != "" {
		t.Errorf("the JSON (-want +got):\n%s", diff)
	}
}
