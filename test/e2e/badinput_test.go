package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestMistypedClassAndPlanSuggestTheNearestAndHeal(t *testing.T) {
	e := harness.New(t)
	class := e.Broker.Service.Name
	db := e.Instance("db")
	db.Spec.Class, db.Spec.Plan = class[1:], "smal"
	e.Create(db)
	e.WaitStalled(db, condition.ClassNotFound, `did you mean "`+class+`"`)

	e.Edit(db, func() { db.Spec.Class = class })
	e.WaitStalled(db, condition.PlanNotFound, `"smal"`, `did you mean "small"`)

	e.Edit(db, func() { db.Spec.Plan = "" })
	e.WaitStalled(db, condition.Ambiguous, "spec.plan", "large", "small")
	e.WantCalls(faultybroker.Provision, 0)

	e.Edit(db, func() { db.Spec.Plan = "small" })
	e.WaitReady(db)
}

func TestUnknownPlanHealsWhenTheCatalogGainsIt(t *testing.T) {
	e := harness.New(t)
	db := e.Instance("db")
	db.Spec.Plan = "huge"
	e.Create(db)
	e.WaitStalled(db, condition.PlanNotFound, `"huge"`)
	e.Publish(e.Broker, faultybroker.NewService(e.Broker.Service.Name, "small", "huge"))
	e.WaitReady(db)
}

func TestUnusableParameterSourceIsNamedAndHeals(t *testing.T) {
	e := harness.New(t)
	db := e.Instance("db")
	db.Spec.ParametersFrom = []v1.ParameterSource{{SecretKeyRef: harness.Key("settings", "json")}}
	e.Create(db)
	e.WaitReconciling(db, condition.ParametersUnavailable, `Secret "settings"`, "create it")

	settings := e.Secret("settings", "jsno", "{}")
	e.Create(settings)
	e.WaitStalled(db, condition.ParametersUnavailable, `no key "json"`, "jsno")

	e.Edit(settings, func() { settings.Data["json"] = []byte(`{"password": "` + harness.SecretPrefix + `cut`) })
	e.WaitStalled(db, condition.InvalidParameters, `key "json" of Secret "settings"`)
	e.WantCalls(faultybroker.Provision, 0)

	e.Edit(settings, func() { settings.Data["json"] = []byte(`{"size": 1}`) })
	e.WaitReady(db)
}

func TestUnreachableBrokerIsReportedAndHealsUnaided(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Down()
	e.Create(e.Broker.Login, e.Broker.Object)
	e.WaitReconciling(e.Broker.Object, condition.BrokerUnreachable, "spec.url", "next try at")
	e.Must(e.Broker.Up())
	e.WaitReady(e.Broker.Object)

	e.Broker.Down()
	db := e.Instance("db")
	e.Create(db)
	e.WaitReconciling(db, condition.BrokerUnreachable)
	e.Must(e.Broker.Up())
	e.WaitReady(db)
	if made := e.Broker.Instances(); len(made) != 1 {
		t.Errorf("the broker made %d instances, want 1", len(made))
	}
}

func TestHTMLPageIsReportedWithoutItsMarkupAndANewURLHealsAtOnce(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusOK, http.StatusNotFound, http.StatusBadGateway} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			e := harness.Unregistered(t)
			broker := e.Broker.Object
			e.Broker.Every(faultybroker.Catalog).Header("Content-Type", "text/html").Reply(status, "<!DOCTYPE html>\n<html><body><h1>nginx</h1></body></html>")
			e.Create(e.Broker.Login, broker)
			e.WaitFor(broker, "a failed fetch", func() bool { return broker.Status.Retry != nil })
			if message := broker.Status.Conditions[0].Message; !strings.Contains(message, "HTML page") || !strings.Contains(message, "URL") || strings.Contains(message, "<") {
				t.Errorf("the message should name an HTML page and the URL, with no markup: %s", message)
			}

			postponeCatalog(e)
			right := e.StartBroker("right", faultybroker.Options{})
			e.Edit(broker, func() { broker.Spec.URL = right.URL() })
			e.WaitReady(broker)
		})
	}
}

func TestUntidyRegistrationWorksLikeACleanOne(t *testing.T) {
	t.Parallel()
	for name, untidy := range map[string]struct {
		prefix string
		change func(*harness.Env)
	}{
		"trailing slash":   {change: func(e *harness.Env) { e.Broker.Object.Spec.URL += "/" }},
		"path prefix":      {prefix: "/team/osb", change: func(*harness.Env) {}},
		"prefix and slash": {prefix: "/osb", change: func(e *harness.Env) { e.Broker.Object.Spec.URL += "/" }},
		"newlines in the login": {change: func(e *harness.Env) {
			e.Broker.Login.Data = map[string][]byte{"username": []byte(faultybroker.Username + "\r\n"), "password": []byte(faultybroker.Password + "\n")}
		}},
		"byte-order mark": {change: func(e *harness.Env) {
			catalog, err := json.Marshal(map[string][]faultybroker.Service{"services": {e.Broker.Service}})
			e.Must(err)
			e.Broker.SetRawCatalog(append([]byte("\uFEFF"), catalog...))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.Unregistered(t)
			e.Broker = e.StartBroker("untidy", faultybroker.Options{PathPrefix: untidy.prefix})
			untidy.change(e)
			e.Register(e.Broker)
			db := e.Provision("db")
			if got, want := e.WantCalls(faultybroker.Provision, 1)[0].Path, "/v2/service_instances/"+db.Status.ExternalID; strings.TrimPrefix(got, untidy.prefix) != want {
				t.Errorf("the broker was called at %s, want %s", got, untidy.prefix+want)
			}
		})
	}
}

func TestMissingPathPrefixPointsAtTheURL(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker = e.StartBroker("prefixed", faultybroker.Options{PathPrefix: "/osb"})
	e.Broker.AllowViolations = true // The first call is to a path that it does not serve.
	broker := e.Broker.Object
	broker.Spec.URL = strings.TrimSuffix(e.Broker.URL(), "/osb")
	e.Create(e.Broker.Login, broker)
	e.WaitStalled(broker, condition.BrokerRefused, "404", "spec.url")
	e.Edit(broker, func() { broker.Spec.URL = e.Broker.URL() })
	e.WaitReady(broker)
}
