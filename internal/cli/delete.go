package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
)

// deleteFlags holds the flags of a command that deletes.
type deleteFlags struct {
	yes, abandon bool
	wait         waitFlags
	// listed are the bindings that the command looked up itself. It is not an error if one has been deleted since.
	listed []actions.Ref
}

func (r *deleteFlags) addFlags(cmd *cobra.Command) {
	yesFlag(cmd, &r.yes)
	r.wait.addFlags(cmd)
	dryRunFlag(cmd)
}

func (r *deleteFlags) addAbandonFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&r.abandon, "abandon", false, "Call no broker, and leave there what may go on costing money")
}

// remove deletes objects in order. It checks them all, and asks once, before it deletes any.
func (r *deleteFlags) remove(ctx context.Context, s *session, refs ...actions.Ref) error {
	var err error
	if r.abandon {
		// Scripts for svcat answer this question through a pipe.
		err = s.abandon(ctx, s.client.PlanAbandon, r.yes, s.ask, refs...)
	} else {
		err = r.delete(ctx, s, refs)
	}
	if err != nil {
		return err
	}
	return r.wait.untilSettled(ctx, s, refs...)
}

func (r *deleteFlags) delete(ctx context.Context, s *session, refs []actions.Ref) error {
	var (
		plans                  []actions.Deletion
		consequences, warnings []string
	)
	for _, ref := range refs {
		plan, err := s.client.PlanDeletion(ctx, ref)
		if apierrors.IsNotFound(err) && slices.Contains(r.listed, ref) {
			continue
		} else if err != nil {
			return err
		}
		plans, consequences = append(plans, plan), append(consequences, plan.Consequence())
		if blockers := slices.DeleteFunc(plan.Blockers, func(h actions.Ref) bool { return slices.Contains(refs, h) }); len(blockers) > 0 {
			warning := ref.String() + " is deleted only after " + actions.ListRefs(blockers)
			if ref.Kind == actions.Instance {
				warning += ". To delete its bindings: chandler unbind " + ref.Name + " -n " + ref.Namespace
			}
			warnings = append(warnings, warning)
		}
	}
	if s.warn(warnings...); len(plans) == 0 {
		return nil
	}
	consequence := "this " + strings.Join(consequences, "; it ")
	if s.dryRun() {
		s.note("%s", consequence)
	}
	if err := s.confirmOnTerminal(ctx, r.yes, consequence); err != nil {
		return err
	}
	for _, plan := range plans {
		if err := s.client.Delete(ctx, plan); err != nil {
			return err
		}
		if plan.Retained {
			s.reportChange("%s is being deleted; what it has at the broker stays", plan.Ref)
		} else {
			s.reportChange("%s is being deleted", plan.Ref)
		}
	}
	return nil
}

// bindingsOf returns the bindings to an instance that are in the session's namespace. The instance may be gone.
func (s *session) bindingsOf(ctx context.Context, instance v1.Reference) (refs []actions.Ref, err error) {
	bindings, err := s.client.BindingsTo(ctx, s.namespace, instance)
	for _, binding := range bindings {
		refs = append(refs, actions.RefOf(binding))
	}
	return refs, err
}

func deprovisionCommand() *cobra.Command {
	var (
		ref    actions.Ref
		r      deleteFlags
		unbind bool
	)
	cmd := withCluster(&cobra.Command{
		Use:        "deprovision NAME",
		SuggestFor: []string{"delete", "destroy", "remove", "rm"},
		Short:      "Delete a service and its data",
		Long: "Delete an instance. Unless its deletionPolicy is Retain, the broker deletes the service and its data, once the\n" +
			"instance's bindings are gone. A terminal is told what will be lost, and asked first.",
		Example:           "  chandler deprovision orders --unbind --wait",
		Args:              nameInto(&ref, actions.Instance),
		ValidArgsFunction: completeName(actions.Instance),
	}, func(ctx context.Context, s *session, _ []string) (err error) {
		if ref.Namespace = s.namespace; unbind {
			if r.listed, err = s.bindingsOf(ctx, v1.Reference{Name: ref.Name}); err != nil {
				return err
			}
		}
		return r.remove(ctx, s, append(slices.Clone(r.listed), ref)...)
	})
	cmd.Flags().BoolVar(&unbind, "unbind", false, "Delete the instance's bindings too")
	r.addAbandonFlag(cmd)
	r.addFlags(cmd)
	return cmd
}

func unbindCommand() *cobra.Command {
	var (
		names []string
		r     deleteFlags
	)
	cmd := withCluster(&cobra.Command{
		Use:     "unbind ([NAMESPACE/]INSTANCE | --name BINDING)",
		Short:   "Revoke credentials, and delete their Secret",
		Long:    "Delete all of this namespace's bindings to an instance, or those that --name gives. A terminal is asked first.",
		Example: "  chandler unbind orders\n  chandler unbind --name reports --wait",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 0 && len(names) == 0 || slices.Contains(args, "") || slices.Contains(names, "") {
				return usageError(cmd, "name one instance, or bindings with --name")
			}
			// An empty shell variable after --name must not select every binding.
			if len(names) == 0 && cmd.Flags().Changed("name") {
				return usageError(cmd, "--name is empty")
			}
			return nil
		},
		ValidArgsFunction: completeName(actions.Instance),
	}, func(ctx context.Context, s *session, args []string) (err error) {
		var refs []actions.Ref
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			refs = append(refs, actions.Ref{Kind: actions.Binding, Namespace: s.namespace, Name: name})
		}
		if len(args) == 0 {
			return r.remove(ctx, s, refs...)
		}
		instance := *parseReference(args[0])
		if r.listed, err = s.bindingsOf(ctx, instance); err != nil {
			return err
		}
		if i := slices.IndexFunc(refs, func(ref actions.Ref) bool { return !slices.Contains(r.listed, ref) }); i >= 0 {
			return fmt.Errorf("instance %s has no %s; see: chandler get bindings -n %s", args[0], refs[i], s.namespace)
		}
		if len(refs) == 0 {
			refs = r.listed
		}
		if len(refs) > 0 {
			return r.remove(ctx, s, refs...)
		}
		ref := actions.Ref{Kind: actions.Instance, Namespace: cmp.Or(instance.Namespace, s.namespace), Name: instance.Name}
		if _, err = s.client.Get(ctx, ref); err == nil {
			s.note("%s has no bindings in namespace %s", ref, s.namespace)
		}
		return err
	})
	cmd.Flags().StringSliceVar(&names, "name", nil, "A `BINDING` to delete; may be repeated")
	completeFlag(cmd, "name", fromCluster(func(ctx context.Context, s *session, _ []string) ([]string, error) {
		return s.namesOf(ctx, actions.Binding)
	}))
	r.addAbandonFlag(cmd)
	r.addFlags(cmd)
	return cmd
}
