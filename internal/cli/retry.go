package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func rotateCommand() *cobra.Command {
	var (
		ref  actions.Ref
		wait waitFlags
	)
	cmd := withCluster(&cobra.Command{
		Use:   "rotate [binding] NAME",
		Short: "Replace a binding's credentials",
		Long: "Ask for new credentials. The old ones work until every workload that the binding restarts has new pods,\n" +
			"and spec.rotation.overlap has passed. --wait ends when the new ones are in the Secret.",
		Example:           "  chandler rotate orders -n shop --wait",
		Args:              nameInto(&ref, actions.Binding),
		ValidArgsFunction: completeName(actions.Binding),
	}, func(ctx context.Context, s *session, _ []string) error {
		ref.Namespace = s.namespace
		if err := s.client.Rotate(ctx, ref); err != nil {
			return err
		}
		s.reportChange("%s is asked to rotate", ref)
		for _, risk := range s.client.RotationRisks(ctx, ref) {
			s.warn(risk.String())
		}
		return wait.untilReady(ctx, s, ref)
	})
	wait.addFlags(cmd)
	dryRunFlag(cmd)
	return cmd
}

func retryCommand() *cobra.Command {
	var ref actions.Ref
	kinds := []actions.Kind{actions.Instance, actions.Binding, actions.Broker}
	return withRetry(&ref, &cobra.Command{
		Use:   "retry instance|binding|broker NAME",
		Short: "End a wait and try again now",
		Long: "End whatever wait an instance or a binding is in, or refresh a broker's catalog.\n" +
			"Without -n, a broker is looked for in the current namespace and then in the global one.",
		Example:           "  chandler retry instance orders -n shop --wait\n  chandler retry broker/data",
		Args:              refInto(&ref, kinds...),
		ValidArgsFunction: completeRef(kinds...),
	})
}

func touchCommand() *cobra.Command {
	var ref actions.Ref
	return withRetry(&ref, &cobra.Command{
		Use:               "touch instance NAME",
		Short:             "Retry an instance, under svcat's name for that",
		Args:              nameInto(&ref, actions.Instance),
		ValidArgsFunction: completeRef(actions.Instance),
	})
}

// withRetry makes a command retry the object that its arguments put in ref.
func withRetry(ref *actions.Ref, cmd *cobra.Command) *cobra.Command {
	var wait waitFlags
	withCluster(cmd, func(ctx context.Context, s *session, _ []string) (err error) {
		if ref.Kind == actions.Broker && wait.on {
			return errors.New("--wait cannot follow a broker's refresh, since one that finds no change leaves no trace; leave it out")
		}
		if ref.Namespace = s.namespace; ref.Kind == actions.Broker && !s.namespaceGiven {
			if *ref, err = s.client.FindBroker(ctx, s.namespace, ref.Name); err != nil {
				return err
			}
		}
		if err := s.client.Retry(ctx, *ref); err != nil {
			return err
		}
		s.reportChange("%s is being tried again", ref)
		return wait.untilSettled(ctx, s, *ref)
	})
	wait.addFlags(cmd)
	dryRunFlag(cmd)
	return cmd
}
