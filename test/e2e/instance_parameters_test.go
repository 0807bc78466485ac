package e2e

import (
	"strings"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

const passwordFromSecret = `"parametersFrom":[{"secretKeyRef":{"name":"admin","key":"password"},"path":"/password"}]`

func (r *rig) createAdminSecret(password string) {
	r.e.T.Helper()
	r.e.Create(r.e.Secret("admin", "password", password))
}

func (r *rig) changeAdminSecret(password string) {
	r.e.T.Helper()
	r.patch(r.e.Secret("admin"), `{"stringData":{"password":"`+password+`"}}`)
}

func offeringSchemas(create, update string) rigOptions {
	return rigOptions{service: func(s *faultybroker.Service) { s.Plans[0].Schemas = faultybroker.Schemas(create, update, "") }}
}

func TestEachChangeToAParameterSourceSendsOneUpdate(t *testing.T) {
	r := newRig(t, rigOptions{})
	in := r.order("orders", `{"parametersFrom":[
		{"secretKeyRef":{"name":"admin","key":"password"},"path":"/password"},
		{"configMapKeyRef":{"name":"tuning","key":"yaml"}}]}`)
	in.shows(v1.ConditionReconciling, condition.ParametersUnavailable, `Secret "admin"`)
	r.createAdminSecret("first-password\n")
	in.shows(v1.ConditionReconciling, condition.ParametersUnavailable, `ConfigMap "tuning"`)
	r.e.Create(r.e.ConfigMap("tuning", "yaml", "size: 1"))
	in.settled()

	r.changeAdminSecret("second-password")
	in.awaitCalls(1, faultybroker.Update)
	r.patch(r.e.ConfigMap("tuning"), `{"data":{"yaml":"size: 2"}}`)
	in.awaitCalls(2, faultybroker.Update)
	r.patch(r.e.ConfigMap("tuning"), `{"data":{"yaml":"# the same\n{\"size\": 2}"}}`)
	r.patch(r.e.Secret("admin"), `{"stringData":{"unused":"x"}}`)
	in.touch()
	in.settled()
	r.equal("parameters sent", in.sent(faultybroker.Provision, faultybroker.Update), []string{
		`{"password":"first-password","size":1}`, `{"password":"second-password","size":1}`, `{"password":"second-password","size":2}`,
	})
}

func TestSchemaFaultsAreAllNamedWithNoCallAndNoSecret(t *testing.T) {
	const schema = `{"$schema":"http://json-schema.org/draft-04/schema#","type":"object","required":["region"],"properties":{
		"size":{"type":"integer","maximum":10},"tier":{"enum":["gold","silver"]},"region":{"type":"string"},
		"password":{"type":"string","minLength":24}}}`
	r := newRig(t, offeringSchemas(schema, schema))
	r.createAdminSecret(harness.SecretPrefix + "short")
	in := r.order("orders", `{"parameters":{"size":11,"tier":"tin"},`+passwordFromSecret+`}`)
	in.shows(v1.ConditionStalled, condition.InvalidParameters,
		"/size must be at most 10", `/tier must be one of "gold", "silver"`, "/region is required", "/password must have a length of at least 24")
	r.e.WaitEvent(in.object, condition.InvalidParameters)
	in.called(0, faultybroker.Provision)

	r.changeAdminSecret("a-password-that-is-long-enough")
	in.edit(`{"parameters":{"size":10,"tier":"gold","region":"eu"}}`)
	in.settled()
	in.edit(`{"parameters":{"size":12}}`)
	in.shows(v1.ConditionStalled, condition.InvalidParameters, "/size must be at most 10")
	in.called(0, faultybroker.Update)
}

func TestBrokenSchemaWarnsAndDoesNotBlock(t *testing.T) {
	const schema = `{"type":"object","required":["region"],"properties":{"size":{"$ref":"#/definitions/absent"}}}`
	r := newRig(t, offeringSchemas(schema, schema))
	r.contains("the broker's warnings", strings.Join(r.e.Broker.Object.Status.Catalog.Warnings, "\n"), "schema", "small")
	in := r.ready("orders", `{"parameters":{"size":1}}`)
	in.edit(`{"parameters":{"size":2}}`)
	in.settled()
	r.equal("parameters at the broker", string(in.held().Parameters), `{"size":2}`)
}

func TestUpdateSendsOnlyWhatItsSchemaAllowsAndReportsTheRest(t *testing.T) {
	r := newRig(t, offeringSchemas("",
		`{"$schema":"http://json-schema.org/draft-04/schema#","type":"object","additionalProperties":false,"properties":{"size":{"type":"integer"}}}`))
	in := r.ready("orders", `{"parameters":{"size":1,"region":"eu"}}`)
	in.edit(`{"parameters":{"size":2}}`)
	in.settled()
	in.edit(`{"parameters":{"region":"us"}}`)
	in.shows(v1.ConditionStalled, condition.InvalidParameters, "/region", "put the old value back")
	in.edit(`{"parameters":{"region":"eu"}}`)
	in.settled()
	r.equal("parameters sent", in.sent(faultybroker.Update), []string{`{"size":2}`})
}

// The harness fails any test in which a marked secret shows in a status, an event or the log.
func TestSecretParameterThatTheBrokerRepeatsIsNeverShown(t *testing.T) {
	t.Parallel()
	const old, next = harness.SecretPrefix + "old", harness.SecretPrefix + "next"
	t.Run("in a refusal", func(t *testing.T) {
		r := newRig(t, rigOptions{})
		r.createAdminSecret(old)
		r.Next(faultybroker.Provision).Reply(400, `{"error":"`+old+`","description":"`+old+` is too weak"}`)
		in := r.order("orders", `{`+passwordFromSecret+`}`)
		in.shows(v1.ConditionStalled, condition.BrokerRefused, "is too weak")
		r.e.WaitEvent(in.object, condition.BrokerRefused)
	})
	t.Run("in a poll, after the Secret has changed", func(t *testing.T) {
		r := newRig(t, rigOptions{})
		r.createAdminSecret(old)
		r.Next(faultybroker.Provision).Async(faultybroker.Async{Held: true})
		in := r.order("orders", `{`+passwordFromSecret+`}`)
		in.shows(v1.ConditionReconciling, condition.Provisioning, "deadline")
		r.changeAdminSecret(next)
		in.touch()
		in.shows(v1.ConditionReconciling, condition.Provisioning)
		r.Every(faultybroker.PollInstance).Reply(200, `{"state":"in progress","description":"setting `+old+` for admin"}`)
		in.shows(v1.ConditionReconciling, condition.Provisioning, "for admin")
	})
	t.Run("in the refusal of its successor", func(t *testing.T) {
		r := newRig(t, rigOptions{})
		r.createAdminSecret(old)
		in := r.ready("orders", `{`+passwordFromSecret+`}`)
		r.Every(faultybroker.Update).Reply(400, `{"description":"cannot go from `+old+` to `+next+`"}`)
		r.changeAdminSecret(next)
		in.shows(v1.ConditionStalled, condition.BrokerRefused, "cannot go from")
		r.e.WaitEvent(in.object, condition.BrokerRefused)
	})
}
