package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/text"
)

// WantedBroker implements reconciler.Handler.
func (h *handler) WantedBroker(ctx context.Context, req *reconciler.Request) (none types.NamespacedName) {
	w := h.newWork(req)
	spec := w.instance.Spec
	if spec.ExternalID != "" {
		if evidence, _, _ := h.cluster.Evidence(ctx, h.cluster.Client, spec.ExternalID, w.instance); evidence.Receipt != nil {
			return evidence.Receipt.Broker
		}
		return none
	}
	var err error
	if w.namespace, err = req.Namespace(ctx); err != nil {
		return none
	}
	if listing, err := w.visibleCatalog(ctx); err == nil {
		if class, err := listing.Class(spec.Class, spec.Broker); err == nil {
			return types.NamespacedName{Namespace: class.Namespace, Name: class.Spec.Broker}
		}
	}
	return none
}

// brokerNamespaces returns the namespaces whose brokers may serve the instance.
func (w *work) brokerNamespaces() []string {
	return slices.Compact([]string{w.cluster.GlobalNamespace, w.instance.Namespace})
}

// visibleCatalog returns the catalog that the instance may order from.
func (w *work) visibleCatalog(ctx context.Context) (catalog.Listing, error) {
	var all []v1.ServiceClass
	for _, namespace := range w.brokerNamespaces() {
		if !w.handler.connections.Serves(namespace) {
			continue // While private brokers are turned off, their classes must not make a global class ambiguous.
		}
		var classes v1.ServiceClassList
		if err := w.cluster.Client.List(ctx, &classes, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return catalog.Listing{}, err
		}
		all = append(all, classes.Items...)
	}
	return w.listing(ctx, all), nil
}

// listing returns the classes with the plans that are offered to the instance's namespace. It takes the
// offers from the broker's spec, because their copy in a plan's status can be a moment behind.
func (w *work) listing(ctx context.Context, classes []v1.ServiceClass) catalog.Listing {
	listing := w.cluster.Listing(ctx, classes)
	listing.Offer = func(plan *v1.ServicePlan) (v1.PlanOffer, bool) {
		var b v1.ServiceBroker
		if err := w.cluster.Client.Get(ctx, types.NamespacedName{Namespace: plan.Namespace, Name: plan.Spec.Broker}, &b, client.UnsafeDisableDeepCopy); err != nil {
			return catalog.OfferTo(plan.Status, w.namespace.Labels)
		}
		return catalog.OfferTo(catalog.Offers(b.Spec.Offers, plan.Spec), w.namespace.Labels)
	}
	return listing
}

// resolvePlan returns the plan that the spec asks for, and sets w.wantedPlan if the catalog has it.
func (w *work) resolvePlan(ctx context.Context) (v1.CatalogEntry, *condition.Problem) {
	rec, ref := w.req.Record, w.instance.Spec.Plan
	current := rec.Plan
	if w.refs.Plan != nil {
		current = w.refs.Plan.Spec.CatalogEntry
	}
	if main := rec.Main(); main != nil && main.Live() && rules.KeepsPlan(ref, rec, current) {
		w.wantedPlan = w.refs.Plan
		return current, nil
	}
	class := w.refs.Class
	if next := w.refs.Republished; next != nil {
		// The broker gave the class a new id, and lists its plans under that.
		republished, err := w.cluster.Class(ctx, rec.Broker, next.Service.ID)
		if err != nil {
			return current, lookupProblem(err)
		}
		class = cmp.Or(republished, class)
	}
	if class == nil {
		return current, condition.Wait(condition.WaitingForCatalog,
			"plan %q cannot be looked up, because class %q is not in the catalog of broker %s", ref, rec.Service.Name, rec.Broker.Name)
	}
	var err error
	if w.wantedPlan, err = w.listing(ctx, nil).Plan(class, ref); err != nil {
		return current, lookupProblem(err)
	}
	return w.wantedPlan.Spec.CatalogEntry, nil
}

// classProblem explains why a class could not be looked up. The instance waits, and does not stall, while
// a broker that might offer the class has no catalog yet.
func (w *work) classProblem(ctx context.Context, cause error) (*condition.Problem, error) {
	problem := lookupProblem(cause)
	if problem.Reason != condition.ClassNotFound {
		return problem, nil
	}
	var pending, failing []string
	registered := false
	for _, namespace := range w.brokerNamespaces() {
		var brokers v1.ServiceBrokerList
		if err := w.cluster.Client.List(ctx, &brokers, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		for i := range brokers.Items {
			b := &brokers.Items[i]
			if !rules.NamesBroker(w.instance.Spec.Broker, record.Name{Namespace: b.Namespace, Name: b.Name}) {
				continue
			}
			registered = true
			if reason := condition.Headline(b.Status.CommonStatus).Reason; b.Status.Catalog == nil && (reason == "" || reason == string(condition.FetchingCatalog)) {
				pending = append(pending, b.Name)
			} else if b.Status.Catalog == nil {
				failing = append(failing, fmt.Sprintf("%s (%s)", b.Name, reason))
			}
		}
	}
	switch {
	case !registered:
		return condition.Wait(condition.WaitingForCatalog,
			"no broker is registered that could offer %q; an operator must create a ServiceBroker in namespace %s", w.instance.Spec.Class, w.cluster.GlobalNamespace), nil
	case len(pending) > 0:
		return condition.Wait(condition.WaitingForCatalog, "%v. Waiting for the catalog of broker %s", cause, text.ShortList(pending)), nil
	case len(failing) > 0:
		problem.Message += ". No catalog has come yet from broker " + text.ShortList(failing)
	}
	return problem, nil
}

var lookupReasons = map[catalog.LookupKind]condition.Reason{
	catalog.ClassNotFound: condition.ClassNotFound,
	catalog.PlanNotFound:  condition.PlanNotFound,
	catalog.Ambiguous:     condition.Ambiguous,
	catalog.NotOffered:    condition.NotOffered,
	catalog.Removed:       condition.RemovedFromCatalog,
}

func lookupProblem(err error) *condition.Problem {
	if failure, ok := errors.AsType[*catalog.LookupError](err); ok && lookupReasons[failure.Kind] != "" {
		return condition.Stall(lookupReasons[failure.Kind], "%v", err)
	}
	return condition.Wait(condition.WaitingForCatalog, "%v", err)
}
