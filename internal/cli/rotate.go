package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func rotateCommand() *cobra.Command {
	var (
		ref  actions.Ref
		wait waiting
	)
	cmd := withCluster(&cobra.Command{
		Use:   "rotate [binding] NAME",
		Short: "Replace a binding's credentials",
		Long: "Ask for new credentials. The old ones work until every workload in spec.restart has rolled out\n" +
			"and spec.rotation.overlap has passed. --wait ends when the new ones are in the Secret.",
		Example:           "  chandler rotate orders -n shop --wait",
		Args:              nameInto(&ref, actions.Binding),
		ValidArgsFunction: completeName(actions.Binding),
	}, func(ctx context.Context, s *session, _ []string) error {
		ref.Namespace = s.namespace
		if err := s.client.Rotate(ctx, ref); err != nil {
			return err
		}
		s.did("%s is asked to rotate", ref)
		return wait.untilReady(ctx, s, ref)
	})
	wait.addFlags(cmd)
	dryRunFlag(cmd)
	return cmd
}
