package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
)

// Class returns a broker's class from the cache, or nil. It must not be changed.
func (c *Cluster) Class(ctx context.Context, broker record.Name, classID string) (*v1.ServiceClass, error) {
	var classes v1.ServiceClassList
	if err := c.List(ctx, &classes, ClassKey(types.NamespacedName(broker), classID)); err != nil || len(classes.Items) == 0 {
		return nil, err
	}
	return &classes.Items[0], nil
}

// Plan returns a broker's plan from the cache, or nil. It must not be changed.
func (c *Cluster) Plan(ctx context.Context, broker record.Name, classID, planID string) (*v1.ServicePlan, error) {
	var plans v1.ServicePlanList
	if err := c.List(ctx, &plans, PlanKey(types.NamespacedName(broker), classID, planID)); err != nil || len(plans.Items) == 0 {
		return nil, err
	}
	return &plans.Items[0], nil
}

// Listing returns the classes with their cached plans.
func (c *Cluster) Listing(ctx context.Context, classes []v1.ServiceClass) catalog.Listing {
	return catalog.Listing{
		Classes: pointers(classes),
		Plans: func(class *v1.ServiceClass) []*v1.ServicePlan {
			var plans v1.ServicePlanList
			broker := types.NamespacedName{Namespace: class.Namespace, Name: class.Spec.Broker}
			if err := c.List(ctx, &plans, ClassKey(broker, class.Spec.ID)); err != nil {
				// The class records how many plans it has, so the caller treats this as an import that is not finished.
				log.FromContext(ctx).Error(err, "listing plans")
			}
			return pointers(plans.Items)
		},
	}
}

func pointers[T any](items []T) []*T {
	out := make([]*T, len(items))
	for i := range items {
		out[i] = &items[i]
	}
	return out
}
