package catalog

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxSteps limits one validation, which cannot be interrupted. The validator follows a reference again each time that
// it meets it, so forty schemas that each refer to the next twice would take days.
const maxSteps = 100_000

// checkCost refuses a schema whose references multiply.
func checkCost(schema *jsonschema.Schema) error {
	costs := map[*jsonschema.Schema]int{}
	if costOf(schema, costs) > maxSteps {
		return errors.New("its references multiply, so checking parameters could take too long")
	}
	for s := range costs {
		if r := s.DynamicRef; r != nil && r.Anchor != "" && r.Ref.DynamicAnchor == r.Anchor || s.RecursiveRef != nil && s.RecursiveRef.RecursiveAnchor {
			return errors.New("it has a dynamic reference, whose cost cannot be known; use $ref")
		}
	}
	return nil
}

// costOf estimates the steps along a value's costliest path. It ignores recursion, whose cost depends on the value,
// and is checked by [withinBudget].
func costOf(s *jsonschema.Schema, costs map[*jsonschema.Schema]int) int {
	if cost, ok := costs[s]; ok {
		return cost
	}
	costs[s] = 1
	cost := 1
	inner := slices.Concat(slices.Collect(maps.Values(s.Properties)), forAnyProperty(s), forAnyItem(s), nonNil(s.PropertyNames))
	// With cycles the estimate depends on the order, and the same catalog must give the same warnings.
	slices.SortFunc(inner, byLocation)
	for _, part := range inner {
		cost = max(cost, 1+costOf(part, costs))
	}
	same := forSameValue(s)
	slices.SortFunc(same, byLocation)
	for _, part := range same {
		cost = min(cost+costOf(part, costs), maxSteps+1)
	}
	costs[s] = cost
	return cost
}

func byLocation(a, b *jsonschema.Schema) int { return strings.Compare(a.Location, b.Location) }

// withinBudget reports whether validating a value is sure to take no more than about maxSteps.
func withinBudget(schema *jsonschema.Schema, value any) bool {
	left := budget(maxSteps)
	return left.spend(schema, value, 0, nil)
}

type budget int

// spend subtracts the cost of every branch that the validator might take, and reports whether any budget is left.
// Like the validator, it stops at a schema that is already being applied to the same value. The cost includes the
// memory of possible errors, which grows with the value's depth and with the keys that an error could list.
func (b *budget) spend(s *jsonschema.Schema, value any, depth int, applying []*jsonschema.Schema) bool {
	keys := len(s.Required)
	for _, required := range s.DependentRequired {
		keys += 4 + len(required)
	}
	for _, dependency := range s.Dependencies {
		required, _ := dependency.([]string)
		keys += 4 + len(required)
	}
	*b -= budget((1+depth/8)*(1+keys/4) + len(applying)/16)
	if s.Enum != nil {
		*b -= budget(len(s.Enum.Values) / 16)
	}
	if *b < 0 || slices.Contains(applying, s) {
		return *b >= 0
	}
	all := func(schemas []*jsonschema.Schema, value any, applying []*jsonschema.Schema) bool {
		depth := depth
		if applying == nil { // The value is inside this one.
			depth++
		}
		return *b >= 0 && !slices.ContainsFunc(schemas, func(part *jsonschema.Schema) bool { return !b.spend(part, value, depth, applying) })
	}
	switch value := value.(type) {
	case string:
		*b -= budget(len(value) / 1024)
		*b -= budget(matchingSteps(s.Pattern, value))
	case map[string]any:
		*b -= budget(len(value) / 4)
		others := forAnyProperty(s)
		for key, member := range value {
			for pattern := range s.PatternProperties {
				*b -= budget(matchingSteps(pattern, key))
			}
			if !all(others, member, nil) || !all(nonNil(s.Properties[key]), member, nil) || !all(nonNil(s.PropertyNames), key, nil) {
				return false
			}
		}
	case []any:
		*b -= budget(len(value) / 16)
		items := forAnyItem(s)
		if slices.ContainsFunc(value, func(item any) bool { return !all(items, item, nil) }) {
			return false
		}
	}
	return all(forSameValue(s), value, append(applying, s))
}

func forSameValue(s *jsonschema.Schema) []*jsonschema.Schema {
	parts := slices.Concat(nonNil(s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else), s.AllOf, s.AnyOf, s.OneOf)
	if s.DynamicRef != nil {
		parts = append(parts, s.DynamicRef.Ref)
	}
	for _, dependency := range s.Dependencies {
		parts = append(parts, schemasIn(dependency)...)
	}
	return slices.AppendSeq(parts, maps.Values(s.DependentSchemas))
}

func forAnyProperty(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.AppendSeq(slices.Concat(schemasIn(s.AdditionalProperties), nonNil(s.UnevaluatedProperties)), maps.Values(s.PatternProperties))
}

func forAnyItem(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.Concat(schemasIn(s.Items), schemasIn(s.AdditionalItems), s.PrefixItems, nonNil(s.Items2020, s.Contains, s.UnevaluatedItems))
}

// schemasIn reads the keywords that may hold a schema, a list of them, or something else.
func schemasIn(keyword any) []*jsonschema.Schema {
	if one, ok := keyword.(*jsonschema.Schema); ok {
		return nonNil(one)
	}
	list, _ := keyword.([]*jsonschema.Schema)
	return list
}

func nonNil(schemas ...*jsonschema.Schema) []*jsonschema.Schema {
	return slices.DeleteFunc(schemas, func(s *jsonschema.Schema) bool { return s == nil })
}
