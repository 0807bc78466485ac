package forms

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
)

// A typeSet is a set of JSON's types. Every integer is a number, so a schema's "number" is integers and fractions.
type typeSet uint8

const (
	nulls typeSet = 1 << iota
	booleans
	integers
	fractions
	texts
	objects
	lists

	numbers  = integers | fractions
	allTypes = nulls | booleans | numbers | texts | objects | lists
)

// namedTypes has "number" before "integer", which it includes.
var namedTypes = []struct {
	name FieldType
	set  typeSet
}{{TypeBoolean, booleans}, {TypeNumber, numbers}, {TypeInteger, integers}, {TypeString, texts}, {TypeObject, objects}, {TypeArray, lists}}

// names returns the types in the set, except for null.
func (s typeSet) names() (names []FieldType) {
	for _, t := range namedTypes {
		if s&t.set == t.set {
			names, s = append(names, t.name), s&^t.set
		}
	}
	return names
}

func typeOf(value json.RawMessage) typeSet {
	switch value[0] {
	case 'n':
		return nulls
	case 't', 'f':
		return booleans
	case '"':
		return texts
	case '{':
		return objects
	case '[':
		return lists
	}
	if strings.ContainsAny(string(value), ".eE") {
		return numbers
	}
	return integers
}

// A strength says how surely a rule applies to its value.
type strength int

const (
	always strength = iota
	conditional
	hinted
)

// facts summarize a rule for a form. Where alternatives differ, they err on the side of allowing a value, since the
// validator has the last word.
type facts struct {
	values
	strength           strength
	title, description string
	preset             json.RawMessage
	// password means that some part of the rule marks the value as one, or that a part which might was too large to read.
	password bool
	// partial means that a part of the rule could not be read.
	partial bool
}

// values are what a rule allows: anything of the open types within the limits, and the choices.
type values struct {
	// types are those that the rule names, which may be wider than its choices.
	types, open typeSet
	choices     []json.RawMessage
	limits
}

type limits struct {
	minimum, maximum, minLength, maxLength bound
	pattern, format                        string
}

// A bound is one end of a range. Its zero value is none.
type bound struct {
	at        json.Number
	exclusive bool
}

var anything = values{types: allTypes, open: allTypes}

func (v values) allows(types typeSet) bool {
	return v.open&types != 0 || slices.ContainsFunc(v.choices, func(choice json.RawMessage) bool { return typeOf(choice)&types != 0 })
}

// closed reports whether the choices are all that may be entered.
func (v values) closed() bool { return v.open&^nulls == 0 }

func (r *rule) facts() facts {
	if r == nil {
		return facts{values: anything}
	}
	if r.summary == nil {
		r.summary = new(r.summarize())
	}
	return *r.summary
}

func (r *rule) summarize() facts {
	var parts []facts
	for _, part := range r.parts {
		parts = append(parts, part.facts())
	}
	switch r.kind {
	case keywords:
		return factsOf(r.node)
	case allOf:
		return factsOfAll(parts)
	case anyOf:
		return factsOfAny(parts)
	case sometimes:
		f := parts[0]
		f.strength = max(f.strength, conditional)
		return f
	case hint:
		types := parts[0].open
		for _, choice := range parts[0].choices {
			types |= typeOf(choice)
		}
		return facts{values: values{types: types, open: types}, strength: hinted, password: parts[0].password}
	default:
		return facts{values: anything, partial: true, password: r.kind == tooLarge}
	}
}

// factsOf reads a node's own keywords.
func factsOf(n *node) facts {
	f := facts{title: n.text("title"), description: n.text("description"), password: n.text("format") == "password" || n.text("writeOnly") == "true"}
	if string(n.value("default")) != "null" {
		f.preset = n.value("default")
	}
	f.types = typesOf(n)
	if n.get("const") != nil {
		f.choices = []json.RawMessage{n.value("const")}
	} else if f.choices = rawjson.List(n.value("enum")); len(f.choices) == 0 {
		f.open = f.types
	}
	if f.types == allTypes && f.open == 0 {
		f.types = 0
		for _, choice := range f.choices {
			f.types |= typeOf(choice)
		}
	}
	// Draft 4 qualifies a bound with a boolean. Later drafts give the bound itself.
	end := func(plain, exclusive string) bound {
		if at := n.number(exclusive); at != "" {
			return bound{at, true}
		}
		return bound{n.number(plain), n.text(exclusive) == "true"}
	}
	f.limits = limits{
		minimum: end("minimum", "exclusiveMinimum"), maximum: end("maximum", "exclusiveMaximum"),
		minLength: bound{at: cmp.Or(n.number("minLength"), n.number("minItems"))}, maxLength: bound{at: cmp.Or(n.number("maxLength"), n.number("maxItems"))},
		pattern: n.text("pattern"), format: n.text("format"),
	}
	return f
}

func typesOf(n *node) (types typeSet) {
	for _, name := range rawjson.List(n.value("type")) {
		if rawjson.Scalar(name) == "null" {
			types |= nulls
		}
		for _, t := range namedTypes {
			if rawjson.Scalar(name) == string(t.name) {
				types |= t.set
			}
		}
	}
	switch {
	case types != 0:
		return types
	case n.get("properties") != nil:
		return objects
	case n.get("items") != nil || n.get("prefixItems") != nil:
		return lists
	}
	return allTypes
}

func (n *node) number(name string) json.Number {
	if _, err := strconv.ParseFloat(string(n.value(name)), 64); err != nil {
		return ""
	}
	return json.Number(n.value(name))
}

// factsOfAll combines parts that apply together. Those that do not always apply only fill in what the others leave open.
func factsOfAll(parts []facts) facts {
	all := facts{values: anything, strength: hinted}
	for _, level := range []strength{always, conditional, hinted} {
		group := slices.DeleteFunc(slices.Clone(parts), func(part facts) bool { return part.strength != level })
		if len(group) == 0 {
			continue
		}
		if all.strength = min(all.strength, level); level != always {
			group = []facts{factsOfAny(group)}
		}
		for _, part := range group {
			switch {
			case level == always:
				all.values = all.and(part.values)
			case all.strength == level:
				all.values = part.values
			case all.open == allTypes:
				all.types, all.open, all.choices = part.types, part.open, part.choices
			}
			all.title, all.description = cmp.Or(all.title, part.title), cmp.Or(all.description, part.description)
			if all.preset == nil {
				all.preset = part.preset
			}
			all.password, all.partial = all.password || part.password, all.partial || part.partial
		}
	}
	return all
}

// and returns the values that both allow. Of two rules that contradict each other, it keeps the first.
func (v values) and(w values) values {
	both := values{types: cmp.Or(v.types&w.types, v.types), open: v.open & w.open}
	for _, choice := range v.choices {
		if typeOf(choice)&w.open != 0 || slices.ContainsFunc(w.choices, sameAs(choice)) {
			both.choices = append(both.choices, choice)
		}
	}
	both.choices = distinct(append(both.choices, slices.DeleteFunc(slices.Clone(w.choices), func(choice json.RawMessage) bool { return typeOf(choice)&v.open == 0 })...))
	if both.open == 0 && len(both.choices) == 0 {
		both.open, both.choices = v.open, v.choices
	}
	both.limits = limits{
		minimum: v.minimum.tighter(w.minimum, +1), maximum: v.maximum.tighter(w.maximum, -1),
		minLength: v.minLength.tighter(w.minLength, +1), maxLength: v.maxLength.tighter(w.maxLength, -1),
		pattern: cmp.Or(v.pattern, w.pattern), format: cmp.Or(v.format, w.format),
	}
	return both
}

// tighter picks the greater of two bounds if the direction is +1, and the lesser if it is -1.
func (b bound) tighter(other bound, direction int) bound {
	x, _ := b.at.Float64() // A bound that is set is a number.
	y, _ := other.at.Float64()
	if b.at == "" || other.at != "" && cmp.Compare(y, x) == direction {
		return other
	}
	return b
}

// factsOfAny combines alternatives. A limit or a default holds only if they agree on it.
func factsOfAny(branches []facts) facts {
	var some facts
	var open []facts
	var presets []json.RawMessage
	onlyHints := !slices.ContainsFunc(branches, func(branch facts) bool { return branch.strength != hinted })
	for _, branch := range branches {
		some.strength, some.password, some.partial = max(some.strength, branch.strength), some.password || branch.password, some.partial || branch.partial
		if branch.strength == hinted && !onlyHints {
			// A hint that names no type must not hide the types of the other branches.
			if some.strength = conditional; branch.open == allTypes {
				continue
			}
		}
		some.types, some.open, some.choices = some.types|branch.types, some.open|branch.open, append(some.choices, branch.choices...)
		if !branch.closed() {
			open = append(open, branch)
		}
		if branch.preset != nil {
			presets = append(presets, branch.preset)
		}
	}
	if some.choices, presets = distinct(some.choices), distinct(presets); len(presets) == 1 {
		some.preset = presets[0]
	}
	if len(open) > 0 && !slices.ContainsFunc(open, func(branch facts) bool { return branch.limits != open[0].limits }) {
		some.limits = open[0].limits
	}
	// The title of a branch that is one choice among several names that choice, and not the field.
	if len(open) == 0 {
		open = slices.DeleteFunc(slices.Clone(branches), func(branch facts) bool { return len(branch.choices) < len(some.choices) })
	}
	for _, branch := range open {
		some.title, some.description = cmp.Or(some.title, branch.title), cmp.Or(some.description, branch.description)
	}
	return some
}

func sameAs(value json.RawMessage) func(json.RawMessage) bool {
	return func(other json.RawMessage) bool { return string(other) == string(value) }
}

func distinct(values []json.RawMessage) []json.RawMessage {
	seen := map[string]bool{}
	return slices.DeleteFunc(values, func(value json.RawMessage) bool {
		again := seen[string(value)]
		seen[string(value)] = true
		return again
	})
}
