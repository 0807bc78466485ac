package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestOddCatalogIDsImportAndReachTheBrokerUnchanged(t *testing.T) {
	e := harness.Unregistered(t)
	service := e.Broker.Service
	service.ID = "A/b_C 1"
	service.Plans = []faultybroker.Plan{{ID: "P_1", Name: "_tiny", Description: "One"}, {ID: "p_1", Name: "other", Description: "Two"}}
	e.Broker.SetCatalog(service)
	e.Broker.Object.Name += strings.Repeat("x", 100-len(e.Broker.Object.Name))
	e.Register(e.Broker)

	for i, plan := range service.Plans {
		db := e.Instance(fmt.Sprint("db", i))
		db.Spec.Plan = plan.Name
		e.Create(db)
		e.WaitReady(db)
		e.Remove(e.Bind(db.Name, db.Name), db)
		created, deleted := e.WantCalls(faultybroker.Provision, i+1)[i].Request, e.WantCalls(faultybroker.Deprovision, i+1)[i].Query
		got := []string{created.ServiceID, created.PlanID, deleted.Get("service_id"), deleted.Get("plan_id")}
		if want := []string{service.ID, plan.ID, service.ID, plan.ID}; !slices.Equal(got, want) {
			t.Errorf("the broker got the ids %q, want %q", got, want)
		}
	}
}

func TestPlanWithoutAnIDIsNamedAndTheOthersImport(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Service.Plans = append(e.Broker.Service.Plans, faultybroker.Plan{Name: "nameless", Description: "No id"})
	e.Broker.SetCatalog(e.Broker.Service)
	e.Register(e.Broker)

	wantPlanNames(e, "large", "small")
	if ready := harness.Condition(e.Broker.Object, v1.ConditionReady); !strings.Contains(ready.Message, `"nameless"`) {
		t.Errorf("the broker does not name the bad plan: %s", ready.Message)
	}
	e.Provision("db")
}

func TestPlanThatLeavesTheCatalogServesOnlyItsInstancesUntilItReturns(t *testing.T) {
	e := harness.New(t)
	kept, dropped := e.Provision("kept"), e.Provision("dropped")
	plans := e.Plans(e.Broker.Object)
	small := &plans[slices.IndexFunc(plans, func(p v1.ServicePlan) bool { return p.Spec.Name == "small" })]
	uid := small.UID

	e.Publish(e.Broker, faultybroker.NewService(e.Broker.Service.Name, "large"))
	e.WaitFor(small, "the mark", func() bool { return small.Status.Removed })
	late := e.Instance("late")
	e.Create(late)
	e.WaitStalled(late, condition.RemovedFromCatalog, `"small"`, "large")
	e.WantCalls(faultybroker.Provision, 2)

	e.Remove(e.Bind("app", "dropped"), dropped)
	e.WantCalls(faultybroker.Deprovision, 1)
	e.Edit(kept, func() { kept.Spec.Parameters = harness.JSON(`{"size":2}`) })
	e.WaitReady(kept)
	e.WantCalls(faultybroker.Update, 1)

	e.Publish(e.Broker, e.Broker.Service)
	e.WaitFor(small, "the same object with no mark", func() bool { return !small.Status.Removed && small.UID == uid })
	e.WaitReady(late)
}

func TestServiceUnderANewIDTakesNewInstancesWhileOldOnesKeepTheirs(t *testing.T) {
	e := harness.New(t)
	old := e.Provision("old")
	next := faultybroker.NewService(e.Namespace+"-next", "small")
	next.Name = e.Broker.Service.Name
	e.Publish(e.Broker, next)

	if got := e.Provision("new").Status.Class.ID; got != next.ID {
		t.Errorf("the new instance has class %q, want %q", got, next.ID)
	}
	e.Remove(e.Bind("app", "old"), old)
	got := []string{e.WantCalls(faultybroker.Bind, 1)[0].Request.ServiceID, e.WantCalls(faultybroker.Deprovision, 1)[0].Query.Get("service_id")}
	if id := e.Broker.Service.ID; !slices.Equal(got, []string{id, id}) {
		t.Errorf("the old instance was bound and deleted as %q, want %q", got, id)
	}
	e.Eventually("the unused class to go", func() bool { return len(e.Classes(e.Broker.Object)) == 1 })
}

func TestBrokerRegisteredTwiceImportsTwiceAndAsksForAChoice(t *testing.T) {
	e := harness.New(t)
	first := e.Broker.Object
	second := &v1.ServiceBroker{Spec: first.Spec}
	second.Namespace, second.Name = first.Namespace, first.Name+"-again"
	e.Create(second)
	e.WaitReady(second)
	if a, b := len(e.Plans(first)), len(e.Plans(second)); a != 2 || b != 2 {
		t.Errorf("the brokers have %d and %d plans, want 2 each", a, b)
	}

	db := e.Instance("db")
	e.Create(db)
	e.WaitStalled(db, condition.Ambiguous, "spec.broker", first.Name+",", second.Name+",")
	e.WantCalls(faultybroker.Provision, 0)
	e.Edit(db, func() { db.Spec.Broker = &v1.Reference{Name: second.Name} })
	e.WaitReady(db)
	if db.Status.Broker.Name != second.Name {
		t.Errorf("the instance is at broker %s, want %s", db.Status.Broker.Name, second.Name)
	}
}

func TestLoginThatIsMissingThenWrongThenRightIsNamedAndHealsAtOnce(t *testing.T) {
	e := harness.Unregistered(t)
	broker, login := e.Broker.Object, e.Broker.Login
	e.Create(broker)
	e.WaitStalled(broker, connection.ReasonSecretNotFound, login.Name, "create it")

	delete(login.Data, "password")
	e.Create(login)
	e.WaitStalled(broker, connection.ReasonSecretInvalid, login.Name, `"password"`)
	e.WantCalls(faultybroker.Catalog, 0)

	e.Edit(login, func() { login.Data["password"] = []byte(harness.SecretPrefix + "wrong") })
	e.WaitStalled(broker, condition.Unauthorized, login.Name)

	postponeCatalog(e)
	e.Edit(login, func() { login.Data["password"] = []byte(faultybroker.Password) })
	e.WaitReady(broker)
}

func TestOneFileInTheWorstOrderBecomesReady(t *testing.T) {
	e := harness.Unregistered(t)
	const pairs = 10
	var bindings, instances strings.Builder
	var objects []client.Object
	for i := range pairs {
		name := fmt.Sprint("db", i)
		fmt.Fprintf(&bindings, "---\n{apiVersion: chandler.dev/v1, kind: ServiceBinding, metadata: {name: %s, namespace: $NAMESPACE}, spec: {instanceRef: {name: %[1]s}}}\n", name)
		fmt.Fprintf(&instances, "---\n{apiVersion: chandler.dev/v1, kind: ServiceInstance, metadata: {name: %s, namespace: $NAMESPACE}, spec: {class: $CLASS, plan: small}}\n", name)
		objects = append(objects, e.Instance(name), e.Binding(name, name))
	}
	e.Create(e.Broker.Login)
	e.Apply(bindings.String()+instances.String()+brokerManifest(e), "--namespace=").OK()

	e.WaitReady(objects...)
	e.WantCalls(faultybroker.Provision, pairs)
	e.WantCalls(faultybroker.Bind, pairs)
}

func TestBrokerThatBindsOnlyAsynchronouslyWorksByDefault(t *testing.T) {
	e := harness.New(t)
	e.Broker.Every(faultybroker.Bind).Async(faultybroker.Async{Polls: 1})
	e.Provision("db")
	binding := e.Bind("app", "db")

	if got, want := e.Credentials(binding)["password"], e.Broker.LiveBindings()[0].Password; got != want {
		t.Errorf("the Secret has the password %q, want %q", got, want)
	}
	e.WantCalls(faultybroker.Bind, 1)
	e.WantCalls(faultybroker.PollBinding, 2)
}

func TestDashboardClientSecretIsStoredNowhere(t *testing.T) {
	e := harness.Unregistered(t)
	const secret = harness.SecretPrefix + "dashboard"
	e.Broker.Service.DashboardClient = faultybroker.DashboardClient{ID: "dashboard", Secret: secret}
	e.Broker.SetCatalog(e.Broker.Service)
	e.Register(e.Broker)
	e.WaitEvent(e.Provision("db"), condition.Provisioned)

	// The harness searches all else for the marked secret when the cluster stops.
	seen := fmt.Sprint(e.Classes(e.Broker.Object), e.Plans(e.Broker.Object), e.Events(e.Broker.Object), e.Controllers()[0].Log)
	if strings.Contains(seen, secret) {
		t.Error("the dashboard client's secret is in a class, a plan, an event or the log")
	}
}

func brokerManifest(e *harness.Env) string {
	return fmt.Sprintf(`---
apiVersion: chandler.dev/v1
kind: ServiceBroker
metadata: {name: %s, namespace: %s}
spec: {url: "%s", auth: {basic: {secretRef: {name: %s}}}}
`, e.Broker.Object.Name, harness.GlobalNamespace, e.Broker.URL(), e.Broker.Login.Name)
}

func wantPlanNames(e *harness.Env, want ...string) {
	e.T.Helper()
	var got []string
	for _, plan := range e.Plans(e.Broker.Object) {
		got = append(got, plan.Spec.Name)
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		e.T.Errorf("the plans (-want +got):\n%s", diff)
	}
}
