package console

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
)

// A widget is the way in which a field is entered.
type widget string

const (
	asText    widget = "text"
	asLines   widget = "lines"
	asChoice  widget = "choice"
	asChoices widget = "choices"
	asList    widget = "list"
	asJSON    widget = "json"
	asGroup   widget = "group"
)

// The posted value of a choice starts with this mark, so that an empty string differs from no choice.
const choiceMark = "="

// A control is a field on a page.
type control struct {
	forms.Field
	ID, Label   string
	Widget      widget
	Placeholder string
	// Needed means that the field and all its ancestors are required.
	Needed bool
	// Hidden means that the value is stored in a Secret, and that a stored value is not shown.
	Hidden   bool
	Choices  []string
	Controls []*control
	// Texts are the values entered now, and initial those that the page was first shown with.
	Texts, initial []string
	Errors         []string
}

// Key is the control's name in a posted form.
func (c *control) Key() string { return "p" + c.Pointer }

// Text is what a control with one value holds.
func (c *control) Text() string { return strings.Join(c.Texts, "") }

// Chosen reports whether a choice is among the texts.
func (c *control) Chosen(choice string) bool { return slices.Contains(c.Texts, choice) }

// Rows returns a list's items. There is always at least one row to type in.
func (c *control) Rows() []string {
	if len(c.Texts) == 0 {
		return []string{""}
	}
	return c.Texts
}

// Hint describes what may be entered, where the control itself does not show it.
func (c *control) Hint() string {
	var hints []string
	switch {
	case c.Widget == asJSON:
		hints = append(hints, "As JSON")
	case c.Type == forms.TypeInteger && c.Widget == asText:
		hints = append(hints, "A whole number")
	case c.Type == forms.TypeNumber && c.Widget == asText:
		hints = append(hints, "A number")
	case c.Type == forms.TypeAny && c.Widget == asText && c.TypeName() != "any":
		hints = append(hints, c.TypeName())
	}
	if allowed := c.Allowed(); allowed != "" && len(c.Choices) == 0 {
		hints = append(hints, allowed)
	}
	if len(c.Default) > 0 && c.Widget == asChoices {
		hints = append(hints, "the default is "+forms.ValueText(c.Default))
	}
	return sentence(strings.Join(hints, ", "))
}

// A form is the parameters of a plan, on a page.
type form struct {
	Controls []*control
	// JSON is free text for what the controls cannot express. Open expands it, because it is likely to be needed.
	JSON, JSONError string
	Open            bool
	// Hint says which alternatives the parameters as a whole have.
	Hint string
	// Errors belong to no control.
	Errors []string

	all []*control
}

// newForm lays out a schema. If current is not nil, it gives the values that the form changes.
func newForm(root forms.Field, current func(pointer string) json.RawMessage) *form {
	f := &form{Open: root.Complex && len(root.Fields) > 0}
	if len(root.Alternatives) > 0 {
		f.Hint = "The plan " + root.Allowed()
	}
	f.Controls = f.layOut(root.Fields, true, current)
	return f
}

func (f *form) layOut(fields []forms.Field, needed bool, current func(string) json.RawMessage) (controls []*control) {
	for _, field := range fields {
		c := &control{
			Field: field, ID: "field-" + strconv.Itoa(len(f.all)), Label: cmp.Or(field.Title, words(field.Name)),
			Widget: widgetFor(field), Needed: needed && field.Required, Hidden: field.Secret(),
		}
		f.all, controls = append(f.all, c), append(controls, c)
		switch {
		case c.Widget == asGroup:
			c.Controls = f.layOut(field.Fields, c.Needed, current)
		case c.Hidden && current != nil:
			c.initialize(nil)
			c.Placeholder, c.Needed = "Leave empty to keep it", false
		case c.Hidden:
			c.initialize(nil)
			c.Placeholder = ""
		case current != nil:
			c.initialize(current(field.Pointer))
		case c.Needed:
			c.initialize(field.Default)
		default:
			c.initialize(nil)
		}
	}
	return controls
}

// A browser drops the line breaks of what is pasted into an input of one line.
var manyLines = regexp.MustCompile(`(?i)(cert|certificate|pem|script|(public|private)[-_]?key)$`)

func widgetFor(f forms.Field) widget {
	switch {
	case f.Type == forms.TypeObject && !f.Complex:
		return asGroup
	case f.Type == forms.TypeObject, f.Type == forms.TypeArray && (f.Complex || f.Item == nil):
		return asJSON
	case f.Type == forms.TypeArray && len(f.Item.Enum) > 0:
		return asChoices
	case f.Type == forms.TypeArray:
		return asList
	case f.Type == forms.TypeString && len(f.Enum) == 0 && manyLines.MatchString(f.Name):
		return asLines
	case len(f.Enum) > 0, f.Type == forms.TypeBoolean:
		return asChoice
	}
	return asText
}

// initialize gives a control its choices, its placeholder and its first value, which may be nil.
func (c *control) initialize(value json.RawMessage) {
	var items []json.RawMessage
	switch {
	case value == nil:
	case c.Widget == asJSON:
		c.initial = []string{indented(value)}
	case (c.Widget == asList || c.Widget == asChoices) && json.Unmarshal(value, &items) == nil:
		c.initial = textsOf(items)
	default:
		c.initial = []string{forms.ValueText(value)}
	}
	switch broken := strings.ContainsAny(strings.Join(c.initial, ""), "\r\n"); {
	case c.Widget == asText && broken:
		c.Widget = asLines
	case c.Widget == asList && (broken || slices.Contains(c.initial, "")):
		c.Widget, c.initial = asJSON, []string{indented(value)}
	}
	c.Texts = c.initial
	if len(c.Default) > 0 {
		c.Placeholder = "Default: " + cmp.Or(forms.ValueText(c.Default), "empty")
	}
	switch {
	case c.Widget == asChoices:
		c.Choices = textsOf(c.Item.Enum)
	case c.Widget != asChoice:
		return
	case len(c.Enum) > 0:
		c.Choices = textsOf(c.Enum)
	default:
		c.Choices = []string{"true", "false"}
	}
	// A value that the schema no longer lists stays until it is changed.
	for _, text := range c.initial {
		if !slices.Contains(c.Choices, text) {
			c.Choices = append(c.Choices, text)
		}
	}
}

func textsOf(values []json.RawMessage) (texts []string) {
	for _, value := range values {
		texts = append(texts, forms.ValueText(value))
	}
	return texts
}

// asPosted undoes the difference between a text and what a browser sends back for it.
var asPosted = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\uFFFD")

// read loads a posted form. Empty values count as not given.
func (f *form) read(posted url.Values) {
	f.JSON = strings.TrimSpace(posted.Get("json"))
	f.Open = f.Open || f.JSON != ""
	if err := (forms.Input{JSON: f.JSON}).CheckJSON(); err != nil {
		f.JSONError = sentence(err.Error())
	}
	for _, c := range f.all {
		c.Texts = nil
		for _, text := range posted[c.Key()] {
			if text == "" || c.Widget == asJSON && strings.TrimSpace(text) == "" {
				continue
			}
			if len(c.Choices) > 0 {
				text = strings.TrimPrefix(text, choiceMark)
			}
			c.Texts = append(c.Texts, asPosted.Replace(text))
		}
	}
}

// edited reports whether the user changed a control. It ignores changes that the browser makes, such as to line endings.
func (c *control) edited() bool {
	was, is := slices.Clone(c.initial), slices.Clone(c.Texts)
	if len(c.Choices) > 0 {
		slices.Sort(was)
		slices.Sort(is)
		return !slices.Equal(was, is)
	}
	for i := range was {
		was[i] = asPosted.Replace(was[i])
	}
	return !slices.Equal(slices.DeleteFunc(was, func(text string) bool { return text == "" }), is)
}

// values returns what is entered in a control.
func (c *control) values() (values []forms.Value) {
	texts := c.Texts
	if len(texts) > 0 && c.Widget != asJSON && c.Item != nil && c.Item.Type == forms.TypeString {
		// Encode the list, because a single item that starts with a bracket would be parsed as the whole list.
		list, _ := json.Marshal(texts) // Strings always encode.
		texts = []string{string(list)}
	}
	for _, text := range texts {
		values = append(values, forms.Value{Pointer: c.Pointer, Text: text})
	}
	return values
}

// input returns all that is entered.
func (f *form) input() forms.Input {
	in := forms.Input{JSON: f.JSON}
	for _, c := range f.all {
		// Send a required object even if it is empty, so that each of its missing fields gets an error of its own.
		if c.Widget == asGroup && c.Needed && f.JSON == "" {
			in.Values = append(in.Values, forms.Value{Pointer: c.Pointer, Text: "{}"})
		}
		in.Values = append(in.Values, c.values()...)
	}
	return in
}

// change returns what was edited.
func (f *form) change(e *actions.Editor) actions.Change {
	change := actions.Change{Input: forms.Input{JSON: f.JSON}}
	for _, c := range f.all {
		if c.edited() {
			change.Unset = append(change.Unset, e.InlinePointers(c.Pointer)...)
			change.Input.Values = append(change.Input.Values, c.values()...)
		}
	}
	return change
}

// attachErrors puts each error beside the innermost control that it concerns.
func (f *form) attachErrors(invalid forms.ParametersError) {
	for _, fieldErr := range invalid {
		var at *control
		for _, c := range f.all {
			if strings.HasPrefix(fieldErr.Pointer+"/", c.Pointer+"/") {
				at = c
			}
		}
		switch {
		case at == nil:
			f.Errors = append(f.Errors, fieldErr.Error())
		case at.Pointer == fieldErr.Pointer:
			at.Errors = append(at.Errors, at.Label+" "+fieldErr.Message)
		default:
			at.Errors = append(at.Errors, fieldErr.Error())
		}
	}
}
