// Package manifest reads Kubernetes manifests with the values that kubectl would send, and remembers the line of each
// object and field.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Object is one manifest. The items of a list are objects of their own.
type Object struct {
	APIVersion, Kind, Namespace, Name string
	// File is the path as it was given, or Stdin.
	File string
	// Line is where the object starts, counted from 1.
	Line int
	// JSON is the object, with the apiVersion and kind that a typed list's items leave out.
	JSON json.RawMessage
	// Text is the YAML document as it was written, in UTF-8 with line feeds. It is empty for
	// JSON and for an item of a list, which have no YAML that could stand alone.
	Text string

	position *position
}

// LineOf returns the line of a field, such as ("spec", "parametersFrom", "0", "path").
// For a field that is absent it returns the line of the nearest one around it.
func (o *Object) LineOf(path ...string) int {
	at := o.position
	for _, step := range path {
		next := at.children[step]
		if next == nil {
			break
		}
		at = next
	}
	return at.line
}

// Where returns a field's location as FILE:LINE.
func (o *Object) Where(path ...string) string {
	return o.File + ":" + strconv.Itoa(o.LineOf(path...))
}

// Error is a mistake in the input. Its Line is 0 if it concerns the whole file.
type Error struct {
	File    string
	Line    int
	Message string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message)
}

// Errors returns each [Error] in an error from [Read] or [Parse].
func Errors(err error) (errs []*Error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			errs = append(errs, Errors(part)...)
		}
	} else if found, ok := errors.AsType[*Error](err); ok {
		errs = append(errs, found)
	}
	return errs
}

// position holds the line of a value, and the positions of its fields or items.
type position struct {
	line     int
	children map[string]*position
}

func newPosition(line int) *position { return &position{line: line, children: map[string]*position{}} }

// unpack returns the object, or its items if it is a list. o.APIVersion and o.Kind are defaults for JSON that lacks them.
func unpack(o Object) ([]Object, error) {
	o.Line = o.position.line
	fail := func(message string, path ...string) ([]Object, error) {
		return nil, &Error{o.File, o.LineOf(path...), message}
	}
	var fields, metadata map[string]json.RawMessage
	if json.Unmarshal(o.JSON, &fields) != nil || fields == nil {
		return fail("this is not a Kubernetes object, which has apiVersion, kind and metadata")
	}
	for _, head := range []struct {
		key   string
		value *string
	}{{"apiVersion", &o.APIVersion}, {"kind", &o.Kind}} {
		raw, present := fields[head.key]
		if present && json.Unmarshal(raw, head.value) != nil {
			return fail(head.key+" must be text", head.key)
		}
		if *head.value == "" {
			return fail("the object has no " + head.key + "; add it, or leave this file out")
		}
		if !present {
			quoted, _ := json.Marshal(*head.value)
			fields[head.key] = quoted
			o.JSON, _ = json.Marshal(fields)
		}
	}
	if raw, has := fields["items"]; has && strings.HasSuffix(o.Kind, "List") {
		var items []json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			return fail("items must be a list", "items")
		}
		return unpackItems(o, items)
	}
	if raw, has := fields["metadata"]; has && json.Unmarshal(raw, &metadata) != nil {
		return fail("metadata must be an object; check the indentation below it", "metadata")
	}
	for key, value := range map[string]*string{"name": &o.Name, "namespace": &o.Namespace} {
		if raw, has := metadata[key]; has && json.Unmarshal(raw, value) != nil {
			return fail("metadata."+key+" must be text; put it in quotes", "metadata", key)
		}
	}
	return []Object{o}, nil
}

func unpackItems(list Object, items []json.RawMessage) ([]Object, error) {
	var objects []Object
	positions := cmp.Or(list.position.children["items"], list.position)
	for i, raw := range items {
		item := Object{File: list.File, JSON: raw, position: cmp.Or(positions.children[strconv.Itoa(i)], positions)}
		if list.Kind != "List" {
			item.APIVersion, item.Kind = list.APIVersion, strings.TrimSuffix(list.Kind, "List")
		}
		found, err := unpack(item)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
