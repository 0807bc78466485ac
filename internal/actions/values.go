package actions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// An Input is the parameters that a person entered.
type Input struct {
	// JSON is an object, as JSON or YAML. Values are set over it.
	JSON   string
	Values []Value
	// From names Secrets and ConfigMaps that exist, or will.
	From []v1.ParameterSource
}

// A Value is the text entered for one field, which takes its type from the schema. A list is
// JSON, or else one Value for each item. An object is JSON, or else a Value for each field.
type Value struct {
	Pointer, Text string
	// Secret keeps the value in a Secret, as that of a password always is.
	Secret bool
}

// A FieldError is one fault in the parameters. It never quotes a secret.
type FieldError struct {
	// Pointer names a field of the form, and is empty for a fault that belongs to none.
	Pointer string
	// Message reads on from the field's name, as in "must be at most 100". With no pointer, it is a whole sentence.
	Message string
}

func (e FieldError) Error() string {
	return strings.TrimSpace(Field{Pointer: e.Pointer}.Path() + " " + e.Message)
}

// Missing reports whether the fault is that a required field has no value.
func (e FieldError) Missing() bool {
	return e.Pointer != "" && strings.HasPrefix(e.Message, "is required")
}

// A ParametersError lists the faults of parameters that do not fit their schema, in the order of the form.
type ParametersError []FieldError

func (e ParametersError) Error() string {
	faults := make([]string, len(e))
	for i, fault := range e {
		faults[i] = fault.Error()
	}
	return strings.Join(faults, "; ")
}

// byField gives each fault of a schema check to the innermost field that it is about.
func byField(form Field, err error) error {
	faults, ok := errors.AsType[catalog.FaultsError](err)
	if !ok {
		return err
	}
	var sorted ParametersError
	faults = slices.Clone(faults)
	for _, field := range slices.Backward(form.All()) {
		faults = slices.DeleteFunc(faults, func(fault string) bool {
			rest, own := strings.CutPrefix(fault, field.Pointer+" ")
			if inner, within := strings.CutPrefix(fault, field.Pointer+"/"); within {
				rest, own = "at "+inner, true
			}
			if own {
				sorted = append(sorted, FieldError{field.Pointer, rest})
			}
			return own
		})
	}
	slices.Reverse(sorted)
	for _, fault := range faults {
		sorted = append(sorted, FieldError{Message: strings.TrimPrefix(fault, "/")})
	}
	return sorted
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$`)

// Parse gives text the field's type. Where the schema names none, text stays text, unless it
// spells one of the field's choices or is a JSON object or list for a field that is Complex.
func (f Field) Parse(text string) (json.RawMessage, error) {
	if i := slices.IndexFunc(f.Enum, func(choice json.RawMessage) bool { return ValueText(choice) == text }); i >= 0 {
		return f.Enum[i], nil
	}
	word := strings.TrimSpace(text)
	opens := func(bracket string) bool { return strings.HasPrefix(word, bracket) && json.Valid([]byte(word)) }
	var want string
	switch f.Type {
	case TypeInteger:
		if want = "a whole number"; jsonNumber.MatchString(word) && !strings.ContainsAny(word, ".eE") {
			return json.RawMessage(word), nil
		}
	case TypeNumber:
		if want = "a number"; jsonNumber.MatchString(word) {
			return json.RawMessage(word), nil
		}
	case TypeBoolean:
		switch want = "true or false"; strings.ToLower(word) {
		case "true", "yes", "y", "on":
			return json.RawMessage("true"), nil
		case "false", "no", "n", "off":
			return json.RawMessage("false"), nil
		}
	case TypeObject:
		if want = "a JSON object"; opens("{") {
			return json.RawMessage(word), nil
		}
	case TypeArray:
		if want = "a JSON list"; opens("[") {
			return json.RawMessage(word), nil
		}
	default:
		if f.Type == TypeAny && f.Complex && (opens("{") || opens("[")) {
			return json.RawMessage(word), nil
		}
		return json.Marshal(text)
	}
	return nil, FieldError{f.Pointer, "must be " + want}
}

// parseAll types all the texts for one field. Several make a list.
func (f Field) parseAll(texts []string) (json.RawMessage, error) {
	value, err := f.Parse(texts[0])
	item := Field{}
	switch {
	case len(texts) == 1 && (err == nil || f.Item == nil || strings.HasPrefix(texts[0], "[")):
		return value, err
	case f.Item != nil:
		item = *f.Item
	case f.Type != TypeAny:
		return nil, FieldError{f.Pointer, "takes one value, and is given several"}
	}
	item.Pointer = f.Pointer
	items := make([]json.RawMessage, len(texts))
	for i, text := range texts {
		if items[i], err = item.Parse(text); err != nil {
			return nil, err
		}
	}
	return json.Marshal(items)
}

// Secret reports whether a field is kept in a Secret as a whole. A list cannot be split.
func (f Field) Secret() bool {
	return f.Password || f.Item != nil && slices.ContainsFunc(append(f.Item.All(), *f.Item), Field.Secret)
}

// read types an input by a form, and parts what anyone may read from what belongs in a Secret.
// It leaves out the values that have faults.
func (in Input) read(form Field) (plain, secret rawjson.Object, faults ParametersError, err error) {
	plain, secret = rawjson.Object{}, rawjson.Object{}
	given, err := parameters.Merge(nil, []parameters.Source{{Name: "the text of the parameters", Data: []byte(in.JSON), File: true}})
	if err != nil {
		return nil, nil, nil, err
	}
	maps.Copy(plain, given.Values)
	var order, hidden []string
	texts := map[string][]string{}
	for _, v := range in.Values {
		if !strings.HasPrefix(v.Pointer, "/") {
			return nil, nil, nil, fmt.Errorf("%q is not a JSON Pointer to a parameter", v.Pointer)
		}
		if texts[v.Pointer] == nil {
			order = append(order, v.Pointer)
		}
		if texts[v.Pointer] = append(texts[v.Pointer], v.Text); v.Secret {
			hidden = append(hidden, v.Pointer)
		}
	}
	// An object is set before its fields, so that neither is lost.
	slices.SortStableFunc(order, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	for _, pointer := range order {
		field, _ := form.At(pointer)
		value, err := field.parseAll(texts[pointer])
		if fault, ok := errors.AsType[FieldError](err); ok {
			faults = append(faults, fault)
		} else if err != nil {
			return nil, nil, nil, err
		} else {
			plain.Set(pointer, value)
		}
	}
	for _, field := range form.All() {
		if field.Secret() {
			hidden = append(hidden, field.Pointer)
		}
	}
	// Many plans have no schema, and then a name is all that tells.
	for pointer, value := range plain.Leaves() {
		keys := rawjson.Keys(pointer)
		if field, _ := form.At(pointer); field.Type == TypeAny && len(field.Enum) == 0 && passwordName.MatchString(keys[len(keys)-1]) && bytes.HasPrefix(value, []byte(`"`)) {
			hidden = append(hidden, pointer)
		}
	}
	for _, pointer := range hidden {
		if value := plain.Take(pointer); value != nil {
			secret.Set(pointer, value)
		}
	}
	return plain, secret, faults, nil
}

// with adds the faults of a schema check to those of typing, less the complaints that a value
// which could not be typed is missing.
func (e ParametersError) with(checked error) error {
	more, ok := errors.AsType[ParametersError](checked)
	if !ok && checked != nil {
		return checked
	}
	all := append(slices.Clone(e), slices.DeleteFunc(more, func(m FieldError) bool {
		return m.Missing() && slices.ContainsFunc(e, func(f FieldError) bool { return strings.HasPrefix(f.Pointer+"/", m.Pointer+"/") })
	})...)
	if len(all) == 0 {
		return nil
	}
	return all
}
