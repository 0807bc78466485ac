package forms

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// read enters assignments, which spaces separate, as the command line does.
func read(t *testing.T, form Field, object, assignments string) (plain, secret, faults string) {
	t.Helper()
	in := Input{JSON: object}
	for assignment := range strings.FieldsSeq(assignments) {
		name, text, _ := strings.Cut(assignment, "=")
		in.Values = append(in.Values, Value{Pointer: form.PointerOf(name), Text: text})
	}
	inSpec, inSecret, invalid, err := in.Read(form)
	if err != nil {
		t.Fatal(err)
	}
	return string(inSpec.JSON()), string(inSecret.JSON()), invalid.Error()
}

// wrappings are the ways in which a schema can say what INNER says. The document keeps a copy of INNER for references.
var wrappings = map[string]string{
	"plain":              `INNER`,
	"allOf":              `{"allOf":[{"description":"x"},INNER]}`,
	"anyOf with null":    `{"anyOf":[INNER,{"type":"null"}]}`,
	"oneOf with null":    `{"oneOf":[{"enum":[null]},INNER]}`,
	"then":               `{"if":{"minProperties":0},"then":INNER}`,
	"else":               `{"if":{"maxProperties":0},"else":INNER}`,
	"reference":          `{"$ref":"#/definitions/a~1b%20c"}`,
	"reference to item":  `{"$ref":"#/$defs/list/anyOf/0"}`,
	"reference by id":    `{"$ref":"inner.json"}`,
	"absolute reference": `{"$ref":"https://example.com/plan.json#/definitions/a~1b%20c"}`,
	"anchor":             `{"$ref":"#inner"}`,
	"nested":             `{"anyOf":[{"allOf":[{"oneOf":[{"$ref":"#inner"}]}]},{"type":"null"}]}`,
}

func document(wrapping, inner string) string {
	return strings.ReplaceAll(`{"$id":"https://example.com/plan.json","properties":{"x":`+wrapping+`},"definitions":{"a/b c":INNER},
		"$defs":{"list":{"anyOf":[INNER]},"byID":{"$id":"inner.json","allOf":[INNER]},"anchored":{"$anchor":"inner","allOf":[INNER]}}}`, "INNER", inner)
}

func TestTypesAndPasswordsAreFoundThroughEveryCombinator(t *testing.T) {
	const pin = `{"type":"string","format":"password"}`
	for _, c := range []struct{ inner, values, plain, secret string }{
		{`{"type":"integer"}`, "x=5", `{"x":5}`, ""},
		{`{"type":["null","boolean"]}`, "x=true", `{"x":true}`, ""},
		{`{"enum":[1,"a"]}`, "x=1", `{"x":1}`, ""},
		{pin, "x=1234", "", `{"x":"1234"}`},
		{`{"type":"integer","writeOnly":true}`, "x=1234", "", `{"x":1234}`},
		{`{"type":"array","items":{"anyOf":[{"type":"number"},{"type":"null"}]}}`, "x=1.5 x=null", `{"x":[1.5,null]}`, ""},
		{`{"properties":{"pin":` + pin + `,"sso":{"type":"boolean"}}}`, "x.pin=1234 x.sso=true", `{"x":{"sso":true}}`, `{"x":{"pin":"1234"}}`},
		{`{"properties":{"pin":` + pin + `}}`, `x={"pin":"1","b":2}`, `{"x":{"b":2}}`, `{"x":{"pin":"1"}}`},
		{`{"type":"object","additionalProperties":{"type":"integer"}}`, "x.cpu=2", `{"x":{"cpu":2}}`, ""},
		{`{"type":"object","additionalProperties":{"properties":{"pin":` + pin + `}}}`, "x.bob.pin=1", "", `{"x":{"bob":{"pin":"1"}}}`},
		{`{"type":"object","patternProperties":{"^k":` + pin + `}}`, "x.k1=1 x.other=2", `{"x":{"other":"2"}}`, `{"x":{"k1":"1"}}`},
		{`{"type":"object","dependencies":{"user":{"properties":{"pin":` + pin + `}}}}`, "x.user=a x.pin=1", `{"x":{"user":"a"}}`, `{"x":{"pin":"1"}}`},
		{`{"items":{"oneOf":[{"type":"string"},{"properties":{"pin":` + pin + `}}]}}`, `x=["a",{"pin":"1"}]`, "", `{"x":["a",{"pin":"1"}]}`},
		{`{"anyOf":[{"properties":{"pin":` + pin + `}},{}]}`, "x.pin=1", "", `{"x":{"pin":"1"}}`},
		{`{"prefixItems":[{"type":"string"},` + pin + `]}`, `x=["a","1"]`, "", `{"x":["a","1"]}`},
	} {
		for name, wrapping := range wrappings {
			plain, secret, faults := read(t, FromSchema(document(wrapping, c.inner)), "", c.values)
			if plain != c.plain || secret != c.secret || faults != "" {
				t.Errorf("%s in %s with %s: got %q, %q and %q", c.inner, name, c.values, plain, secret, faults)
			}
		}
	}
}

func TestAlternativesAndConditionsAddFieldsAndNarrowNone(t *testing.T) {
	form := FromSchema(`{"required":["login"],"properties":{
		"login":{"type":"object","oneOf":[
			{"properties":{"way":{"const":"pin"},"pin":{"type":"string","format":"password"}},"required":["way","pin"]},
			{"properties":{"way":{"const":"sso"},"sso":{"type":"boolean"}},"required":["way","sso"]}]},
		"tier":{"title":"Tier","oneOf":[{"const":"a","title":"A"},{"const":"b","title":"B"}]},
		"zone":{"enum":["x","y","z"]},
		"size":{"allOf":[{"type":"number","minimum":1,"maximum":99},{"type":"integer","minimum":5}]},
		"nodes":{"anyOf":[{"type":"integer","maximum":9},{"const":"auto"}]},
		"port":{"type":["integer","string"]}},
		"if":{"properties":{"tier":{"const":"a"}}},
		"then":{"required":["extra"],"properties":{"zone":{"const":"x"},"size":{"maximum":10},"extra":{"type":"integer","maximum":3}}}}`)
	var got []string
	for _, f := range form.All() {
		got = append(got, fmt.Sprintf("%s|%s|%s|%s|%t", f.Path(), f.Title, f.TypeName(), f.Allowed(), f.Required))
	}
	want := []string{
		"login||object|needs pin, or sso|true", "login.way||string|one of pin, sso|true", "login.pin||string||false", "login.sso||boolean||false",
		"tier|Tier|string|one of a, b|false", "zone||string|one of x, y, z|false", "size||integer|5 to 99|false", "nodes||integer or string|at most 9, or auto|false",
		"port||integer or string||false", "extra||integer|at most 3|false",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTextWithTwoReadingsGetsTheOneThatFits(t *testing.T) {
	const branch = `{"required":["mode"],"properties":{"mode":{"enum":["%s"]},"a":{"type":"%s"},"b":{"type":"%[2]s"}}}`
	byMode := `{"oneOf":[` + fmt.Sprintf(branch, "count", "integer") + "," + fmt.Sprintf(branch, "name", "string") + `]}`
	const share = `{"properties":{"a":{"anyOf":[{"type":"integer"},{"type":"string","pattern":"%$"}]}}}`
	for _, c := range []struct{ schema, values, plain, faults string }{
		{`{"properties":{"a":{"type":["integer","string"]}}}`, "a=5", `{"a":"5"}`, ""},
		{`{"properties":{"a":{"anyOf":[{"type":"integer"},{"enum":["auto"]}]}}}`, "a=5", `{"a":5}`, ""},
		{`{"properties":{"a":{"anyOf":[{"type":"integer"},{"enum":["auto"]}]}}}`, "a=auto", `{"a":"auto"}`, ""},
		{`{"properties":{"a":{"type":["integer","boolean"]}}}`, "a=x", "", "a must be true or false, or a whole number"},
		{share, "a=5", `{"a":5}`, ""},
		{share, "a=5%", `{"a":"5%"}`, ""},
		{byMode, "mode=count a=1 b=2", `{"a":1,"b":2,"mode":"count"}`, ""},
		{byMode, "mode=name a=1 b=2", `{"a":"1","b":"2","mode":"name"}`, ""},
	} {
		if plain, _, faults := read(t, FromSchema(c.schema), "", c.values); plain != c.plain || faults != c.faults {
			t.Errorf("%s with %s: got %q and %q", c.schema, c.values, plain, faults)
		}
	}
}

func TestAPasswordIsFoundWhereTheFormHasNoField(t *testing.T) {
	var doubling []string
	for i := range 40 {
		doubling = append(doubling, fmt.Sprintf(`"%d":{"allOf":[{"$ref":"#/d/%d"},{"$ref":"#/d/%[2]d"}]}`, i, i+1))
	}
	const recursive = `{"properties":{"next":{"$ref":"#"},"pin":{"writeOnly":true}}}`
	deep := strings.Repeat(`{"next":`, 20) + `{"pin":"1"}` + strings.Repeat("}", 20)
	for _, c := range []struct{ schema, object, plain, secret string }{
		{"", "password: 123456\nuser: a", `{"user":"a"}`, `{"password":123456}`},
		{"", `{"users":[{"name":"a","password":"p"}],"zones":["a"]}`, `{"zones":["a"]}`, `{"users":[{"name":"a","password":"p"}]}`},
		{"", `{"token":true,"secret":{"name":"a"}}`, `{"secret":{"name":"a"},"token":true}`, ""},
		{`{"properties":{"token":{"enum":["short","long"]}}}`, "token: long", `{"token":"long"}`, ""},
		{recursive, deep, "", deep},
		// What is too large to read might mark anything as a password.
		{`{"$ref":"#/d/0","d":{` + strings.Join(doubling, ",") + `,"40":` + recursive + `}}`, `{"pin":"1"}`, "", `{"pin":"1"}`},
	} {
		if plain, secret, _ := read(t, FromSchema(c.schema), c.object, ""); plain != c.plain || secret != c.secret {
			t.Errorf("%.60s with %s: got %q and %q", c.schema, c.object, plain, secret)
		}
	}
}

func TestWhatOnlyTheCreateSchemaCallsAPasswordIsOneInAnUpdate(t *testing.T) {
	form := ForUpdate(v1.PlanSchemas{
		Create: `{"properties":{"login":{"properties":{"pin":{"format":"password"},"code":{"writeOnly":true}}},"size":{"type":"integer"}}}`,
		Update: `{"properties":{"login":{"properties":{"pin":{"type":"string"}}}}}`,
	})
	if plain, secret, _ := read(t, form, "", "login.pin=1 login.code=2 size=3"); plain != `{"size":3}` || secret != `{"login":{"code":"2","pin":"1"}}` {
		t.Errorf("got %q and %q", plain, secret)
	}
}

func TestANumberThatASpecWouldRoundGoesToTheSecret(t *testing.T) {
	form := FromSchema(`{"properties":{"id":{"type":"integer"},"ratio":{"type":"number"}}}`)
	plain, secret, _ := read(t, form, `{"ids":[1,-9223372036854775809],"max":9223372036854775807,"tenth":0.10}`, "id=12345678901234567890 ratio=0.12345678901234567891")
	if plain != `{"max":9223372036854775807,"tenth":0.10}` || secret != `{"id":12345678901234567890,"ids":[1,-9223372036854775809],"ratio":0.12345678901234567891}` {
		t.Errorf("got %q and %q", plain, secret)
	}
}

func TestALenientFormKeepsTextThatLacksItsType(t *testing.T) {
	form := FromSchema(`{"properties":{"size":{"type":"integer"},"ports":{"items":{"type":"integer"}}}}`)
	form.Lenient = true
	if plain, _, faults := read(t, form, "", "size=10GB ports=1 ports=http"); plain != `{"ports":[1,"http"],"size":"10GB"}` || faults != "" {
		t.Errorf("got %q and %q", plain, faults)
	}
}

func FuzzAnySchemaGivesAFormThatReadsAnyText(f *testing.F) {
	for _, wrapping := range wrappings {
		f.Add(document(wrapping, `{"properties":{"a":{"type":["integer","array"],"enum":[1,[]],"items":{"$ref":"#"}}}}`), "x.a", "1")
	}
	f.Fuzz(func(t *testing.T, schema, name, text string) {
		form := FromSchema(schema)
		in := Input{Values: []Value{{Pointer: form.PointerOf(name), Text: text}}}
		plain, _, _, err := in.Read(form)
		if left := form.Passwords(plain); err != nil || left != nil {
			t.Errorf("got %v, and passwords at %q", err, left)
		}
	})
}
