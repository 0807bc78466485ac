package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// A listable is a kind that get or describe takes.
type listable struct {
	one, many string
	// flags lists the filter flags that apply to the kind.
	flags string
}

var (
	instancesKind = listable{"instance", "instances", "selector class plan broker"}
	bindingsKind  = listable{"binding", "bindings", "selector show-secrets"}
	brokersKind   = listable{"broker", "brokers", "selector scope"}
	classesKind   = listable{"class", "classes", "selector scope broker kube-name"}
	plansKind     = listable{"plan", "plans", "selector scope broker class kube-name show-schemas"}
	receiptsKind  = listable{"receipt", "receipts", ""}
)

// parseListable reads a kind as kubectl or svcat would.
func parseListable(word string) (listable, bool) {
	if kind, ok := actions.ParseKind(word); ok {
		return map[actions.Kind]listable{actions.Instance: instancesKind, actions.Binding: bindingsKind, actions.Broker: brokersKind}[kind], true
	}
	switch strings.TrimPrefix(strings.TrimSuffix(strings.ToLower(word), "."+v1.GroupVersion.Group), "service") {
	case "class", "classes", "cl", "sclass":
		return classesKind, true
	case "plan", "plans", "pl", "splan":
		return plansKind, true
	case "receipt", "receipts":
		return receiptsKind, true
	}
	return listable{}, false
}

// A query is what get or describe is asked for.
type query struct {
	kind                          listable
	names                         []string
	selector, class, plan, broker string
	scope                         *choice
	allNamespaces, byObjectName   bool
	format                        outputFormat
	// unmatched describes the filter that matched nothing, as a phrase that follows "no plans".
	unmatched string
}

// parse reads KIND [NAME...] or KIND/NAME, and refuses the filters that do not apply to the kind.
func (q *query) parse(cmd *cobra.Command, args, kinds []string) error {
	if len(args) == 0 {
		return usageError(cmd, "name a kind")
	}
	word, name, joined := strings.Cut(args[0], "/")
	if q.names = args[1:]; joined {
		q.names = append([]string{name}, q.names...)
	}
	var ok bool
	if q.kind, ok = parseListable(word); !ok || !slices.Contains(kinds, q.kind.one) && !slices.Contains(kinds, q.kind.many) {
		return kindError(cmd, word, kinds)
	}
	// Accept KIND/NAME KIND/NAME, which is how -o name prints several objects.
	for i, name := range q.names {
		if word, rest, ok := strings.Cut(name, "/"); ok && joined && i > 0 {
			if kind, _ := parseListable(word); kind == q.kind {
				q.names[i] = rest
			}
		}
	}
	for _, flag := range strings.Fields(instancesKind.flags + " " + bindingsKind.flags + " " + plansKind.flags) {
		if cmd.Flags().Changed(flag) && !slices.Contains(strings.Fields(q.kind.flags), flag) {
			return fmt.Errorf("--%s does not apply to %s; leave it out", flag, q.kind.many)
		}
	}
	if slices.Contains(q.names, "") {
		return usageError(cmd, "a name is empty")
	}
	return nil
}

func (q *query) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVarP(&q.allNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	flags.StringVarP(&q.class, "class", "c", "", "Only the instances or plans of this class")
	flags.StringVarP(&q.broker, "broker", "b", "", "Only the instances, classes or plans of this broker")
	flags.BoolVarP(&q.byObjectName, "kube-name", "k", false, "Also know classes and plans by the names of their objects")
	q.scope = choiceFlag(cmd, "scope", "", "Whose brokers, classes or plans", scopeAll, scopeCluster, scopeNamespace)
}

// unmatchedName fails if the query names something, and a filter has left nothing.
func (q *query) unmatchedName() error {
	if len(q.names) == 0 || q.unmatched == "" {
		return nil
	}
	return fmt.Errorf("there is no %s %q %s", q.kind.one, q.names[0], q.unmatched)
}

// selectByName keeps the items that the query names, and fails if a name matches none. The first of an item's names is
// used for suggestions.
func selectByName[T any](q *query, items []T, namesOf func(T) []string) ([]T, error) {
	if len(q.names) == 0 {
		return items, nil
	} else if err := q.unmatchedName(); err != nil {
		return nil, err
	}
	var picked []T
	for _, name := range q.names {
		var usual []string
		before := len(picked)
		for _, item := range items {
			names := namesOf(item)
			if usual = append(usual, names[0]); slices.Contains(names, name) {
				picked = append(picked, item)
			}
		}
		if len(picked) == before {
			return nil, fmt.Errorf("there is no %s %q%s See: chandler get %s", q.kind.one, name, catalog.Suggestion(name, usual), q.kind.many)
		}
	}
	return picked, nil
}

// filterBy keeps the items whose class, plan or broker is the wanted one, or all if wanted is empty. The first of the
// names is used for suggestions.
func filterBy[T any](q *query, items []T, what, wanted string, namesOf func(T) []string) []T {
	if wanted == "" || len(items) == 0 {
		return items
	}
	var usual []string
	items = slices.DeleteFunc(items, func(item T) bool {
		names := namesOf(item)
		usual = append(usual, names[0])
		return !slices.Contains(names, wanted)
	})
	if len(items) == 0 {
		q.unmatched = fmt.Sprintf("of %s %q%s", what, wanted, strings.TrimSuffix(catalog.Suggestion(wanted, usual), "."))
	}
	return items
}

func ownName[T client.Object](obj T) []string { return []string{obj.GetName()} }

// A lister is one of the client's methods that list a kind.
type lister[T client.Object] func(ctx context.Context, namespace, selector string) ([]T, error)

// findNamespaced finds instances or bindings. Named objects are read one by one, so that no right to list is needed.
func findNamespaced[T client.Object](ctx context.Context, s *session, q *query, list lister[T]) (found []T, err error) {
	if q.allNamespaces || q.selector != "" || len(q.names) == 0 {
		namespace := s.namespace
		if q.allNamespaces {
			namespace = ""
		}
		if found, err = list(ctx, namespace, q.selector); err != nil {
			return nil, err
		}
		return selectByName(q, found, ownName)
	}
	for _, name := range q.names {
		obj, err := s.client.Get(ctx, actions.Ref{Kind: actions.Kind(q.kind.one), Namespace: s.namespace, Name: name})
		if err != nil {
			return nil, err
		}
		found = append(found, obj.(T))
	}
	return found, nil
}

// findScoped lists brokers, classes or plans: the global ones and then the namespace's. If the user may read only one of
// the two, it warns and continues.
func findScoped[T client.Object](ctx context.Context, s *session, q *query, list lister[T]) ([]T, error) {
	global, own := s.client.GlobalNamespace(), s.namespace
	if q.allNamespaces {
		own = ""
	}
	switch {
	case q.scope.value == scopeCluster:
		return list(ctx, global, q.selector)
	case q.scope.value == scopeNamespace || own == "" || own == global:
		found, err := list(ctx, own, q.selector)
		return slices.DeleteFunc(found, func(obj T) bool {
			return q.scope.value == scopeNamespace && own == "" && obj.GetNamespace() == global
		}), err
	}
	shared, sharedErr := list(ctx, global, q.selector)
	private, err := list(ctx, own, q.selector)
	if sharedErr != nil {
		err, sharedErr = sharedErr, err
	}
	if sharedErr == nil && apierrors.IsForbidden(err) {
		s.warn(err.Error())
		err = nil
	}
	return append(shared, private...), err
}

func (q *query) findInstances(ctx context.Context, s *session) ([]*v1.ServiceInstance, error) {
	found, err := findNamespaced(ctx, s, q, s.client.Instances)
	names := func(asked string, is *v1.CatalogEntry) []string {
		if is == nil {
			return []string{asked}
		}
		return []string{is.Name, is.ID}
	}
	found = filterBy(q, found, "broker", q.broker, func(i *v1.ServiceInstance) []string { return []string{valueOf(i.Status.Broker).Name} })
	found = filterBy(q, found, "class", q.class, func(i *v1.ServiceInstance) []string { return names(i.Spec.Class, i.Status.Class) })
	found = filterBy(q, found, "plan", q.plan, func(i *v1.ServiceInstance) []string { return names(i.Spec.Plan, i.Status.Plan) })
	return found, cmp.Or(err, q.unmatchedName())
}

func (q *query) findBrokers(ctx context.Context, s *session) ([]*v1.ServiceBroker, error) {
	found, err := findScoped(ctx, s, q, s.client.Brokers)
	if err != nil {
		return nil, err
	}
	return selectByName(q, found, ownName)
}

func (q *query) findClasses(ctx context.Context, s *session) ([]*v1.ServiceClass, error) {
	found, err := findScoped(ctx, s, q, s.client.Classes)
	if err != nil {
		return nil, err
	}
	found = filterBy(q, found, "broker", q.broker, func(c *v1.ServiceClass) []string { return []string{c.Spec.Broker} })
	slices.SortStableFunc(found, func(a, b *v1.ServiceClass) int { return strings.Compare(a.Spec.Name, b.Spec.Name) })
	return selectByName(q, found, func(c *v1.ServiceClass) []string { return []string{c.Spec.Name, c.Spec.ID, c.Name} })
}

// findPlans accepts both PLAN and CLASS/PLAN as a plan's name.
func (q *query) findPlans(ctx context.Context, s *session) ([]*v1.ServicePlan, error) {
	found, err := findScoped(ctx, s, q, s.client.Plans)
	if err != nil {
		return nil, err
	}
	var classes []*v1.ServiceClass
	if q.byObjectName {
		if classes, err = findScoped(ctx, s, &query{scope: q.scope, allNamespaces: q.allNamespaces}, s.client.Classes); err != nil {
			return nil, err
		}
	}
	classNames := func(p *v1.ServicePlan) []string {
		names := []string{p.Spec.Class.Name, p.Spec.Class.ID}
		if i := slices.IndexFunc(classes, func(c *v1.ServiceClass) bool { return planOfClass(p, c) }); i >= 0 {
			names = append(names, classes[i].Name)
		}
		return names
	}
	found = filterBy(q, found, "broker", q.broker, func(p *v1.ServicePlan) []string { return []string{p.Spec.Broker} })
	found = filterBy(q, found, "class", q.class, classNames)
	slices.SortStableFunc(found, func(a, b *v1.ServicePlan) int {
		return slices.Compare([]string{a.Spec.Class.Name, a.Spec.Name}, []string{b.Spec.Class.Name, b.Spec.Name})
	})
	return selectByName(q, found, func(p *v1.ServicePlan) (names []string) {
		own := []string{p.Spec.Name, p.Spec.ID, p.Name}
		for _, class := range classNames(p) {
			for _, name := range own {
				names = append(names, class+"/"+name)
			}
		}
		return append(names, own...)
	})
}

func planOfClass(p *v1.ServicePlan, c *v1.ServiceClass) bool {
	return p.Namespace == c.Namespace && p.Spec.Broker == c.Spec.Broker && p.Spec.Class.ID == c.Spec.ID
}

// completeListable completes a kind, and then its names.
func completeListable(kinds []string) cobra.CompletionFunc {
	return completeKindThen(kinds, func(ctx context.Context, s *session, args []string) (words []string, err error) {
		switch kind, _ := parseListable(args[0]); kind {
		case instancesKind, bindingsKind, brokersKind:
			return s.namesOf(ctx, actions.Kind(kind.one))
		case classesKind:
			return classWords(ctx, s, args)
		case plansKind:
			plans, err := (&query{scope: &choice{}}).findPlans(ctx, s)
			for _, plan := range plans {
				words = append(words, plan.Spec.Class.Name+"/"+plan.Spec.Name+"\t"+plan.Spec.Description)
			}
			return words, err
		}
		return nil, nil
	})
}

// An instanceFilter holds the flags -A and -l.
type instanceFilter struct {
	allNamespaces bool
	selector      string
}

func (f *instanceFilter) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "Cover every namespace")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "Cover only the instances with these labels, as in team=shop,tier!=dev")
}

func (f *instanceFilter) namespace(s *session) string {
	if f.allNamespaces {
		return ""
	}
	return s.namespace
}

func (f *instanceFilter) noteNone(s *session, what string) {
	if f.selector != "" {
		what += " with the labels " + f.selector
	}
	if f.allNamespaces {
		s.note("no %s in any namespace", what)
	} else {
		s.note("no %s in namespace %s; see the others with -n or -A", what, s.namespace)
	}
}
