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

func abandonCommand() *cobra.Command {
	var (
		ref  actions.Ref
		id   string
		yes  bool
		wait waitFlags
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

// abandon abandons objects, after one confirmation for them all.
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
	deadline := time.Now().Add(actions.AbandonTimeout)
	for _, left := range plans {
		failures = append(failures, s.reportAbandoned(ctx, left, deadline))
	}
	return errors.Join(failures...)
}

// reportAbandoned waits for the controller, so that it reports an abandonment as done only when it is.
func (s *session) reportAbandoned(ctx context.Context, left actions.Abandonment, deadline time.Time) (err error) {
	done := s.dryRun()
	if !done {
		done, err = s.client.AwaitAbandon(ctx, left, deadline)
	}
	switch {
	case err != nil:
	case !done:
		s.reportChange("%s is marked to leave %s", left.Ref, leftBehind(left))
		s.warn("the controller has not acted on that yet; check that it runs: chandler doctor")
	case left.OneID:
		s.reportChange("%s stays, and leaves %s", left.Ref, leftBehind(left))
	default:
		s.reportChange("%s is abandoned, and leaves %s", left.Ref, leftBehind(left))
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
