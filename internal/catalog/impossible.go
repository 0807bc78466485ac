package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// dropImpossibleRules removes from a compiled schema the keywords that contradict each other, such as the type integer
// with an enum of strings. Its broker cannot be enforcing them, or it would refuse every value. It returns a sentence
// for each contradiction, in a stable order. It compares only keywords that stand in the same subschema.
func dropImpossibleRules(root *jsonschema.Schema) (dropped []string) {
	reachable := map[*jsonschema.Schema]int{}
	costOf(root, reachable)
	for _, s := range slices.SortedFunc(maps.Keys(reachable), byLocation) {
		for _, why := range dropContradictions(s) {
			_, fragment, _ := strings.Cut(s.Location, "#")
			if pointer, err := url.PathUnescape(fragment); err == nil {
				fragment = pointer
			}
			dropped = append(dropped, "#"+shorten(fragment)+" "+why)
		}
	}
	return dropped
}

func dropContradictions(s *jsonschema.Schema) (found []string) {
	if s.Types != nil {
		types := s.Types.ToStrings()
		fits := func(value any) bool { return hasType(value, types) }
		if s.Enum != nil && !slices.ContainsFunc(s.Enum.Values, fits) {
			found, s.Types, s.Enum = append(found, "has no value of type "+strings.Join(types, " or ")+" in its enum"), nil, nil
		}
		if s.Const != nil && !fits(*s.Const) {
			found, s.Types, s.Const = append(found, "has a const that is not of type "+strings.Join(types, " or ")), nil, nil
		}
	}
	if emptyRange(s) {
		found = append(found, "has no number between its minimum and its maximum")
		s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum = nil, nil, nil, nil
	}
	for _, size := range []struct {
		name        string
		least, most **int
	}{{"Length", &s.MinLength, &s.MaxLength}, {"Items", &s.MinItems, &s.MaxItems}, {"Properties", &s.MinProperties, &s.MaxProperties}} {
		if least, most := *size.least, *size.most; least != nil && most != nil && *least > *most {
			found, *size.least, *size.most = append(found, fmt.Sprintf("has a min%[1]s above its max%[1]s", size.name)), nil, nil
		}
	}
	if allowed, ok := s.AdditionalProperties.(bool); ok && !allowed && len(s.PatternProperties) == 0 {
		undeclared := func(name string) bool { return s.Properties[name] == nil }
		if i := slices.IndexFunc(s.Required, undeclared); i >= 0 {
			found = append(found, "requires "+quote(s.Required[i])+", which it does not allow")
			s.Required, s.AdditionalProperties = slices.DeleteFunc(s.Required, undeclared), nil
		}
	}
	return found
}

// emptyRange reports whether a lower bound of s leaves no room below an upper bound.
func emptyRange(s *jsonschema.Schema) bool {
	above := func(low, high *big.Rat, orEqual bool) bool {
		return low != nil && high != nil && (low.Cmp(high) > 0 || orEqual && low.Cmp(high) == 0)
	}
	return above(s.Minimum, s.Maximum, false) || above(s.Minimum, s.ExclusiveMaximum, true) ||
		above(s.ExclusiveMinimum, s.Maximum, true) || above(s.ExclusiveMinimum, s.ExclusiveMaximum, true)
}

// hasType reports whether a decoded value is of one of these JSON Schema types.
func hasType(value any, types []string) bool {
	own := "null"
	switch value := value.(type) {
	case bool:
		own = "boolean"
	case string:
		own = "string"
	case []any:
		own = "array"
	case map[string]any:
		own = "object"
	case json.Number:
		if n, ok := new(big.Rat).SetString(string(value)); ok && n.IsInt() && slices.Contains(types, "integer") {
			return true
		}
		own = "number"
	}
	return slices.Contains(types, own)
}
