package instance

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/kube"
	"github.com/chandler-catalog/chandler/internal/controller/reconciler"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/record"
)

// input works out what the spec asks for. Where it cannot, it says why, and the engine still
// finishes what is under way.
func (w *work) input(ctx context.Context) (lifecycle.Input, error) {
	in := lifecycle.Input{Delete: w.Deleting()}
	var err error
	var unreadable *condition.Problem
	if w.parameters, unreadable, err = w.Parameters(ctx, w.instance.Spec.Parameters, w.instance.Spec.ParametersFrom); err != nil {
		return in, err
	}
	if !in.Delete && !w.Record.Live() {
		if in.Blocked, err = w.begin(ctx, unreadable); err != nil {
			return in, err
		}
	}
	if w.offer, err = w.CatalogRefsOf(ctx, w.Record); err != nil {
		return in, err
	}
	in.Capabilities = w.offer.Abilities(record.Instance)
	if in.Delete || in.Blocked != nil {
		return in, nil //nolint:nilerr // The engine reports it.
	}

	plan, unresolved := w.resolvePlan(ctx)
	if w.parameters, err = w.parameters.WithDefaults(w.Record.Defaults); err != nil {
		unreadable = condition.Worst(unreadable, invalid(err))
	}
	if in.Blocked = condition.Worst(w.checkEdit(), unresolved, unreadable); in.Blocked != nil {
		return in, nil //nolint:nilerr // The engine reports it.
	}
	in.Want = &record.Change{Plan: plan, RequestedPlan: w.instance.Spec.Plan, Request: w.request()}
	in.Trigger = in.Want.Request.Maintenance + in.Want.Request.Context
	if m := w.instance.Spec.Maintenance; m != nil {
		in.Upgrade = m.Policy == v1.MaintenanceAutomatic || m.Version == in.Want.Request.Maintenance
	}
	return in, nil
}

func (w *work) request() record.Request {
	return record.Request{
		Parameters:  w.Fingerprinter().Of(w.parameters.Values),
		Context:     record.Digest(string(w.context().JSON())),
		Maintenance: w.offer.MaintenanceOf(w.plan).Version,
	}
}

// begin points a record that holds nothing at a service to adopt, or at the class to order.
func (w *work) begin(ctx context.Context, unreadable *condition.Problem) (*condition.Problem, error) {
	spec := w.instance.Spec
	if spec.ExternalID != "" {
		if unreadable != nil {
			return unreadable, nil
		}
		return w.adopt(ctx)
	}
	if problem, err := w.checkNoReceipt(ctx); problem != nil || err != nil {
		return problem, err
	}
	listing, err := w.visible(ctx)
	if err != nil {
		return nil, err
	}
	class, err := listing.Class(spec.Class, spec.Broker)
	if err != nil {
		return w.classProblem(ctx, err)
	}
	plan, err := listing.Plan(class, spec.Plan)
	if err != nil {
		return lookupProblem(err), nil
	}
	rec, broker := &w.Record, record.Name{Namespace: class.Namespace, Name: class.Spec.Broker}
	if rec.Broker != broker || rec.Service.ID != class.Spec.ID || rec.Plan.ID != plan.Spec.ID {
		rec.Resources = nil
	}
	rec.Broker, rec.Service, rec.Plan = broker, class.Spec.CatalogEntry, plan.Spec.CatalogEntry
	rec.Requested, rec.Defaults, rec.FormerCluster = w.asked(), nil, ""
	if offer, _ := listing.Offer(plan); offer.DefaultParameters != nil && len(offer.DefaultParameters.Raw) <= catalog.MaxDefaults {
		rec.Defaults = offer.DefaultParameters.Raw
	}
	return nil, nil
}

// Destination implements remote.Body.
func (b *body) Destination(ctx context.Context, s *reconciler.Request) (broker types.NamespacedName) {
	w := &work{Request: s, body: b, instance: s.Object.(*v1.ServiceInstance)}
	spec := w.instance.Spec
	if spec.ExternalID != "" {
		if ev, _, _ := w.Evidence(ctx, w.Client, spec.ExternalID, w.instance); ev.Receipt != nil {
			return ev.Receipt.Broker
		}
		return broker
	}
	var err error
	if w.namespace, err = w.Namespace(ctx); err != nil {
		return broker
	}
	if listing, err := w.visible(ctx); err == nil {
		if class, err := listing.Class(spec.Class, spec.Broker); err == nil {
			return types.NamespacedName{Namespace: class.Namespace, Name: class.Spec.Broker}
		}
	}
	return broker
}

func (w *work) asked() record.Requested {
	spec := w.instance.Spec
	asked := record.Requested{Class: spec.Class, Plan: spec.Plan}
	if spec.Broker != nil {
		asked.Broker = *spec.Broker
	}
	return asked
}

// namespaces returns where the brokers that may serve the instance live.
func (w *work) namespaces() []string {
	if w.Name.Namespace == w.GlobalNamespace {
		return []string{w.GlobalNamespace}
	}
	return []string{w.GlobalNamespace, w.Name.Namespace}
}

// visible returns the catalog that the instance may order from.
func (w *work) visible(ctx context.Context) (catalog.Listing, error) {
	var all []v1.ServiceClass
	for _, namespace := range w.namespaces() {
		if !w.Connections.Serves(namespace) {
			continue // What private brokers left when they were turned off is no rival to a global class.
		}
		var classes v1.ServiceClassList
		if err := w.Client.List(ctx, &classes, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return catalog.Listing{}, err
		}
		all = append(all, classes.Items...)
	}
	return w.listing(ctx, all), nil
}

func (w *work) listing(ctx context.Context, classes []v1.ServiceClass) catalog.Listing {
	listing := w.Listing(ctx, classes)
	listing.Offer = func(plan *v1.ServicePlan) (v1.PlanOffer, bool) { return w.offerOf(ctx, plan) }
	return listing
}

// classProblem explains a class that was not found. While a broker that might offer it has no
// catalog yet, that is no reason to stall.
func (w *work) classProblem(ctx context.Context, cause error) (*condition.Problem, error) {
	problem := lookupProblem(cause)
	if problem.Reason != condition.ClassNotFound {
		return problem, nil
	}
	var pending, failing []string
	registered := false
	for _, namespace := range w.namespaces() {
		var brokers v1.ServiceBrokerList
		if err := w.Client.List(ctx, &brokers, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		for i := range brokers.Items {
			b := &brokers.Items[i]
			if ref := w.instance.Spec.Broker; ref != nil && (ref.Name != b.Name || ref.Namespace != "" && ref.Namespace != b.Namespace) {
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
	switch class := w.instance.Spec.Class; {
	case !registered:
		return condition.Wait(condition.WaitingForCatalog,
			"no broker is registered that could offer %q; an operator must create a ServiceBroker in namespace %s", class, w.GlobalNamespace), nil
	case len(pending) > 0:
		return condition.Wait(condition.WaitingForCatalog, "%v. Waiting for the catalog of broker %s", cause, some(pending)), nil
	case len(failing) > 0:
		problem.Message += ". No catalog has come yet from broker " + some(failing)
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

// checkEdit refuses the edits that could only be met by deleting the service.
func (w *work) checkEdit() *condition.Problem {
	rec, spec, asked := &w.Record, w.instance.Spec, w.asked()
	if class := w.offer.Class; class != nil {
		rec.Service = class.Spec.CatalogEntry
	}
	if main := rec.Main(); spec.ExternalID != "" && (main == nil || rec.ID(main) != spec.ExternalID) {
		return condition.Stall(condition.ImpossibleEdit,
			"this instance holds %s, so it cannot adopt %s; put spec.externalID back, and adopt under another name",
			some(rec.LiveIDs()), spec.ExternalID)
	}
	if asked.Class != rec.Requested.Class && !names(asked.Class, rec.Service) ||
		asked.Broker != rec.Requested.Broker && !namesBroker(spec.Broker, rec.Broker) {
		return condition.Stall(condition.ImpossibleEdit,
			"the service is of class %q at broker %s, and cannot become another. Nothing was deleted: put spec.class and "+
				"spec.broker back, and create a second instance for the other class", rec.Service.Name, rec.Broker.Name)
	}
	rec.Requested.Class, rec.Requested.Broker = asked.Class, asked.Broker
	return nil
}

func names(ref string, entry v1.CatalogEntry) bool { return ref == entry.ID || ref == entry.Name }

func namesBroker(ref *v1.Reference, broker record.Name) bool {
	return ref == nil || ref.Name == broker.Name && (ref.Namespace == "" || ref.Namespace == broker.Namespace)
}

// resolvePlan returns the wanted plan. A name resolves when the spec changes, not when the catalog does.
func (w *work) resolvePlan(ctx context.Context) (v1.CatalogEntry, *condition.Problem) {
	rec, ref := w.Record, w.instance.Spec.Plan
	current := rec.Plan
	if w.offer.Plan != nil {
		current = w.offer.Plan.Spec.CatalogEntry
	}
	if main := rec.Main(); main != nil && main.Live() && (ref == rec.Requested.Plan || ref == "" || names(ref, current)) {
		w.plan = w.offer.Plan
		return current, nil
	}
	class := w.offer.Class
	if next := w.offer.Successor; next != nil {
		// A broker that changed its ids lists its plans under the new ones.
		var classes v1.ServiceClassList
		if err := w.List(ctx, &classes, kube.ClassKey(client.ObjectKey(rec.Broker), next.Service.ID)); err != nil {
			return current, lookupProblem(err)
		} else if len(classes.Items) > 0 {
			class = &classes.Items[0]
		}
	}
	if class == nil {
		return current, condition.Wait(condition.WaitingForCatalog,
			"plan %q cannot be looked up, because class %q is not in the catalog of broker %s", ref, rec.Service.Name, rec.Broker.Name)
	}
	var err error
	if w.plan, err = w.listing(ctx, nil).Plan(class, ref); err != nil {
		return current, lookupProblem(err)
	}
	return w.plan.Spec.CatalogEntry, nil
}

// context returns the context of a provision or an update.
func (w *work) context() reconciler.Context {
	c := w.Context(w.Record)
	c.InstanceName = w.Name.Name
	if b := w.offer.Broker; b != nil {
		c.NamespaceAnnotations = allowed(w.namespace.Annotations, b.Spec.ContextAnnotations)
		c.InstanceAnnotations = allowed(w.instance.Annotations, b.Spec.ContextAnnotations)
	}
	return c
}

// allowed picks the annotations that match a pattern. Chandler's own and kubectl's never do:
// the first change with every call, and the second holds the parameters.
func allowed(annotations map[string]string, patterns []string) map[string]string {
	picked := map[string]string{}
	for name, value := range annotations {
		if catalog.MatchAny(patterns, name) && !strings.HasPrefix(name, v1.GroupVersion.Group+"/") && name != corev1.LastAppliedConfigAnnotation {
			picked[name] = value
		}
	}
	return picked
}

// some lists a few names.
func some(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
