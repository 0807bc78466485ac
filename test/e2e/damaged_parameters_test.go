package e2e

import (
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func wantLastParameters(e *harness.Env, kind faultybroker.Kind, calls int, want string) {
	e.T.Helper()
	if got := string(e.WantCalls(kind, calls)[calls-1].Request.Parameters); got != want {
		e.T.Errorf("the broker got %s, want %s", got, want)
	}
}

func TestAnEmptySourceIsNeverSentAsNewParameters(t *testing.T) {
	e := harness.New(t)
	settings, from := e.Secret("settings", "json", ""), []v1.ParameterSource{{SecretKeyRef: harness.Key("settings", "json")}}
	fill := func(text string) { e.Edit(settings, func() { settings.Data["json"] = []byte(text) }) }
	const empty = `key "json" of Secret "settings" is empty`
	db, binding := e.Instance("db"), e.Binding("app", "other")
	db.Spec.ParametersFrom, binding.Spec.ParametersFrom = from, from
	e.Provision("other")
	e.Create(settings, db, binding)
	e.WaitStalled(db, condition.InvalidParameters, empty, "{}")
	e.WaitStalled(binding, condition.InvalidParameters, empty)
	e.WantCalls(faultybroker.Provision, 1)
	e.WantCalls(faultybroker.Bind, 0)
	fill("{}")
	e.WaitReady(db, binding)

	// This is how an earlier release left such objects: the source is empty, and the broker has no parameters.
	fill("")
	e.Edit(db, func() { db.Spec.Plan = faultybroker.LargePlan })
	e.WaitReady(db)
	e.Annotate(binding, v1.RotateAnnotation, "1")
	e.WaitCalls(e.Broker, faultybroker.Bind, 2)

	fill(`{"size": 1}`)
	e.WaitCalls(e.Broker, faultybroker.Update, 2)
	e.WaitReady(db)
	fill("")
	e.WaitStalled(db, condition.InvalidParameters, empty)
	wantLastParameters(e, faultybroker.Update, 2, `{"size":1}`)
}

func TestANumberThatKubernetesRoundedIsRefusedAndOneFromASourceIsExact(t *testing.T) {
	const long = `{"id":12345678901234567890}`
	e := harness.Unregistered(t)
	e.Broker.Object.Spec.Offers = []v1.Offer{{OfferTerms: v1.OfferTerms{DefaultParameters: harness.JSON(long)}}}
	e.Register(e.Broker)
	db := e.Instance("db")
	e.Create(db, e.ConfigMap("settings", "yaml", "id: 12345678901234567890"))
	e.WaitStalled(db, condition.InvalidParameters, "the operator's default for /id", "spec.parametersFrom")
	e.Edit(db, func() { db.Spec.Parameters = harness.JSON(long) })
	e.WaitStalled(db, condition.InvalidParameters, "the number at /id in spec.parameters", "spec.parametersFrom")
	e.Edit(db, func() {
		db.Spec.Parameters, db.Spec.ParametersFrom = nil, []v1.ParameterSource{{ConfigMapKeyRef: harness.Key("settings", "yaml")}}
	})
	e.WaitReady(db)
	wantLastParameters(e, faultybroker.Provision, 1, long)
}

func TestAnIntegerThatKubectlApplyRoundedIsRefused(t *testing.T) {
	e := harness.New(t)
	apply := func(id string, flags ...string) {
		e.Apply("apiVersion: chandler.dev/v1\nkind: ServiceInstance\nmetadata: {name: db}\nspec: {class: "+e.Broker.Service.Name+", plan: small, parameters: {id: "+id+"}}", flags...).OK()
	}
	db := e.Instance("db")
	apply("9007199254740993")
	e.WaitReady(db)
	apply("1234567890123456789")
	e.WaitStalled(db, condition.InvalidParameters, "kubectl apply has rounded a number in the parameter /id", "--server-side --force-conflicts")
	apply("1234567890123456789", "--server-side", "--force-conflicts")
	e.WaitReady(db)
	wantLastParameters(e, faultybroker.Update, 1, `{"id":1234567890123456789}`)
}
