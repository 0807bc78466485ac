package cli

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/text"
)

func marketplaceCommand() *cobra.Command {
	var (
		search, plan, broker string
		allNamespaces        bool
		format               outputFormat
	)
	cmd := withCluster(&cobra.Command{
		Use:        "marketplace [CLASS]",
		Aliases:    []string{"mp"},
		SuggestFor: []string{"catalog", "search", "services"},
		Short:      "See what this namespace may order",
		Long:       "List the classes on offer to the namespace. With a class, show its plans with their prices, the quota left and their parameters.",
		Example:    "  chandler marketplace --search sql\n  chandler marketplace postgresql",
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) > 1 || len(args) == 0 && plan != "":
				return usageError(cmd, "name one class")
			case len(args) == 1 && search != "" || allNamespaces && (search != "" || len(args) == 1):
				return usageError(cmd, "give only one of a class, --search and -A")
			}
			return nil
		},
		ValidArgsFunction: fromCluster(func(ctx context.Context, s *session, args []string) ([]string, error) {
			if len(args) > 0 {
				return nil, nil
			}
			return classWords(ctx, s, args)
		}),
	}, func(ctx context.Context, s *session, args []string) error {
		q := query{kind: classesKind, allNamespaces: allNamespaces, broker: broker, format: format, scope: &choice{}}
		if allNamespaces {
			return q.classes(ctx, s)
		}
		m, err := s.client.Marketplace(ctx, s.namespace)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			m.Classes = filterBy(&q, m.Search(search), "broker", broker, func(c actions.ClassInfo) []string {
				return []string{c.Broker.Name, c.Broker.Namespace + "/" + c.Broker.Name}
			})
		} else if m.Classes, err = oneClass(m, args[0], plan, broker); err != nil {
			return rewordForFlags(err)
		}
		s.warn(m.Caveats...)
		switch {
		case format.structured():
			return format.encode(s.cmd.OutOrStdout(), m)
		case !format.forPeople():
			for _, class := range m.Classes {
				s.result("%s", class.Name)
			}
		case len(args) == 1:
			showClass(s.stdout(), m.Classes[0], format.wide())
			s.result("To order: %s%s", orderCommand(m, m.Classes[0]), s.namespaceFlag())
		case len(m.Classes) > 0:
			s.stdout().table(marketplaceTable(m.Classes, format.wide()))
		case q.unmatched != "":
			s.note("no classes %s", q.unmatched)
		case search != "":
			s.note("nothing on offer to namespace %s matches", s.namespace)
		default:
			s.note("nothing is on offer to namespace %s; an operator checks the brokers with chandler doctor, or adds one with: %s", s.namespace, actions.RegisterCommand)
		}
		return nil
	})
	flags := cmd.Flags()
	flags.StringVarP(&search, "search", "s", "", "List only the classes in whose names, descriptions, tags or plans all these `WORDS` occur")
	flags.StringVar(&plan, "plan", "", "Show only this plan of the class")
	flags.StringVarP(&broker, "broker", "b", "", "Show only this broker's classes")
	flags.BoolVarP(&allNamespaces, "all-namespaces", "A", false, "List every broker's classes, whoever may order them")
	format = outputFlag(cmd)
	completePlanFlags(cmd, func(_ *session, args []string) string { return strings.Join(args, " ") })
	return cmd
}

func oneClass(m *actions.Marketplace, name, plan, broker string) ([]actions.ClassInfo, error) {
	class, err := m.Class(name, parseReference(broker))
	if err == nil && (plan != "" || len(class.Plans) == 0) {
		var only actions.PlanInfo
		only, err = m.Plan(class, plan)
		class.Plans = []actions.PlanInfo{only}
	}
	return []actions.ClassInfo{class}, err
}

// marketplaceTable has a row for each class, or for each plan if it is wide.
func marketplaceTable(classes []actions.ClassInfo, wide bool) *table {
	if wide {
		t := newTable("CLASS", "PLAN", "BROKER", "PRICE", "QUOTA", "DESCRIPTION")
		for _, class := range classes {
			for _, plan := range class.Plans {
				t.add(class.Name, plan.Name, class.Broker.Name, plan.Price(), quotaLeft(plan), plan.Description)
			}
		}
		return t
	}
	const widestPlans = 32
	t := newTable("CLASS", "PLANS", "FROM", "DESCRIPTION")
	for _, class := range classes {
		plans := class.Plans[0].Name
		for i, plan := range class.Plans[1:] {
			if len(plans)+len(plan.Name) > widestPlans {
				plans += fmt.Sprintf(", +%d", len(class.Plans)-1-i)
				break
			}
			plans += ", " + plan.Name
		}
		about := class.Description
		if slices.ContainsFunc(classes, func(c actions.ClassInfo) bool { return c.Name == class.Name && c.Broker != class.Broker }) {
			about += " (broker " + class.Broker.Name + ")"
		}
		from, _, more := strings.Cut(class.Plans[0].Price(), " + ")
		if more {
			from += " +"
		}
		t.add(class.Name, plans, from, about)
	}
	return t
}

func quotaLeft(plan actions.PlanInfo) string {
	switch q := plan.Quota; {
	case plan.Unconfirmed:
		return "unconfirmed"
	case q == nil:
		return ""
	case q.AtMost:
		return fmt.Sprintf("at most %d of %d left", q.Left, q.Limit)
	default:
		return fmt.Sprintf("%d of %d left", q.Left, q.Limit)
	}
}

func showClass(out screen, class actions.ClassInfo, wide bool) {
	title := class.Name
	if class.DisplayName != "" && class.DisplayName != class.Name {
		title += ": " + class.DisplayName
	}
	out.paragraph(styleStrong, title)
	out.paragraph(stylePlain, class.Description)
	facts := newTable()
	facts.field("Broker", class.Broker.Name)
	facts.field("Tags", strings.Join(class.Tags, ", "))
	facts.field("Documentation", class.DocumentationURL)
	out.table(facts)

	t := newTable("PLAN", "PRICE", "QUOTA", "ID", "DESCRIPTION")
	t.indent = "  "
	type group struct {
		form  forms.Field
		plans []string
	}
	var groups []group
	for _, plan := range class.Plans {
		name, about, form := plan.Name, plan.Description, plan.Form()
		if plan.Default {
			name += " (default)"
		}
		if len(plan.Bullets) > 0 {
			about += " (" + strings.Join(plan.Bullets, "; ") + ")"
		}
		if t.add(name, plan.Price(), quotaLeft(plan), plan.ID, about); plan.Quota != nil && plan.Quota.Left == 0 {
			t.setStyle(2, styleBad)
		}
		i := slices.IndexFunc(groups, func(g group) bool { return sameParameters(g.form, form) })
		if i < 0 {
			i, groups = len(groups), append(groups, group{form: form})
		}
		groups[i].plans = append(groups[i].plans, plan.Name)
	}
	if t.dropEmpty("QUOTA"); !wide {
		t.drop("ID")
	}
	out.heading("Plans")
	out.table(t)
	for _, g := range groups {
		if len(groups) == 1 {
			out.parameters("Parameters", g.form)
		} else {
			out.parameters("Parameters of "+strings.Join(g.plans, ", "), g.form)
		}
	}
	fmt.Fprintln(out.w)
}

// sameParameters reports whether two forms would be listed alike.
func sameParameters(a, b forms.Field) bool {
	return a.Allowed() == b.Allowed() && reflect.DeepEqual(parameterTable(a).rows, parameterTable(b).rows)
}

// orderCommand returns the command that orders a class's default plan, or else its cheapest.
func orderCommand(m *actions.Marketplace, class actions.ClassInfo) string {
	plan := class.Plans[max(slices.IndexFunc(class.Plans, func(p actions.PlanInfo) bool { return p.Default }), 0)]
	command := "chandler provision NAME --class " + entryArg(class.CatalogEntry) + " --plan " + entryArg(plan.CatalogEntry)
	if _, err := m.Class(class.Name, nil); err != nil {
		command += " --broker " + class.Broker.Namespace + "/" + class.Broker.Name
	}
	return command
}

// entryArg names a class or a plan in a command to paste. It uses the id if the name cannot be shown unchanged.
func entryArg(entry v1.CatalogEntry) string {
	const longest = 63
	if entry.Name == "" || text.Clean(entry.Name, longest) != entry.Name {
		return catalog.ShellWord(entry.ID)
	}
	return catalog.ShellWord(entry.Name)
}
