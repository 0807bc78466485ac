// Package forms turns a plan's JSON Schema into a tree of fields, and what a user enters into typed parameters. It is
// the one reading of a schema from which every client learns a parameter's type, and whether it is a password.
package forms

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// A FieldType is a type of JSON Schema.
type FieldType string

// The types. TypeAny is for a schema that names no type, or several besides null.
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
	// Fields are an object's members, from all its alternatives, in the schema's order. Item describes each item of a list.
	Fields []Field
	Item   *Field
	// Alternatives are sets of an object's members, one of which must be given whole.
	Alternatives [][]string
	// Complex means that fields cannot express the value, which has free-form keys, recursion or a list of objects.
	// Such a field is best entered as JSON.
	Complex bool
	// Lenient is for the form itself, where the schema is not enforced. It keeps text that lacks its field's type as a string.
	Lenient bool

	rule *rule
	// schema is the text of the whole schema. Only the form itself has it.
	schema string
}

// These limits bound the fields that a form lists. A value that lies deeper still gets its type from the schema.
const (
	maxFormDepth  = 8
	maxFormFields = 2000
)

// FromSchema reads a plan's JSON Schema as a tree of fields. The root is an object, and is Complex if there is no schema.
func FromSchema(schema string) Field {
	form := formOf(ruleOf(schema))
	form.schema = schema
	return form
}

// ForUpdate returns the form for changing an instance: the fields of the update schema, and those of the create schema
// that it does not forbid. What the create schema marks as a password is one here too.
func ForUpdate(schemas v1.PlanSchemas) Field {
	create := FromSchema(schemas.Create)
	if schemas.Update == "" {
		return create
	}
	form := formOf(combine(allOf, ruleOf(schemas.Update), combine(hint, create.rule)))
	for _, field := range create.Fields {
		if form.Child(field.Name) == nil && catalog.Updatable(schemas.Update, field.Name) {
			field.Required = false
			form.Fields = append(form.Fields, field)
		}
	}
	form.schema = schemas.Update
	return form
}

func ruleOf(schema string) *rule { return new(expansion).of(parseDocument(schema)) }

func formOf(r *rule) Field {
	form := describe(Field{rule: r})
	form.Type, form.Password = TypeObject, false
	new(layout).fill(&form, nil, 0)
	return form
}

// describe sets the attributes that belong to a field itself, and not to its children.
func describe(f Field) Field {
	k := f.rule.facts()
	f.Title, f.Description, f.Default, f.Pattern, f.Format = k.title, k.description, k.preset, k.pattern, k.format
	f.Minimum, f.ExclusiveMinimum, f.Maximum, f.ExclusiveMaximum = k.minimum.at, k.minimum.exclusive, k.maximum.at, k.maximum.exclusive
	f.MinLength, f.MaxLength = k.minLength.at, k.maxLength.at
	if types := k.types.names(); len(types) == 1 {
		f.Type = types[0]
	}
	if k.closed() {
		f.Enum = k.choices
	}
	f.Password = k.password || k.open&(texts|numbers) != 0 && passwordName.MatchString(f.Name)
	return f
}

// A layout gives fields their children, until it reaches a limit.
type layout struct{ fields int }

// fill lists a field's members or its item, and decides whether it is Complex. enclosing holds the nodes of the
// fields around it: a field that has no others repeats one of those, and would go on without end.
func (l *layout) fill(f *Field, enclosing []*node, depth int) {
	k, nodes := f.rule.facts(), f.rule.nodes()
	has := func(test func(*node) bool) bool { return slices.ContainsFunc(nodes, test) }
	nests := func(n *node) bool { return n.get("properties") != nil || n.get("items") != nil }
	recursive := has(nests) && !has(func(n *node) bool { return nests(n) && !slices.Contains(enclosing, n) })
	if l.fields++; recursive || depth > maxFormDepth || l.fields > maxFormFields {
		f.Complex = true
		return
	}
	enclosing = slices.Concat(enclosing, slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !nests(n) }))
	required := f.rule.required()
	f.Alternatives = f.rule.requiredSets(required)
	for _, n := range nodes {
		for _, name := range n.get("properties").keys() {
			if string(n.get("properties").value(name)) != "false" && f.Child(name) == nil {
				child, _ := f.member(name)
				child.Required = slices.Contains(required, name)
				l.fill(&child, enclosing, depth+1)
				f.Fields = append(f.Fields, child)
			}
		}
	}
	switch f.Type {
	case TypeAny:
		f.Complex = k.open&(objects|lists) != 0
	case TypeObject:
		f.Complex = has(func(n *node) bool {
			return n.get("additionalProperties").isObject() || n.get("patternProperties") != nil
		}) ||
			!has(func(n *node) bool { return n.get("properties") != nil || n.text("additionalProperties") == "false" })
	case TypeArray:
		f.Item = new(f.item())
		l.fill(f.Item, enclosing, depth+1)
		f.Complex = f.Item.Complex || f.Item.Type == TypeObject || f.Item.Type == TypeArray ||
			has(func(n *node) bool { return n.get("prefixItems") != nil || len(n.get("items").list()) > 0 })
	default:
	}
	f.Complex = f.Complex || k.partial
}

// member returns the field for any member of an object, even one that the form does not list. declared is false if the
// schema says nothing about it.
func (f Field) member(name string) (member Field, declared bool) {
	if child := f.Child(name); child != nil {
		return *child, true
	}
	member = describe(Field{Name: name, Pointer: f.Pointer + parameters.Pointer(name), rule: f.rule.member(name)})
	member.Password = member.Password || f.Password && f.Type == TypeObject
	return member, member.rule != nil && member.rule.facts().strength != hinted
}

// item returns the field for each item of a list.
func (f Field) item() Field {
	if f.Item != nil {
		return *f.Item
	}
	return describe(Field{Name: f.Name, Pointer: f.Pointer + "/-", rule: f.rule.item()})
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
	field, declared = f, true
	for _, key := range rawjson.Keys(pointer) {
		field, declared = field.member(key)
	}
	return field, declared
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
	for i, letter := range name {
		if letter != '.' || f.Child(name) != nil {
			continue
		}
		if child, _ := f.member(name[:i]); child.Type == TypeObject || slices.ContainsFunc(child.rule.nodes(), describesObject) {
			return child.PointerOf(name[i+1:])
		}
	}
	return f.Pointer + parameters.Pointer(name)
}

func describesObject(n *node) bool { return typesOf(n) != allTypes && typesOf(n)&objects != 0 }

// types returns the types that the schema names for the field, except for null.
func (f Field) types() []FieldType {
	if types := f.rule.facts().types; types != allTypes {
		return types.names()
	}
	return nil
}

// TypeName names the field's type for a person, as in "list of integer" or "integer or string".
func (f Field) TypeName() string {
	if f.Item != nil {
		return "list of " + f.Item.TypeName()
	}
	var names []string
	for _, t := range f.types() {
		names = append(names, string(t))
	}
	return cmp.Or(strings.Join(names, " or "), "any")
}

// Allowed describes the field's constraints in a few words, such as "5 to 500".
func (f Field) Allowed() string {
	var rules, choices []string
	for _, value := range f.rule.facts().choices {
		choices = append(choices, cmp.Or(ValueText(value), `""`))
	}
	if len(f.Enum) > 0 {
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
	if len(choices) > 0 && len(rules) > 0 {
		rules = append(rules, "or "+strings.Join(choices, ", "))
	} else if len(choices) > 0 {
		rules = append(rules, "such as "+strings.Join(choices, ", "))
	}
	var sets []string
	for _, set := range f.Alternatives {
		sets = append(sets, strings.Join(set, " and "))
	}
	if len(sets) > 0 {
		rules = append(rules, "needs "+strings.Join(sets, ", or "))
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
