package catalog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// doubling returns a schema of n definitions, each of which uses the next twice.
func doubling(n int, link string) string {
	var defs []string
	for i := range n {
		defs = append(defs, fmt.Sprintf(`"%d":`, i)+strings.ReplaceAll(link, "NEXT", fmt.Sprintf(`{"$ref":"#/$defs/%d"}`, i+1)))
	}
	return fmt.Sprintf(`{%s"$ref":"#/$defs/0","$defs":{%s,"%d":{"required":["x"]}}}`, draft2020, strings.Join(defs, ","), n)
}

func TestSchemasWhoseReferencesMultiplyAreRefused(t *testing.T) {
	for _, link := range []string{
		`{"allOf":[NEXT,NEXT]}`, `{"anyOf":[NEXT,NEXT]}`, `{"oneOf":[NEXT,NEXT]}`, `{"if":NEXT,"else":NEXT}`,
		`{"not":NEXT,"dependentSchemas":{"a":NEXT}}`, `{"properties":{"a":{"allOf":[NEXT,NEXT]}}}`, `{"items":{"allOf":[NEXT,NEXT]}}`,
	} {
		if _, _, err := compile(doubling(40, link), lenient); err == nil || !strings.Contains(err.Error(), "multiply") {
			t.Errorf("40 of %s: %v", link, err)
		}
		if _, _, err := compile(doubling(5, link), lenient); err != nil {
			t.Errorf("5 of %s: %v", link, err)
		}
	}
	if _, _, err := compile(doubling(40, `{"properties":{"a":NEXT,"b":NEXT}}`), lenient); err != nil {
		t.Errorf("a definition that two fields share: %v", err)
	}
	if _, _, err := compile(`{`+draft2020+`"$dynamicAnchor":"n","items":{"$dynamicRef":"#n"}}`, lenient); err == nil || !strings.Contains(err.Error(), "dynamic") {
		t.Errorf("a dynamic reference: %v", err)
	}
}

func TestRecursionThatMultipliesIsLeftToTheBrokerOnlyForDeepValues(t *testing.T) {
	const schema = `{"type":"object","properties":{"a":{"allOf":[{"$ref":"#"},{"$ref":"#"}]}}}`
	nested := func(depth int) json.RawMessage {
		return json.RawMessage(strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth))
	}
	if CheckParameters(schema, nested(3), nil) == nil {
		t.Error("a shallow fault was missed")
	}
	if err := CheckParameters(schema, nested(60), nil); err != nil {
		t.Error(err)
	}
}
