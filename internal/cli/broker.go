package cli

import "github.com/spf13/cobra"

func brokerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "broker",
		Short: "Run or check a service broker",
	}
	cmd.AddCommand(postgresCommand(), checkCommand())
	return cmd
}
