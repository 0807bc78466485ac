package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func claimCommand() *cobra.Command {
	var (
		ref                actions.Ref
		all, allNamespaces bool
	)
	cmd := withCluster(&cobra.Command{
		Use:   "claim (instance|binding NAME | --all [-A])",
		Short: "Take over what was restored from another cluster",
		Long: "Make this cluster the holder of instances and bindings that were restored from another one.\n" +
			"From then on, deleting them here deletes them at the broker. Stop the other cluster's controller first.",
		Example: "  chandler claim instance orders -n shop\n  chandler claim --all -A",
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case all && len(args) > 0:
				return usageError(cmd, "--all takes no kind or name")
			case all:
				return nil
			case allNamespaces:
				return usageError(cmd, "-A needs --all")
			}
			return refInto(&ref, actions.Instance, actions.Binding)(cmd, args)
		},
		ValidArgsFunction: completeRef(actions.Instance, actions.Binding),
	}, func(ctx context.Context, s *session, _ []string) error {
		if ref.Namespace = s.namespace; allNamespaces {
			ref.Namespace = ""
		}
		if all {
			claimed, err := s.client.ClaimAll(ctx, ref.Namespace)
			for _, ref := range claimed {
				s.reportChange("%s is claimed", ref)
			}
			if len(claimed) == 0 && err == nil {
				s.note("nothing waits for a claim")
			}
			return err
		}
		claimed, err := s.client.Claim(ctx, ref)
		if claimed {
			s.reportChange("%s is claimed", ref)
		} else if err == nil {
			s.result("%s belongs to this cluster already", ref)
		}
		return err
	})
	cmd.Flags().BoolVar(&all, "all", false, "Claim every instance and binding in the namespace that waits for it")
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "With --all, claim in every namespace")
	dryRunFlag(cmd)
	return cmd
}
