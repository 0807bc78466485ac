// Package cli is the chandler command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // Kubeconfigs may name a login plugin.

	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/version"
)

// Main runs the command line, and returns the exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	root := Root()
	// Kubectl finds a plugin, and the program that completes it, by these names.
	switch strings.TrimSuffix(filepath.Base(args[0]), ".exe") {
	case "kubectl-chandler":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl chandler"}
	case "kubectl_complete-chandler":
		args = slices.Insert(slices.Clone(args), 1, cobra.ShellCompRequestCmd)
	}
	root.SetArgs(commandFirst(root, args[1:]))
	if err := root.ExecuteContext(ctx); err != nil {
		writeLine(os.Stderr, "error: %v", err)
		return 1
	}
	return 0
}

// commandFirst moves the command ahead of a boolean flag, as in `chandler -A get`. Cobra would take it for the flag's value.
func commandFirst(root *cobra.Command, args []string) []string {
	for i := 1; i < len(args) && strings.HasPrefix(args[0], "-"); i++ {
		cmd, _, _ := root.Find(args[i : i+1])
		isSwitch := false
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			isSwitch = isSwitch || flag.NoOptDefVal != "" && (args[i-1] == "--"+flag.Name || args[i-1] == "-"+flag.Shorthand)
		})
		if cmd == root {
			continue
		}
		if isSwitch {
			return slices.Concat(args[i:i+1], args[:i], args[i+1:])
		}
		break
	}
	return args
}

// Help lists commands in the order in which they are added.
func init() { cobra.EnableCommandSorting = false }

// Root returns the root command, with all its subcommands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "chandler",
		Short: "A service catalog for Kubernetes",
		Example: "  chandler marketplace\n  chandler provision orders --class postgresql --plan small --wait\n" +
			"  chandler bind orders --wait",
		Version:       version.Get().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Use services", marketplaceCommand(), provisionCommand(), bindCommand(), updateCommand(), upgradeCommand(),
		rotateCommand(), unbindCommand(), deprovisionCommand())
	group("Look and check", getCommand(), describeCommand(), consoleCommand(), treeCommand(), doctorCommand(), costCommand(),
		validateCommand(), runCommand())
	group("Get unstuck", retryCommand(), touchCommand(), abandonCommand(), adoptCommand(), discardCommand(), claimCommand())
	group("Run the catalog", registerCommand(), syncCommand(), deregisterCommand(), controllerCommand(), brokerCommand(), migrateCommand())
	root.AddCommand(versionCommand())
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.SetFlagErrorFunc(flagError)
	refuseUnknownCommands(root)
	help, _, _ := root.Find([]string{"help"}) // It has just been added.
	help.Args = func(_ *cobra.Command, args []string) error {
		if topic, rest, _ := root.Find(args); len(rest) > 0 && topic.HasSubCommands() {
			return unknownCommand(topic, rest[0])
		}
		return nil
	}
	return root
}

// refuseUnknownCommands makes each command that only groups others fail on an unknown subcommand.
func refuseUnknownCommands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		refuseUnknownCommands(cmd)
	}
	if parent.Runnable() || !parent.HasSubCommands() {
		return
	}
	// Unknown flags belong to the subcommand that the user meant, so report the subcommand and not them.
	parent.FParseErrWhitelist.UnknownFlags = true
	parent.Args = cobra.ArbitraryArgs
	parent.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return unknownCommand(cmd, args[0])
	}
}

func unknownCommand(parent *cobra.Command, word string) error {
	var names []string
	for _, sub := range parent.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
		if slices.Contains(sub.SuggestFor, word) {
			return fmt.Errorf("there is no command %q; did you mean %q? See: %s --help", word, sub.Name(), parent.CommandPath())
		}
	}
	return fmt.Errorf("there is no command %q%s See: %s --help", word, catalog.Suggestion(word, names), parent.CommandPath())
}

func flagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("%w. See: %s --help", err, cmd.CommandPath())
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, "--"+flag.Name)
		}
	})
	name := "--" + unknown.GetSpecifiedName()
	return fmt.Errorf("there is no flag %s%s See: %s --help", name, catalog.Suggestion(name, names), cmd.CommandPath())
}

func brokerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "broker",
		Short: "Run or check a service broker",
	}
	cmd.AddCommand(postgresCommand(), checkCommand())
	return cmd
}
