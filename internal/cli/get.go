package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/naming"
)

func getCommand() *cobra.Command {
	var q query
	kinds := []string{"instances", "bindings", "brokers", "classes", "plans", "receipts"}
	cmd := withCluster(&cobra.Command{
		Use:        "get " + strings.Join(kinds, "|") + " [NAME...]",
		SuggestFor: []string{"list", "ls"},
		Short:      "List instances, bindings, brokers, classes, plans or receipts",
		Long: "List the namespace's instances or bindings, or the brokers, classes or plans that serve it. A plan is named as PLAN or CLASS/PLAN.\n" +
			"Receipts stand for services that were left at their brokers, or adopted. Every namespace's are listed, unless -n names one.",
		Example:           "  chandler get instances -A --class postgresql\n  chandler get binding orders -o yaml\n  chandler get plans --class postgresql",
		Args:              func(cmd *cobra.Command, args []string) error { return q.parse(cmd, args, kinds) },
		ValidArgsFunction: completeListable(kinds),
	}, func(ctx context.Context, s *session, _ []string) error {
		switch q.kind {
		case instancesKind:
			found, err := q.findInstances(ctx, s)
			return printList(ctx, s, &q, found, err, instanceTable, "BROKER", "VERSION", "ID")
		case bindingsKind:
			found, err := findNamespaced(ctx, s, &q, s.client.Bindings)
			return printList(ctx, s, &q, found, err, bindingTable, "EXPIRES", "ROTATES", "ID")
		case brokersKind:
			found, err := q.findBrokers(ctx, s)
			return printList(ctx, s, &q, found, err, brokerTable, "CLASSES", "PLANS", "API")
		case classesKind:
			return q.classes(ctx, s)
		case plansKind:
			found, err := q.findPlans(ctx, s)
			return printList(ctx, s, &q, found, err, planTable, "BROKER", "ID", "OBJECT")
		}
		return q.receipts(ctx, s)
	})
	q.addFlags(cmd)
	cmd.Flags().StringVarP(&q.selector, "selector", "l", "", "Only what has these labels, as in team=shop,tier!=dev")
	cmd.Flags().StringVarP(&q.plan, "plan", "p", "", "Only the instances of this plan")
	q.format = outputFlag(cmd)
	completeCatalogFlags(cmd)
	return cmd
}

func (q *query) classes(ctx context.Context, s *session) error {
	found, err := q.findClasses(ctx, s)
	return printList(ctx, s, q, found, err, classTable, "ID", "OBJECT")
}

// printList writes what a query found, or returns the query's error. A table's first column must be the namespace.
func printList[T client.Object](ctx context.Context, s *session, q *query, found []T, err error, tabulate func([]T) *table, onlyWide ...string) error {
	switch {
	case err != nil:
		return err
	case !q.format.forPeople():
		return printObjects(s.cmd.OutOrStdout(), q.format, found, len(q.names) == 1)
	case q.unmatched != "":
		s.note("no %s %s", q.kind.many, q.unmatched)
		return nil
	case len(found) == 0 && q.allNamespaces:
		s.note("no %s", q.kind.many)
		return nil
	case len(found) == 0:
		// As in kubectl, an empty list is not a failure, because scripts list a namespace while it is being deleted.
		if s.note("no %s for namespace %s", q.kind.many, s.namespace); s.namespaceGiven {
			if err := s.client.CheckNamespace(ctx, s.namespace); err != nil {
				s.warn(err.Error())
			}
		}
		return nil
	}
	t := tabulate(found)
	if t.dropEmpty("MESSAGE"); !q.format.wide() {
		t.drop(onlyWide...)
	}
	if !q.allNamespaces && q.kind != brokersKind {
		t.drop("NAMESPACE")
	}
	s.stdout().table(t)
	return nil
}

// notableReasons are those whose message is shown even though the object is ready.
var notableReasons = []condition.Reason{condition.ChangedOutside, condition.Unverified, condition.Suspended}

// statusOf returns an object's status in one word, with a message if the user needs to know more.
func statusOf(obj client.Object) (word string, with style, message string) {
	switch state := actions.StateOf(obj); {
	case state.Phase == actions.Stalled:
		return string(state.Phase), styleBad, state.Reason + ": " + state.Message
	case state.Phase == actions.Working:
		return state.Reason, styleBusy, state.Message
	case actions.AtRisk(obj) || slices.Contains(notableReasons, condition.Reason(state.Reason)):
		return string(state.Phase), styleBusy, state.Message
	default:
		return string(state.Phase), styleGood, ""
	}
}

// addStatusRow adds a row that starts with an object's name and ends with its status, age and message.
func addStatusRow(t *table, obj client.Object, fallbackMessage string, cells ...string) {
	word, with, message := statusOf(obj)
	row := slices.Concat([]string{obj.GetNamespace(), obj.GetName()}, cells, []string{word, ageOf(obj.GetCreationTimestamp().Time), cmp.Or(message, fallbackMessage)})
	t.add(row...).setStyle(len(row)-3, with)
}

func ageOf(t time.Time) string { return duration.HumanDuration(max(time.Since(t), 0)) }

func timeOf(t *metav1.Time) string {
	if t == nil {
		return ""
	}
	return condition.Time(t.Time)
}

// valueOf returns what a pointer points at, or the zero value.
func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func instanceTable(instances []*v1.ServiceInstance) *table {
	t := newTable("NAMESPACE", "NAME", "CLASS", "PLAN", "BROKER", "VERSION", "ID", "STATUS", "AGE", "MESSAGE")
	for _, i := range instances {
		maintenance, fallbackMessage := valueOf(i.Status.Maintenance), ""
		if maintenance.Available != "" {
			fallbackMessage = "an upgrade to " + maintenance.Available + " is on offer"
		}
		addStatusRow(t, i, fallbackMessage, cmp.Or(valueOf(i.Status.Class).Name, i.Spec.Class), cmp.Or(valueOf(i.Status.Plan).Name, i.Spec.Plan),
			valueOf(i.Status.Broker).Name, maintenance.Version, i.Status.ExternalID)
	}
	return t
}

func bindingTable(bindings []*v1.ServiceBinding) *table {
	t := newTable("NAMESPACE", "NAME", "INSTANCE", "SECRET", "EXPIRES", "ROTATES", "ID", "STATUS", "AGE", "MESSAGE")
	for _, b := range bindings {
		addStatusRow(t, b, "", strings.TrimPrefix(naming.InstanceOf(b).String(), b.Namespace+"/"), naming.SecretNameOf(b),
			timeOf(b.Status.ExpiresAt), timeOf(b.Status.NextRotation), b.Status.ExternalID)
	}
	return t
}

func brokerTable(brokers []*v1.ServiceBroker) *table {
	t := newTable("NAMESPACE", "NAME", "URL", "CLASSES", "PLANS", "API", "STATUS", "AGE", "MESSAGE")
	for _, b := range brokers {
		stored := valueOf(b.Status.Catalog)
		addStatusRow(t, b, "", cmp.Or(b.Spec.URL, b.Spec.Provider), strconv.Itoa(int(stored.Classes)), strconv.Itoa(int(stored.Plans)), b.Status.APIVersion)
	}
	return t
}

func entryDescription(description string, removed bool) string {
	if removed {
		return "(removed from the catalog) " + description
	}
	return description
}

func classTable(classes []*v1.ServiceClass) *table {
	t := newTable("NAMESPACE", "NAME", "BROKER", "PLANS", "ID", "OBJECT", "DESCRIPTION")
	for _, c := range classes {
		t.add(c.Namespace, c.Spec.Name, c.Spec.Broker, strconv.Itoa(int(c.Status.Plans)), c.Spec.ID, c.Name, entryDescription(c.Spec.Description, c.Status.Removed))
	}
	return t
}

func planTable(plans []*v1.ServicePlan) *table {
	t := newTable("NAMESPACE", "NAME", "CLASS", "BROKER", "PRICE", "ID", "OBJECT", "DESCRIPTION")
	for _, p := range plans {
		t.add(p.Namespace, p.Spec.Name, p.Spec.Class.Name, p.Spec.Broker, actions.DescribePlan(p).Price(), p.Spec.ID, p.Name,
			entryDescription(p.Spec.Description, p.Status.Removed))
	}
	return t
}
