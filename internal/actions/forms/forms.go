// Package forms turns a plan's JSON Schema into a tree of fields, and what a user enters into typed parameters.
package forms

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// A FieldType is a type of JSON Schema.
type FieldType string

// The types. TypeAny is for a schema that names no type, or several.
const (
	TypeAny     FieldType = ""
	TypeString  FieldType = "string"
	TypeInteger FieldType = "integer"
	TypeNumber  FieldType = "number"
	TypeBoolean FieldType = "boolean"
	TypeObject  FieldType = "object"
	TypeArray   FieldType = "array"
)

// A Field is one parameter as a form shows it. Its text comes from the broker.
type Field struct {
	Name string
	// Pointer is the field's JSON Pointer. It is empty for the form itself, and ends in /- for a list's item.
	Pointer string
	Type    FieldType
	// Required means that the field must be given whenever its parent is.
	Required           bool
	Title, Description string
	// Enum and Default are JSON. [ValueText] writes one as a person would enter it.
	Enum    []json.RawMessage
	Default json.RawMessage
	// Minimum and Maximum bound a number, and are empty where there is no bound.
	Minimum, Maximum                   json.Number
	ExclusiveMinimum, ExclusiveMaximum bool
	// MinLength and MaxLength bound the length of a string or a list.
	MinLength, MaxLength json.Number
	Pattern, Format      string
	// Password means that the value must not be shown, and is kept in a Secret.
	Password bool
	// Fields are an object's members, in the schema's order. Item describes each item of a list.
	Fields []Field
	Item   *Field
	// Complex means that a form cannot express the schema, which has alternatives, conditions, free-form keys or recursion.
	// Such a field is best entered as JSON.
	Complex bool
}

// These limits stop a recursive schema from expanding without end.
const (
	maxFormDepth  = 8
	maxFormFields = 2000
	maxFormParts  = 32
)

// FromSchema reads a plan's JSON Schema as a tree of fields. The root is an object, and is Complex if there is no schema.
func FromSchema(schema string) Field {
	r := schemaReader{root: json.RawMessage(schema), targets: map[string]json.RawMessage{}}
	form := r.field(Field{Type: TypeObject}, r.root, nil, 0)
	form.Type = TypeObject
	return form
}

type schemaReader struct {
	root    json.RawMessage
	targets map[string]json.RawMessage
	fields  int
}

var (
	complexKeywords = []string{"oneOf", "anyOf", "not", "if", "dependencies", "dependentSchemas", "patternProperties", "prefixItems", "$dynamicRef"}
	passwordName    = regexp.MustCompile(`(?i)(password|passwd|passphrase|secret|token|(api|private|secret|access)[-_]?key)$`)
)

// parts returns a schema and all that it includes through $ref and allOf. open lists the references that enclosing fields
// are expanding, and opened adds this schema's. whole is false if a part is recursive, unreadable or over the limit.
func (r *schemaReader) parts(schema json.RawMessage, open []string) (parts []rawjson.Object, opened []string, whole bool) {
	opened, whole = slices.Clone(open), true
	for queue := []json.RawMessage{schema}; len(queue) > 0; queue = queue[1:] {
		var part rawjson.Object
		if json.Unmarshal(queue[0], &part) != nil || len(parts) == maxFormParts {
			return parts, opened, false
		}
		parts, queue = append(parts, part), append(queue, rawjson.List(part["allOf"])...)
		if ref := rawjson.Scalar(part["$ref"]); slices.Contains(open, ref) {
			whole = false
		} else if ref != "" && !slices.Contains(opened, ref) {
			opened, queue = append(opened, ref), append(queue, r.target(ref))
		}
	}
	return parts, opened, whole
}

// target returns the part of the schema that a reference names, or nil.
func (r *schemaReader) target(ref string) json.RawMessage {
	node, known := r.targets[ref]
	if pointer, err := url.PathUnescape(ref); !known && err == nil && (pointer == "#" || strings.HasPrefix(pointer, "#/")) {
		node = rawjson.Get(r.root, pointer[1:])
		r.targets[ref] = node
	}
	return node
}

func (r *schemaReader) field(f Field, schema json.RawMessage, open []string, depth int) Field {
	if r.fields++; depth > maxFormDepth || r.fields > maxFormFields {
		f.Complex = true
		return f
	}
	parts, open, whole := r.parts(schema, open)
	var required []string
	merged := rawjson.Object{}
	for _, part := range slices.Backward(parts) {
		maps.Copy(merged, part)
		for _, name := range rawjson.List(part["required"]) {
			required = append(required, rawjson.Scalar(name))
		}
	}
	f.describe(merged)
	for _, part := range parts {
		for _, m := range orderedMembers(part["properties"]) {
			if string(m.value) != "false" && f.Child(m.name) == nil {
				child := Field{Name: m.name, Pointer: f.Pointer + parameters.Pointer(m.name), Required: slices.Contains(required, m.name)}
				f.Fields = append(f.Fields, r.field(child, m.value, open, depth+1))
			}
		}
	}
	if f.Type == TypeArray {
		f.Item = new(r.field(Field{Pointer: f.Pointer + "/-"}, merged["items"], open, depth+1))
	}
	additional := merged["additionalProperties"]
	f.Complex = !whole || f.Type == TypeAny && len(f.Enum) == 0 ||
		slices.ContainsFunc(complexKeywords, func(keyword string) bool { return merged[keyword] != nil }) ||
		f.Type == TypeObject && (merged["properties"] == nil && string(additional) != "false" || bytes.HasPrefix(additional, []byte("{"))) ||
		f.Item != nil && (f.Item.Complex || f.Item.Type == TypeObject || f.Item.Type == TypeArray)
	return f
}

// describe sets the attributes that belong to the field itself, and not to its children.
func (f *Field) describe(k rawjson.Object) {
	f.Title, f.Description = rawjson.Scalar(k["title"]), rawjson.Scalar(k["description"])
	f.Pattern, f.Format, f.Default = rawjson.Scalar(k["pattern"]), rawjson.Scalar(k["format"]), k["default"]
	if f.Enum = rawjson.List(k["enum"]); k["const"] != nil {
		f.Enum = []json.RawMessage{k["const"]}
	}
	switch types := slices.DeleteFunc(rawjson.List(k["type"]), func(t json.RawMessage) bool { return rawjson.Scalar(t) == "null" }); {
	case len(types) == 1:
		if t := FieldType(rawjson.Scalar(types[0])); slices.Contains([]FieldType{TypeString, TypeInteger, TypeNumber, TypeBoolean, TypeObject, TypeArray}, t) {
			f.Type = t
		}
	case len(types) == 0 && k["properties"] != nil:
		f.Type = TypeObject
	case len(types) == 0 && k["items"] != nil:
		f.Type = TypeArray
	}
	// Draft 4 qualifies a bound with a boolean. Later drafts give the bound itself.
	bound := func(plain, exclusive string) (json.Number, bool) {
		n := numberIn(k[exclusive])
		return cmp.Or(n, numberIn(k[plain])), n != "" || string(k[exclusive]) == "true"
	}
	f.Minimum, f.ExclusiveMinimum = bound("minimum", "exclusiveMinimum")
	f.Maximum, f.ExclusiveMaximum = bound("maximum", "exclusiveMaximum")
	f.MinLength = cmp.Or(numberIn(k["minLength"]), numberIn(k["minItems"]))
	f.MaxLength = cmp.Or(numberIn(k["maxLength"]), numberIn(k["maxItems"]))
	f.Password = f.Format == "password" || string(k["writeOnly"]) == "true" ||
		f.Type == TypeString && len(f.Enum) == 0 && passwordName.MatchString(f.Name)
}

func numberIn(raw json.RawMessage) json.Number {
	if _, err := strconv.ParseFloat(string(raw), 64); err != nil {
		return ""
	}
	return json.Number(raw)
}

type member struct {
	name  string
	value json.RawMessage
}

// orderedMembers reads an object in the order in which it is written. Anything else has no members.
func orderedMembers(object json.RawMessage) (members []member) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		var m member
		token, err := decoder.Token()
		if m.name, _ = token.(string); err != nil || decoder.Decode(&m.value) != nil {
			break
		}
		members = append(members, m)
	}
	return members
}

// Child returns the direct child of that name, or nil.
func (f *Field) Child(name string) *Field {
	if i := slices.IndexFunc(f.Fields, func(child Field) bool { return child.Name == name }); i >= 0 {
		return &f.Fields[i]
	}
	return nil
}

// All returns the fields under f, parents before their children. It does not look into lists.
func (f Field) All() (all []Field) {
	for _, child := range f.Fields {
		all = append(append(all, child), child.All()...)
	}
	return all
}

// At returns the field at a pointer. A field that the schema does not declare has TypeAny.
func (f Field) At(pointer string) (field Field, declared bool) {
	node := &f
	for _, key := range rawjson.Keys(pointer) {
		if node = node.Child(key); node == nil {
			return Field{Name: key, Pointer: pointer}, false
		}
	}
	return *node, true
}

// Path names a field as the command line does: admin.password.
func (f Field) Path() string { return strings.Join(rawjson.Keys(f.Pointer), ".") }

// PointerOf reads a parameter's name as it is given on a command line. A dot leads into an object
// only where the schema declares that object, since names such as log.level are common. A name that
// starts with a slash is a pointer already.
func (f Field) PointerOf(name string) string {
	if f.Pointer == "" && strings.HasPrefix(name, "/") {
		return name
	}
	for _, child := range f.Fields {
		if rest, ok := strings.CutPrefix(name, child.Name+"."); ok && child.Type == TypeObject && f.Child(name) == nil {
			return child.PointerOf(rest)
		}
	}
	return f.Pointer + parameters.Pointer(name)
}

// Allowed describes the field's constraints in a few words, such as "5 to 500".
func (f Field) Allowed() string {
	var rules, choices []string
	for _, value := range f.Enum {
		choices = append(choices, cmp.Or(ValueText(value), `""`))
	}
	if len(choices) > 0 {
		return "one of " + strings.Join(choices, ", ")
	}
	span := func(least, most json.Number, above, below bool, unit string) {
		words := map[bool][2]string{false: {"at least ", "at most "}, true: {"more than ", "less than "}}
		if least != "" && most != "" && !above && !below {
			rules = append(rules, string(least)+" to "+string(most)+unit)
			return
		}
		if least != "" {
			rules = append(rules, words[above][0]+string(least)+unit)
		}
		if most != "" {
			rules = append(rules, words[below][1]+string(most)+unit)
		}
	}
	span(f.Minimum, f.Maximum, f.ExclusiveMinimum, f.ExclusiveMaximum, "")
	if f.Item == nil {
		span(f.MinLength, f.MaxLength, false, false, " characters")
	} else if span(f.MinLength, f.MaxLength, false, false, " items"); f.Item.Allowed() != "" {
		rules = append(rules, "each "+f.Item.Allowed())
	}
	if f.Pattern != "" {
		rules = append(rules, "matching "+f.Pattern)
	}
	return strings.Join(rules, ", ")
}

// ValueText writes a JSON value as a person would enter it: a string bare, and all else as JSON.
func ValueText(value json.RawMessage) string {
	var compact bytes.Buffer
	if bytes.HasPrefix(value, []byte(`"`)) || json.Compact(&compact, value) != nil {
		return rawjson.Scalar(value)
	}
	return compact.String()
}

// SetDefaults gives each field that has a value in defaults that default, and makes it optional.
func (f *Field) SetDefaults(defaults rawjson.Object) {
	for name, value := range defaults {
		if child := f.Child(name); child != nil && len(child.Fields) > 0 {
			child.SetDefaults(rawjson.ObjectOf(value))
		} else if child != nil {
			child.Default, child.Required = value, false
		}
	}
}
