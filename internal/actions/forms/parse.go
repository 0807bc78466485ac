package forms

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$`)

var typeWords = map[FieldType]string{
	TypeBoolean: "true or false", TypeInteger: "a whole number", TypeNumber: "a number", TypeObject: "a JSON object", TypeArray: "a JSON list",
}

// read returns the values that a text can stand for in this field, the likeliest first, or else why it stands for none.
// Text that is one of the field's choices is that choice. Where the schema names no type, text is a string, unless the field
// is Complex and the text is a JSON object or list.
func (f Field) read(text string) (readings []json.RawMessage, problem string) {
	k := f.rule.facts()
	if i := slices.IndexFunc(k.choices, func(choice json.RawMessage) bool { return ValueText(choice) == text }); i >= 0 {
		return k.choices[i : i+1], ""
	}
	types := k.open
	if k.closed() {
		types = k.types
	}
	quoted, _ := json.Marshal(text) // Strings always encode.
	typed := literal(strings.TrimSpace(text))
	switch nested := typed != nil && typeOf(typed)&(objects|lists) != 0; {
	case types == allTypes && nested && f.Complex:
		return []json.RawMessage{typed}, ""
	case types == allTypes:
		return []json.RawMessage{quoted}, ""
	case typed == nil || typeOf(typed)&^types != 0:
	case types&texts == 0:
		return []json.RawMessage{typed}, ""
	case nested:
		return []json.RawMessage{typed, quoted}, ""
	default:
		return []json.RawMessage{quoted, typed}, ""
	}
	// A text that is no choice stays text, so that the schema's check can list the choices.
	if k.types&texts != 0 {
		return []json.RawMessage{quoted}, ""
	}
	var wanted []string
	for _, t := range types.names() {
		wanted = append(wanted, typeWords[t])
	}
	if len(wanted) == 0 {
		wanted = []string{"null"}
	}
	return nil, "must be " + strings.Join(wanted, ", or ")
}

// literal returns the value other than a string that a word can stand for, or nil.
func literal(word string) json.RawMessage {
	switch strings.ToLower(word) {
	case "true", "yes", "y", "on":
		return json.RawMessage("true")
	case "false", "no", "n", "off":
		return json.RawMessage("false")
	}
	if word == "null" || jsonNumber.MatchString(word) || strings.IndexAny(word, "{[") == 0 && json.Valid([]byte(word)) {
		return json.RawMessage(word)
	}
	return nil
}

// readAll is read for all the texts that were entered for one field. Several texts make a list. If lenient is set, text
// that stands for no value of its type is a string.
func (f Field) readAll(entered []string, lenient bool) (readings []json.RawMessage, problem string) {
	read := func(field Field, text string) ([]json.RawMessage, string) {
		readings, problem := field.read(text)
		if problem != "" && lenient {
			return Field{}.read(text)
		}
		return readings, problem
	}
	isList := f.Type == TypeArray || slices.Contains(f.types(), TypeArray)
	if len(entered) == 1 {
		if _, problem := f.read(entered[0]); problem == "" || !isList || strings.HasPrefix(entered[0], "[") {
			return read(f, entered[0])
		}
	} else if !isList && f.types() != nil {
		return nil, "takes one value, and is given several"
	}
	var likeliest, others []json.RawMessage
	item := f.item()
	for _, text := range entered {
		if readings, problem = read(item, text); problem != "" {
			return nil, problem
		}
		likeliest, others = append(likeliest, readings[0]), append(others, readings[len(readings)-1])
	}
	return distinct([]json.RawMessage{listOf(likeliest), listOf(others)}), ""
}

func listOf(items []json.RawMessage) json.RawMessage {
	list, _ := json.Marshal(items) // Each item is valid JSON.
	return list
}

// An entry is the one or two values that the text for a field can stand for.
type entry struct {
	pointer  string
	readings []json.RawMessage
}

// bestReading sets the entries in a copy of an object. Where a text has two readings, such as "5" and 5, a pattern or
// another parameter may decide which one fits. So it takes the second only where that leaves fewer faults against the schema.
func (f Field) bestReading(base rawjson.Object, entries []entry) rawjson.Object {
	build := func(second []bool) rawjson.Object {
		object := rawjson.Object{}
		maps.Copy(object, base)
		for i, e := range entries {
			if second[i] {
				object.Set(e.pointer, e.readings[len(e.readings)-1])
			} else {
				object.Set(e.pointer, e.readings[0])
			}
		}
		return object
	}
	faults := func(second []bool) int {
		found, _ := errors.AsType[catalog.FaultsError](catalog.CheckParameters(f.schema, parameters.Set{Values: build(second)}.JSON(), nil))
		return len(found)
	}
	best := make([]bool, len(entries))
	if !slices.ContainsFunc(entries, func(e entry) bool { return len(e.readings) > 1 }) {
		return build(best)
	}
	fewest := faults(best)
	try := func(second []bool) {
		if count := faults(second); count < fewest {
			best, fewest = second, count
		}
	}
	flipEach := func() {
		for i, e := range entries {
			if fewest > 0 && len(e.readings) > 1 {
				flipped := slices.Clone(best)
				flipped[i] = !flipped[i]
				try(flipped)
			}
		}
	}
	// An alternative of the schema is one fault until all its values fit, so no single change may help.
	if flipEach(); fewest > 0 {
		try(slices.Repeat([]bool{true}, len(entries)))
		flipEach()
	}
	return build(best)
}
