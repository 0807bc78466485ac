package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func rotateCommand() *cobra.Command {
	var ref actions.Ref
	return withCluster(&cobra.Command{
		Use:   "rotate binding NAME",
		Short: "Replace a binding's credentials",
		Long: "Ask for new credentials. The old ones work until every workload in spec.restart has rolled out\n" +
			"and spec.rotation.overlap has passed.",
		Example: "  chandler rotate binding orders -n shop",
		Args:    refInto(&ref, actions.Binding),
	}, func(ctx context.Context, s *session, _ []string) error {
		ref.Namespace = s.namespace
		if err := s.Rotate(ctx, ref); err != nil {
			return err
		}
		s.say("%s is asked to rotate", ref)
		return nil
	})
}
