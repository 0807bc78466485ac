package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const loginSchema = `{"type":"object","required":["login"],"properties":{
	"id":{"anyOf":[{"type":"integer"},{"type":"null"}]},
	"login":{"type":"object","oneOf":[
		{"required":["pin"],"properties":{"pin":{"type":"string","format":"password","description":"Four digits"}}},
		{"required":["sso"],"properties":{"sso":{"type":"boolean"}}}]}}}`

// newLogins returns an environment whose plan "small" takes a login in one of two forms, for an order and for a bind.
func newLogins(t *testing.T, validation v1.SchemaValidation) *harness.Env {
	t.Helper()
	e := harness.Unregistered(t)
	e.Broker.Service.Plans[0].Schemas = fb.Schemas(loginSchema, "", loginSchema)
	e.Broker.SetCatalog(e.Broker.Service)
	e.Broker.Object.Spec.SchemaValidation = validation
	e.Register(e.Broker)
	return e
}

// wantParameters checks what an instance's spec holds, and what the broker got in its latest call of a kind.
func wantParameters(e *harness.Env, name string, kind fb.Kind, inSpec, sent string) {
	e.T.Helper()
	instance, stored := e.Instance(name), ""
	if e.WaitReady(instance); instance.Spec.Parameters != nil {
		stored = string(instance.Spec.Parameters.Raw)
	}
	calls := e.Broker.Calls(kind)
	if got := string(calls[len(calls)-1].Request.Parameters); stored != inSpec || got != sent {
		e.T.Errorf("the spec of %s holds %s, and the broker got %s; want %s and %s", name, stored, got, inSpec, sent)
	}
}

func TestParametersInsideAlternativesAreListedTypedAndKeptSecret(t *testing.T) {
	e := newLogins(t, "")
	wantWords(t, typed(e, "marketplace $CLASS").OK(), "id integer", "needs pin, or sso", "login.pin string - Four digits (kept in a Secret)", "login.sso boolean")
	typed(e, "provision pin --class $CLASS --plan small -p login.pin=1234 -p id=7").OK()
	wantParameters(e, "pin", fb.Provision, `{"id":7}`, `{"id":7,"login":{"pin":"1234"}}`)
	typed(e, "provision sso --class $CLASS --plan small -p login.sso=true").OK()
	wantParameters(e, "sso", fb.Provision, `{"login":{"sso":true}}`, `{"login":{"sso":true}}`)
	typed(e, "update sso --unset login.sso -p login.pin=5678 --wait").OK()
	wantParameters(e, "sso", fb.Update, "", `{"login":{"pin":"5678"}}`)

	s := sitDown(e, "provision asked --class $CLASS --plan small --wait")
	s.answer("sso", "\r")
	s.answer("Four digits", storePassword+"\r")
	if strings.Contains(s.end(0), storePassword) {
		t.Error("the terminal shows the password")
	}
	wantParameters(e, "asked", fb.Provision, "", `{"login":{"pin":"`+storePassword+`"}}`)
}

func TestParamsJSONReadsAFileAndNamesWhatIsWrongWithIt(t *testing.T) {
	e := harness.New(t)
	file := filepath.Join(t.TempDir(), "p.json")
	const order = "provision db --class $CLASS --plan small"
	for content, want := range map[string]string{
		"": "p.json is empty; fill it in, or write {}", "```json\n{}\n```": "remove the Markdown fence", "a:\n\u00a0\u00a0b: 1": "no-break space on line 2",
	} {
		e.Must(os.WriteFile(file, []byte(content), 0o600))
		typed(e, order, "--params-json", "@"+file).Fails(want)
	}
	typed(e, order, "--params-json", "").Fails("--params-json is empty")
	typed(e, order, "--params-json", file).Fails("put @ before its name")
	typed(e, order, "--params-json", "@"+file+".absent").Fails("p.json.absent: no such file")
	e.Create(e.Secret("blank", "json", ""))
	typed(e, order, "--params-json", "{}", "-s", "blank[json]").Fails(`key "json" of Secret "blank" is empty`)
	e.WantCalls(fb.Provision, 0)

	e.Must(os.WriteFile(file, []byte("\uFEFF{\"size\": 1}\r\n"), 0o600))
	typed(e, order, "--params-json", "@"+file).OK()
	wantParameters(e, "db", fb.Provision, `{"size":1}`, `{"size":1}`)
	e.Run("size: 2\n", harness.Binary(t), wordsOf(e, "update db --wait --params-json @-")...).OK()
	wantParameters(e, "db", fb.Update, `{"size":2}`, `{"size":2}`)
}

func TestALongNumberReachesTheBrokerWithEveryDigit(t *testing.T) {
	e := newLogins(t, "")
	result := typed(e, `provision db --class $CLASS --plan small -p login.sso=true --params-json {"id":12345678901234567890}`)
	wantWords(t, result.OK()+result.Stderr, "too long for Kubernetes to store exactly")
	const login = `"login":{"sso":true}}`
	wantParameters(e, "db", fb.Provision, `{`+login, `{"id":12345678901234567890,`+login)
	typed(e, "update db -p id=98765432109876543211 --wait").OK()
	wantParameters(e, "db", fb.Update, `{`+login, `{"id":98765432109876543211,`+login)
	typed(e, "bind db -p login.sso=true -p id=12345678901234567891 --wait").OK()
	wantSent(e, fb.Bind, `{"id":12345678901234567891,`+login)
}

// A float64 cannot hold these numbers, and an int64 can. An edit by client-side apply is left out, since kubectl rounds it.
func TestAnIntegerOf64BitsIsExactInASpec(t *testing.T) {
	e := harness.New(t)
	manifest := func(id string) string {
		return "{apiVersion: chandler.dev/v1, kind: ServiceInstance, metadata: {name: db}, spec: {class: " + e.Broker.Service.Name + ", plan: small, parameters: {id: " + id + "}}}"
	}
	want := func(kind fb.Kind, id string) {
		t.Helper()
		wantParameters(e, "db", kind, `{"id":`+id+`}`, `{"id":`+id+`}`)
	}
	e.Apply("---\n" + manifest("9007199254740993")).OK()
	want(fb.Provision, "9007199254740993")
	for id, write := range map[string]func(id string) harness.Result{
		"9007199254740997": func(id string) harness.Result {
			return e.Apply("---\n"+manifest(id), "--server-side", "--force-conflicts")
		},
		"9223372036854775807": func(id string) harness.Result {
			return e.Kubectl("patch", "serviceinstances.chandler.dev", "db", "--type=merge", "-p", `{"spec":{"parameters":{"id":`+id+`}}}`)
		},
		"-9007199254740993": func(id string) harness.Result { return typed(e, `update db --params-json {"id":`+id+`}`) },
	} {
		write(id).OK()
		want(fb.Update, id)
	}
}

func TestWhereSchemasAreNotEnforcedACommandWarnsAndSends(t *testing.T) {
	e := newLogins(t, v1.SchemaValidationWarn)
	result := typed(e, "provision db --class $CLASS --plan small -p id=seven")
	wantWords(t, result.OK()+result.Stderr, "which is not enforced", "login is required", "id must fit an alternative")
	wantParameters(e, "db", fb.Provision, `{"id":"seven"}`, `{"id":"seven"}`)
	result = typed(e, "bind db --wait")
	wantWords(t, result.OK()+result.Stderr, "which is not enforced", "login is required")
}

func TestAnUpdateKeepsTheCreateSchemasPasswordsAndWarnsWhereSchemasAreNotEnforced(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Service.Plans[0].Schemas = fb.Schemas(`{"properties":{"pin":{"format":"password"}}}`, `{"properties":{"pin":{"type":"string"},"size":{"type":"integer"}}}`, "")
	e.Broker.SetCatalog(e.Broker.Service)
	e.Broker.Object.Spec.SchemaValidation = v1.SchemaValidationWarn
	e.Register(e.Broker)
	e.Provision("db")
	result := typed(e, "update db -p pin=1234 -p size=big --wait")
	wantWords(t, result.OK()+result.Stderr, "which is not enforced")
	wantParameters(e, "db", fb.Update, `{"size":"big"}`, `{"pin":"1234","size":"big"}`)
}
