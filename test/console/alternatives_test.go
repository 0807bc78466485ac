package console

import (
	"net/http"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const alternativesSchema = `{"properties":{
	"nodes":{"anyOf":[{"type":"integer"},{"type":"null"}]},
	"login":{"type":"object","oneOf":[
		{"required":["pin"],"properties":{"pin":{"type":"string","format":"password"}}},
		{"required":["sso"],"properties":{"sso":{"type":"boolean"}}}]}}}`

func offerAlternatives(t *testing.T, validation v1.SchemaValidation) *harness.Env {
	t.Helper()
	e := harness.Unregistered(t)
	e.Broker.Service.Plans[0].Schemas = fb.Schemas(alternativesSchema, "", "")
	e.Broker.SetCatalog(e.Broker.Service)
	e.Broker.Object.Spec.SchemaValidation = validation
	register(e)
	return e
}

func TestAlternativesGetTypedFieldsAndPasswordsOfDigitsStayOutOfTheSpec(t *testing.T) {
	e := offerAlternatives(t, "")
	b := start(e).browse()
	b.open(formOf(e, fb.SmallPlan))
	b.until(`document.querySelector(%s).type === "password"`, parameter("/login/pin"))
	b.see(".group .hint", "Needs pin, or sso")
	b.fill("#name", "db")
	b.fill(parameter("/nodes"), "3")
	b.fill(parameter("/login/pin"), "1234")
	b.click("summary", "More parameters")
	b.fill("#json", "adminPassword: 567890\nid: 12345678901234567890")
	b.click("#submit", "")
	b.see("#state", "Ready")
	db := e.Instance("db")
	e.Get(db)
	wantJSON(t, "the spec", db.Spec.Parameters.Raw, `{"nodes":3}`)
	const want = `{"adminPassword":567890,"id":12345678901234567890,"login":{"pin":"1234"},"nodes":3}`
	if got := string(e.WantCalls(fb.Provision, 1)[0].Request.Parameters); got != want {
		t.Errorf("the broker got %s", got)
	}
}

func TestWhereSchemasAreNotEnforcedTheFormWarnsAndOrders(t *testing.T) {
	e := offerAlternatives(t, v1.SchemaValidationWarn)
	start(e).enter().get(formOf(e, fb.SmallPlan)).submit("name", "db", "p/nodes", "many").want(http.StatusOK, "Order placed", "which is not enforced")
	e.WaitReady(e.Instance("db"))
	wantJSON(t, "the order", e.WantCalls(fb.Provision, 1)[0].Request.Parameters, `{"nodes":"many"}`)
}
