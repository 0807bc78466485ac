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
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// planFlags select a plan in the marketplace.
type planFlags struct {
	class, plan, broker string
	byObjectName        bool
}

var (
	specFields    = strings.NewReplacer("set spec.class to", "name the class by", "set spec.plan to", "set --plan to", "set spec.broker to", "set --broker to")
	specReference = regexp.MustCompile(`\{name: ([-.\w]+), namespace: ([-\w]+)\}`)
)

// rewordForFlags makes the error of a failed catalog look-up name flags in place of manifest fields.
func rewordForFlags(err error) error {
	if _, ok := errors.AsType[*catalog.LookupError](err); ok {
		return errors.New(specReference.ReplaceAllString(specFields.Replace(err.Error()), "$2/$1"))
	}
	return err
}

// find looks up the class and the plan. With ask, it prompts for those that the flags leave out.
func (c planFlags) find(ctx context.Context, s *session, m *actions.Marketplace, ask bool) (class actions.ClassInfo, plan actions.PlanInfo, err error) {
	switch i := slices.IndexFunc(m.Classes, func(o actions.ClassInfo) bool { return o.Object.Name == c.class }); {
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
		return class, plan, rewordForFlags(err)
	}
	if i := slices.IndexFunc(class.Plans, func(p actions.PlanInfo) bool { return p.Object.Name == c.plan }); i >= 0 && c.byObjectName {
		return class, class.Plans[i], nil
	}
	if plan, err = m.Plan(class, c.plan); err != nil && c.plan == "" && ask && len(class.Plans) > 1 {
		i, err := s.choose(ctx, "plan", "", planWords(class.Plans), 0)
		return class, class.Plans[i], err
	}
	return class, plan, rewordForFlags(err)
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
		wanted planFlags
		order  actions.Order
		params parameterFlags
		out    submitFlags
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
			"  chandler provision orders --class postgresql --params-json @orders.json\n" +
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
		d, err := s.draftWithPrompts(ctx, &params, order.Plan.Form(), func(in forms.Input) (*actions.Draft, error) {
			order.Input = in
			return s.client.DraftOrder(ctx, m, order)
		})
		if err != nil {
			return seeAlso(err, "chandler marketplace "+entryArg(order.Class.CatalogEntry))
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
	params.addFlags(cmd, func(ctx context.Context, s *session, _ []string) (form forms.Field, err error) {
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

// seeAlso adds the command that lists the parameters to an error about them.
func seeAlso(err error, command string) error {
	if _, ok := errors.AsType[forms.ParametersError](err); ok {
		return errors.New(err.Error() + ". See: " + command)
	}
	return err
}

func describePlanCommand(plan *v1.ServicePlan) string {
	if plan == nil {
		return "chandler marketplace"
	}
	return "chandler describe plan " + entryArg(plan.Spec.Class) + "/" + entryArg(plan.Spec.CatalogEntry)
}
