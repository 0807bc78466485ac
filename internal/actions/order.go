package actions

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/rawjson"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// An Order asks for a new instance of a plan in a marketplace.
type Order struct {
	Name  string
	Class ClassOffer
	Plan  PlanOffer
	Input Input
	// ExternalID adopts a service for which the namespace has a receipt.
	ExternalID         string
	DeletionPolicy     v1.DeletionPolicy
	DeletionProtection bool
	Labels             map[string]string
}

// Form returns the parameters of a new instance. What the operator's defaults fill in has that
// default, and is not required.
func (p PlanOffer) Form() Field {
	form := FormOf(p.Object.Spec.Schemas.Create)
	form.takeDefaults(membersOf(p.DefaultParameters))
	return form
}

func (f *Field) takeDefaults(defaults rawjson.Object) {
	for name, value := range defaults {
		if child := f.child(name); child != nil && len(child.Fields) > 0 {
			child.takeDefaults(rawjson.ObjectOf(value))
		} else if child != nil {
			child.Default, child.Required = value, false
		}
	}
}

// DraftOrder checks an order and writes nothing. Parameters that do not fit give a [ParametersError].
func (c *Client) DraftOrder(ctx context.Context, m *Marketplace, o Order) (*Draft, error) {
	instance := &v1.ServiceInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: o.Name, Labels: o.Labels},
		Spec: v1.ServiceInstanceSpec{
			Class: o.Class.Name, Plan: planWord(m.listing, o.Class.Object, o.Plan.Object),
			ExternalID: o.ExternalID, DeletionPolicy: o.DeletionPolicy, DeletionProtection: o.DeletionProtection,
		},
	}
	d, err := draftOf(instance, "ServiceInstance")
	if err != nil {
		return nil, err
	}
	// The spec says no more than it must, so that it can be applied to another cluster.
	spec := &instance.Spec
	if class, _ := m.listing.Class(spec.Class, nil); class != o.Class.Object {
		spec.Broker = new(o.Class.Broker)
		if class, _ = m.listing.Class(spec.Class, spec.Broker); class != o.Class.Object {
			spec.Class = o.Class.ID
		}
	}
	if q := o.Plan.Quota; q != nil && q.Left == 0 && o.ExternalID == "" {
		return nil, fmt.Errorf("namespace %s has used its quota of %d for plan %q; delete an instance, or ask an operator. See: chandler get instances -n %s",
			m.Namespace, q.Limit, o.Plan.Name, m.Namespace)
	}
	if o.Plan.Unconfirmed {
		// The plan may come with defaults that the caller cannot see.
		d.Caveats = append(d.Caveats, "you may not read the labels of namespace "+m.Namespace+", so only the controller checks the offer and the parameters")
	}
	check := o.ExternalID == "" && !o.Plan.Unconfirmed
	spec.Parameters, spec.ParametersFrom, err = c.enter(ctx, d, o.Input, o.Plan.Object.Spec.Schemas.Create, o.Plan.DefaultParameters, check)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// planWord returns a plan's name, or its id if the name could mean another.
func planWord(listing catalog.Listing, class *v1.ServiceClass, plan *v1.ServicePlan) string {
	if found, _ := listing.Plan(class, plan.Spec.Name); found == plan {
		return plan.Spec.Name
	}
	return plan.Spec.ID
}

// enter returns the parameters of a new object.
func (c *Client) enter(ctx context.Context, d *Draft, in Input, schema string, defaults *runtime.RawExtension, check bool) (*runtime.RawExtension, []v1.ParameterSource, error) {
	form := FormOf(schema)
	plain, secret, faults, err := in.read(form)
	if err != nil {
		return nil, nil, err
	}
	inline, from := extensionOf(plain), slices.Concat(in.From, d.keep(secret))
	set, known, err := c.merged(ctx, d, inline, from)
	if known && check {
		if set, err = set.WithDefaults(rawOf(defaults)); err == nil {
			err = byField(form, catalog.CheckParameters(schema, set.JSON(), set.IsSecret))
		}
	}
	return inline, from, faults.with(err)
}

// A BindRequest asks for credentials to an instance.
type BindRequest struct {
	// Name is by default the instance's.
	Namespace, Name string
	// Instance is by default in the binding's namespace.
	Instance v1.Reference
	// Secret shapes the Secret that receives the credentials.
	Secret v1.BindingSecret
	Input  Input
	// ExternalID adopts a binding that exists.
	ExternalID string
	Labels     map[string]string
}

// BindPlan returns the plan of the instance that a request names. It is nil if that is not known:
// the instance is very new, or is another namespace's and cannot be read.
func (c *Client) BindPlan(ctx context.Context, req BindRequest) (*v1.ServicePlan, error) {
	ref := Ref{Kind: Instance, Namespace: cmp.Or(req.Instance.Namespace, req.Namespace), Name: req.Instance.Name}
	instance, err := c.liveInstance(ctx, ref)
	if apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	m, err := c.Marketplace(ctx, ref.Namespace)
	if err != nil {
		return nil, err
	}
	_, plan := EntriesOf(m.listing, instance)
	return plan, nil
}

// DraftBinding checks a request and writes nothing. Parameters that do not fit give a [ParametersError].
func (c *Client) DraftBinding(ctx context.Context, req BindRequest) (*Draft, error) {
	binding := &v1.ServiceBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: cmp.Or(req.Name, req.Instance.Name), Labels: req.Labels},
		Spec:       v1.ServiceBindingSpec{InstanceRef: req.Instance, Secret: req.Secret, ExternalID: req.ExternalID},
	}
	d, err := draftOf(binding, "ServiceBinding")
	if err != nil {
		return nil, err
	}
	plan, err := c.BindPlan(ctx, req)
	if err != nil {
		return nil, err
	}
	var schema string
	if plan != nil {
		schema = plan.Spec.Schemas.Bind
		if req.ExternalID == "" && rules.CheckBindable(plan) != nil {
			return nil, fmt.Errorf("plan %q of class %q gives no credentials, so instance %s cannot be bound", plan.Spec.Name, plan.Spec.Class.Name, req.Instance.Name)
		}
	}
	if binding.Spec.Parameters, binding.Spec.ParametersFrom, err = c.enter(ctx, d, req.Input, schema, nil, req.ExternalID == ""); err != nil {
		return nil, err
	}
	return d, nil
}

// DraftBroker makes a draft of a new broker.
func DraftBroker(namespace, name string, spec v1.ServiceBrokerSpec) (*Draft, error) {
	return draftOf(&v1.ServiceBroker{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}, "ServiceBroker")
}

// liveInstance reads an instance that is not being deleted.
func (c *Client) liveInstance(ctx context.Context, ref Ref) (*v1.ServiceInstance, error) {
	ref.Kind = Instance
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	if obj.GetDeletionTimestamp() != nil {
		return nil, fmt.Errorf("%s is being deleted; see: chandler describe instance %s -n %s", ref, ref.Name, ref.Namespace)
	}
	return obj.(*v1.ServiceInstance), nil
}

// EntriesOf returns the class and plan that an instance has, or else those that it asks for. Either may be nil.
func EntriesOf(listing catalog.Listing, instance *v1.ServiceInstance) (*v1.ServiceClass, *v1.ServicePlan) {
	if use := record.UseOf(instance); use.Broker.Name != "" {
		return findEntries(listing, planKey{use.Broker, use.Service.ID, use.Plan.ID})
	}
	class, err := listing.Class(instance.Spec.Class, instance.Spec.Broker)
	if err != nil {
		return nil, nil
	}
	plan, _ := listing.Plan(class, instance.Spec.Plan) // If there is none, the instance's status gives the reason.
	return class, plan
}

// findEntries looks up a class and a plan by their ids. Either may be nil.
func findEntries(listing catalog.Listing, key planKey) (*v1.ServiceClass, *v1.ServicePlan) {
	for _, class := range listing.Classes {
		if class.Namespace != key.broker.Namespace || class.Spec.Broker != key.broker.Name || class.Spec.ID != key.classID {
			continue
		}
		for _, plan := range listing.Plans(class) {
			if plan.Spec.ID == key.planID {
				return class, plan
			}
		}
		return class, nil
	}
	return nil, nil
}
