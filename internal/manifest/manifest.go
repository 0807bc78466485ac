// Package manifest reads Kubernetes manifests with the values that kubectl would send, and remembers the line of each
// object and field.
package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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

	// Objects are those inside an OpenShift Template, with their placeholders. See [Object.FillIn].
	Objects []Object
	// Overlay is the folder of the kustomization that built the object. It is empty for an object that was read as it is.
	Overlay string
	// IsPatch means that a kustomization names the file as a patch, so the object is only part of one.
	IsPatch bool
	// NotBuilt says why a kustomization in a folder was not built, so that its files were read one by one.
	NotBuilt string

	position *position
	// patches are those that went into a built object, the last to be applied first.
	patches []Object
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

// A Location is a line of a file.
type Location struct {
	File string
	Line int
}

func (l Location) String() string { return l.File + ":" + strconv.Itoa(l.Line) }

// Where returns a field's location. In an object that kustomize built, that is in the last patch that has the field.
func (o *Object) Where(path ...string) Location {
	for _, patch := range o.patches {
		if len(path) > 1 && path[0] == "spec" && patch.position.has(path) {
			return patch.Where(path...)
		}
	}
	return Location{o.File, o.LineOf(path...)}
}

// RoundedNumbers returns where a field holds numbers that lose digits on their way into Kubernetes.
func (o *Object) RoundedNumbers(path ...string) (found []Location) {
	for _, source := range append([]Object{*o}, o.patches...) {
		for _, line := range source.position.roundedLines(path) {
			found = append(found, Location{source.File, line})
		}
	}
	return found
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
	// rounded means that the value is or holds a number with more digits than Kubernetes keeps.
	rounded bool
}

func newPosition(line int) *position { return &position{line: line, children: map[string]*position{}} }

// add gives a position a field or an item.
func (p *position) add(name string, child *position) {
	p.children[name], p.rounded = child, p.rounded || child.rounded
}

// asList returns the position of a List whose items are at p.
func (p *position) asList() *position {
	list := newPosition(p.line)
	list.add("items", p)
	return list
}

// item returns the position of an item in a field that is a list, or else the nearest around it.
func (p *position) item(field string, i int) *position {
	list := cmp.Or(p.children[field], p)
	return cmp.Or(list.children[strconv.Itoa(i)], list)
}

func (p *position) has(path []string) bool {
	return len(path) == 0 || p.children[path[0]] != nil && p.children[path[0]].has(path[1:])
}

// roundedLines returns the lines of the rounded numbers under a path. One that comes through a YAML alias has the alias's line.
func (p *position) roundedLines(path []string) (lines []int) {
	if !p.rounded {
		return nil
	}
	if len(p.children) == 0 {
		return []int{p.line}
	}
	for name, child := range p.children {
		if len(path) == 0 || name == "<<" && p.children[path[0]] == nil {
			lines = append(lines, child.roundedLines(path)...)
		} else if name == path[0] {
			lines = append(lines, child.roundedLines(path[1:])...)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// unpack returns the object, or its items if it is a List or an array. o.APIVersion and o.Kind are defaults for JSON that lacks them.
func unpack(o Object) ([]Object, error) {
	o.Line = o.position.line
	fail := func(message string, path ...string) ([]Object, error) {
		return nil, &Error{o.File, o.LineOf(path...), message}
	}
	var fields, metadata map[string]json.RawMessage
	if o.JSON[0] == '[' {
		o.JSON, o.position = fmt.Appendf(nil, `{"apiVersion":"v1","kind":"List","items":%s}`, o.JSON), o.position.asList()
	}
	if json.Unmarshal(o.JSON, &fields) != nil || fields == nil {
		return fail("this is not a Kubernetes object, which has apiVersion, kind and metadata")
	}
	if fields["op"] != nil && fields["path"] != nil && fields["kind"] == nil {
		return fail("this is a JSON patch, and not an object; give -f the folder of its kustomization, or the output of: kubectl kustomize FOLDER")
	}
	if o.Kind == "" {
		o.APIVersion, o.Kind = svcatType(fields)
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
	if o.IsTemplate() {
		o.Objects = templateObjects(o, fields["objects"])
	}
	return []Object{o}, nil
}

func unpackItems(list Object, items []json.RawMessage) ([]Object, error) {
	var objects []Object
	for i, raw := range items {
		item := Object{File: list.File, JSON: raw, position: list.position.item("items", i)}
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
