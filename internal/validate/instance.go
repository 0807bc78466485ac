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

// A service is an instance as its bindings will find it. Its plan is nil if that is not known.
type service struct {
	instance *v1.ServiceInstance
	plan     *v1.ServicePlan
}

// live returns the cluster's instance of that name, and whether the cluster could tell.
func (c *checker) live(ctx context.Context, name types.NamespacedName) (instance *v1.ServiceInstance, told bool, err error) {
	if c.Cluster == nil || name.Name == "" {
		return nil, false, nil
	}
	if instance, err = c.Cluster.FindInstance(ctx, name); apierrors.IsForbidden(err) {
		c.report.caveat("you may not read the instances in namespace %s, so edits are checked as new orders", name.Namespace)
		return nil, false, nil
	}
	return instance, err == nil, err
}

func (c *checker) checkInstance(ctx context.Context, o sound[v1.ServiceInstance]) error {
	listing, err := c.listing(ctx, o.Namespace)
	if err != nil {
		return err
	}
	live, _, err := c.live(ctx, o.key())
	if err != nil {
		return err
	}
	found := service{instance: o.value}
	if live != nil && hasService(live) {
		found.plan = checkEdit(o, listing, live)
	} else {
		found.plan = c.checkOrder(o, listing)
	}
	c.services[o.key()] = found
	return nil
}

func hasService(instance *v1.ServiceInstance) bool {
	rec, ok := record.Of(instance)
	return ok && rec.Live()
}

// checkOrder judges an instance that has no service yet, and returns its plan.
func (c *checker) checkOrder(o sound[v1.ServiceInstance], listing catalog.Listing) *v1.ServicePlan {
	want := o.value.Spec
	given, merged := merge(o.object, want.Parameters, want.ParametersFrom)
	severity := actions.Error
	if want.ExternalID != "" {
		// An adopted service takes its class and plan from its receipt, and is sent nothing.
		severity, merged = actions.Warning, false
	}
	if want.Broker != nil && c.files.guessed && !lists(listing, want.Broker.Name) {
		c.report.caveat("spec.broker is not checked, since no catalog file has the name %s.json", want.Broker.Name)
		want.Broker = nil
	}
	class, err := listing.Class(want.Class, want.Broker)
	if err != nil {
		if pending := c.pendingBroker(o, listing); pending != "" && isLookup(err, catalog.ClassNotFound) {
			o.warn(spec("class"), "class %q is not checked: the cluster has no catalog from broker %s yet. To check it, pass --catalog", want.Class, pending)
		} else {
			o.note(severity, spec("class"), "%v", err)
		}
		return nil
	}
	plan, err := listing.Plan(class, want.Plan)
	if err != nil {
		o.note(severity, spec("plan"), "%v", err)
		return nil
	}
	if offer, _ := listing.Offer(plan); merged && (offer.DefaultParameters == nil || given.fillIn(offer.DefaultParameters.Raw)) {
		given.judge(catalog.CheckParameters(plan.Spec.Schemas.Create, given.JSON(), given.IsSecret))
	}
	return plan
}

func isLookup(err error, kind catalog.LookupKind) bool {
	failure, ok := errors.AsType[*catalog.LookupError](err)
	return ok && failure.Kind == kind
}

// pendingBroker names a broker among the manifests that could serve an instance once it is applied.
func (c *checker) pendingBroker(o sound[v1.ServiceInstance], listing catalog.Listing) string {
	for _, b := range c.brokers {
		ref := o.value.Spec.Broker
		if c.Cluster != nil && slices.Contains([]string{c.GlobalNamespace, o.Namespace}, b.Namespace) &&
			(ref == nil || ref.Name == b.Name) && !lists(listing, b.Name) {
			return b.Name
		}
	}
	return ""
}

// checkEdit judges the manifest of a service that exists, and returns its plan. What the manifest
// leaves as it is stays valid, whatever has become of the catalog.
func checkEdit(o sound[v1.ServiceInstance], listing catalog.Listing, live *v1.ServiceInstance) *v1.ServicePlan {
	want := o.value.Spec
	rec, _ := record.Of(live)
	given, merged := merge(o.object, want.Parameters, want.ParametersFrom)
	class, plan := actions.EntriesOf(listing, live)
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
	if merged && given.fillIn(rec.Defaults) {
		given.judgeUpdate(plan, live, rec.Defaults)
	}
	return plan
}
