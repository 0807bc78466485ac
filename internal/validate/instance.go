package validate

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// A service is an instance with its plan, for checking its bindings. plan is nil if it is not known.
type service struct {
	instance *v1.ServiceInstance
	plan     *v1.ServicePlan
}

// anyOverlay stands for every overlay in a scopedName. No folder has this name.
const anyOverlay = "\x00"

// readInstance returns the cluster's instance of that name, or nil. known is false if the cluster could not be asked.
func (c *checker) readInstance(ctx context.Context, name types.NamespacedName) (instance *v1.ServiceInstance, known bool, err error) {
	if c.opts.Cluster == nil || name.Name == "" {
		return nil, false, nil
	}
	if instance, err = c.opts.Cluster.FindInstance(ctx, name); apierrors.IsForbidden(err) {
		c.report.caveat("you may not read the instances in namespace %s, so edits are checked as new orders", name.Namespace)
		return nil, false, nil
	}
	return instance, err == nil, err
}

func (c *checker) checkInstance(ctx context.Context, o typed[v1.ServiceInstance]) error {
	listing, err := c.listing(ctx, o.Namespace)
	if err != nil {
		return err
	}
	existing, _, err := c.readInstance(ctx, o.key())
	if err != nil {
		return err
	}
	found := service{instance: o.value}
	if existing != nil && hasService(existing) {
		found.plan = checkEdit(o, listing, existing)
	} else {
		found.plan = c.checkOrder(o, listing)
	}
	// A binding in another overlay, or in none, gets the last instance of the name.
	c.services[scopedName{o.Overlay, o.key()}], c.services[scopedName{anyOverlay, o.key()}] = found, found
	return nil
}

func hasService(instance *v1.ServiceInstance) bool {
	rec, ok := record.Of(instance)
	return ok && rec.Live()
}

// checkOrder checks an instance that has no service yet, and returns its plan.
func (c *checker) checkOrder(o typed[v1.ServiceInstance], listing catalog.Listing) *v1.ServicePlan {
	want := o.value.Spec
	params, merged := merge(o.object, want.Parameters, want.ParametersFrom)
	severity := actions.Error
	if want.ExternalID != "" {
		// An adopted service takes its class and plan from its receipt, and its parameters are not sent to the broker.
		severity, merged = actions.Warning, false
	}
	if want.Broker != nil && c.files.brokerGuessed && !hasBroker(listing, want.Broker.Name) {
		c.report.caveat("spec.broker is not checked, since no catalog file has the name %s.json", want.Broker.Name)
		want.Broker = nil
	}
	class, err := listing.Class(want.Class, want.Broker)
	if err != nil {
		if pending := c.pendingBroker(o, listing); pending != "" && isLookupError(err, catalog.ClassNotFound) {
			o.warn(spec("class"), "class %q is not checked: the cluster has no catalog from broker %s yet. To check it, pass --catalog", want.Class, pending)
		} else {
			o.addFinding(severity, spec("class"), "%v", err)
		}
		return nil
	}
	plan, err := listing.Plan(class, want.Plan)
	if err != nil {
		o.addFinding(severity, spec("plan"), "%v", err)
		return nil
	}
	if offer, _ := listing.Offer(plan); merged && (offer.DefaultParameters == nil || params.addDefaults(offer.DefaultParameters.Raw)) {
		params.checkCreate(plan, plan.Spec.Schemas.Create)
	}
	return plan
}

func isLookupError(err error, kind catalog.LookupKind) bool {
	failure, ok := errors.AsType[*catalog.LookupError](err)
	return ok && failure.Kind == kind
}

// pendingBroker names a broker among the manifests that could serve an instance once it is applied.
func (c *checker) pendingBroker(o typed[v1.ServiceInstance], listing catalog.Listing) string {
	for _, b := range c.brokers {
		ref := o.value.Spec.Broker
		if c.opts.Cluster != nil && slices.Contains([]string{c.opts.GlobalNamespace, o.Namespace}, b.Namespace) &&
			(ref == nil || ref.Name == b.Name) && !hasBroker(listing, b.Name) {
			return b.Name
		}
	}
	return ""
}

// checkEdit checks the manifest of an instance whose service exists, and returns its plan. A field that the manifest does
// not change stays valid, even if the catalog has changed.
func checkEdit(o typed[v1.ServiceInstance], listing catalog.Listing, existing *v1.ServiceInstance) *v1.ServicePlan {
	want := o.value.Spec
	rec, _ := record.Of(existing)
	params, merged := merge(o.object, want.Parameters, want.ParametersFrom)
	class, plan := actions.EntriesOf(listing, existing)
	if field, problem := rules.CheckInstanceEdit(want, rec, class); problem != nil {
		o.fail(spec(field), "%s", problem.Message)
		return nil
	}
	if plan == nil {
		o.warn(spec("plan"), "its plan is not in the catalog, so its plan and parameters are not checked")
		return nil
	}
	if !rules.KeepsPlan(want.Plan, rec, plan.Spec.CatalogEntry) {
		next, err := listing.Plan(class, want.Plan)
		if err != nil {
			o.fail(spec("plan"), "%v", err)
			return nil
		}
		if problem := rules.CheckPlanChange(plan, next.Spec.Name); problem != nil {
			o.fail(spec("plan"), "%s", problem.Message)
		}
		plan = next
	}
	if merged && params.addDefaults(rec.Defaults) {
		params.checkUpdate(plan, existing, rec.Defaults)
	}
	return plan
}
