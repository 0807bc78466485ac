package actions

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	return c.listingIn(ctx, c.servingNamespaces(namespace)...)
}

// readableListing makes do with the global catalog, and says so, if the namespace's own is forbidden.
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
