package forms

import (
	"cmp"
	"errors"
	"fmt"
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
	JSON string
	// JSONName says in errors where JSON came from, such as a flag or a file. If it is set, JSON may not be empty.
	JSONName string
	Values   []Value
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

// Read converts an input to the form's types, and separates the values that can go in a spec from those that belong in a
// Secret. Values that cannot be converted are left out, and listed in invalid.
func (in Input) Read(form Field) (plain, secret rawjson.Object, invalid ParametersError, err error) {
	if plain, err = in.object(); err != nil {
		return nil, nil, nil, err
	}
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
	var entries []entry
	for _, pointer := range order {
		field, _ := form.At(pointer)
		readings, problem := field.readAll(texts[pointer], form.Lenient)
		if problem != "" {
			invalid = append(invalid, FieldError{pointer, problem})
		} else {
			entries = append(entries, entry{pointer, readings})
		}
	}
	plain, secret = form.bestReading(plain, entries), rawjson.Object{}
	for _, pointer := range slices.Concat(hidden, form.Passwords(plain), LongNumbers(plain)) {
		if value := plain.Take(pointer); value != nil {
			secret.Set(pointer, value)
		}
	}
	return plain, secret, invalid, nil
}

// object reads the input's JSON.
func (in Input) object() (rawjson.Object, error) {
	if in.JSON == "" && in.JSONName == "" {
		return rawjson.Object{}, nil
	}
	given, err := parameters.Merge(nil, []parameters.Source{{Name: cmp.Or(in.JSONName, "the text of the parameters"), Data: []byte(in.JSON), File: true}})
	if err != nil {
		return nil, err
	}
	return given.Values, given.CheckIntact(nil)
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
	_, err := in.object()
	return err
}
