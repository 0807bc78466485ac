package cli

import "github.com/spf13/cobra"

func postgresCommand() *cobra.Command { return &cobra.Command{Use: "postgres", Hidden: true} }
