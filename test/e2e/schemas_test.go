package e2e

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestOperatorCanTurnSchemaChecksIntoWarnings(t *testing.T) {
	const schema = `{"properties":{"public":{"type":"string","enum":["true","false"]},"region":{}},"additionalProperties":false}`
	const update = `{"properties":{"public":{"type":"string"}},"additionalProperties":false}`
	r := newRig(t, rigOptions{service: func(s *faultybroker.Service) { s.Plans[0].Schemas = faultybroker.Schemas(schema, update, schema) }})
	in := r.order("orders", `{"parameters":{"public":false,"region":"north"}}`)
	in.shows(v1.ConditionStalled, condition.InvalidParameters, "/public must be of type string")
	in.called(0)

	r.configure(`{"schemaValidation":"Warn"}`)
	r.contains("warnings", fmt.Sprint(in.settled().Status.Warnings), "not enforced", "/public must be of type string")
	for _, plan := range r.e.Plans(r.e.Broker.Object) {
		r.equal("the setting that tenants can read", plan.Status.SchemaValidation, v1.SchemaValidationWarn)
	}

	binding := r.e.Binding("app", "orders")
	binding.Spec.Parameters = harness.JSON(`{"public":true}`)
	r.e.Create(binding)
	r.bound(binding)
	r.contains("the binding's warnings", fmt.Sprint(binding.Status.Warnings), "/public must be of type string")

	// A fixed parameter is sent only when it changes.
	in.edit(`{"parameters":{"public":"true"}}`)
	r.equal("warnings", in.settled().Status.Warnings, []string(nil))
	result := r.e.Chandler("update", "orders", "-n", r.e.Namespace, "-p", "region=south", "--wait")
	result.OK()
	r.contains("what the command warns of", strings.Join(strings.Fields(result.Stderr), " "), "not enforced", "/region is not allowed")
	r.contains("warnings", fmt.Sprint(in.settled().Status.Warnings), "/region is not allowed")
	r.equal("sent", in.sent(faultybroker.Provision, faultybroker.Update),
		[]string{`{"public":false,"region":"north"}`, `{"public":"true"}`, `{"public":"true","region":"south"}`})

	r.configure(`{"schemaValidation":"Enforce"}`)
	r.e.Eventually("plans that enforce their schemas", func() bool {
		plans := r.e.Plans(r.e.Broker.Object)
		return plans[0].Status.SchemaValidation == "" && plans[1].Status.SchemaValidation == ""
	})
}

func TestPlanChangeSendsUnchangedParametersThatTheNewPlanRequires(t *testing.T) {
	r := newRig(t, rigOptions{service: func(s *faultybroker.Service) {
		s.Plans[1].Schemas = faultybroker.Schemas("", `{"properties":{"name":{"type":"string"},"size":{}},"required":["name"],"additionalProperties":false}`, "")
	}})
	r.run("all that the schema allows", func(r *rig) {
		in := r.ready("named", `{"parameters":{"name":"shop","region":"north","size":1}}`)
		in.edit(`{"plan":"large"}`)
		in.settled()
		in.edit(`{"plan":"small"}`)
		in.settled()
		r.equal("sent to the plan that requires one, and to the plan that does not", in.sent(faultybroker.Update), []string{`{"name":"shop","size":1}`, ""})
	})
	r.run("none if the instance lacks it", func(r *rig) {
		in := r.ready("nameless", `{"parameters":{"size":1}}`)
		in.edit(`{"plan":"large"}`)
		in.settled()
		r.equal("sent", in.sent(faultybroker.Update), []string{""})
	})
}

func TestRuleThatNoValueCanMeetIsAWarningOnTheBroker(t *testing.T) {
	r := newRig(t, rigOptions{service: func(s *faultybroker.Service) {
		s.Plans[0].Schemas = faultybroker.Schemas(`{"properties":{"nodes":{"type":"integer","enum":["1","3"]},"size":{"type":"string"}}}`, "", "")
	}})
	r.contains("the broker's warnings", fmt.Sprint(r.e.Broker.Object.Status.Catalog.Warnings), `plan "small"`, "no value can meet it", "/properties/nodes")
	r.equal("sent", r.ready("three", `{"parameters":{"nodes":3}}`).sent(faultybroker.Provision), []string{`{"nodes":3}`})
	r.order("wrong", `{"parameters":{"nodes":3,"size":1}}`).shows(v1.ConditionStalled, condition.InvalidParameters, "/size must be of type string")
}
