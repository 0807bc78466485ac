package cli

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// parameterFlags holds the flags -p, --params-json and -s.
type parameterFlags struct {
	assignments, secrets []string
	json                 string
}

func (p *parameterFlags) addFlags(cmd *cobra.Command, find formFinder) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&p.assignments, "param", "p", nil, "A parameter as `NAME=VALUE`, typed by the plan's schema; may be repeated")
	flags.StringVar(&p.json, "params-json", "", "Parameters as one `JSON` object")
	flags.StringSliceVarP(&p.secrets, "secret", "s", nil, "`SECRET[KEY]` that holds a JSON object of parameters, or NAME=SECRET[KEY] for one value")
	completeFlag(cmd, "param", completeParameters(find))
}

// splitAssignments reads one -p. As in svcat, a=1,b=2 is two assignments, and may be quoted as CSV. Text that svcat
// refuses, such as tags=a,b or a JSON value, is one assignment.
func splitAssignments(flag string) []string {
	records, err := csv.NewReader(strings.NewReader(flag)).ReadAll()
	if err != nil || len(records) != 1 || slices.ContainsFunc(records[0], func(part string) bool { return !strings.Contains(part, "=") }) {
		return []string{flag}
	}
	return records[0]
}

var secretKey = regexp.MustCompile(`^(?:([^=]+)=)?\s*([^\[\s]+)\s*\[\s*([^\]\s]+)\s*\]\s*$`)

// input reads the flags for a form. It warns about parameters that look misspelt.
func (p *parameterFlags) input(form forms.Field) (in forms.Input, warnings []string, err error) {
	in.JSON = p.json
	for _, flag := range p.assignments {
		for _, assignment := range splitAssignments(flag) {
			name, value, ok := strings.Cut(assignment, "=")
			if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !ok || name == "" {
				return in, nil, errors.New("write each -p as NAME=VALUE")
			}
			field, declared := form.At(form.PointerOf(name))
			if !declared && !form.Complex && field.Name == name {
				warnings = append(warnings, fmt.Sprintf("the plan does not list the parameter %q%s", name, strings.TrimSuffix(catalog.Suggestion(name, pathsOf(form)), ".")))
			}
			in.Values = append(in.Values, valuesOf(field, value)...)
		}
	}
	for _, flag := range p.secrets {
		match := secretKey.FindStringSubmatch(flag)
		if match == nil {
			return in, nil, errors.New("write each -s as 'SECRET[KEY]', or as 'NAME=SECRET[KEY]' for one parameter")
		}
		source := v1.ParameterSource{SecretKeyRef: &v1.KeyReference{LocalReference: v1.LocalReference{Name: match[2]}, Key: match[3]}}
		if match[1] != "" {
			source.Path = form.PointerOf(strings.TrimSpace(match[1]))
		}
		in.From = append(in.From, source)
	}
	return in, warnings, nil
}

// valuesOf splits the text for a list at its commas, unless it is JSON.
func valuesOf(field forms.Field, text string) (values []forms.Value) {
	if field.Item != nil && text == "" {
		text = "[]"
	}
	if field.Item == nil || strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") {
		return []forms.Value{{Pointer: field.Pointer, Text: text}}
	}
	for item := range strings.SplitSeq(text, ",") {
		values = append(values, forms.Value{Pointer: field.Pointer, Text: strings.TrimSpace(item)})
	}
	return values
}

func pathsOf(form forms.Field) (paths []string) {
	for _, field := range form.All() {
		paths = append(paths, field.Path())
	}
	return paths
}

// parameterTable lists a form's fields. It has no rows if the form has no fields.
func parameterTable(form forms.Field) *table {
	t := newTable("NAME", "TYPE", "DEFAULT", "DESCRIPTION")
	t.indent = "  "
	var add func(parent forms.Field, prefix string)
	add = func(parent forms.Field, prefix string) {
		for _, field := range parent.Fields {
			kind := cmp.Or(string(field.Type), "any")
			if field.Item != nil {
				kind = "list of " + cmp.Or(string(field.Item.Type), "any")
			}
			const widestDefault = 24
			preset, rules := forms.ValueText(field.Default), []string{field.Allowed()}
			switch {
			case field.Required && prefix == "":
				preset = "(required)"
			case field.Required:
				preset, rules = "", append(rules, "required in "+strings.TrimSuffix(prefix, "."))
			case len(preset) > widestDefault:
				preset, rules = "…", append(rules, "default "+preset)
			}
			if field.Password {
				rules = append(rules, "kept in a Secret")
			}
			about := cmp.Or(field.Description, field.Title)
			if rules = slices.DeleteFunc(rules, func(rule string) bool { return rule == "" }); len(rules) > 0 {
				about += " (" + strings.Join(rules, "; ") + ")"
			}
			if t.add(prefix+field.Name, kind, preset, about); field.Required {
				t.setStyle(2, styleBusy)
			}
			if add(field, prefix+field.Name+"."); field.Item != nil {
				add(*field.Item, prefix+field.Name+"[].")
			}
		}
	}
	add(form, "")
	return t
}

// parameters writes a form under a heading, or nothing if it has no fields.
func (s screen) parameters(title string, form forms.Field) {
	if t := parameterTable(form); len(t.rows) > 0 {
		s.heading(title)
		s.table(t)
	}
}
