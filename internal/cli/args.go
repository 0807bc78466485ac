package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

// parseRef reads "KIND NAME" or "KIND/NAME", for one of the given kinds. It leaves the namespace empty.
func parseRef(cmd *cobra.Command, args []string, kinds ...actions.Kind) (actions.Ref, error) {
	if len(args) == 1 {
		args = strings.Split(args[0], "/")
	}
	if len(args) != 2 || args[1] == "" || strings.Contains(args[1], "/") {
		return actions.Ref{}, usageError(cmd, "name one object")
	}
	kind, _ := actions.ParseKind(args[0])
	if !slices.Contains(kinds, kind) {
		return actions.Ref{}, usageError(cmd, fmt.Sprintf("%q is not a kind that this command takes", args[0]))
	}
	return actions.Ref{Kind: kind, Name: args[1]}, nil
}

// refInto checks a command's arguments before any connection is made, and stores what they name.
func refInto(ref *actions.Ref, kinds ...actions.Kind) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) (err error) {
		*ref, err = parseRef(cmd, args, kinds...)
		return err
	}
}

func usageError(cmd *cobra.Command, problem string) error {
	return fmt.Errorf("%s; usage: %s %s", problem, cmd.Parent().CommandPath(), cmd.Use)
}
