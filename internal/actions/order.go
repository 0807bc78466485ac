package actions

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/actions/forms"
	"github.com/chandler-catalog/chandler/internal/rules"
)

// An Order asks for a new instance of a plan in a marketplace.
type Order struct {
	Name  string
	Class ClassInfo
	Plan  PlanInfo
	Input forms.Input
	// ExternalID adopts a service for which the namespace has a receipt.
	ExternalID         string
	DeletionPolicy     v1.DeletionPolicy
	DeletionProtection bool
	Labels             map[string]string
}

// Form returns the form for a new instance. A field that the operator's defaults fill has that default, and is not required.
func (p PlanInfo) Form() forms.Field {
	form := forms.FromSchema(p.Object.Spec.Schemas.Create)
	form.SetDefaults(membersOf(p.DefaultParameters))
	return form
}

// DraftOrder checks an order and writes nothing. Parameters that do not fit give a [forms.ParametersError].
func (c *Client) DraftOrder(ctx context.Context, m *Marketplace, o Order) (*Draft, error) {
	instance := &v1.ServiceInstance{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: o.Name, Labels: o.Labels},
		Spec: v1.ServiceInstanceSpec{
			Class: o.Class.Name, Plan: planRef(m.listing, o.Class.Object, o.Plan.Object),
			ExternalID: o.ExternalID, DeletionPolicy: o.DeletionPolicy, DeletionProtection: o.DeletionProtection,
		},
	}
	d, err := newDraft(instance, "ServiceInstance")
	if err != nil {
		return nil, err
	}
	// Name the broker or use an id only where the name is ambiguous, so that the spec can be applied to another cluster.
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
	schema := parameterSchema{o.Plan.Object, o.Plan.Object.Spec.Schemas.Create, o.Plan.DefaultParameters}
	spec.Parameters, spec.ParametersFrom, err = c.draftParameters(ctx, d, o.Input, schema, check)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// A BindRequest asks for credentials to an instance.
type BindRequest struct {
	// Name is by default the instance's.
	Namespace, Name string
	// Instance is by default in the binding's namespace.
	Instance v1.Reference
	// Secret configures the Secret that receives the credentials.
	Secret v1.BindingSecret
	Input  forms.Input
	// ExternalID adopts a binding that exists.
	ExternalID string
	Labels     map[string]string
}

// BindPlan returns the plan of the instance that a request names. It returns nil if the plan is not known, because the
// instance is very new, or is in another namespace and cannot be read.
func (c *Client) BindPlan(ctx context.Context, req BindRequest) (*v1.ServicePlan, error) {
	ref := Ref{Kind: Instance, Namespace: cmp.Or(req.Instance.Namespace, req.Namespace), Name: req.Instance.Name}
	instance, err := c.activeInstance(ctx, ref)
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

// DraftBinding checks a request and writes nothing. Parameters that do not fit give a [forms.ParametersError].
func (c *Client) DraftBinding(ctx context.Context, req BindRequest) (*Draft, error) {
	binding := &v1.ServiceBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: cmp.Or(req.Name, req.Instance.Name), Labels: req.Labels},
		Spec:       v1.ServiceBindingSpec{InstanceRef: req.Instance, Secret: req.Secret, ExternalID: req.ExternalID},
	}
	d, err := newDraft(binding, "ServiceBinding")
	if err != nil {
		return nil, err
	}
	plan, err := c.BindPlan(ctx, req)
	if err != nil {
		return nil, err
	}
	schema := parameterSchema{plan: plan}
	if plan != nil {
		schema.text = plan.Spec.Schemas.Bind
		if req.ExternalID == "" && rules.CheckBindable(plan) != nil {
			return nil, fmt.Errorf("plan %q of class %q gives no credentials, so instance %s cannot be bound", plan.Spec.Name, plan.Spec.Class.Name, req.Instance.Name)
		}
	}
	if binding.Spec.Parameters, binding.Spec.ParametersFrom, err = c.draftParameters(ctx, d, req.Input, schema, req.ExternalID == ""); err != nil {
		return nil, err
	}
	return d, nil
}
