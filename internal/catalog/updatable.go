package catalog

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/chandler-catalog/chandler/internal/memlimit"
)

// Updatable says whether an update schema permits a top-level key, with any value at all.
// An empty or broken schema permits every key.
func Updatable(schema, key string) bool {
	if schema == "" {
		return true
	}
	defer memlimit.LockDecoding()()
	for _, variant := range variantsOf(schema) {
		if (keyCheck{key, map[*jsonschema.Schema]keyResult{}}).of(variant()).permitted {
			return true
		}
	}
	return false
}

type keyResult struct{ permitted, declared bool }

// keyCheck judges one key by the schemas that apply to the top-level object.
type keyCheck struct {
	key  string
	seen map[*jsonschema.Schema]keyResult
}

func (k keyCheck) of(s *jsonschema.Schema) keyResult {
	if s == nil {
		return keyResult{permitted: true}
	}
	if v, ok := k.seen[s]; ok {
		return v
	}
	k.seen[s] = keyResult{permitted: true} // Ends a cycle of references.
	v := k.own(s)
	for _, part := range append([]*jsonschema.Schema{s.Ref}, s.AllOf...) {
		p := k.of(part)
		v = keyResult{v.permitted && p.permitted, v.declared || p.declared}
	}
	branches := [][]*jsonschema.Schema{s.AnyOf, s.OneOf, {s.Then, s.Else}}
	for _, options := range branches {
		some := len(options) == 0
		for _, option := range options {
			o := k.of(option)
			some, v.declared = some || o.permitted, v.declared || o.declared
		}
		v.permitted = v.permitted && some
	}
	if never(s.UnevaluatedProperties) && !v.declared && s.If == nil && len(s.DependentSchemas) == 0 {
		v.permitted = false
	}
	k.seen[s] = v
	return v
}

// own applies the keywords of s itself.
func (k keyCheck) own(s *jsonschema.Schema) keyResult {
	if never(s) || s.MaxProperties != nil && *s.MaxProperties == 0 || validate(s.PropertyNames, k.key) != nil {
		return keyResult{}
	}
	var rules []*jsonschema.Schema
	if rule, ok := s.Properties[k.key]; ok {
		rules = append(rules, rule)
	}
	for pattern, rule := range s.PatternProperties {
		if pattern.MatchString(k.key) {
			rules = append(rules, rule)
		}
	}
	if len(rules) > 0 {
		return keyResult{permitted: !slices.ContainsFunc(rules, never), declared: true}
	}
	switch additional := s.AdditionalProperties.(type) {
	case bool:
		return keyResult{permitted: additional, declared: true}
	case *jsonschema.Schema:
		return keyResult{permitted: !never(additional), declared: true}
	}
	return keyResult{permitted: true}
}

func never(s *jsonschema.Schema) bool { return s != nil && s.Bool != nil && !*s.Bool }
