package actions

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/naming"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/text"
)

// A Deletion describes what deleting an instance, a binding or a broker would do.
type Deletion struct {
	Ref    Ref
	Object client.Object
	// Retained means that the service, or the credentials, stay at the broker.
	Retained bool
	// Blockers must be deleted first. They are an instance's bindings in its own namespace, or a broker's instances, as far as
	// the caller may list them.
	Blockers []Ref
	// Revoked are the bindings in other namespaces that lose their credentials when an instance is deleted.
	Revoked []Ref
}

// PlanDeletion reports what deleting an object would do. It changes nothing, and fails if the object could not be deleted.
func (c *Client) PlanDeletion(ctx context.Context, ref Ref) (Deletion, error) {
	obj, err := c.Get(ctx, ref)
	if err != nil {
		return Deletion{}, err
	}
	if obj.GetDeletionTimestamp() == nil {
		if err := c.api.Delete(ctx, obj, client.DryRunAll); err != nil {
			return Deletion{}, explain(err, "delete "+ref.String(), c.adminOf(ref))
		}
	}
	d := Deletion{Ref: ref, Object: obj}
	rec, _ := record.Of(obj)
	reason := condition.Reason(StateOf(obj).Reason)
	foreign := reason == condition.HeldElsewhere || reason == condition.Copied
	switch obj := obj.(type) {
	case *v1.ServiceBinding:
		d.Retained = foreign || rules.RetainsBinding(obj, rec)
	case *v1.ServiceInstance:
		d.Retained = foreign || rules.Retains(obj.Spec.DeletionPolicy, obj.Spec.ExternalID, rec)
		var bindings []*v1.ServiceBinding
		bindings, err = c.BindingsOf(ctx, obj)
		for _, binding := range bindings {
			if binding.Namespace == ref.Namespace {
				d.Blockers = append(d.Blockers, RefOf(binding))
			} else {
				d.Revoked = append(d.Revoked, RefOf(binding))
			}
		}
	case *v1.ServiceBroker:
		var instances []*v1.ServiceInstance
		instances, err = c.InstancesOf(ctx, ref)
		for _, instance := range instances {
			d.Blockers = append(d.Blockers, RefOf(instance))
		}
	}
	if apierrors.IsForbidden(err) {
		err = nil
	}
	return d, err
}

// Consequence describes what is lost, as a phrase that follows the word "this".
func (d Deletion) Consequence() string {
	var s string
	switch obj := d.Object.(type) {
	case *v1.ServiceInstance:
		if s = fmt.Sprintf("deletes %s, and its %s service with all its data", d.Ref, obj.Spec.Class); d.Retained {
			s = fmt.Sprintf("deletes %s, and leaves its %s service and the data at the broker", d.Ref, obj.Spec.Class)
		}
		if len(d.Revoked) > 0 {
			s += ", and revokes " + ListRefs(d.Revoked)
		} else if len(obj.Spec.ShareWith) > 0 {
			s += ", and revokes any bindings of the namespaces that it is shared with"
		}
	case *v1.ServiceBinding:
		if s = fmt.Sprintf("deletes %s and Secret %s, and revokes the credentials", d.Ref, naming.SecretNameOf(obj)); d.Retained {
			s = fmt.Sprintf("deletes %s, and leaves Secret %s and the credentials as they are", d.Ref, naming.SecretNameOf(obj))
		}
	default:
		s = fmt.Sprintf("deletes %s and takes its classes and plans off the marketplace; no service is deleted", d.Ref)
	}
	return s
}

// ListRefs names the first few objects, and counts the rest.
func ListRefs(refs []Ref) string {
	var names []string
	for _, ref := range refs {
		names = append(names, ref.String())
	}
	return text.ShortList(names)
}

// Delete deletes the planned object, unless its spec has changed since, and does not wait.
func (c *Client) Delete(ctx context.Context, d Deletion) error {
	if d.Object.GetDeletionTimestamp() != nil {
		return nil
	}
	if err := c.checkUnchanged(ctx, d.Object); err != nil {
		return client.IgnoreNotFound(err)
	}
	err := c.api.Delete(ctx, d.Object, client.Preconditions{UID: new(d.Object.GetUID())})
	return explain(client.IgnoreNotFound(err), "delete "+d.Ref.String(), c.adminOf(d.Ref))
}
