package cli

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/parameters"
)

// parameterFlags holds the flags -p, --params-json and -s.
type parameterFlags struct {
	assignments, secrets []string
	json                 string
}

func (p *parameterFlags) addFlags(cmd *cobra.Command, find formFinder) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&p.assignments, "param", "p", nil, "A parameter as `NAME=VALUE`, typed by the plan's schema; may be repeated")
	flags.StringVar(&p.json, "params-json", "", "Parameters as one `JSON` or YAML object; @FILE reads it from a file, and @- from standard input")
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
func (p *parameterFlags) input(cmd *cobra.Command, form forms.Field) (in forms.Input, warnings []string, err error) {
	if cmd.Flags().Changed("params-json") {
		if in, err = readParamsJSON(p.json, cmd.InOrStdin()); err != nil {
			return in, nil, err
		}
	}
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

// readParamsJSON reads the value of --params-json. Neither JSON nor YAML can start with @, which names a file.
func readParamsJSON(value string, stdin io.Reader) (forms.Input, error) {
	path, isFile := strings.CutPrefix(value, "@")
	if !isFile {
		if info, err := os.Stat(value); err == nil && !info.IsDir() {
			return forms.Input{}, errors.New("--params-json takes the parameters themselves; to read that file, put @ before its name")
		}
		return forms.Input{JSON: value, JSONName: "--params-json"}, nil
	}
	name, from := "--params-json "+value, stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return forms.Input{}, fmt.Errorf("--params-json: %w", err)
		}
		defer file.Close()
		from = file
	}
	data, err := io.ReadAll(io.LimitReader(from, parameters.MaxText+1))
	if err != nil {
		return forms.Input{}, fmt.Errorf("--params-json: %w", err)
	}
	if len(data) > parameters.MaxText {
		return forms.Input{}, fmt.Errorf("%s is larger than the limit of %d KiB; send less", name, parameters.MaxText>>10)
	}
	return forms.Input{JSON: string(data), JSONName: name}, nil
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
			if field.Secret() {
				rules = append(rules, "kept in a Secret")
			}
			about := cmp.Or(field.Description, field.Title)
			if rules = slices.DeleteFunc(rules, func(rule string) bool { return rule == "" }); len(rules) > 0 {
				about += " (" + strings.Join(rules, "; ") + ")"
			}
			if t.add(prefix+field.Name, field.TypeName(), preset, about); field.Required {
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
		if allowed := form.Allowed(); len(form.Alternatives) > 0 {
			s.paragraph(stylePlain, "The plan "+allowed+".")
		}
	}
}
