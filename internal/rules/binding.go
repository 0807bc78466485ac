package rules

import (
	"slices"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/naming"
)

// SharedWith reports whether bindings in a namespace may use an instance.
func SharedWith(instance *v1.ServiceInstance, namespace string) bool {
	return instance.Namespace == namespace || slices.Contains(instance.Spec.ShareWith, v1.Share{Namespace: namespace})
}

// CheckBindable refuses new credentials for a plan that gives none. It does not apply to a binding that adopts.
func CheckBindable(plan *v1.ServicePlan) *condition.Problem {
	if plan.Spec.Bindable {
		return nil
	}
	return condition.Stall(condition.NotBindable,
		"plan %q of %q gives no credentials; delete this binding, or move the instance to a plan that does", plan.Spec.Name, plan.Spec.Class.Name)
}

// CheckBindingAdoption refuses to adopt credentials to an instance of another namespace.
func CheckBindingAdoption(b *v1.ServiceBinding) *condition.Problem {
	if b.Spec.ExternalID == "" || naming.InstanceOf(b).Namespace == b.Namespace {
		return nil
	}
	return condition.Stall(condition.NotGranted, "spec.externalID works only in the instance's own namespace; remove it to get new credentials")
}
