package instance

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	"github.com/chandler-catalog/chandler/internal/text"
)

// checkOffer checks a create or a plan change against the broker's spec.offers, and reserves quota for it.
// It runs before every such call, whatever the record says, because a record can be forged.
func (w *work) checkOffer(ctx context.Context, rec record.Record, plan v1.CatalogEntry) (*condition.Problem, error) {
	offers, namespace := w.refs.Broker.Spec.Offers, w.instance.Namespace
	if len(offers) == 0 {
		return nil, nil
	}
	// Offers match on names, and the record's names could be forged, so take them from the catalog.
	known, err := w.cluster.Plan(ctx, rec.Broker, rec.Service.ID, plan.ID)
	if known == nil {
		return condition.Stall(condition.NotOffered, "plan %q is not in the catalog of broker %s; delete this instance, or choose another plan",
			plan.Name, rec.Broker.Name), err
	}
	spec := known.Spec
	offer, ok := catalog.OfferTo(catalog.Offers(offers, spec), w.namespace.Labels)
	if !ok {
		return condition.Stall(condition.NotOffered, "plan %q of %q is not offered to namespace %s; choose another, or ask an operator. See: chandler marketplace -n %s",
			spec.Name, spec.Class.Name, namespace, namespace), nil
	}
	if p := offer.DefaultParameters; p != nil && len(p.Raw) > catalog.MaxDefaults {
		return condition.Stall(condition.NotOffered, "the default parameters of plan %q are too long; an operator must correct broker %s", spec.Name, rec.Broker.Name), nil
	}
	if offer.MaxInstances == nil {
		return nil, nil
	}
	quota := catalog.Quota{Rules: offers, NamespaceLabels: w.namespace.Labels, Offer: offer}
	if rec.Find(record.Current) != nil {
		// A move between two plans that share a quota takes no more of it.
		if from, err := w.planSpec(ctx, rules.PlanUse{Broker: rec.Broker, Class: rec.Service, Plan: rec.Plan}); err != nil || quota.Covers(from) {
			return nil, err
		}
	}

	ledger := w.handler.quota
	ledger.mu.Lock()
	defer ledger.mu.Unlock()
	users, err := w.quotaUsers(ctx, quota, rec)
	if err != nil {
		return nil, err
	}
	if len(users) >= int(*offer.MaxInstances) {
		return condition.Stall(condition.QuotaExceeded,
			"namespace %s may have %d of plan %q and those that share its quota, and has %d: %s. Delete one, or ask an operator to discard a receipt or raise maxInstances",
			namespace, *offer.MaxInstances, spec.Name, len(users), text.ShortList(users)), nil
	}
	ledger.reserved[w.req.Name] = rules.PlanUse{Broker: rec.Broker, Class: rec.Service, Plan: plan}
	return nil, nil
}

// quotaUsers returns the names of the other instances and the receipts that count towards a quota. The
// ledger must be locked.
func (w *work) quotaUsers(ctx context.Context, quota catalog.Quota, rec record.Record) ([]string, error) {
	var instances v1.ServiceInstanceList
	if err := w.cluster.Client.List(ctx, &instances, client.InNamespace(w.instance.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	receipts, err := w.handler.receiptsOf(ctx, w.instance.Namespace)
	if err != nil {
		return nil, err
	}
	usage := rules.NamespaceUsage(
		slices.DeleteFunc(slices.Clone(instances.Items), func(other v1.ServiceInstance) bool { return other.Name == w.instance.Name }),
		slices.DeleteFunc(receipts, func(r receipt.Receipt) bool { return r.ID == rec.HeldID }))
	w.handler.quota.addUncached(usage, w.instance.Namespace, instances.Items)
	delete(usage, w.instance.Name)

	var users []string
	for _, name := range slices.Sorted(maps.Keys(usage)) {
		for _, use := range usage[name] {
			spec, err := w.planSpec(ctx, use)
			if err != nil {
				return nil, err
			}
			if use.Broker == rec.Broker && quota.Covers(spec) {
				users = append(users, name)
				break
			}
		}
	}
	return users, nil
}

// planSpec returns the fields of a plan that offers match on. A plan that is not in the catalog counts as a paid one.
func (w *work) planSpec(ctx context.Context, use rules.PlanUse) (v1.ServicePlanSpec, error) {
	plan, err := w.cluster.Plan(ctx, use.Broker, use.Class.ID, use.Plan.ID)
	if plan == nil {
		return v1.ServicePlanSpec{Class: use.Class, CatalogEntry: use.Plan}, err
	}
	return plan.Spec, nil
}

// freesQuota passes the updates of an instance that can leave room for another.
var freesQuota = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	DeleteFunc: func(event.DeleteEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		old := record.Encoded(e.ObjectOld)
		return old != "" && old != record.Encoded(e.ObjectNew) && !slices.Equal(plansOf(e.ObjectOld), plansOf(e.ObjectNew)) ||
			rules.RestoreRefused(e.ObjectNew) && !rules.RestoreRefused(e.ObjectOld)
	},
}

// forFreedQuota returns the instances that wait for quota in an object's namespace.
func (h *handler) forFreedQuota(ctx context.Context, obj client.Object) []reconcile.Request {
	return h.reconciler.Requests(ctx, kube.OverQuotaKey(obj.GetNamespace()))
}

// OnDeleteEvent implements reconciler.Handler.
func (h *handler) OnDeleteEvent(instance client.Object) { h.quota.deleted(instance) }

// Forget implements reconciler.Handler.
func (h *handler) Forget(ctx context.Context, name types.NamespacedName) {
	h.quota.forget(name)
	h.reconciler.EnqueueAll(ctx, kube.OverQuotaKey(name.Namespace))
}
