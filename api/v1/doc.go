// Package v1 holds Chandler's Kubernetes kinds, in the group chandler.dev.
//
// An operator registers a [ServiceBroker], whose catalog appears as [ServiceClass] and
// [ServicePlan] objects. A team asks for a [ServiceInstance] and a [ServiceBinding].
//
// +kubebuilder:object:generate=true
// +groupName=chandler.dev
package v1
