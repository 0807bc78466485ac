package catalog

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/osb"
)

func warningsAbout(t *testing.T, schema string) string {
	t.Helper()
	plan := osb.Plan{ID: "p", Name: "loose"}
	plan.Schemas.Instance.Create.Parameters = json.RawMessage(schema)
	imported, err := Import(osb.Catalog{Services: []osb.Service{{ID: "s", Name: "demo", Plans: []osb.Plan{plan}}}}, types.NamespacedName{Name: "b"}, Entries{})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(imported.Warnings, "\n")
}

func withRule(rule string) string {
	return `{"$schema":"http://json-schema.org/draft-07/schema#","definitions":{"d":{"type":"integer","enum":["1"]}},` +
		`"properties":{"size":{"type":"string"},"nodes":` + rule + `}}`
}

func TestARuleThatNoValueCanMeetIsAWarningAndTheRestIsEnforced(t *testing.T) {
	for _, row := range []struct{ rule, value, warning string }{
		{`{"type":"integer","enum":["1","3"]}`, `3`, "#/properties/nodes has no value of type integer in its enum"},
		{`{"type":"integer","enum":["1","3"]}`, `"3"`, "#/properties/nodes has no value of type integer in its enum"},
		{`{"type":"integer","enum":[1.5]}`, `1.5`, "has no value of type integer"},
		{`{"type":"boolean","const":"true"}`, `true`, "has a const that is not of type boolean"},
		{`{"minimum":5,"maximum":1}`, `3`, "has no number between"},
		{`{"exclusiveMinimum":1,"maximum":1}`, `1`, "has no number between"},
		{`{"minLength":5,"maxLength":1}`, `"abc"`, "has a minLength above its maxLength"},
		{`{"minItems":2,"maxItems":0}`, `[1]`, "has a minItems above its maxItems"},
		{`{"required":["a"],"additionalProperties":false}`, `{"a":1}`, `requires "a", which it does not allow`},
		{`{"items":{"$ref":"#/definitions/d"}}`, `[1]`, "#/definitions/d has no value"},
		// Dropping the rule must not make it match where a match is a fault.
		{`{"not":{"$ref":"#/definitions/d"}}`, `1`, "#/definitions/d has no value"},
		{`{"oneOf":[{"$ref":"#/definitions/d"},{"type":"integer"}]}`, `1`, "#/definitions/d has no value"},
	} {
		schema := withRule(row.rule)
		if got := warningsAbout(t, schema); !strings.Contains(got, "no value can meet it") || !strings.Contains(got, row.warning) {
			t.Errorf("%s: the warnings are %q", row.rule, got)
		}
		err := CheckParameters(schema, json.RawMessage(`{"size":1,"nodes":`+row.value+`}`), nil)
		if err == nil || err.Error() != "/size must be of type string (got 1)" {
			t.Errorf("%s with %s: got %v", row.rule, row.value, err)
		}
	}
}

func TestARuleThatSomeValueCanMeetIsEnforced(t *testing.T) {
	for _, rule := range []string{
		`{"type":"integer","enum":["1",3]}`, `{"type":"integer","enum":[1.0]}`, `{"type":"number","enum":[1]}`, `{"type":["string","null"],"enum":[null]}`,
		`{"minimum":1,"maximum":1}`, `{"type":"object","required":["a"],"patternProperties":{"^a":{}},"additionalProperties":false}`,
	} {
		schema := withRule(rule)
		if got := warningsAbout(t, schema); got != "" || CheckParameters(schema, json.RawMessage(`{"nodes":7}`), nil) == nil {
			t.Errorf("%s lets 7 pass, or gives the warnings %q", rule, got)
		}
	}
}
