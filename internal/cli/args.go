package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// refInto parses "KIND NAME" or "KIND/NAME" into ref, before any connection is made. It leaves the namespace empty.
func refInto(ref *actions.Ref, kinds ...actions.Kind) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			args = strings.Split(args[0], "/")
		}
		if len(args) != 2 || args[1] == "" || strings.Contains(args[1], "/") {
			return usageError(cmd, "name one object")
		}
		kind, _ := actions.ParseKind(args[0])
		if !slices.Contains(kinds, kind) {
			return kindError(cmd, args[0], kindWords(kinds))
		}
		*ref = actions.Ref{Kind: kind, Name: args[1]}
		return nil
	}
}

// nameInto is refInto for a command that takes only one kind, so that the kind may be left out.
func nameInto(ref *actions.Ref, kind actions.Kind) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 && args[0] != "" && !strings.Contains(args[0], "/") {
			args = []string{string(kind), args[0]}
		} else if _, isKind := actions.ParseKind(cmp.Or(append(args, "")...)); len(args) != 1 && !isKind {
			return usageError(cmd, "name one "+string(kind))
		}
		return refInto(ref, kind)(cmd, args)
	}
}

// noArgs is for a command that has only flags.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, and not %q. See: %s --help", cmd.Name(), args[0], cmd.CommandPath())
	}
	return nil
}

func oneArg(problem string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usageError(cmd, problem)
		}
		return nil
	}
}

func kindWords(kinds []actions.Kind) []string {
	words := make([]string, len(kinds))
	for i, kind := range kinds {
		words[i] = string(kind)
	}
	return words
}

func kindError(cmd *cobra.Command, word string, kinds []string) error {
	problem := fmt.Sprintf("%q is not a kind that this command takes", word)
	if hint := catalog.Suggestion(word, kinds); hint != "." {
		return errors.New(problem + hint)
	}
	return usageError(cmd, problem)
}

// parseReference reads NAME or NAMESPACE/NAME. It returns nil for an empty string.
func parseReference(word string) *v1.Reference {
	if namespace, name, ok := strings.Cut(word, "/"); ok {
		return &v1.Reference{Namespace: namespace, Name: name}
	} else if word != "" {
		return &v1.Reference{Name: word}
	}
	return nil
}

func usageError(cmd *cobra.Command, problem string) error {
	return fmt.Errorf("%s; usage: %s %s", problem, cmd.Parent().CommandPath(), cmd.Use)
}
