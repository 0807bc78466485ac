package actions

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
)

// servingNamespaces returns the namespaces whose brokers may serve a namespace.
func (c *Client) servingNamespaces(namespace string) []string {
	return slices.Compact([]string{c.globalNamespace, namespace})
}

// listing returns the classes and plans of the brokers that may serve a namespace.
func (c *Client) listing(ctx context.Context, namespace string) (catalog.Listing, error) {
	return c.listingIn(ctx, c.servingNamespaces(namespace)...)
}

// readableListing falls back to the global catalog, with a caveat, if the caller may not read the namespace's own.
func (c *Client) readableListing(ctx context.Context, namespace string) (listing catalog.Listing, caveats []string, err error) {
	if listing, err = c.listing(ctx, namespace); !apierrors.IsForbidden(err) {
		return listing, nil, err
	}
	listing, err = c.listingIn(ctx, c.globalNamespace)
	return listing, []string{"you may not read the classes in namespace " + namespace + ", so those of its private brokers are left out"}, err
}

func (c *Client) listingIn(ctx context.Context, namespaces ...string) (catalog.Listing, error) {
	type classKey struct{ namespace, broker, id string }
	plansOf := map[classKey][]*v1.ServicePlan{}
	listing := catalog.Listing{Plans: func(class *v1.ServiceClass) []*v1.ServicePlan {
		return plansOf[classKey{class.Namespace, class.Spec.Broker, class.Spec.ID}]
	}}
	for _, from := range namespaces {
		var (
			classes v1.ServiceClassList
			plans   v1.ServicePlanList
		)
		for _, list := range []client.ObjectList{&classes, &plans} {
			if err := c.api.List(ctx, list, client.InNamespace(from)); err != nil {
				return listing, explain(err, "read the catalog in namespace "+from, c.adminOf(Ref{Namespace: from}))
			}
		}
		for i := range classes.Items {
			listing.Classes = append(listing.Classes, &classes.Items[i])
		}
		for i := range plans.Items {
			plan := &plans.Items[i]
			key := classKey{plan.Namespace, plan.Spec.Broker, plan.Spec.Class.ID}
			plansOf[key] = append(plansOf[key], plan)
		}
	}
	return listing, nil
}

// A planKey identifies a plan across brokers.
type planKey struct {
	broker          record.Name
	classID, planID string
}

func keyOfPlan(plan *v1.ServicePlan) planKey {
	return planKey{record.Name{Namespace: plan.Namespace, Name: plan.Spec.Broker}, plan.Spec.Class.ID, plan.Spec.ID}
}

// EntriesOf returns the class and plan that an instance has, or else those that it asks for. Either may be nil. If the
// broker has given them new ids, it returns the new entries, which the controller will use too.
func EntriesOf(listing catalog.Listing, instance *v1.ServiceInstance) (*v1.ServiceClass, *v1.ServicePlan) {
	if use := record.UseOf(instance); use.Broker.Name != "" {
		if class, plan := listing.Republished(types.NamespacedName(use.Broker), use.Service, use.Plan); plan != nil {
			return class, plan
		}
		return findEntries(listing, planKey{use.Broker, use.Service.ID, use.Plan.ID})
	}
	class, err := listing.Class(instance.Spec.Class, instance.Spec.Broker)
	if err != nil {
		return nil, nil
	}
	plan, _ := listing.Plan(class, instance.Spec.Plan) // If there is none, the instance's status gives the reason.
	return class, plan
}

// findEntries looks up a class and a plan by their ids. Either may be nil.
func findEntries(listing catalog.Listing, key planKey) (*v1.ServiceClass, *v1.ServicePlan) {
	for _, class := range listing.Classes {
		if class.Namespace != key.broker.Namespace || class.Spec.Broker != key.broker.Name || class.Spec.ID != key.classID {
			continue
		}
		for _, plan := range listing.Plans(class) {
			if plan.Spec.ID == key.planID {
				return class, plan
			}
		}
		return class, nil
	}
	return nil, nil
}

// planRef returns a plan's name, or its id if the name is ambiguous.
func planRef(listing catalog.Listing, class *v1.ServiceClass, plan *v1.ServicePlan) string {
	if found, _ := listing.Plan(class, plan.Spec.Name); found == plan {
		return plan.Spec.Name
	}
	return plan.Spec.ID
}
