package osb

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"unicode"
	"unicode/utf8"

	"github.com/chandler-catalog/chandler/internal/text"
)

// jsonType names a type of JSON value, as messages do.
type jsonType string

const (
	jsonNull    jsonType = "null"
	jsonObject  jsonType = "an object"
	jsonArray   jsonType = "a list"
	jsonString  jsonType = "a string"
	jsonBoolean jsonType = "a boolean"
	jsonNumber  jsonType = "a number"
)

// typeOf returns the type of a valid JSON value with no space before it. An absent one is null.
func typeOf(raw []byte) jsonType {
	if len(raw) == 0 || string(raw) == "null" {
		return jsonNull
	}
	switch raw[0] {
	case '{':
		return jsonObject
	case '[':
		return jsonArray
	case '"':
		return jsonString
	case 't', 'f':
		return jsonBoolean
	}
	return jsonNumber
}

func tooDeep(data []byte, limit int) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			if depth++; depth > limit {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}

var (
	errEmpty = errors.New("is empty, where a JSON object is expected")
	errHTML  = errors.New("is an HTML page rather than a broker's JSON; check the URL")
)

// parseObject reads a document that must be a JSON object. Its errors continue a sentence that
// names the document, and never quote it: it may hold secrets.
func parseObject(data []byte, limit int) (object, error) {
	if len(data) > limit {
		return object{}, fmt.Errorf("is larger than the limit of %s", formatSize(limit))
	}
	data = text.Decode(data)
	trimmed := bytes.TrimSpace(data)
	switch {
	case len(trimmed) == 0:
		return object{}, errEmpty
	case trimmed[0] == '<':
		return object{}, errHTML
	case tooDeep(trimmed, maxDepth):
		return object{}, fmt.Errorf("is nested deeper than the limit of %d levels", maxDepth)
	}
	o := object{warnings: new(warnings)}
	if err := json.Unmarshal(data, &o.fields); err != nil || o.fields == nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return object{}, syntaxError(data, syntax)
		}
		return object{}, fmt.Errorf("is %s, where a JSON object is expected", typeOf(trimmed))
	}
	return o, nil
}

func syntaxError(data []byte, err *json.SyntaxError) error {
	before := data[:min(int(err.Offset), len(data))]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := max(1, utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]))
	return fmt.Errorf("is not valid JSON at line %d, column %d%s", line, column, syntaxHint(data, len(before), err))
}

// syntaxHint explains the common mistakes. The bad byte is the one before end.
func syntaxHint(data []byte, end int, err *json.SyntaxError) string {
	if end == 0 || err.Error() == "unexpected end of JSON input" {
		return ": it ends too soon"
	}
	rest := data[end-1:]
	switch bad, _ := utf8.DecodeRune(rest); {
	case bad == utf8.RuneError, unicode.Is(unicode.Cf, bad):
		return ": the character there is invisible or damaged; save it as UTF-8"
	case (rest[0] == '}' || rest[0] == ']') && bytes.HasSuffix(bytes.TrimSpace(data[:end-1]), []byte(",")):
		return ": remove the comma before the closing bracket"
	case rest[0] == '/' || rest[0] == '#':
		return ": JSON has no comments"
	case bytes.HasPrefix(rest, []byte("```")):
		return ": remove the Markdown fence"
	case bytes.HasPrefix(rest, []byte("NaN")), bytes.HasPrefix(rest, []byte("Infinity")):
		return ": JSON has no NaN or Infinity"
	default:
		return ""
	}
}

// warnings collects a bounded number of warnings.
type warnings struct {
	kept    []string
	omitted int
}

func (w *warnings) addf(format string, args ...any) {
	if len(w.kept) == maxWarnings {
		w.omitted++
		return
	}
	w.kept = append(w.kept, fmt.Sprintf(format, args...))
}

func (w *warnings) list() []string {
	if w.omitted > 0 {
		return append(w.kept, fmt.Sprintf("and %d more warnings", w.omitted))
	}
	return w.kept
}

// object reads a JSON object field by field. A null field counts as absent, and a mistyped one is
// dropped with a warning that gives its type, never its value.
type object struct {
	fields map[string]json.RawMessage
	// path comes before a field's name in a warning.
	path     string
	warnings *warnings
}

func (o object) has(name string) bool { return typeOf(o.fields[name]) != jsonNull }

func (o object) drop(name, why string) {
	o.warnings.addf("%s%s %s, and was left out", o.path, name, why)
}

// is reports whether a value has the wanted type, and warns if it has another.
func (o object) is(name string, value json.RawMessage, want jsonType) bool {
	got := typeOf(value)
	if got != want {
		o.drop(name, fmt.Sprintf("is %s instead of %s", got, want))
	}
	return got == want
}

func (o object) raw(name string, want jsonType) json.RawMessage {
	if o.has(name) && o.is(name, o.fields[name], want) {
		return o.fields[name]
	}
	return nil
}

func (o object) string(name string) string { return unquote(o.raw(name, jsonString)) }

func (o object) optionalBool(name string) *bool {
	if raw := o.raw(name, jsonBoolean); raw != nil {
		return new(raw[0] == 't')
	}
	return nil
}

func (o object) bool(name string, fallback bool) bool {
	if b := o.optionalBool(name); b != nil {
		return *b
	}
	return fallback
}

func (o object) strings(name string) []string {
	var list []string
	for i, raw := range o.elements(name) {
		if o.is(fmt.Sprintf("%s[%d]", name, i), raw, jsonString) {
			list = append(list, unquote(raw))
		}
	}
	return list
}

// object returns the object in a field. It has no fields if there is none.
func (o object) object(name string) object {
	return o.child(o.raw(name, jsonObject), o.path+name+".")
}

func (o object) child(raw json.RawMessage, path string) object {
	child := object{path: path, warnings: o.warnings}
	if raw != nil {
		_ = json.Unmarshal(raw, &child.fields) // The document is valid, and this is an object in it.
	}
	return child
}

// elements yields a list's values one by one, so that a limit can stop a huge list early.
func (o object) elements(name string) iter.Seq2[int, json.RawMessage] {
	return func(yield func(int, json.RawMessage) bool) {
		dec := json.NewDecoder(bytes.NewReader(o.raw(name, jsonArray)))
		if _, err := dec.Token(); err != nil {
			return
		}
		for i := 0; dec.More(); i++ {
			var raw json.RawMessage
			if dec.Decode(&raw) != nil || !yield(i, raw) {
				return
			}
		}
	}
}

// unquote returns the text of a JSON string, and "" for anything else.
func unquote(raw json.RawMessage) string {
	var s string
	if typeOf(raw) != jsonString || json.Unmarshal(raw, &s) != nil {
		return ""
	}
	return s
}

// scalar returns a string's text, or a number or boolean exactly as it was written.
func scalar(raw json.RawMessage) (string, bool) {
	switch typeOf(raw) {
	case jsonString:
		return unquote(raw), true
	case jsonNumber, jsonBoolean:
		return string(raw), true
	default:
		return "", false
	}
}
