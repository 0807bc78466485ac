package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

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
			if *ref, err = s.client.FindBroker(ctx, s.namespace, ref.Name); err != nil {
				return err
			}
		}
		if err := s.client.Retry(ctx, *ref); err != nil {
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
		id   string
		yes  bool
		wait waiting
	)
	cmd := withCluster(&cobra.Command{
		Use:   "abandon instance|binding NAME",
		Short: "Delete an object and leave what it has at the broker",
		Long: "Delete an instance or a binding with no call to its broker, and print the ids that stay there.\n" +
			"An instance leaves a receipt. A binding's Secret is deleted, but its credentials are not revoked.\n" +
			"With --id the object stays as it is, and only that id is left: a failed create, or replaced credentials, that the broker does not delete.",
		Example:           "  chandler abandon instance orders -n shop\n  chandler abandon binding orders -n shop --id 7b0e5c1a-52f3-5d6e-8c41-0f9a2d3b6e75",
		Args:              refInto(&ref, actions.Instance, actions.Binding),
		ValidArgsFunction: completeRef(actions.Instance, actions.Binding),
	}, func(ctx context.Context, s *session, _ []string) error {
		ref.Namespace = s.namespace
		plan := s.client.PlanAbandon
		if s.cmd.Flags().Changed("id") {
			plan = func(ctx context.Context, ref actions.Ref) (actions.Abandonment, error) {
				return s.client.PlanAbandonID(ctx, ref, id)
			}
		}
		if err := s.abandon(ctx, plan, yes, s.confirm, ref); err != nil {
			return err
		}
		return wait.untilSettled(ctx, s, ref)
	})
	cmd.Flags().StringVar(&id, "id", "", "Give up on this one id, and keep the object and what it uses")
	yesFlag(cmd, &yes)
	wait.addFlags(cmd)
	dryRunFlag(cmd)
	return cmd
}

// abandon gives up on objects, after one question for them all.
func (s *session) abandon(ctx context.Context, planFor func(context.Context, actions.Ref) (actions.Abandonment, error),
	yes bool, confirm func(context.Context, string) error, refs ...actions.Ref,
) error {
	var (
		plans        []actions.Abandonment
		consequences []string
	)
	for _, ref := range refs {
		plan, err := planFor(ctx, ref)
		if err != nil {
			return err
		}
		verb := "deletes"
		if plan.OneID {
			verb = "keeps"
		}
		plans, consequences = append(plans, plan), append(consequences, fmt.Sprintf("%s %s and leaves %s", verb, ref, leftBehind(plan)))
	}
	if !yes && !s.dryRun() {
		if err := confirm(ctx, "this "+strings.Join(consequences, "; it ")); err != nil {
			return err
		}
	}
	var failures []error
	for i, plan := range plans {
		var err error
		if plans[i], err = s.client.Abandon(ctx, plan); err != nil {
			plans, failures = plans[:i], append(failures, err)
			break
		}
	}
	deadline := time.Now().Add(actions.AbandonPatience)
	for _, left := range plans {
		failures = append(failures, s.sayAbandoned(ctx, left, deadline))
	}
	return errors.Join(failures...)
}

// sayAbandoned says that a request has been carried out only once it has.
func (s *session) sayAbandoned(ctx context.Context, left actions.Abandonment, deadline time.Time) (err error) {
	done := s.dryRun()
	if !done {
		done, err = s.client.AwaitAbandon(ctx, left, deadline)
	}
	switch {
	case err != nil:
	case !done:
		s.did("%s is marked to leave %s", left.Ref, leftBehind(left))
		s.warn("the controller has not acted on that yet; check that it runs: chandler doctor")
	case left.OneID:
		s.did("%s stays, and leaves %s", left.Ref, leftBehind(left))
	default:
		s.did("%s is abandoned, and leaves %s", left.Ref, leftBehind(left))
	}
	return err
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
			claimed, err := s.client.ClaimAll(ctx, ref.Namespace)
			for _, ref := range claimed {
				s.did("%s is claimed", ref)
			}
			if len(claimed) == 0 && err == nil {
				s.note("nothing waits for a claim")
			}
			return err
		}
		claimed, err := s.client.Claim(ctx, ref)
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
