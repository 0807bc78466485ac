package forms

import (
	"regexp"
	"slices"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
)

// A rule is all that a schema says about one value, with its references and combinators expanded. The rules for the
// value's members and items are derived on demand, so a recursive schema can be followed as deep as a value goes.
// A nil rule says nothing.
type rule struct {
	kind  ruleKind
	node  *node
	parts []*rule

	summary *facts
}

type ruleKind int

const (
	// keywords is what one node says by itself.
	keywords ruleKind = iota
	// allOf holds if each part does, and anyOf if one does.
	allOf
	anyOf
	// sometimes is a part that holds only under some condition, or in some of the alternatives.
	sometimes
	// hint is a part that does not constrain the value, such as an "if", and still shows its type or that it is a password.
	hint
	// unresolved is a reference that leads out of the document, or in a circle.
	unresolved
	// tooLarge is a part that was not read, because of maxRuleSize.
	tooLarge
)

// maxRuleSize bounds the nodes, choices and properties of one rule, since references can multiply them without end.
const maxRuleSize = 20_000

// combine joins the parts that are not nil.
func combine(kind ruleKind, parts ...*rule) *rule {
	parts = slices.DeleteFunc(parts, func(part *rule) bool { return part == nil })
	switch {
	case len(parts) == 0:
		return nil
	case len(parts) == 1 && (kind == allOf || kind == anyOf || kind == parts[0].kind):
		return parts[0]
	}
	return &rule{kind: kind, parts: parts}
}

// alternatives is anyOf for branches of which some may say nothing.
func alternatives(branches ...*rule) *rule {
	if slices.Contains(branches, nil) {
		return combine(sometimes, combine(anyOf, branches...))
	}
	return combine(anyOf, branches...)
}

// An expansion turns nodes into one rule.
type expansion struct {
	size int
	// open holds the nodes that are being expanded.
	open []*node
}

func (e *expansion) of(n *node) *rule {
	if !n.isObject() {
		return nil
	}
	if slices.Contains(e.open, n) {
		return &rule{kind: unresolved}
	}
	e.size += 1 + len(n.get("enum").list()) + len(n.get("required").list()) + len(n.get("properties").keys()) + len(n.get("patternProperties").keys())
	if e.size > maxRuleSize {
		return &rule{kind: tooLarge}
	}
	e.open = append(e.open, n)
	defer func() { e.open = e.open[:len(e.open)-1] }()

	parts := []*rule{{kind: keywords, node: n}}
	for _, keyword := range []string{"$ref", "$dynamicRef", "$recursiveRef"} {
		if ref := n.text(keyword); ref == "" {
			continue
		} else if target := n.resolve(ref); target != nil {
			parts = append(parts, e.of(target))
		} else {
			parts = append(parts, &rule{kind: unresolved})
		}
	}
	parts = append(parts, e.each(n.get("allOf").list())...)
	parts = append(parts, alternatives(e.each(n.get("anyOf").list())...), alternatives(e.each(n.get("oneOf").list())...))
	if condition := n.get("if"); condition != nil {
		then := combine(allOf, e.of(n.get("then")), combine(hint, e.of(condition)))
		parts = append(parts, alternatives(then, e.of(n.get("else"))))
	}
	for _, dependent := range []*node{n.get("dependencies"), n.get("dependentSchemas")} {
		for _, name := range dependent.keys() {
			parts = append(parts, combine(sometimes, e.of(dependent.get(name))))
		}
	}
	return combine(allOf, parts...)
}

func (e *expansion) each(nodes []*node) (rules []*rule) {
	for _, n := range nodes {
		rules = append(rules, e.of(n))
	}
	return rules
}

// descend derives the rule for a value inside an object or a list. inner gives what one node says about that value.
func (r *rule) descend(container typeSet, inner func(*node) *rule) *rule {
	switch {
	case r == nil || r.kind == unresolved:
		return nil
	case r.kind == tooLarge:
		return r
	case r.kind == keywords:
		return inner(r.node)
	}
	var parts []*rule
	for _, part := range r.parts {
		if below := part.descend(container, inner); below != nil || part.facts().allows(container) {
			parts = append(parts, below)
		}
	}
	if r.kind == anyOf {
		return alternatives(parts...)
	}
	return combine(r.kind, parts...)
}

// member returns the rule for an object's member.
func (r *rule) member(name string) *rule {
	var e expansion
	return r.descend(objects, func(n *node) *rule {
		var found []*node
		if property := n.get("properties").get(name); property != nil {
			found = append(found, property)
		}
		var uncertain []*rule
		patterns := n.get("patternProperties")
		for _, pattern := range patterns.keys() {
			// A pattern that only ECMAScript can run may match.
			if matches, err := regexp.MatchString(pattern, name); err != nil {
				uncertain = append(uncertain, combine(hint, e.of(patterns.get(pattern))))
			} else if matches {
				found = append(found, patterns.get(pattern))
			}
		}
		if len(found) == 0 {
			found = append(found, n.get("additionalProperties"))
			uncertain = append(uncertain, combine(hint, e.of(n.get("unevaluatedProperties"))))
		}
		return combine(allOf, append(e.each(found), uncertain...)...)
	})
}

// item returns the rule for any item of a list.
func (r *rule) item() *rule {
	var e expansion
	return r.descend(lists, func(n *node) *rule {
		items := slices.Concat(n.get("prefixItems").list(), n.get("items").list(), []*node{n.get("items"), n.get("additionalItems")})
		return combine(allOf, combine(anyOf, e.each(items)...), combine(hint, e.of(n.get("contains"))), combine(hint, e.of(n.get("unevaluatedItems"))))
	})
}

// nodes returns the nodes that describe the value, in the schema's order. It leaves out hints.
func (r *rule) nodes() (nodes []*node) {
	if r == nil || r.kind == hint {
		return nil
	}
	if r.kind == keywords {
		return []*node{r.node}
	}
	for _, part := range r.parts {
		nodes = append(nodes, part.nodes()...)
	}
	return nodes
}

// required returns the members that an object must have, whichever alternative it fits.
func (r *rule) required() (names []string) {
	if r == nil {
		return nil
	}
	switch r.kind {
	case keywords:
		for _, name := range r.node.get("required").list() {
			names = append(names, rawjson.Scalar(name.raw))
		}
	case allOf:
		for _, part := range r.parts {
			names = append(names, part.required()...)
		}
	case anyOf:
		for i, branch := range r.objectBranches() {
			if own := branch.required(); i == 0 {
				names = own
			} else {
				names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(own, name) })
			}
		}
	default:
	}
	return names
}

func (r *rule) objectBranches() []*rule {
	return slices.DeleteFunc(slices.Clone(r.parts), func(branch *rule) bool { return !branch.facts().allows(objects) })
}

// requiredSets returns the members that each alternative requires besides the common ones, if each requires some.
func (r *rule) requiredSets(common []string) (sets [][]string) {
	switch {
	case r == nil:
	case r.kind == allOf:
		for _, part := range r.parts {
			if sets = part.requiredSets(common); sets != nil {
				break
			}
		}
	case r.kind == anyOf && len(r.objectBranches()) == 1:
		return r.objectBranches()[0].requiredSets(common)
	case r.kind == anyOf:
		for _, branch := range r.objectBranches() {
			own := slices.DeleteFunc(branch.required(), func(name string) bool { return slices.Contains(common, name) })
			if len(own) == 0 {
				return nil
			}
			sets = append(sets, own)
		}
	}
	return sets
}
