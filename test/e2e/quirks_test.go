package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestDashboardThatIsKnownOnlyAfterAnAsynchronousCreateIsFetched(t *testing.T) {
	r := newRig(t, rigOptions{quirks: faultybroker.DashboardOnlyWhenDone, spec: `{"driftInterval":"0s"}`})
	r.Every(faultybroker.Provision).Async(faultybroker.Async{})
	in := r.ready("orders", `{}`)
	r.equal("dashboard", in.object.Status.DashboardURL, "https://dashboard.invalid/"+in.object.Status.ExternalID)
	r.equal("calls", in.kinds(), []faultybroker.Kind{faultybroker.Provision, faultybroker.PollInstance, faultybroker.FetchInstance})
}

func TestBindingThatTheBrokerNoLongerHasIsReportedWithTheCure(t *testing.T) {
	r := newFastRig(t, rigOptions{spec: `{"driftInterval":"1s"}`})
	in := r.ready("orders", `{}`)
	app := in.bind("app")
	old := r.bound(app)
	r.RemoveBinding(app.Status.ExternalID)
	r.e.WaitStalled(app, condition.BindingMissing, app.Status.ExternalID, "chandler rotate binding app -n "+r.e.Namespace)
	r.equal("ready", condition.IsReady(app.Status.CommonStatus), false)
	in.awaitCalls(len(in.calls(faultybroker.FetchBinding))+2, faultybroker.FetchBinding)
	r.equal("credentials", r.e.Credentials(app), old)
	in.called(1, faultybroker.Bind)

	r.e.Chandler("rotate", "binding", "app", "-n", r.e.Namespace, "--wait").OK()
	r.equal("the password is new", r.bound(app)["password"] != old["password"], true)
}

func TestRoutineCheckOfABindingWritesNothing(t *testing.T) {
	r := newRig(t, rigOptions{spec: `{"driftInterval":"1s"}`})
	in := r.ready("orders", `{}`)
	app := in.bind("app")
	credentials := r.bound(app)
	version := app.ResourceVersion
	r.ChangeBinding(app.Status.ExternalID, func(b *faultybroker.Binding) { b.Credentials = json.RawMessage(`{"password":"********"}`) })
	in.awaitCalls(len(in.calls(faultybroker.FetchBinding))+3, faultybroker.FetchBinding)
	r.e.Get(app)
	r.equal("resource version", app.ResourceVersion, version)
	r.equal("credentials", r.e.Credentials(app), credentials)
}

func planIDsOf(calls []faultybroker.Call) []string {
	return pickFromCalls(calls, func(c faultybroker.Call) string { return c.Query.Get("plan_id") })
}

func TestBindingThatIsFoundOnlyUnderItsFirstPlanIsRevoked(t *testing.T) {
	t.Parallel()
	for name, restore := range map[string]bool{"as it is": false, "restored from a backup": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rigOptions{quirks: faultybroker.BindingsKeepTheirPlan})
			in := r.ready("orders", `{}`)
			app := in.bind("app")
			r.bound(app)
			in.edit(`{"plan":"large"}`)
			in.settled()
			in.awaitCalls(2, faultybroker.FetchBinding)
			r.e.WaitFor(app, "the update to be recorded", func() bool {
				return strings.Contains(app.Annotations[v1.RecordAnnotation], `"basis":1`) && strings.Contains(app.Status.Record, `"basis":1`)
			})
			r.equal("plans of the fetches", planIDsOf(in.calls(faultybroker.FetchBinding)), []string{r.largeID, r.smallID})
			if restore {
				backup := r.e.Binding("app", "orders")
				backup.Annotations = map[string]string{v1.RecordAnnotation: app.Annotations[v1.RecordAnnotation]}
				r.patch(app, `{"spec":{"deletionPolicy":"Retain"}}`)
				r.e.Remove(app)
				r.e.Create(backup)
				app = backup
			}
			r.bound(app)

			r.e.Remove(app)
			r.equal("plans of the unbinds", planIDsOf(in.calls(faultybroker.Unbind)), []string{r.largeID, r.smallID})
			r.equal("bindings, and whether the first is alive", []any{len(r.Bindings()), r.Bindings()[0].Alive}, []any{1, false})
		})
	}
}

func TestLostBindThatFailsIsNoticedThoughAFetchGivesCredentials(t *testing.T) {
	r := newRig(t, rigOptions{quirks: faultybroker.FetchGivesUnfinishedBindings, spec: `{"timeout":"2s"}`})
	in := r.ready("orders", `{}`)
	work := r.Next(faultybroker.Bind).Async(faultybroker.Async{Held: true, Progress: "granting", Fail: "no such role"})
	r.Next(faultybroker.Bind).AfterWork().Drop()
	app := in.bind("app")
	r.e.WaitReconciling(app, condition.Binding, "granting")
	work.Release()
	r.e.WaitEvent(app, condition.Mitigating, "no such role")
	r.bound(app)
	made := r.Bindings()
	r.equal("states", []faultybroker.State{made[0].State, made[1].State}, []faultybroker.State{faultybroker.Deleted, faultybroker.Ready})
}

func TestCommandsWaitOutABrokerThatChangesItsIDs(t *testing.T) {
	t.Parallel()
	update := func(*rig) []string { return []string{"update", "orders", "--plan", "large"} }
	for name, row := range map[string]struct {
		refreshed bool
		command   func(*rig) []string
	}{
		"update after the refresh":  {true, update},
		"update before the refresh": {false, update},
		"bind":                      {false, func(*rig) []string { return []string{"bind", "orders", "--name", "app"} }},
		"provision": {false, func(r *rig) []string {
			return []string{"provision", "second", "--class", r.e.Broker.Service.Name, "--plan", "small"}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rigOptions{quirks: faultybroker.NewIDsOnRestart})
			in := r.ready("orders", `{}`)
			r.Down()
			r.e.Must(r.Up())
			if b := r.e.Broker.Object; row.refreshed {
				digest := b.Status.Catalog.Digest
				r.e.Refresh(r.e.Broker)
				r.e.WaitFor(b, "the new catalog", func() bool { return b.Status.Catalog.Digest != digest })
			} else {
				// The catalog comes only once the refusal is on show.
				slow := r.Next(faultybroker.Catalog).Hang()
				go releaseWhenRefusalShows(r.e, slow)
			}
			command := row.command(r)
			r.contains("output", r.e.Chandler(append(command, "-n", r.e.Namespace, "--wait")...).OK(), "is ready")
			if command[0] == "update" {
				r.contains("plan at the broker", in.held().PlanID, r.largeID)
			}
		})
	}
}

// releaseWhenRefusalShows lets a held call go once an instance or a binding has the reason BrokerRefused.
func releaseWhenRefusalShows(e *harness.Env, held *faultybroker.Script) {
	defer held.Release()
	events, err := e.Client.Watch(e.T.Context(), &corev1.EventList{}, client.InNamespace(e.Namespace), client.MatchingFields{"reason": string(condition.BrokerRefused)})
	if err == nil {
		defer events.Stop()
		<-events.ResultChan()
	}
}
