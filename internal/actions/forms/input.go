package forms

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

// An Input holds the parameters that a user entered.
type Input struct {
	// JSON is an object, as JSON or YAML. Values override it.
	JSON   string
	Values []Value
	// From names Secrets and ConfigMaps, which need not exist yet.
	From []v1.ParameterSource
}

// A Value is the text entered for one field, which takes its type from the schema. A list is
// JSON, or else one Value for each item. An object is JSON, or else a Value for each field.
type Value struct {
	Pointer, Text string
	// Secret puts the value in a Secret. A password goes there in any case.
	Secret bool
}

// A FieldError is one error in the parameters. It never quotes a secret.
type FieldError struct {
	// Pointer names a field of the form. It is empty for an error that belongs to no field.
	Pointer string
	// Message follows the field's name, as in "must be at most 100". Without a pointer, it is a whole sentence.
	Message string
}

func (e FieldError) Error() string {
	return strings.TrimSpace(Field{Pointer: e.Pointer}.Path() + " " + e.Message)
}

// Missing reports whether the error is that a required field has no value.
func (e FieldError) Missing() bool {
	return e.Pointer != "" && strings.HasPrefix(e.Message, "is required")
}

// A ParametersError lists the ways in which parameters do not fit their schema, in the order of the form.
type ParametersError []FieldError

func (e ParametersError) Error() string {
	invalid := make([]string, len(e))
	for i, problem := range e {
		invalid[i] = problem.Error()
	}
	return strings.Join(invalid, "; ")
}

// ByField turns the result of a schema check into a [ParametersError], with each error at the innermost field that it concerns.
func ByField(form Field, err error) error {
	invalid, ok := errors.AsType[catalog.FaultsError](err)
	if !ok {
		return err
	}
	var sorted ParametersError
	invalid = slices.Clone(invalid)
	for _, field := range slices.Backward(form.All()) {
		invalid = slices.DeleteFunc(invalid, func(problem string) bool {
			rest, own := strings.CutPrefix(problem, field.Pointer+" ")
			if inner, within := strings.CutPrefix(problem, field.Pointer+"/"); within {
				rest, own = "at "+inner, true
			}
			if own {
				sorted = append(sorted, FieldError{field.Pointer, rest})
			}
			return own
		})
	}
	slices.Reverse(sorted)
	for _, problem := range invalid {
		sorted = append(sorted, FieldError{Message: strings.TrimPrefix(problem, "/")})
	}
	return sorted
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$`)

// Parse converts text to the field's type. If the schema names no type, the result is a string, unless the text is one of
// the field's choices, or is a JSON object or list for a Complex field.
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

// parseAll converts all the texts that were entered for one field. Several texts make a list.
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

// Secret reports whether the field's whole value is kept in a Secret. A list cannot be split, so one password makes all of it secret.
func (f Field) Secret() bool {
	return f.Password || f.Item != nil && slices.ContainsFunc(append(f.Item.All(), *f.Item), Field.Secret)
}

// Read converts an input to the form's types, and separates the plain values from those that belong in a Secret. Values
// that cannot be converted are left out, and listed in invalid.
func (in Input) Read(form Field) (plain, secret rawjson.Object, invalid ParametersError, err error) {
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
		if problem, ok := errors.AsType[FieldError](err); ok {
			invalid = append(invalid, problem)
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
	// Many plans have no schema, and then only its name shows that a value is a password.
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
	return plain, secret, invalid, nil
}

// Merge adds the errors of a schema check to those of [Input.Read]. A value that could not be converted is not reported
// again as missing. The result is nil if there are no errors.
func (e ParametersError) Merge(checked error) error {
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

// CheckJSON returns an error if the input's JSON cannot be parsed.
func (in Input) CheckJSON() error {
	_, _, _, err := Input{JSON: in.JSON}.Read(Field{})
	return err
}
