package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/chandler-catalog/chandler/internal/actions"
)

func retryCommand() *cobra.Command {
	var ref actions.Ref
	kinds := []actions.Kind{actions.Instance, actions.Binding, actions.Broker}
	return retrying(&ref, &cobra.Command{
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
	return retrying(&ref, &cobra.Command{
		Use:               "touch instance NAME",
		Short:             "Retry an instance, under svcat's name for that",
		Args:              nameInto(&ref, actions.Instance),
		ValidArgsFunction: completeRef(actions.Instance),
	})
}

// retrying makes a command retry what its arguments put in ref.
func retrying(ref *actions.Ref, cmd *cobra.Command) *cobra.Command {
	var wait waiting
	withCluster(cmd, func(ctx context.Context, s *session, _ []string) (err error) {
		if ref.Kind == actions.Broker && wait.on {
			return errors.New("--wait cannot follow a broker's refresh, since one that finds no change leaves no trace; leave it out")
		}
		if ref.Namespace = s.namespace; ref.Kind == actions.Broker && !s.named {
			if *ref, err = s.FindBroker(ctx, s.namespace, ref.Name); err != nil {
				return err
			}
		}
		if err := s.Retry(ctx, *ref); err != nil {
			return err
		}
		s.did("%s is being tried again", ref)
		return wait.untilSettled(ctx, s, *ref)
	})
	wait.addFlags(cmd)
	dryRunFlag(cmd)
	return cmd
}

func abandonCommand() *cobra.Command {
	var (
		ref  actions.Ref
		yes  bool
		wait waiting
	)
	cmd := withCluster(&cobra.Command{
		Use:   "abandon instance|binding NAME",
		Short: "Delete an object and leave what it has at the broker",
		Long: "Delete an instance or a binding with no call to its broker, and print the ids that stay there.\n" +
			"An instance leaves a receipt. A binding's Secret is deleted, but its credentials are not revoked.",
		Example:           "  chandler abandon instance orders -n shop",
		Args:              refInto(&ref, actions.Instance, actions.Binding),
		ValidArgsFunction: completeRef(actions.Instance, actions.Binding),
	}, func(ctx context.Context, s *session, _ []string) error {
		ref.Namespace = s.namespace
		if err := s.abandon(ctx, yes, s.confirm, ref); err != nil {
			return err
		}
		return wait.untilSettled(ctx, s, ref)
	})
	yesFlag(cmd, &yes)
	wait.addFlags(cmd)
	dryRunFlag(cmd)
	return cmd
}

// abandon gives up on objects, after one question for them all.
func (s *session) abandon(ctx context.Context, yes bool, confirm func(context.Context, string) error, refs ...actions.Ref) error {
	var (
		plans        []actions.Abandonment
		consequences []string
	)
	for _, ref := range refs {
		plan, err := s.PlanAbandon(ctx, ref)
		if err != nil {
			return err
		}
		plans, consequences = append(plans, plan), append(consequences, fmt.Sprintf("deletes %s and leaves %s", ref, leftBehind(plan)))
	}
	if !yes && !s.dryRun() {
		if err := confirm(ctx, "this "+strings.Join(consequences, "; it ")); err != nil {
			return err
		}
	}
	for _, plan := range plans {
		left, err := s.Abandon(ctx, plan)
		if err != nil {
			return err
		}
		s.did("%s is abandoned, and leaves %s", plan.Ref, leftBehind(left))
	}
	return nil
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
		ValidArgsFunction: completeRef(actions.Instance, actions.Binding),
	}, func(ctx context.Context, s *session, _ []string) error {
		if ref.Namespace = s.namespace; everywhere {
			ref.Namespace = ""
		}
		if all {
			claimed, err := s.ClaimAll(ctx, ref.Namespace)
			for _, ref := range claimed {
				s.did("%s is claimed", ref)
			}
			if len(claimed) == 0 && err == nil {
				s.note("nothing waits for a claim")
			}
			return err
		}
		claimed, err := s.Claim(ctx, ref)
		if claimed {
			s.did("%s is claimed", ref)
		} else if err == nil {
			s.say("%s belongs to this cluster already", ref)
		}
		return err
	})
	cmd.Flags().BoolVar(&all, "all", false, "Claim every instance and binding in the namespace that waits for it")
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "With --all, claim in every namespace")
	dryRunFlag(cmd)
	return cmd
}
