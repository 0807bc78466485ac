package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"charm.land/huh/v2"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/text"
)

// maxHint bounds a broker's text in a prompt.
const maxHint = 300

// canPrompt reports whether a person would both see a prompt and be able to answer it.
func (s *session) canPrompt() bool { return s.onTerminal() && s.remarks().width > 0 }

// prompt shows one question, and leaves its answer behind as a line.
func (s *session) prompt(ctx context.Context, title string, field huh.Field, answer func() string) error {
	form := huh.NewForm(huh.NewGroup(field)).WithInput(s.cmd.InOrStdin()).WithOutput(s.cmd.ErrOrStderr())
	if os.Getenv("NO_COLOR") != "" {
		form = form.WithTheme(huh.ThemeFunc(huh.ThemeBase))
	} else {
		form = form.WithTheme(huh.ThemeFunc(huh.ThemeBase16))
	}
	if err := form.RunWithContext(ctx); errors.Is(err, huh.ErrUserAborted) || ctx.Err() != nil {
		return errStopped
	} else if err != nil {
		return fmt.Errorf("cannot ask for %s: %w", title, err)
	}
	s.remarks().paragraph(toneFaint, title+": "+answer())
	return nil
}

// choose asks for one of some choices, and returns its index. A tab may follow a choice, and then its description.
func (s *session) choose(ctx context.Context, title, hint string, choices []string, chosen int) (int, error) {
	const mostShown = 12
	options := make([]huh.Option[int], len(choices))
	for i, choice := range choices {
		options[i] = huh.NewOption(text.Clean(strings.Replace(choice, "\t", " - ", 1), max(s.remarks().width-6, leastRoom)), i)
	}
	field := huh.NewSelect[int]().Title(text.Clean(title, maxHint)).Description(text.Clean(hint, maxHint)).Options(options...).Value(&chosen)
	if len(choices) > mostShown {
		field = field.Height(mostShown + 2)
	}
	err := s.prompt(ctx, title, field, func() string {
		word, _, _ := strings.Cut(choices[chosen], "\t")
		return word
	})
	return chosen, err
}

// askFor asks for a field's value until check passes it.
func (s *session) askFor(ctx context.Context, field actions.Field, check func([]actions.Value) error) ([]actions.Value, error) {
	preset, hint := actions.ValueText(field.Default), cmp.Or(field.Description, field.Title)
	if choices := choicesOf(field); choices != nil {
		i, err := s.choose(ctx, field.Path(), hint, choices, max(slices.Index(choices, preset), 0))
		return []actions.Value{{Pointer: field.Pointer, Text: choices[i]}}, err
	}
	if allowed := field.Allowed(); allowed != "" {
		hint += " (" + allowed + ")"
	}
	var answer string
	input := huh.NewInput().Title(text.Clean(field.Path(), maxHint)).Description(text.Clean(hint, maxHint)).Value(&answer)
	if field.Password {
		input, preset = input.EchoMode(huh.EchoModePassword), ""
	}
	input = input.Placeholder(text.Clean(preset, maxHint)).Validate(func(typed string) error {
		if typed = cmp.Or(typed, preset); typed == "" {
			return errors.New("a value is required")
		}
		return check(valuesOf(field, typed))
	})
	err := s.prompt(ctx, field.Path(), input, func() string {
		if field.Password {
			return "(hidden)"
		}
		return cmp.Or(answer, preset)
	})
	return valuesOf(field, cmp.Or(answer, preset)), err
}

// draftAsking makes a draft from the flags. On a terminal, it asks for the required parameters that they leave out.
func (s *session) draftAsking(ctx context.Context, p *parameterFlags, form actions.Field, draft func(actions.Input) (*actions.Draft, error)) (*actions.Draft, error) {
	in, warnings, err := p.input(form)
	if err != nil {
		return nil, err
	}
	with := func(values []actions.Value) actions.Input {
		more := in
		more.Values = slices.Concat(in.Values, values)
		return more
	}
	for {
		d, err := draft(in)
		faults, unfit := errors.AsType[actions.ParametersError](err)
		if !unfit {
			s.warn(warnings...)
			return d, err
		}
		pointer := faults[0].Pointer
		if !s.canPrompt() || slices.ContainsFunc(faults, func(f actions.FieldError) bool { return !f.Missing() }) ||
			slices.ContainsFunc(in.Values, func(v actions.Value) bool { return v.Pointer == pointer }) {
			return nil, fmt.Errorf("the parameters do not fit the plan: %w", err)
		}
		// The next round names what an object lacks.
		values := []actions.Value{{Pointer: pointer, Text: "{}"}}
		if field, _ := form.At(pointer); len(field.Fields) == 0 || field.Complex {
			values, err = s.askFor(ctx, field, func(values []actions.Value) error {
				_, err := draft(with(values))
				faults, _ := errors.AsType[actions.ParametersError](err)
				if i := slices.IndexFunc(faults, func(f actions.FieldError) bool { return f.Pointer == pointer }); i >= 0 {
					return errors.New(text.Clean(faults[i].Error(), maxHint))
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
		in = with(values)
	}
}
