package catalog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const (
	draft7    = `"$schema":"http://json-schema.org/draft-07/schema#",`
	draft2020 = `"$schema":"https://json-schema.org/draft/2020-12/schema",`
)

func field(schema string) string { return `{"properties":{"a":` + schema + `}}` }

func TestParameterErrorsNameEachFieldAndWhatIsAllowed(t *testing.T) {
	for _, c := range []struct{ schema, params, want string }{
		{``, `{"a":1}`, ""},
		{`{"required":["b","a"]}`, ``, "/a is required; /b is required"},
		{`{"properties":{"size":{},"zone":{}},"additionalProperties":false}`, `{"sise":1}`, `/sise is not allowed, did you mean "size"? (allowed: "size", "zone")`},
		{`{"properties":{"a b/c":{"properties":{"x":{}},"additionalProperties":false}}}`, `{"a b/c":{"q":1}}`, `/a b~1c/q is not allowed (allowed: "x")`},
		{field(`{"enum":["eu",2]}`), `{"a":"us"}`, `/a must be one of "eu", 2 (got "us")`},
		{field(`{"items":{"type":"integer"}}`), `{"a":[1,"2"]}`, `/a/1 must be of type integer (got "2")`},
		{field(`{"maximum":9007199254740992}`), `{"a":9007199254740993}`, "/a must be at most 9007199254740992 (got 9007199254740993)"},
		{field(`{"multipleOf":0.01}`), `{"a":19.99}`, ""},
		{field(`{"minimum":0.5,"exclusiveMinimum":true}`), `{"a":0.5}`, "/a must be more than 0.5 (got 0.5)"},
		{`{` + draft2020 + `"properties":{"a":{"prefixItems":[{"const":1}]}}}`, `{"a":[2]}`, "/a/0 must be 1 (got 2)"},
		{`{"anyOf":[{"required":["a"]},{"required":["b"]}]}`, `{}`, "the parameters must fit an alternative (/a is required, or /b is required)"},
		{field(`{"pattern":"^[a-z]+$"}`), `{"a":"A\u001b"}`, `/a must match the pattern ^[a-z]+$ (got "A\x1b")`},
		{field(`{"pattern":"^(?!admin)","minLength":3}`), `{"a":"x"}`, `/a must have a length of at least 3 (got "x")`},
		{field(`{"not":{"pattern":"^(?=admin)"}}`), `{"a":"x"}`, ""},
		{`{"patternProperties":{"^(?!a)":{"type":"string"}}}`, `{"a":1}`, ""},
		{field(`{"format":"email"}`), `{"a":"x"}`, ""},
		{field(`{"oneOf":[{"format":"ipv4"},{"format":"ipv6"}]}`), `{"a":"::1"}`, ""},
		{field(`{"oneOf":[{"format":"ipv4"},{"format":"ipv6"}]}`), `{"a":"x"}`, ""},
		{field(`{"maximum":1}`), `{"a":1e99999999}`, ""},
		{`{"$ref":"#"}`, `{}`, ""},
	} {
		got := ""
		if err := CheckParameters(c.schema, json.RawMessage(c.params), nil); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s with %s:\n got %s\nwant %s", c.schema, c.params, got, c.want)
		}
	}
}

func TestAnErrorIsTheSameWhateverTheSecret(t *testing.T) {
	secret := func(pointer string) bool { return pointer == "/a" }
	for _, c := range [][3]string{
		{field(`{"minLength":20,"pattern":"^x"}`), `"hunter2"`, `"swordfish"`},
		{field(`{"maximum":1}`), `4711`, `8150.5`},
		{field(`{"anyOf":[{"enum":[1]},{"type":"array"}]}`), `"hunter2"`, `true`},
		{field(`{"properties":{"user":{}},"additionalProperties":false}`), `{"usr":1}`, `{"hunter2":1,"b":2}`},
		{field(`{"additionalProperties":{"type":"integer"}}`), `{"hunter2":"x"}`, `{"swordfish":"y"}`},
		{field(`{"uniqueItems":true,"maxItems":1}`), `[1,1]`, `[3,2,2]`},
		{`{` + draft7 + `"properties":{"a":{"propertyNames":{"maxLength":1}}}}`, `{"hunter2":1}`, `{"swordfish":1}`},
		{`{"enum":[{}]}`, `"hunter2"`, `"swordfish"`},
	} {
		one := CheckParameters(c[0], json.RawMessage(`{"a":`+c[1]+`}`), secret)
		other := CheckParameters(c[0], json.RawMessage(`{"a":`+c[2]+`}`), secret)
		if one == nil || other == nil || one.Error() != other.Error() {
			t.Errorf("%s:\n%v\n%v", c[0], one, other)
		}
	}
	err := CheckParameters(field(`{"properties":{"password":{"minLength":9}}}`), json.RawMessage(`{"a":{"password":"hunter2"}}`), secret)
	if want := "/a/password must have a length of at least 9"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestManyFaultsAreCounted(t *testing.T) {
	err := CheckParameters(field(`{"items":{"type":"string"}}`), json.RawMessage(`{"a":[`+strings.Repeat("1,", 999)+`1]}`), nil)
	if got := fmt.Sprint(err); !strings.HasSuffix(got, "and 988 more") {
		t.Error(got)
	}
}

func TestOnlyAnUpdateMayLeaveOutRequiredParameters(t *testing.T) {
	const schema = `{"required":["a"]}`
	if err := CheckUpdateParameters(schema, nil, nil); err != nil {
		t.Error(err)
	}
	if CheckUpdateParameters(schema, json.RawMessage(`{"b":1}`), nil) == nil {
		t.Error("parameters that are sent were not checked")
	}
}

func TestUpdatableFollowsTheWholeSchema(t *testing.T) {
	const closed = `{"properties":{"a":{"type":"integer"}},"required":["a"],"additionalProperties":false}`
	for schema, want := range map[string]string{
		``:             "ab",
		`{"type":1}`:   "ab",
		`{"$ref":"#"}`: "ab",
		field(`{}`):    "ab",
		closed:         "a",
		`{"$ref":"#/definitions/x","definitions":{"x":` + closed + `}}`:                  "a",
		`{"anyOf":[` + closed + `,{"maxProperties":0}]}`:                                 "a",
		`{"patternProperties":{"^b":{}},"additionalProperties":false}`:                   "b",
		`{` + draft7 + `"properties":{"a":false}}`:                                       "b",
		`{` + draft7 + `"propertyNames":{"enum":["a"]}}`:                                 "a",
		`{` + draft2020 + `"allOf":[` + field(`{}`) + `],"unevaluatedProperties":false}`: "a",
	} {
		for _, key := range []string{"a", "b"} {
			if got := Updatable(schema, key); got != strings.Contains(want, key) {
				t.Errorf("%s: %s gives %t", schema, key, got)
			}
		}
	}
}

func FuzzCheckParameters(f *testing.F) {
	f.Add(field(`{"oneOf":[{"enum":[1]},{"pattern":"(?=x)","maxLength":2}]}`))
	f.Add(field(`{"additionalProperties":false,"dependencies":{"x":["y"]}}`))
	f.Add(`{` + draft2020 + `"additionalProperties":{"unevaluatedProperties":{"const":1},"propertyNames":false}}`)
	f.Fuzz(func(t *testing.T, schema string) {
		const secret = "qz7wk9xj"
		if strings.Contains(schema, secret) {
			t.Skip()
		}
		params := json.RawMessage(`{"a":{"x":"` + secret + `","` + secret + `":["` + secret + `"]},"b":"` + secret + `","c":1}`)
		hide := func(pointer string) bool { return pointer == "/a" || pointer == "/b" }
		got := fmt.Sprint(CheckParameters(schema, params, hide))
		if strings.Contains(got, secret) || got != fmt.Sprint(CheckParameters(schema, params, hide)) {
			t.Errorf("leaks or varies: %s", got)
		}
	})
}
