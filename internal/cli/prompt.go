package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"charm.land/huh/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/parameters"
	"github.com/chandler-catalog/chandler/internal/text"
)

// maxHint limits the length of a broker's text in a prompt.
const maxHint = 300

// canPrompt reports whether a person would both see a prompt and be able to answer it.
func (s *session) canPrompt() bool { return s.onTerminal() && s.stderr().width > 0 }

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
	s.stderr().paragraph(styleFaint, title+": "+answer())
	return nil
}

// choose asks the user to pick a choice, and returns its index. Each may be followed by a tab and a description.
func (s *session) choose(ctx context.Context, title, hint string, choices []string, chosen int) (int, error) {
	const mostShown = 12
	options := make([]huh.Option[int], len(choices))
	for i, choice := range choices {
		options[i] = huh.NewOption(text.Clean(strings.Replace(choice, "\t", " - ", 1), max(s.stderr().width-6, minLastColumn)), i)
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

// askFor asks for a field's value until check accepts it.
func (s *session) askFor(ctx context.Context, field forms.Field, check func([]forms.Value) error) ([]forms.Value, error) {
	preset, hint := forms.ValueText(field.Default), cmp.Or(field.Description, field.Title)
	if choices := choicesOf(field); choices != nil {
		i, err := s.choose(ctx, field.Path(), hint, choices, max(slices.Index(choices, preset), 0))
		return []forms.Value{{Pointer: field.Pointer, Text: choices[i]}}, err
	}
	if allowed := field.Allowed(); allowed != "" {
		hint += " (" + allowed + ")"
	}
	var answer string
	input := huh.NewInput().Title(text.Clean(field.Path(), maxHint)).Description(text.Clean(hint, maxHint)).Value(&answer)
	if field.Secret() {
		input, preset = input.EchoMode(huh.EchoModePassword), ""
	}
	input = input.Placeholder(text.Clean(preset, maxHint)).Validate(func(typed string) error {
		if typed = cmp.Or(typed, preset); typed == "" {
			return errors.New("a value is required")
		}
		return check(valuesOf(field, typed))
	})
	err := s.prompt(ctx, field.Path(), input, func() string {
		if field.Secret() {
			return "(hidden)"
		}
		return cmp.Or(answer, preset)
	})
	return valuesOf(field, cmp.Or(answer, preset)), err
}

// draftWithPrompts makes a draft from the flags. On a terminal, it asks for the required parameters that they leave out.
func (s *session) draftWithPrompts(ctx context.Context, p *parameterFlags, form forms.Field, draft func(forms.Input) (*actions.Draft, error)) (*actions.Draft, error) {
	in, warnings, err := p.input(s.cmd, form)
	if err != nil {
		return nil, err
	}
	with := func(values []forms.Value) forms.Input {
		more := in
		more.Values = slices.Concat(in.Values, values)
		return more
	}
	for {
		d, err := draft(in)
		invalid, unfit := errors.AsType[forms.ParametersError](err)
		if !unfit {
			s.warn(warnings...)
			return d, err
		}
		pointer := invalid[0].Pointer
		if !s.canPrompt() || slices.ContainsFunc(invalid, func(f forms.FieldError) bool { return !f.Missing() }) ||
			slices.ContainsFunc(in.Values, func(v forms.Value) bool { return v.Pointer == pointer }) {
			return nil, fmt.Errorf("the parameters do not fit the plan: %w", err)
		}
		field, _ := form.At(pointer)
		values, err := s.askForMissing(ctx, field, func(values []forms.Value) error {
			_, err := draft(with(values))
			return err
		})
		if err != nil {
			return nil, err
		}
		in = with(values)
	}
}

// askForMissing asks for a required field. try makes a draft with more values, and returns its error.
func (s *session) askForMissing(ctx context.Context, field forms.Field, try func([]forms.Value) error) (values []forms.Value, err error) {
	if len(field.Fields) == 0 || field.Type != forms.TypeObject {
		return s.askFor(ctx, field, func(values []forms.Value) error {
			invalid, _ := errors.AsType[forms.ParametersError](try(values))
			if i := slices.IndexFunc(invalid, func(f forms.FieldError) bool { return f.Pointer == field.Pointer }); i >= 0 {
				return errors.New(text.Clean(invalid[i].Error(), maxHint))
			}
			return nil
		})
	}
	// Set the object to {}, so that the next round reports which of its fields are missing.
	values = []forms.Value{{Pointer: field.Pointer, Text: "{}"}}
	if len(field.Alternatives) == 0 {
		return values, nil
	}
	var choices []string
	for _, names := range field.Alternatives {
		choices = append(choices, strings.Join(names, " and "))
	}
	chosen, err := s.choose(ctx, field.Path(), cmp.Or(field.Description, field.Title), choices, 0)
	if err != nil {
		return nil, err
	}
	for _, name := range field.Alternatives[chosen] {
		member, _ := field.At(parameters.Pointer(name))
		more, err := s.askForMissing(ctx, member, func(more []forms.Value) error { return try(slices.Concat(values, more)) })
		if err != nil {
			return nil, err
		}
		values = append(values, more...)
	}
	return values, nil
}

// onTerminal reports whether there is a person to ask.
func (s *session) onTerminal() bool {
	in, ok := s.cmd.InOrStdin().(*os.File)
	return ok && term.IsTerminal(int(in.Fd()))
}

var errStopped = errors.New("stopped; nothing was changed")

// confirm states a consequence, and asks on the terminal whether to go on.
func (s *session) confirm(ctx context.Context, consequence string) error {
	if !s.onTerminal() {
		return fmt.Errorf("%s. There is no terminal to ask on; to go on, add --yes", consequence)
	}
	return s.ask(ctx, consequence)
}

// confirmOnTerminal asks for confirmation only on a terminal. A script continues without it, as with svcat.
func (s *session) confirmOnTerminal(ctx context.Context, yes bool, consequence string) error {
	if yes || s.dryRun() || !s.onTerminal() {
		return nil
	}
	return s.ask(ctx, consequence)
}

// ask states a consequence, and reads from the standard input whether to go on.
func (s *session) ask(ctx context.Context, consequence string) error {
	s.note("%s.", consequence)
	fmt.Fprint(s.cmd.ErrOrStderr(), "Go on? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(s.cmd.InOrStdin()).ReadString('\n') // The end of input means no.
		answer <- line
	}()
	var line string
	select {
	case line = <-answer:
	case <-ctx.Done():
	}
	if !s.onTerminal() || !strings.HasSuffix(line, "\n") {
		fmt.Fprintln(s.cmd.ErrOrStderr())
	}
	switch {
	case slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line))):
		return nil
	case !s.onTerminal():
		return fmt.Errorf("%w. To go on, add --yes", errStopped)
	}
	return errStopped
}

func yesFlag(cmd *cobra.Command, yes *bool) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, "Do not ask")
}
