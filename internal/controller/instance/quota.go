package instance

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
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
)

// reservations holds the claims that were admitted and that the cache may not show yet. Counting
// and reserving under its one lock is what holds a quota when many instances come at once.
type reservations struct {
	sync.Mutex
	claims map[types.NamespacedName]rules.PlanUse
	// last holds what each instance was last seen to have, by namespace and name. An instance that
	// vanishes leaves the cache before any loop hears of it, and counts from here until its receipt does.
	last map[string]map[string]holding
}

type holding struct {
	uid    types.UID
	claims []rules.PlanUse
}

// remember needs the lock.
func (r *reservations) remember(name types.NamespacedName, h holding) {
	if len(h.claims) == 0 {
		if delete(r.last[name.Namespace], name.Name); len(r.last[name.Namespace]) == 0 {
			delete(r.last, name.Namespace)
		}
		return
	}
	if r.last[name.Namespace] == nil {
		r.last[name.Namespace] = map[string]holding{}
	}
	r.last[name.Namespace][name.Name] = h
}

// offerOf returns the rule under which the instance's namespace may order a plan. It asks the
// broker's spec, since the rules on the plan can be a moment behind.
func (w *work) offerOf(ctx context.Context, plan *v1.ServicePlan) (v1.PlanOffer, bool) {
	var b v1.ServiceBroker
	if err := w.Client.Get(ctx, types.NamespacedName{Namespace: plan.Namespace, Name: plan.Spec.Broker}, &b, client.UnsafeDisableDeepCopy); err != nil {
		return catalog.OfferTo(plan.Status, w.namespace.Labels)
	}
	return catalog.OfferTo(catalog.Offers(b.Spec.Offers, plan.Spec), w.namespace.Labels)
}

// specOf returns what the rules filter on. A plan that the catalog lacks counts as a paid one.
func (w *work) specOf(ctx context.Context, c rules.PlanUse) (v1.ServicePlanSpec, error) {
	plan, err := w.PlanOf(ctx, record.Record{Broker: c.Broker, Service: c.Class}, c.Plan.ID)
	if plan == nil {
		return v1.ServicePlanSpec{Class: c.Class, CatalogEntry: c.Plan}, err
	}
	return plan.Spec, nil
}

// admit checks a create or a plan change against the broker's rules. It does so before each
// request, whatever the record says, because a record can be forged.
func (w *work) admit(ctx context.Context, rec record.Record, plan v1.CatalogEntry) (*condition.Problem, error) {
	offers := w.offer.Broker.Spec.Offers
	if len(offers) == 0 {
		return nil, nil
	}
	wanted := rules.PlanUse{Broker: rec.Broker, Class: rec.Service, Plan: plan}
	known, err := w.PlanOf(ctx, rec, plan.ID)
	if known == nil {
		// The broker goes by the ids, and the names beside them could be made up.
		return condition.Stall(condition.NotOffered, "plan %q is not in the catalog of broker %s; delete this instance, or choose another plan",
			plan.Name, rec.Broker.Name), err
	}
	spec := known.Spec
	offer, ok := catalog.OfferTo(catalog.Offers(offers, spec), w.namespace.Labels)
	if !ok {
		return condition.Stall(condition.NotOffered, "plan %q of %q is not offered to namespace %s; choose another, or ask an operator. See: chandler marketplace -n %s",
			spec.Name, spec.Class.Name, w.Name.Namespace, w.Name.Namespace), nil
	}
	if p := offer.DefaultParameters; p != nil && len(p.Raw) > catalog.MaxDefaults {
		return condition.Stall(condition.NotOffered, "the default parameters of plan %q are too long; an operator must correct broker %s", spec.Name, rec.Broker.Name), nil
	}
	if offer.MaxInstances == nil {
		return nil, nil
	}
	limit := catalog.Quota{Rules: offers, NamespaceLabels: w.namespace.Labels, Offer: offer}
	if rec.Find(record.Current) != nil {
		// A move between two plans of one rule takes no more of its quota.
		if from, err := w.specOf(ctx, rules.PlanUse{Broker: rec.Broker, Class: rec.Service, Plan: rec.Plan}); err != nil || limit.Covers(from) {
			return nil, err
		}
	}

	reserved := &w.body.reserved
	reserved.Lock()
	defer reserved.Unlock()
	holders, err := w.holders(ctx, limit, rec)
	if err != nil {
		return nil, err
	}
	if len(holders) >= int(*offer.MaxInstances) {
		return condition.Stall(condition.QuotaExceeded,
			"namespace %s may have %d of plan %q and those that share its quota, and has %d: %s. Delete one, or ask an operator to discard a receipt or raise maxInstances",
			w.Name.Namespace, *offer.MaxInstances, spec.Name, len(holders), some(holders)), nil
	}
	reserved.claims[w.Name] = wanted
	return nil, nil
}

// admitRestored checks a service that only an annotation vouches for as if it were being ordered.
// Some brokers bind without looking for the instance, so a forged record would serve as one.
func (w *work) admitRestored(ctx context.Context, rec record.Record) (*condition.Problem, error) {
	var err error
	if w.offer, err = w.CatalogRefsOf(ctx, rec); err != nil {
		return nil, err
	}
	if w.offer.Broker == nil {
		return condition.Stall(condition.BrokerNotFound, "broker %s/%s does not exist; an operator must register it again",
			rec.Broker.Namespace, rec.Broker.Name), nil
	}
	problem, err := w.admit(ctx, rec, rec.Plan)
	if problem != nil {
		problem.Message += ". If this instance was restored, an operator can vouch for it with: chandler adopt " + w.Name.Name + " -n " + w.Name.Namespace
	}
	return problem, err
}

// holders names the other instances, and the receipts, that take up a quota.
func (w *work) holders(ctx context.Context, limit catalog.Quota, rec record.Record) ([]string, error) {
	var (
		instances v1.ServiceInstanceList
		stored    corev1.ConfigMapList
	)
	if err := errors.Join(
		w.Client.List(ctx, &instances, client.InNamespace(w.Name.Namespace), client.UnsafeDisableDeepCopy),
		w.Client.List(ctx, &stored, client.InNamespace(w.GlobalNamespace), client.MatchingLabels{receipt.Label: w.Name.Namespace}, client.UnsafeDisableDeepCopy),
	); err != nil {
		return nil, err
	}
	var others []rules.Instance
	cached := map[types.UID]bool{}
	for i := range instances.Items {
		instance := &instances.Items[i]
		cached[instance.UID] = true
		if its, ok := record.Of(instance); ok && instance.Name != w.Name.Name && !refusedRestore(instance) {
			others = append(others, rules.Instance{Name: instance.Name, Record: its, Accepted: record.SourceOf(instance) == record.FromStatus})
		}
	}
	var receipts []receipt.Receipt
	for i := range stored.Items {
		if r, err := receipt.Parse(&stored.Items[i]); err == nil && r.ID != rec.HeldID {
			receipts = append(receipts, r)
		}
	}
	claims := rules.Usage(others, receipts)
	for i := range instances.Items {
		// A record that cannot be read may stand for a live service.
		if instance := &instances.Items[i]; record.Unreadable(instance) && instance.Status.ExternalID != "" {
			use := record.UseOf(instance)
			claims[instance.Name] = []rules.PlanUse{{Broker: use.Broker, Class: use.Service, Plan: use.Plan}}
		}
	}
	for name, c := range w.body.reserved.claims {
		if name.Namespace == w.Name.Namespace {
			claims[name.Name] = append(claims[name.Name], c)
		}
	}
	for name, last := range w.body.reserved.last[w.Name.Namespace] {
		if !cached[last.uid] {
			claims[name] = append(claims[name], last.claims...)
		}
	}
	delete(claims, w.Name.Name)

	var holders []string
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		for _, c := range claims[name] {
			spec, err := w.specOf(ctx, c)
			if err != nil {
				return nil, err
			}
			if c.Broker == rec.Broker && limit.Covers(spec) {
				holders = append(holders, name)
				break
			}
		}
	}
	return holders, nil
}

// refusedRestore reports whether an instance was restored with a service that is not its own.
func refusedRestore(instance client.Object) bool {
	return condition.Headline(record.StatusOf(instance).CommonStatus).Reason == string(condition.NotGranted) && record.SourceOf(instance) != record.FromStatus
}

// claimsOf returns what an instance has or may have. The record in its status wins over the
// annotation, so no edit hides a service.
func claimsOf(instance client.Object) []rules.PlanUse {
	rec, _ := record.Of(instance)
	return rules.PlansIn(rec)
}

// settleReservation drops the instance's reservation once the cache tells the whole story: a
// reconcile starts only after the cache has shown the writes of the one before.
func (b *body) settleReservation(ctx context.Context, instance client.Object, rec record.Record) {
	name := client.ObjectKeyFromObject(instance)
	b.reserved.Lock()
	buried := b.reserved.last[name.Namespace][name.Name].uid
	b.reserved.remember(name, holding{instance.GetUID(), rules.PlansIn(rec)})
	c, ok := b.reserved.claims[name]
	// Until the status has a copy, an edit of the annotation could hide the service.
	if ok = ok && (!rec.Live() || record.StatusOf(instance).Record != ""); ok {
		delete(b.reserved.claims, name)
	}
	b.reserved.Unlock()
	if ok && !slices.Contains(claimsOf(instance), c) || buried != "" && buried != instance.GetUID() {
		b.wakeOverQuota(ctx, name.Namespace)
	}
}

func (b *body) wakeOverQuota(ctx context.Context, namespace string) {
	for _, request := range b.loop.Requests(ctx, kube.OverQuotaKey(namespace)) {
		b.Instances.Enqueue(request.NamespacedName)
	}
}

// forFreedQuota wakes the instances that wait for quota in a namespace.
func (b *body) forFreedQuota(ctx context.Context, obj client.Object) []reconcile.Request {
	return b.loop.Requests(ctx, kube.OverQuotaKey(obj.GetNamespace()))
}

// freesQuota passes the changes that can leave room for another instance.
var freesQuota = predicate.Funcs{
	CreateFunc: func(event.CreateEvent) bool { return false },
	DeleteFunc: func(event.DeleteEvent) bool { return false },
	UpdateFunc: func(e event.UpdateEvent) bool {
		old := record.Encoded(e.ObjectOld)
		return old != "" && old != record.Encoded(e.ObjectNew) && !slices.Equal(claimsOf(e.ObjectOld), claimsOf(e.ObjectNew)) ||
			refusedRestore(e.ObjectNew) && !refusedRestore(e.ObjectOld)
	},
}

// Deleted implements remote.Tracker. A service that is left behind counts until its receipt does.
func (b *body) Deleted(instance client.Object) {
	if claims := claimsOf(instance); len(claims) > 0 {
		b.reserved.Lock()
		defer b.reserved.Unlock()
		b.reserved.remember(client.ObjectKeyFromObject(instance), holding{instance.GetUID(), claims})
	}
}

// Gone implements remote.Tracker.
func (b *body) Gone(ctx context.Context, name types.NamespacedName) {
	b.reserved.Lock()
	delete(b.reserved.claims, name)
	b.reserved.remember(name, holding{})
	b.reserved.Unlock()
	b.wakeOverQuota(ctx, name.Namespace)
}
