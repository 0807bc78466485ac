package catalog

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
)

// A Listing is the classes and plans that are visible from one namespace, including removed ones.
type Listing struct {
	Classes []*v1.ServiceClass
	// Plans returns the plans of a class.
	Plans func(*v1.ServiceClass) []*v1.ServicePlan
	// Offer returns the rule under which the namespace may order a plan. If it is nil, every plan is offered.
	Offer func(*v1.ServicePlan) (v1.PlanOffer, bool)
}

// LookupKind says why a look-up failed.
type LookupKind string

const (
	// ClassNotFound means that no class has the name or id.
	ClassNotFound LookupKind = "ClassNotFound"
	// PlanNotFound means that no plan of the class has the name or id.
	PlanNotFound LookupKind = "PlanNotFound"
	// Ambiguous means that several entries fit.
	Ambiguous LookupKind = "Ambiguous"
	// Removed means that the entry has left its broker's catalog.
	Removed LookupKind = "Removed"
	// NotOffered means that the broker's spec.offers do not offer the entry to the namespace.
	NotOffered LookupKind = "NotOffered"
	// Incomplete means that an import is under way, so no answer can be trusted yet.
	Incomplete LookupKind = "Incomplete"
)

// LookupError is a failed look-up. Its message names the cause and what to do about it.
type LookupError struct {
	Kind    LookupKind
	Message string
}

func (e *LookupError) Error() string { return e.Message }

func failure(kind LookupKind, format string, args ...any) error {
	return &LookupError{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Class returns the one class that has ref as its name or id and is not removed. A non-nil broker limits the search.
// Within a broker, a match by id wins over a match by name; matches in several brokers are ambiguous.
func (l Listing) Class(ref string, broker *v1.Reference) (*v1.ServiceClass, error) {
	var listed, matches, removed []*v1.ServiceClass
	hasID := map[types.NamespacedName]bool{}
	for _, class := range l.Classes {
		if broker != nil && (class.Spec.Broker != broker.Name || broker.Namespace != "" && class.Namespace != broker.Namespace) {
			continue
		}
		named := class.Spec.ID == ref || class.Spec.Name == ref
		if class.Status.Removed {
			if named {
				removed = append(removed, class)
			}
			continue
		}
		listed = append(listed, class)
		if named {
			matches = append(matches, class)
		}
		if class.Spec.ID == ref {
			hasID[brokerOf(class)] = true
		}
	}
	matches = slices.DeleteFunc(matches, func(c *v1.ServiceClass) bool { return c.Spec.ID != ref && hasID[brokerOf(c)] })
	if len(matches) > 1 {
		// A class with no plan that can be ordered does not make the name ambiguous.
		withheld := func(c *v1.ServiceClass) bool {
			plans := plansInCatalog(l.Plans(c))
			return len(plans) == int(c.Status.Plans) && len(plans) > 0 && len(l.offeredPlans(plans)) == 0
		}
		if open := slices.DeleteFunc(slices.Clone(matches), withheld); len(open) > 0 {
			matches = open
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return nil, ambiguousClass(ref, matches)
	case len(removed) > 0:
		return nil, failure(Removed, "class %s has left the catalog of broker %s, so it takes no new instances; choose another. %s",
			quote(ref), choices(collect(removed, brokerName)), seeClasses)
	}
	return nil, l.classNotFound(ref, broker, listed)
}

func ambiguousClass(ref string, matches []*v1.ServiceClass) error {
	if len(sortedSet(collect(matches, func(c *v1.ServiceClass) string { return brokerOf(c).String() }))) == 1 {
		return failure(Ambiguous, "broker %s has several classes named %s; set spec.class to one of their ids: %s. %s",
			quote(matches[0].Spec.Broker), quote(ref),
			choices(collect(matches, func(c *v1.ServiceClass) string { return c.Spec.ID })), seeClasses)
	}
	brokers := collect(matches, func(c *v1.ServiceClass) string {
		return fmt.Sprintf("{name: %s, namespace: %s}", c.Spec.Broker, c.Namespace)
	})
	return failure(Ambiguous, "class %s is offered by several brokers; set spec.broker to one of %s. %s",
		quote(ref), join(sortedSet(brokers), ", "), seeClasses)
}

func (l Listing) classNotFound(ref string, broker *v1.Reference, listed []*v1.ServiceClass) error {
	switch {
	case len(l.Classes) == 0:
		return failure(ClassNotFound, "class %s is not offered: no broker has published a catalog yet; register a ServiceBroker, or check that it is ready. See: chandler get brokers", quote(ref))
	case len(listed) == 0 && broker != nil:
		brokers := collect(l.Classes, brokerName)
		name := broker.Name
		if broker.Namespace != "" {
			name = broker.Namespace + "/" + name
			brokers = collect(l.Classes, func(c *v1.ServiceClass) string { return brokerOf(c).String() })
		}
		return failure(ClassNotFound, "class %s is not offered by broker %s, which is not registered or has no catalog yet%s Brokers: %s. %s",
			quote(ref), quote(name), Suggestion(name, slices.DeleteFunc(slices.Clone(brokers), func(b string) bool { return b == name })),
			choices(brokers), seeClasses)
	case len(listed) == 0:
		return failure(ClassNotFound, "class %s is not offered: the brokers' catalogs are empty. %s", quote(ref), seeClasses)
	}
	by := "any broker"
	if broker != nil {
		by = "broker " + quote(broker.Name)
	}
	names := collect(listed, func(c *v1.ServiceClass) string { return c.Spec.Name })
	hint := Suggestion(ref, names)
	if i := slices.IndexFunc(listed, func(c *v1.ServiceClass) bool { return c.Name == ref }); i >= 0 {
		hint = objectNameHint(names[i])
	}
	return failure(ClassNotFound, "class %s is not offered by %s%s Classes: %s. %s", quote(ref), by, hint, choices(names), seeClasses)
}

// objectNameHint is the hint for a user who gave the name of the Kubernetes object, as kubectl get shows it.
func objectNameHint(name string) string {
	return ": that is the name of its Kubernetes object; did you mean " + quote(name) + "?"
}

// Plan returns the plan of class that has ref as its id or, failing that, as its name. An empty ref picks the default
// plan, or the only one. Plans that are removed or not offered are ignored.
func (l Listing) Plan(class *v1.ServiceClass, ref string) (*v1.ServicePlan, error) {
	all := l.Plans(class)
	inCatalog := plansInCatalog(all)
	offered := l.offeredPlans(inCatalog)
	var matches []*v1.ServicePlan
	for _, plan := range offered {
		if plan.Spec.ID == ref {
			return plan, nil
		}
		if plan.Spec.Name == ref {
			matches = append(matches, plan)
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	of := quote(class.Spec.Name)
	see := "See: chandler marketplace " + ShellWord(class.Spec.Name)
	if len(inCatalog) != int(class.Status.Plans) {
		return nil, failure(Incomplete, "the plans of class %s are still being imported; if this lasts, check broker %s. %s", of, quote(class.Spec.Broker), see)
	}
	names := collect(offered, func(p *v1.ServicePlan) string { return p.Spec.Name })
	planList := "Plans: " + choices(names)
	if len(offered) == 0 {
		planList = "It has no plans on offer"
	}
	named := func(p *v1.ServicePlan) bool { return p.Spec.ID == ref || p.Spec.Name == ref }
	switch preferred := l.defaultPlan(offered); {
	case ref == "" && preferred != nil:
		return preferred, nil
	case ref == "" && len(offered) == 1:
		return offered[0], nil
	case len(offered) == 0 && len(inCatalog) > 0:
		return nil, failure(NotOffered, "no plan of class %s is offered to this namespace; choose another class, or ask an operator. %s", of, see)
	case len(matches) == 0 && slices.ContainsFunc(inCatalog, named):
		return nil, failure(NotOffered, "plan %s of class %s is not offered to this namespace; choose another, or ask an operator. %s. %s", quote(ref), of, planList, see)
	case ref == "" && len(offered) == 0:
		return nil, failure(PlanNotFound, "class %s has no plans on offer; choose another class. %s", of, see)
	case ref == "":
		return nil, failure(Ambiguous, "class %s has several plans; set spec.plan to one of %s. %s", of, choices(names), see)
	case len(matches) > 1:
		return nil, failure(Ambiguous, "class %s has several plans named %s; set spec.plan to one of their ids: %s. %s",
			of, quote(ref), choices(collect(matches, func(p *v1.ServicePlan) string { return p.Spec.ID })), see)
	case slices.ContainsFunc(all, named):
		return nil, failure(Removed, "plan %s has left the catalog of class %s, so it takes no new instances; choose another. %s. %s", quote(ref), of, planList, see)
	}
	hint := Suggestion(ref, names)
	if i := slices.IndexFunc(offered, func(p *v1.ServicePlan) bool { return p.Name == ref }); i >= 0 {
		hint = objectNameHint(names[i])
	}
	return nil, failure(PlanNotFound, "plan %s is not offered by class %s%s %s. %s", quote(ref), of, hint, planList, see)
}

// Republished returns the entries that replace recorded ones at a broker that has changed its ids: the recorded ids
// have left the catalog, and exactly one plan in it has the recorded names. Otherwise, and while an import is under
// way, it returns nil, nil.
func (l Listing) Republished(broker types.NamespacedName, class, plan v1.CatalogEntry) (*v1.ServiceClass, *v1.ServicePlan) {
	var nextClass *v1.ServiceClass
	var nextPlan *v1.ServicePlan
	for _, c := range l.Classes {
		if brokerOf(c) != broker || c.Status.Removed || c.Spec.ID != class.ID && c.Spec.Name != class.Name {
			continue
		}
		plans := plansInCatalog(l.Plans(c))
		if len(plans) != int(c.Status.Plans) {
			return nil, nil
		}
		for _, p := range plans {
			if c.Spec.ID == class.ID && p.Spec.ID == plan.ID {
				return nil, nil
			}
			if c.Spec.Name == class.Name && p.Spec.Name == plan.Name {
				if nextPlan != nil {
					return nil, nil
				}
				nextClass, nextPlan = c, p
			}
		}
	}
	return nextClass, nextPlan
}

func plansInCatalog(plans []*v1.ServicePlan) []*v1.ServicePlan {
	return slices.DeleteFunc(slices.Clone(plans), func(p *v1.ServicePlan) bool { return p.Status.Removed })
}

func brokerOf(class *v1.ServiceClass) types.NamespacedName {
	return types.NamespacedName{Namespace: class.Namespace, Name: class.Spec.Broker}
}

func brokerName(class *v1.ServiceClass) string { return class.Spec.Broker }

const seeClasses = "See: chandler marketplace"

func collect[T any](items []T, f func(T) string) []string {
	out := make([]string, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}
