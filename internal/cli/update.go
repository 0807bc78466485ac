package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
)

func updateCommand() *cobra.Command {
	var (
		ref     actions.Ref
		plan    string
		unset   []string
		protect bool
		params  parameterFlags
		out     submitFlags
		policy  *choice
	)
	edit := func(ctx context.Context, s *session, args []string, plan string) (*actions.Editor, error) {
		if err := nameInto(&ref, actions.Instance)(s.cmd, args); err != nil {
			return nil, err
		}
		ref.Namespace = s.namespace
		e, err := s.client.Edit(ctx, ref, plan)
		return e, rewordForFlags(err)
	}
	cmd := withCluster(&cobra.Command{
		Use:               "update NAME",
		SuggestFor:        []string{"edit", "set", "patch", "scale"},
		Short:             "Change a service's plan or parameters",
		Long:              "Change an instance. What is not named stays as it is: objects merge, and a list is replaced. No change deletes a service.",
		Example:           "  chandler update orders --plan large --wait\n  chandler update orders -p storageGB=50 --unset backup.window",
		ValidArgsFunction: completeName(actions.Instance),
		Args: func(cmd *cobra.Command, args []string) error {
			if !slices.ContainsFunc([]string{"plan", "param", "params-json", "secret", "unset", "deletion-policy", "deletion-protection"}, cmd.Flags().Changed) {
				return errors.New("say what to change, for example with --plan or -p. See: " + cmd.CommandPath() + " --help")
			}
			return nameInto(&ref, actions.Instance)(cmd, args)
		},
	}, func(ctx context.Context, s *session, args []string) error {
		e, err := edit(ctx, s, args, plan)
		if err != nil {
			return err
		}
		form, change := e.Form(), actions.Change{DeletionPolicy: deletionPolicies[policy.value]}
		for _, name := range unset {
			change.Unset = append(change.Unset, form.PointerOf(name))
		}
		if s.cmd.Flags().Changed("deletion-protection") {
			change.DeletionProtection = &protect
		}
		d, err := s.draftWithPrompts(ctx, &params, form, func(in forms.Input) (*actions.Draft, error) {
			change.Input = in
			return s.client.DraftChange(ctx, e, change)
		})
		switch {
		case err != nil:
			return seeAlso(err, describePlanCommand(e.Target))
		case d.Unchanged():
			return out.submit(ctx, s, d, "is unchanged")
		case plan != "" && e.Target != e.Current:
			return out.submit(ctx, s, d, "is moving to plan %s, %s", e.Target.Spec.Name, actions.DescribePlan(e.Target).Price())
		}
		return out.submit(ctx, s, d, "is changed")
	})
	flags := cmd.Flags()
	flags.StringVar(&plan, "plan", "", "The plan to move to, by name or id")
	flags.StringSliceVar(&unset, "unset", nil, "The `NAME` of a parameter to remove; may be repeated")
	flags.BoolVar(&protect, "deletion-protection", false, "Refuse to delete the instance; =false allows it again")
	policy = deletionPolicyFlag(cmd)
	completeFlag(cmd, "plan", fromCluster(func(ctx context.Context, s *session, args []string) ([]string, error) {
		e, err := edit(ctx, s, args, "")
		if err != nil {
			return nil, err
		}
		return planWords(e.Class.Plans), nil
	}))
	params.addFlags(cmd, func(ctx context.Context, s *session, args []string) (forms.Field, error) {
		e, err := edit(ctx, s, args, plan)
		if err != nil {
			return forms.Field{}, err
		}
		return e.Form(), nil
	})
	out.addFlags(cmd)
	return cmd
}

func upgradeCommand() *cobra.Command {
	var (
		ref     actions.Ref
		version string
		yes     bool
		out     submitFlags
	)
	cmd := withCluster(&cobra.Command{
		Use:               "upgrade NAME",
		Short:             "Move a service to the version that its plan offers",
		Long:              "Apply the upgrade that `chandler get instances` shows. It can mean downtime, so a terminal is asked first.",
		Example:           "  chandler upgrade orders --wait",
		Args:              nameInto(&ref, actions.Instance),
		ValidArgsFunction: completeName(actions.Instance),
	}, func(ctx context.Context, s *session, _ []string) error {
		ref.Namespace = s.namespace
		d, err := s.client.DraftUpgrade(ctx, ref, version)
		if err != nil {
			return err
		}
		status := d.Object.(*v1.ServiceInstance).Status.Maintenance
		switch {
		case status == nil || status.Available == "":
			return out.submit(ctx, s, d, "has no upgrade on offer")
		case d.Unchanged():
			return out.submit(ctx, s, d, "asks for version %s already", status.Available)
		}
		consequence := "this upgrades " + ref.String() + " to version " + status.Available + ": " + cmp.Or(status.Description, "it can mean downtime")
		if err := s.confirmOnTerminal(ctx, yes, strings.TrimSuffix(consequence, ".")); err != nil {
			return err
		}
		return out.submit(ctx, s, d, "is being upgraded to version %s", status.Available)
	})
	cmd.Flags().StringVar(&version, "to", "", "Fail unless this `VERSION` is the one on offer")
	yesFlag(cmd, &yes)
	out.addFlags(cmd)
	return cmd
}
