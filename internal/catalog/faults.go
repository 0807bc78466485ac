package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/chandler-catalog/chandler/internal/text"
)

const maxFault = 400

var (
	escapeToken   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapeToken = strings.NewReplacer("~1", "/", "~0", "~")
)

// A describer writes the messages for validation errors. The library's own messages quote values, which may be
// secret, so none is used. The zero describer shows no values and hides no keys.
type describer struct {
	schema, value any
	secret        func(pointer string) bool
	// declared holds the property names in the schema, which are public wherever they turn up.
	declared map[string]bool
}

func newDescriber(schema string, value any, secret func(string) bool) describer {
	d := describer{value: value, secret: secret, declared: map[string]bool{}}
	d.schema, _ = jsonschema.UnmarshalJSON(strings.NewReader(schema)) // It has compiled.
	anyValue(d.schema, 1, func(node any, _ int) bool {
		for _, name := range propertyNames(node) {
			d.declared[name] = true
		}
		return false
	})
	return d
}

// faults returns one sentence for each fault, sorted.
func (d describer) faults(e *jsonschema.ValidationError) []string {
	var out []string
	add := func(path []string, rule string) {
		name, _ := d.field(path)
		out = append(out, text.Clean(name+" "+rule, maxFault))
	}
	require := func(keys []string, rule string) {
		name, _ := d.field(e.InstanceLocation)
		if len(e.InstanceLocation) == 0 {
			name = ""
		}
		for _, key := range keys {
			out = append(out, text.Clean(name+"/"+shorten(escapeToken.Replace(key))+" "+rule, maxFault))
		}
	}
	child := func(key string) []string { return append(slices.Clone(e.InstanceLocation), key) }
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range e.Causes {
			out = append(out, d.faults(cause)...)
		}
	case *kind.RefCycle: // The schema's fault, not the value's.
	case *kind.Required:
		require(k.Missing, "is required")
	case *kind.Dependency:
		require(k.Missing, "is required when "+quote(k.Prop)+" is set")
	case *kind.DependentRequired:
		require(k.Missing, "is required when "+quote(k.Prop)+" is set")
	case *kind.AdditionalProperties:
		allowed := d.allowed(e.SchemaURL)
		for i, key := range sortedSet(k.Properties) {
			rule := "is not allowed"
			if _, hidden := d.field(e.InstanceLocation); !hidden && i < maxChoices {
				rule += strings.TrimSuffix(strings.Replace(Suggestion(key, allowed), ";", ",", 1), ".")
			}
			if len(allowed) > 0 {
				rule += " (allowed: " + choices(allowed) + ")"
			}
			add(child(key), rule)
		}
	case *kind.PropertyNames:
		// The library reuses the slice that holds this error's location, so only its length is reliable.
		what := "a key"
		if len(e.InstanceLocation) == 0 {
			what, _ = d.field([]string{k.Property})
		}
		out = append(out, text.Clean(what+" has a name that the schema's propertyNames does not allow", maxFault))
	case *kind.AnyOf:
		add(e.InstanceLocation, d.alternatives(e))
	case *kind.OneOf:
		if len(k.Subschemas) > 0 {
			add(e.InstanceLocation, "must fit only one of the schema's alternatives")
		} else {
			add(e.InstanceLocation, d.alternatives(e))
		}
	default:
		add(e.InstanceLocation, rule(e.ErrorKind)+d.describeValue(e.InstanceLocation))
	}
	return sortedSet(out)
}

func (d describer) alternatives(e *jsonschema.ValidationError) string {
	options := collect(e.Causes, func(cause *jsonschema.ValidationError) string { return join(d.faults(cause), " and ") })
	return "must fit an alternative (" + join(sortedSet(options), ", or ") + ")"
}

// field returns the JSON Pointer to show for a path, and whether the value there is secret.
func (d describer) field(path []string) (name string, hidden bool) {
	isSecret := func(pointer string) bool { return d.secret != nil && d.secret(pointer) }
	pointer := ""
	hidden = isSecret(pointer)
	for _, token := range path {
		escaped := escapeToken.Replace(token)
		if hidden && !d.declared[token] {
			name += "/*"
		} else {
			name += "/" + shorten(escaped)
		}
		pointer += "/" + escaped
		hidden = hidden || isSecret(pointer)
	}
	return cmp.Or(name, "the parameters"), hidden
}

// describeValue shows the value at a path. Objects and lists are never shown, as they may hold a secret.
func (d describer) describeValue(path []string) string {
	if _, hidden := d.field(path); hidden {
		return ""
	}
	switch value := at(d.value, path).(type) {
	case string, json.Number, bool:
		return " (got " + literal(value) + ")"
	}
	return ""
}

// allowed returns the property names of the subschema at a location.
func (d describer) allowed(location string) []string {
	_, fragment, _ := strings.Cut(location, "#")
	pointer, err := url.PathUnescape(fragment)
	if err != nil {
		return nil
	}
	return propertyNames(at(d.schema, collect(strings.Split(pointer, "/")[1:], unescapeToken.Replace)))
}

func propertyNames(schema any) []string {
	properties, _ := at(schema, []string{"properties"}).(map[string]any)
	return slices.Collect(maps.Keys(properties))
}

func at(value any, path []string) any {
	for _, token := range path {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[token]
		case []any:
			i, err := strconv.Atoi(token)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			value = parent[i]
		default:
			return nil
		}
	}
	return value
}

// rule says what the schema allows, from the schema alone.
func rule(k jsonschema.ErrorKind) string {
	switch k := k.(type) {
	case *kind.Type:
		return "must be of type " + strings.Join(k.Want, " or ")
	case *kind.Enum:
		return "must be one of " + join(collect(k.Want, literal), ", ")
	case *kind.Const:
		return "must be " + literal(k.Want)
	case *kind.Pattern:
		return "must match the pattern " + k.Want
	case *kind.MinLength:
		return fmt.Sprintf("must have a length of at least %d", k.Want)
	case *kind.MaxLength:
		return fmt.Sprintf("must have a length of at most %d", k.Want)
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	case *kind.MinItems:
		return fmt.Sprintf("must have %d or more items", k.Want)
	case *kind.MaxItems:
		return fmt.Sprintf("must have %d or fewer items", k.Want)
	case *kind.MinProperties:
		return fmt.Sprintf("must have %d or more keys", k.Want)
	case *kind.MaxProperties:
		return fmt.Sprintf("must have %d or fewer keys", k.Want)
	case *kind.UniqueItems:
		return "must not repeat an item"
	case *kind.AdditionalItems:
		return "must have no more items than the schema lists"
	case *kind.FalseSchema:
		return "is not allowed"
	case *kind.Not:
		return `must not fit the schema's "not" rule`
	}
	return "must meet the schema's " + quote(strings.Join(k.KeywordPath(), "/")) + " rule"
}

func literal(value any) string {
	if s, ok := value.(string); ok {
		return quote(s)
	}
	encoded, _ := json.Marshal(value) // It was decoded from JSON.
	return shorten(string(encoded))
}

func decimal(r *big.Rat) string {
	digits, _ := r.FloatPrec()
	return shorten(r.FloatString(digits))
}
