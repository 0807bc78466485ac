package reconciler

import (
	"context"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// An CatalogRefs is the broker, class and plan that a record names. Any of them can be nil, since an
// object must be deletable whatever became of the catalog. They are shared, and must not be changed.
type CatalogRefs struct {
	Broker    *v1.ServiceBroker
	Class     *v1.ServiceClass
	Plan      *v1.ServicePlan
	Successor *lifecycle.Successor
}

func brokerName(rec record.Record) types.NamespacedName {
	return types.NamespacedName(rec.Broker)
}

// CatalogRefsOf looks up what a record names.
func (s Dependencies) CatalogRefsOf(ctx context.Context, rec record.Record) (CatalogRefs, error) {
	var offer CatalogRefs
	name := brokerName(rec)
	if name.Name == "" {
		return offer, nil
	}
	broker := &v1.ServiceBroker{}
	if err := s.Client.Get(ctx, name, broker, client.UnsafeDisableDeepCopy); err == nil {
		offer.Broker = broker
	} else if !apierrors.IsNotFound(err) {
		return offer, err
	}
	var classes v1.ServiceClassList
	if err := s.List(ctx, &classes, kube.ClassKey(name, rec.Service.ID)); err != nil {
		return offer, err
	}
	if len(classes.Items) > 0 {
		offer.Class = &classes.Items[0]
	}
	var err error
	if offer.Plan, err = s.PlanOf(ctx, rec, rec.Plan.ID); err != nil || offer.Plan != nil && !offer.Plan.Status.Removed {
		return offer, err
	}

	if err := s.List(ctx, &classes, kube.BrokerKey(name)); err != nil {
		return offer, err
	}
	if class, plan := s.Listing(ctx, classes.Items).Successor(name, rec.Service, rec.Plan); plan != nil {
		offer.Successor = &lifecycle.Successor{Service: class.Spec.CatalogEntry, Plan: plan.Spec.CatalogEntry}
	}
	return offer, nil
}

// PlanOf returns a plan of the record's class, or nil.
func (s Dependencies) PlanOf(ctx context.Context, rec record.Record, planID string) (*v1.ServicePlan, error) {
	var plans v1.ServicePlanList
	if err := s.List(ctx, &plans, kube.PlanKey(brokerName(rec), rec.Service.ID, planID)); err != nil || len(plans.Items) == 0 {
		return nil, err
	}
	return &plans.Items[0], nil
}

// Listing returns the classes with their cached plans.
func (s Dependencies) Listing(ctx context.Context, classes []v1.ServiceClass) catalog.Listing {
	return catalog.Listing{
		Classes: pointers(classes),
		Plans: func(class *v1.ServiceClass) []*v1.ServicePlan {
			var plans v1.ServicePlanList
			broker := types.NamespacedName{Namespace: class.Namespace, Name: class.Spec.Broker}
			if err := s.List(ctx, &plans, kube.ClassKey(broker, class.Spec.ID)); err != nil {
				// The class counts its plans, so a look-up takes this for an import under way.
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

// Abilities returns what the broker and its catalog allow for a kind.
func (o CatalogRefs) Abilities(kind record.Kind) lifecycle.Capabilities {
	a := lifecycle.Capabilities{Successor: o.Successor, Timeout: time.Minute}
	if b := o.Broker; b != nil {
		a.ManualMitigation = b.Spec.OrphanMitigation == v1.OrphanMitigationManual
		a.Timeout, a.DriftInterval = Duration(b.Spec.Timeout, a.Timeout), Duration(b.Spec.DriftInterval, 0)
	}
	if c := o.Class; c != nil {
		a.ContextUpdates = c.Spec.AllowContextUpdates && o.speaks("2.15")
		a.Fetchable = o.speaks("2.14") &&
			(kind == record.Instance && c.Spec.InstancesRetrievable || kind == record.Binding && c.Spec.BindingsRetrievable)
	}
	if p := o.Plan; p != nil {
		const century = 100 * 365 * 24 * 3600
		a.Rotatable = p.Spec.BindingRotatable && o.speaks("2.17")
		a.MaxPolling = time.Duration(min(p.Spec.MaximumPollingSeconds, century)) * time.Second
	}
	return a
}

// MaintenanceOf returns the plan's maintenance version, if the broker's API can carry one.
func (o CatalogRefs) MaintenanceOf(plan *v1.ServicePlan) v1.PlanMaintenance {
	if plan == nil || plan.Spec.Maintenance == nil || !o.speaks("2.15") {
		return v1.PlanMaintenance{}
	}
	return *plan.Spec.Maintenance
}

// speaks compares versions as text, which works from 2.10 to 2.99. A compiled-in provider has none.
func (o CatalogRefs) speaks(version string) bool {
	return o.Broker == nil || o.Broker.Status.APIVersion == "" || o.Broker.Status.APIVersion >= version
}

// Duration returns an optional duration, or its default.
func Duration(d *metav1.Duration, otherwise time.Duration) time.Duration {
	if d == nil {
		return otherwise
	}
	return d.Duration
}

// trigger changes when a call that failed is worth making again.
func (o CatalogRefs) trigger() string {
	parts := []string{brokerTrigger(o.Broker)}
	if o.Class != nil {
		parts = append(parts, strconv.FormatInt(o.Class.Generation, 10))
	}
	if o.Plan != nil {
		parts = append(parts, strconv.FormatInt(o.Plan.Generation, 10))
	}
	if o.Successor != nil {
		parts = append(parts, o.Successor.Service.ID, o.Successor.Plan.ID)
	}
	return record.Digest(parts...)
}

func brokerTrigger(b *v1.ServiceBroker) string {
	if b == nil {
		return ""
	}
	return record.Digest(b.Status.Connection, b.Status.APIVersion, strconv.FormatBool(b.Status.Retry == nil))
}

// brokerTakesWork says why a broker cannot be given a new instance. It is not held for one otherwise.
func (s Dependencies) brokerTakesWork(ctx context.Context, known *v1.ServiceBroker) (*condition.Problem, error) {
	var b v1.ServiceBroker
	err := s.Client.Get(ctx, client.ObjectKeyFromObject(known), &b, client.UnsafeDisableDeepCopy)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return nil, err
	case err != nil || b.DeletionTimestamp != nil:
		return condition.Stall(condition.BrokerDeleting,
			"broker %s is being deleted, and takes no new instances; choose another class or broker", known.Name), nil
	case !slices.Contains(b.Finalizers, v1.Finalizer):
		return condition.Wait(condition.WaitingForCatalog, "waiting for broker %s to be registered", known.Name), nil
	}
	return nil, nil
}
