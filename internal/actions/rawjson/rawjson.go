// Package rawjson reads and edits JSON without decoding its values, so that numbers keep their digits.
// A value of an unexpected shape reads as empty, because brokers' metadata and schemas often have one.
package rawjson

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/chandler-catalog/chandler/internal/parameters"
)

// List returns the items of a JSON list. Any other value is taken as a list of one.
func List(raw json.RawMessage) []json.RawMessage {
	var items []json.RawMessage
	if len(raw) > 0 && json.Unmarshal(raw, &items) != nil {
		return []json.RawMessage{raw}
	}
	return items
}

// Scalar returns the content of a JSON string, or a number or a boolean as written. It is empty for any other value.
func Scalar(raw json.RawMessage) string {
	var s string
	if len(raw) == 0 || json.Unmarshal(raw, &s) == nil || raw[0] == '{' || raw[0] == '[' {
		return s
	}
	return string(raw)
}

var unescapeKey = strings.NewReplacer("~1", "/", "~0", "~")

// Keys splits a JSON Pointer into its unescaped keys.
func Keys(pointer string) []string {
	keys := strings.Split(pointer, "/")[1:]
	for i, key := range keys {
		keys[i] = unescapeKey.Replace(key)
	}
	return keys
}

// cutKey splits a pointer that is not empty into its first key and the pointer that follows it.
func cutKey(pointer string) (key, rest string) {
	key, _, _ = strings.Cut(pointer[1:], "/")
	return unescapeKey.Replace(key), pointer[1+len(key):]
}

// Get returns the value at a JSON Pointer, or nil. It does not look into lists.
func Get(raw json.RawMessage, pointer string) json.RawMessage {
	for _, key := range Keys(pointer) {
		raw = ObjectOf(raw)[key]
	}
	return raw
}

// An Object is a JSON object whose members are not decoded.
type Object map[string]json.RawMessage

// ObjectOf returns the members of a JSON object, or nil for any other value.
func ObjectOf(raw json.RawMessage) (o Object) {
	_ = json.Unmarshal(raw, &o) // A failure leaves the result nil.
	return o
}

// JSON encodes the object. It returns nil for an empty one.
func (o Object) JSON() json.RawMessage {
	if len(o) == 0 {
		return nil
	}
	return parameters.Set{Values: o}.JSON()
}

// Set puts a value at a pointer that is not empty, and creates the objects that lead to it.
func (o Object) Set(pointer string, value json.RawMessage) {
	key, rest := cutKey(pointer)
	if rest != "" {
		inner := Object{}
		maps.Copy(inner, ObjectOf(o[key]))
		inner.Set(rest, value)
		value = inner.JSON()
	}
	o[key] = value
}

// Take removes and returns the value at a pointer that is not empty. It also removes the objects that this empties.
func (o Object) Take(pointer string) json.RawMessage {
	key, rest := cutKey(pointer)
	value := o[key]
	if rest != "" {
		inner := ObjectOf(value)
		if value = inner.Take(rest); value == nil {
			return nil
		}
		if len(inner) > 0 {
			o[key] = inner.JSON()
			return value
		}
	}
	delete(o, key)
	return value
}

// Leaves returns, by pointer, every nested value that is not itself an object with members.
func (o Object) Leaves() map[string]json.RawMessage {
	leaves := map[string]json.RawMessage{}
	for key, value := range o {
		inner := ObjectOf(value).Leaves()
		if len(inner) == 0 {
			leaves[parameters.Pointer(key)] = value
		}
		for pointer, leaf := range inner {
			leaves[parameters.Pointer(key)+pointer] = leaf
		}
	}
	return leaves
}
