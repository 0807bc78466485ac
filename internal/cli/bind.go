package cli

import (
	"context"

	"github.com/spf13/cobra"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/naming"
)

func bindCommand() *cobra.Command {
	var (
		req      actions.BindRequest
		params   parameterFlags
		delivery deliveryFlags
		out      submitFlags
		layout   *choice
	)
	planOf := func(ctx context.Context, s *session, args []string) (*v1.ServicePlan, forms.Field, error) {
		if len(args) != 1 || args[0] == "" {
			return nil, forms.Field{}, usageError(s.cmd, "name one instance")
		}
		req.Namespace, req.Instance = s.namespace, *parseReference(args[0])
		plan, err := s.client.BindPlan(ctx, req)
		if plan == nil {
			return nil, forms.FromSchema(""), err
		}
		return plan, forms.FromSchema(plan.Spec.Schemas.Bind), nil
	}
	cmd := withCluster(&cobra.Command{
		Use:   "bind [NAMESPACE/]INSTANCE",
		Short: "Get credentials to a service, in a Secret",
		Long:  "Create a binding to an instance of this namespace, or to one that another namespace shares with it.",
		Example: "  chandler bind orders --wait\n  chandler bind orders --restart all --rotate-every 720h --expose\n" +
			"  chandler bind orders --name reports --secret-name reports-db -p role=reader",
		ValidArgsFunction: completeName(actions.Instance),
	}, func(ctx context.Context, s *session, args []string) error {
		plan, form, err := planOf(ctx, s, args)
		if err != nil {
			return err
		}
		req.Secret.Format = map[string]v1.SecretFormat{"keys": v1.FormatKeys, "json": v1.FormatJSON, "vcap": v1.FormatVCAP}[layout.value]
		d, err := s.draftWithPrompts(ctx, &params, form, func(in forms.Input) (*actions.Draft, error) {
			req.Input = in
			return s.client.DraftBinding(ctx, req)
		})
		if err != nil {
			return seeAlso(err, describePlanCommand(plan))
		}
		binding := d.Object.(*v1.ServiceBinding)
		lifetime := actions.CredentialLifetime(plan, binding)
		if err := delivery.apply(ctx, s, binding, lifetime); err != nil {
			return err
		}
		if err := out.submit(ctx, s, d, "is created; its credentials go to Secret %s", naming.SecretNameOf(binding)); err != nil {
			return err
		}
		if binding.Spec.Expose != nil {
			s.note("for the name of its Service, see: chandler describe binding %s -n %s", binding.Name, binding.Namespace)
		}
		explainRotation(ctx, s, binding, lifetime)
		return nil
	})
	flags := cmd.Flags()
	flags.StringVar(&req.Name, "name", "", "The binding's name (default: the instance's)")
	flags.StringVar(&req.Secret.Name, "secret-name", "", "The Secret's name (default: the binding's)")
	flags.StringVar(&req.ExternalID, "external-id", "", "Adopt the binding that has this id at the broker")
	layout = choiceFlag(cmd, "secret-format", "", "How the Secret lays out the credentials", "keys", "json", "vcap")
	labelsFlag(cmd, &req.Labels)
	params.addFlags(cmd, func(ctx context.Context, s *session, args []string) (forms.Field, error) {
		_, form, err := planOf(ctx, s, args)
		return form, err
	})
	delivery.addFlags(cmd)
	out.addFlags(cmd)
	return cmd
}
