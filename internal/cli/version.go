package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/version"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this program's version", Args: noArgs}
	format := outputFlag(cmd, "text", "json", "yaml")
	cmd.Flags().BoolP("client", "c", true, "As in svcat and kubectl; no cluster is ever asked")
	cmd.Flag("client").Hidden = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info := version.Get()
		if format.structured() {
			return format.encode(cmd.OutOrStdout(), info)
		}
		line := fmt.Sprintf("chandler %s, %s, %s", info.Version, info.Go, info.Platform)
		if info.Commit != "" {
			line += fmt.Sprintf(", commit %.12s of %s", info.Commit, info.Date)
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), line)
		return err
	}
	return cmd
}
