package cli

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/naming"
)

// An offerChoice names a plan in the marketplace.
type offerChoice struct {
	class, plan, broker string
	byObjectName        bool
}

var (
	specFields    = strings.NewReplacer("set spec.class to", "name the class by", "set spec.plan to", "set --plan to", "set spec.broker to", "set --broker to")
	specReference = regexp.MustCompile(`\{name: ([-.\w]+), namespace: ([-\w]+)\}`)
)

// inFlags rewords a failed look-up, which speaks of a manifest.
func inFlags(err error) error {
	if _, ok := errors.AsType[*catalog.LookupError](err); ok {
		return errors.New(specReference.ReplaceAllString(specFields.Replace(err.Error()), "$2/$1"))
	}
	return err
}

// find looks the choice up. With ask, it asks for what the choice leaves open.
func (c offerChoice) find(ctx context.Context, s *session, m *actions.Marketplace, ask bool) (class actions.ClassOffer, plan actions.PlanOffer, err error) {
	switch i := slices.IndexFunc(m.Classes, func(o actions.ClassOffer) bool { return o.Object.Name == c.class }); {
	case i >= 0 && c.byObjectName:
		class = m.Classes[i]
	case c.class == "" && ask && len(m.Classes) > 0:
		var choices []string
		for _, class := range m.Classes {
			choices = append(choices, class.Name+"\t"+class.Description)
		}
		i, err = s.choose(ctx, "class", "", choices, 0)
		class = m.Classes[i]
	case c.class == "":
		err = errors.New("name a class with --class. See: chandler marketplace")
	default:
		class, err = m.Class(c.class, parseReference(c.broker))
	}
	if err != nil {
		return class, plan, inFlags(err)
	}
	if i := slices.IndexFunc(class.Plans, func(p actions.PlanOffer) bool { return p.Object.Name == c.plan }); i >= 0 && c.byObjectName {
		return class, class.Plans[i], nil
	}
	if plan, err = m.Plan(class, c.plan); err != nil && c.plan == "" && ask && len(class.Plans) > 1 {
		i, err := s.choose(ctx, "plan", "", planWords(class.Plans), 0)
		return class, class.Plans[i], err
	}
	return class, plan, inFlags(err)
}

func labelsFlag(cmd *cobra.Command, labels *map[string]string) {
	cmd.Flags().StringToStringVarP(labels, "labels", "l", nil, "Labels for the new object, as `KEY=VALUE,...`")
}

var deletionPolicies = map[string]v1.DeletionPolicy{"delete": v1.DeletionPolicyDelete, "retain": v1.DeletionPolicyRetain}

func deletionPolicyFlag(cmd *cobra.Command) *choice {
	return choiceFlag(cmd, "deletion-policy", "", "What deleting the instance does to the service", "delete", "retain")
}

func provisionCommand() *cobra.Command {
	var (
		ref    actions.Ref
		wanted offerChoice
		order  actions.Order
		params parameterFlags
		out    submission
		policy *choice
	)
	cmd := withCluster(&cobra.Command{
		Use:        "provision NAME --class CLASS [--plan PLAN]",
		SuggestFor: []string{"create", "order", "new"},
		Short:      "Order a service",
		Long: "Create an instance of a plan. Its parameters are checked against the plan's schema first, and passwords go to a Secret.\n" +
			"On a terminal, a class, a plan and required parameters that are left out are asked for.",
		Example: "  chandler provision orders --class postgresql --plan small -p storageGB=20 --wait\n" +
			"  chandler provision orders --class postgresql -s 'admin.password=orders-admin[password]'\n" +
			"  chandler provision orders --class postgresql --dry-run -o yaml > orders.yaml",
		Args: nameInto(&ref, actions.Instance),
	}, func(ctx context.Context, s *session, _ []string) error {
		m, err := s.client.Marketplace(ctx, s.namespace)
		if err != nil {
			return err
		}
		if order.Class, order.Plan, err = wanted.find(ctx, s, m, s.canPrompt()); err != nil {
			return err
		}
		order.Name, order.DeletionPolicy = ref.Name, deletionPolicies[policy.value]
		d, err := s.draftAsking(ctx, &params, order.Plan.Form(), func(in actions.Input) (*actions.Draft, error) {
			order.Input = in
			return s.client.DraftOrder(ctx, m, order)
		})
		if err != nil {
			return seeAlso(err, "chandler marketplace "+entryWord(order.Class.CatalogEntry))
		}
		if order.ExternalID != "" {
			return out.submit(ctx, s, d, "is created, to adopt service %s if a receipt grants it", order.ExternalID)
		}
		return out.submit(ctx, s, d, "is ordered: %s, plan %s, %s", order.Class.Name, order.Plan.Name, order.Plan.Price())
	})
	flags := cmd.Flags()
	flags.StringVar(&wanted.class, "class", "", "The class, by name or id")
	flags.StringVar(&wanted.plan, "plan", "", "The plan, by name or id (default: the operator's choice, or the only one)")
	flags.StringVar(&wanted.broker, "broker", "", "The broker, as NAME or NAMESPACE/NAME, if several offer the class")
	flags.BoolVarP(&wanted.byObjectName, "kube-name", "k", false, "Also know the class and plan by the names of their objects")
	flags.StringVar(&order.ExternalID, "external-id", "", "Adopt the service of this id, for which the namespace has a receipt")
	flags.BoolVar(&order.DeletionProtection, "deletion-protection", false, "Refuse to delete the instance")
	policy = deletionPolicyFlag(cmd)
	labelsFlag(cmd, &order.Labels)
	completeCatalogFlags(cmd)
	params.addFlags(cmd, func(ctx context.Context, s *session, _ []string) (form actions.Field, err error) {
		m, err := s.client.Marketplace(ctx, s.namespace)
		if err != nil {
			return form, err
		}
		_, plan, err := wanted.find(ctx, s, m, false)
		if err != nil {
			return form, err
		}
		return plan.Form(), nil
	})
	out.addFlags(cmd)
	return cmd
}

// seeAlso names the command that lists the parameters, if the fault is in them.
func seeAlso(err error, command string) error {
	if _, ok := errors.AsType[actions.ParametersError](err); ok {
		return errors.New(err.Error() + ". See: " + command)
	}
	return err
}

func describePlanCommand(plan *v1.ServicePlan) string {
	if plan == nil {
		return "chandler marketplace"
	}
	return "chandler describe plan " + entryWord(plan.Spec.Class) + "/" + entryWord(plan.Spec.CatalogEntry)
}

func bindCommand() *cobra.Command {
	var (
		req    actions.BindRequest
		params parameterFlags
		out    submission
		layout *choice
	)
	planOf := func(ctx context.Context, s *session, args []string) (*v1.ServicePlan, actions.Field, error) {
		if len(args) != 1 || args[0] == "" {
			return nil, actions.Field{}, usageError(s.cmd, "name one instance")
		}
		req.Namespace, req.Instance = s.namespace, *parseReference(args[0])
		plan, err := s.client.BindPlan(ctx, req)
		if plan == nil {
			return nil, actions.FormOf(""), err
		}
		return plan, actions.FormOf(plan.Spec.Schemas.Bind), nil
	}
	cmd := withCluster(&cobra.Command{
		Use:               "bind [NAMESPACE/]INSTANCE",
		Short:             "Get credentials to a service, in a Secret",
		Long:              "Create a binding to an instance of this namespace, or to one that another namespace shares with it.",
		Example:           "  chandler bind orders --wait\n  chandler bind orders --name reports --secret-name reports-db -p role=reader",
		ValidArgsFunction: completeName(actions.Instance),
	}, func(ctx context.Context, s *session, args []string) error {
		plan, form, err := planOf(ctx, s, args)
		if err != nil {
			return err
		}
		req.Secret.Format = map[string]v1.SecretFormat{"keys": v1.FormatKeys, "json": v1.FormatJSON, "vcap": v1.FormatVCAP}[layout.value]
		d, err := s.draftAsking(ctx, &params, form, func(in actions.Input) (*actions.Draft, error) {
			req.Input = in
			return s.client.DraftBinding(ctx, req)
		})
		if err != nil {
			return seeAlso(err, describePlanCommand(plan))
		}
		return out.submit(ctx, s, d, "is created; its credentials go to Secret %s", naming.SecretNameOf(d.Object.(*v1.ServiceBinding)))
	})
	flags := cmd.Flags()
	flags.StringVar(&req.Name, "name", "", "The binding's name (default: the instance's)")
	flags.StringVar(&req.Secret.Name, "secret-name", "", "The Secret's name (default: the binding's)")
	flags.StringVar(&req.ExternalID, "external-id", "", "Adopt the binding that has this id at the broker")
	layout = choiceFlag(cmd, "secret-format", "", "How the Secret lays out the credentials", "keys", "json", "vcap")
	labelsFlag(cmd, &req.Labels)
	params.addFlags(cmd, func(ctx context.Context, s *session, args []string) (actions.Field, error) {
		_, form, err := planOf(ctx, s, args)
		return form, err
	})
	out.addFlags(cmd)
	return cmd
}
