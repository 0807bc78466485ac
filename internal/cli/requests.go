package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func retryCommand() *cobra.Command {
	var ref actions.Ref
	return withCluster(&cobra.Command{
		Use:   "retry instance|binding|broker NAME",
		Short: "End a wait and try again now",
		Long: "End whatever wait an instance or a binding is in, or refresh a broker's catalog.\n" +
			"Without -n, a broker is looked for in the current namespace and then in the global one.",
		Example: "  chandler retry instance orders -n shop\n  chandler retry broker/data",
		Args:    refInto(&ref, actions.Instance, actions.Binding, actions.Broker),
	}, func(ctx context.Context, s *session, _ []string) (err error) {
		if ref.Namespace = s.namespace; ref.Kind == actions.Broker && !s.named {
			if ref, err = s.FindBroker(ctx, s.namespace, ref.Name); err != nil {
				return err
			}
		}
		if err := s.Retry(ctx, ref); err != nil {
			return err
		}
		s.say("%s is being tried again", ref)
		return nil
	})
}

func abandonCommand() *cobra.Command {
	var (
		ref actions.Ref
		yes bool
	)
	cmd := withCluster(&cobra.Command{
		Use:   "abandon instance|binding NAME",
		Short: "Delete an object and leave what it has at the broker",
		Long: "Delete an instance or a binding with no call to its broker, and print the ids that stay there.\n" +
			"An instance leaves a receipt. A binding's Secret is deleted, but its credentials are not revoked.",
		Example: "  chandler abandon instance orders -n shop",
		Args:    refInto(&ref, actions.Instance, actions.Binding),
	}, func(ctx context.Context, s *session, _ []string) error {
		ref.Namespace = s.namespace
		plan, err := s.PlanAbandon(ctx, ref)
		if err != nil {
			return err
		}
		if !yes {
			if err := s.confirm(ctx, fmt.Sprintf("this deletes %s and leaves %s", ref, leftBehind(plan))); err != nil {
				return err
			}
		}
		left, err := s.Abandon(ctx, plan)
		if err != nil {
			return err
		}
		s.say("%s is abandoned, and leaves %s", ref, leftBehind(left))
		return nil
	})
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "Do not ask")
	return cmd
}

func leftBehind(a actions.Abandonment) string {
	what, where := cmp.Or(strings.Join(a.IDs, ", "), "nothing"), "the broker"
	if a.Broker != "" {
		where = "broker " + a.Broker
	}
	if a.InstanceID != "" && len(a.IDs) > 0 {
		what += " of service " + a.InstanceID
	}
	switch {
	case a.Unreadable && len(a.IDs) == 0:
		what = "whatever its unreadable record lists"
	case a.Unreadable:
		what += " and whatever else its unreadable record lists"
	}
	return what + " at " + where
}

func claimCommand() *cobra.Command {
	var (
		ref             actions.Ref
		all, everywhere bool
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
			case everywhere:
				return usageError(cmd, "-A needs --all")
			}
			return refInto(&ref, actions.Instance, actions.Binding)(cmd, args)
		},
	}, func(ctx context.Context, s *session, _ []string) error {
		if ref.Namespace = s.namespace; everywhere {
			ref.Namespace = ""
		}
		if all {
			claimed, err := s.ClaimAll(ctx, ref.Namespace)
			for _, ref := range claimed {
				s.say("%s is claimed", ref)
			}
			if len(claimed) == 0 && err == nil {
				s.note("nothing waits for a claim")
			}
			return err
		}
		claimed, err := s.Claim(ctx, ref)
		if claimed {
			s.say("%s is claimed", ref)
		} else if err == nil {
			s.say("%s belongs to this cluster already", ref)
		}
		return err
	})
	cmd.Flags().BoolVar(&all, "all", false, "Claim every instance and binding in the namespace that waits for it")
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "With --all, claim in every namespace")
	return cmd
}
