package forms

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

const formSchema = `{
	"definitions": {"login": {"type": "object", "required": ["password"], "properties": {"user": {"type": "string"}, "password": {"type": "string", "minLength": 8}}}},
	"required": ["size"],
	"allOf": [{"properties": {"ratio": {"type": ["number", "null"], "minimum": 0, "exclusiveMinimum": true, "maximum": 1}}}],
	"properties": {
		"size": {"type": "integer", "minimum": 5, "maximum": 500},
		"ha": {"type": "boolean"},
		"tier": {"enum": [1, "gold"]},
		"admin": {"$ref": "#/definitions/login"},
		"log.level": {"type": "string", "pattern": "^[a-z]+$"},
		"ports": {"type": "array", "maxItems": 3, "items": {"type": "integer", "maximum": 9}},
		"users": {"type": "array", "items": {"$ref": "#/definitions/login"}},
		"tags": {"type": "object", "additionalProperties": {"type": "string"}},
		"either": {"oneOf": [{"type": "string"}, {"type": "object"}]},
		"secretName": {"type": "string"},
		"pin": {"type": "integer", "writeOnly": true}
	}
}`

func TestAFormKeepsTheSchemasOrderAndMarksComplexFields(t *testing.T) {
	var got []string
	for _, f := range FromSchema(formSchema).All() {
		line := fmt.Sprintf("%s %s %s", f.Pointer, f.Type, f.Allowed())
		for _, mark := range []struct {
			word string
			on   bool
		}{{"required", f.Required}, {"password", f.Password}, {"complex", f.Complex}} {
			if mark.on {
				line += " " + mark.word
			}
		}
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	want := []string{
		"/size integer 5 to 500 required", "/ha boolean", "/tier one of 1, gold", "/admin object", "/admin/user string",
		"/admin/password string at least 8 characters required password", "/log.level string matching ^[a-z]+$",
		"/ports array at most 3 items, each at most 9", "/users array complex", "/tags object complex", "/either complex",
		"/secretName string", "/pin integer password", "/ratio number more than 0, at most 1",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAFormOfAnEndlessSchemaEnds(t *testing.T) {
	var levels []string
	for i := range 40 {
		next := fmt.Sprintf(`{"$ref":"#/d/%d"}`, i+1)
		levels = append(levels, fmt.Sprintf(`"%d":{"properties":{"a":%[2]s,"b":%[2]s,"c":%[2]s,"d":%[2]s}}`, i, next))
	}
	for _, schema := range []string{
		"", "[]", "{", `{"$ref":"#"}`, `{"properties":{"next":{"$ref":"#"}}}`, `{"properties":{"a":{"$ref":"other.json"}}}`,
		`{"$ref":"#/d/0","d":{` + strings.Join(levels, ",") + `}}`,
	} {
		form := FromSchema(schema)
		if all := append([]Field{form}, form.All()...); len(all) > 2*maxFormFields || !all[len(all)-1].Complex {
			t.Errorf("%.40s gives %d fields, and the last is %+v", schema, len(all), all[len(all)-1])
		}
	}
}

func TestValuesTakeTheirTypesAndSecretsAreSetApart(t *testing.T) {
	form := FromSchema(formSchema)
	for _, c := range []struct{ json, values, plain, secret, faults string }{
		{values: "size=20 ha=Yes tier=1 ratio=0.50 other=7", plain: `{"ha":true,"other":"7","ratio":0.50,"size":20,"tier":1}`},
		{values: "size=9007199254740993 log.level=12 a.b=c", plain: `{"a.b":"c","log.level":"12","size":9007199254740993}`},
		{values: "ports=1 ports=2 tags.a.b=c", plain: `{"ports":[1,2],"tags":{"a.b":"c"}}`},
		{values: `ports=1 either={"a":1}`, plain: `{"either":{"a":1},"ports":[1]}`},
		{values: `admin.user=b admin={"user":"a","password":"p"} pin=1`, plain: `{"admin":{"user":"b"}}`, secret: `{"admin":{"password":"p"},"pin":1}`},
		{json: "admin: {password: p}\nusers: [{password: q}]\nsize: 1", values: "size=2", plain: `{"size":2}`, secret: `{"admin":{"password":"p"},"users":[{"password":"q"}]}`},
		{values: "size=1.5 ha=maybe ports=x ratio=1 ratio=2", faults: "size must be a whole number; ha must be true or false; ports must be a whole number; ratio takes one value, and is given several"},
	} {
		in := Input{JSON: c.json}
		for assignment := range strings.FieldsSeq(c.values) {
			name, text, _ := strings.Cut(assignment, "=")
			in.Values = append(in.Values, Value{Pointer: form.PointerOf(name), Text: text})
		}
		plain, secret, faults, err := in.Read(form)
		if got, want := []string{string(plain.JSON()), string(secret.JSON()), faults.Error()}, []string{c.plain, c.secret, c.faults}; err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", c.values, got, err, want)
		}
	}
}

func TestEachErrorGoesToItsField(t *testing.T) {
	got := ByField(FromSchema(formSchema), catalog.CheckParameters(formSchema, []byte(`{"admin":{},"ports":[1,10]}`), nil))
	want := ParametersError{{"/size", "is required"}, {"/admin/password", "is required"}, {"/ports", "at 1 must be at most 9 (got 10)"}}
	if diff := cmp.Diff(error(want), got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEveryCorpusParameterHasAFieldThatTakesItsOwnChoices(t *testing.T) {
	dir := os.Getenv("CHANDLER_CORPUS")
	if dir == "" {
		t.Skip("CHANDLER_CORPUS is not set")
	}
	files, _ := filepath.Glob(filepath.Join(dir, "catalogs", "*.json"))
	fields := 0
	for _, file := range files {
		raw, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var found struct {
			Services []struct {
				Plans []struct {
					Schemas map[string]map[string]struct{ Parameters json.RawMessage }
				}
			}
		}
		_ = json.Unmarshal(raw, &found) // The parts that are not in the standard's shape have no form.
		for _, service := range found.Services {
			for _, plan := range service.Plans {
				for _, group := range plan.Schemas {
					for _, schema := range group {
						fields += checkCorpusSchema(t, file, schema.Parameters)
					}
				}
			}
		}
	}
	if t.Logf("%d fields", fields); fields == 0 {
		t.Errorf("no parameters in %s", dir)
	}
}

// checkCorpusSchema returns how many fields a schema has. It must give the same ones from inside a nullable alternative.
func checkCorpusSchema(t *testing.T, file string, schema json.RawMessage) int {
	t.Helper()
	form := FromSchema(string(schema))
	for name := range rawjson.ObjectOf(rawjson.ObjectOf(schema)["properties"]) {
		if form.Child(name) == nil {
			t.Errorf("%s: a form lacks %s", file, name)
		}
	}
	wrapped := FromSchema(`{"anyOf":[{"type":"null"},{"allOf":[` + string(schema) + `]}]}`)
	if diff := cmp.Diff(form.Fields, wrapped.Fields, cmpopts.IgnoreUnexported(Field{})); diff != "" {
		t.Errorf("%s: (-plain +wrapped):\n%s", file, diff)
	}
	for _, field := range form.All() {
		for _, choice := range field.Enum {
			if got, problem := field.read(ValueText(choice)); problem != "" || string(got[0]) != string(choice) {
				t.Errorf("%s: %s reads its choice %s as %s, %v", file, field.Pointer, choice, got, problem)
			}
		}
	}
	return len(form.All())
}
