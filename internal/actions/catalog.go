package actions

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
)

// servingNamespaces returns where the brokers that may serve a namespace live.
func (c *Client) servingNamespaces(namespace string) []string {
	return slices.Compact([]string{c.globalNamespace, namespace})
}

// listing returns the classes and plans of the brokers that may serve a namespace.
func (c *Client) listing(ctx context.Context, namespace string) (catalog.Listing, error) {
	type classKey struct{ namespace, broker, id string }
	plansOf := map[classKey][]*v1.ServicePlan{}
	listing := catalog.Listing{Plans: func(class *v1.ServiceClass) []*v1.ServicePlan {
		return plansOf[classKey{class.Namespace, class.Spec.Broker, class.Spec.ID}]
	}}
	for _, from := range c.servingNamespaces(namespace) {
		var (
			classes v1.ServiceClassList
			plans   v1.ServicePlanList
		)
		for _, list := range []client.ObjectList{&classes, &plans} {
			if err := c.api.List(ctx, list, client.InNamespace(from)); err != nil {
				return listing, explain(err, "read the catalog in namespace "+from, c.keeperOf(Ref{Namespace: from}))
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
