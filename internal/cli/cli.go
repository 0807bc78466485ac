// Package cli is the chandler command.
package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // Kubeconfigs may name a login plugin.
)

// Main runs the command line, and returns the exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	root := &cobra.Command{
		Use:           "chandler",
		Short:         "A service catalog for Kubernetes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		controllerCommand(), brokerCommand(), versionCommand(), getCommand(),
		retryCommand(), rotateCommand(), abandonCommand(), claimCommand(), adoptCommand(), discardCommand(),
	)
	root.AddCommand(insightCommands()...)
	root.AddCommand(migrateCommand(), consoleCommand())
	root.SetArgs(args[1:])
	if err := root.ExecuteContext(ctx); err != nil {
		writeLine(os.Stderr, "error: %v", err)
		return 1
	}
	return 0
}
