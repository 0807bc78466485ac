package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ServicePlan is one size or tier of a class. The controller writes it; edits are undone.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=splan,categories=chandler
// +kubebuilder:metadata:annotations="chandler.dev/schema-revision=2"
// +kubebuilder:selectablefield:JSONPath=`.spec.broker`
// +kubebuilder:selectablefield:JSONPath=`.spec.class.name`
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.spec.class.name`
// +kubebuilder:printcolumn:name="Plan",type=string,JSONPath=`.spec.name`
// +kubebuilder:printcolumn:name="Broker",type=string,JSONPath=`.spec.broker`,priority=1
// +kubebuilder:printcolumn:name="Free",type=boolean,JSONPath=`.spec.free`
// +kubebuilder:printcolumn:name="Removed",type=boolean,JSONPath=`.status.removed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Description",type=string,JSONPath=`.spec.description`
type ServicePlan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec mirrors the catalog.
	Spec ServicePlanSpec `json:"spec"`
	// Status says whether the plan is on offer.
	// +optional
	Status ServicePlanStatus `json:"status,omitzero"`
}

// ServicePlanSpec mirrors a plan, with the values that it inherits from its class filled in.
type ServicePlanSpec struct {
	// Broker is the name of the ServiceBroker, in the same namespace.
	Broker string `json:"broker"`
	// Class is the offering that the plan belongs to.
	Class        CatalogEntry `json:"class"`
	CatalogEntry `json:",inline"`
	// Description is the broker's account of the plan.
	// +optional
	Description string `json:"description,omitempty"`
	// Free says that instances cost nothing.
	Free bool `json:"free"`
	// Bindable says that instances can give credentials.
	Bindable bool `json:"bindable"`
	// Updateable says that an instance of this plan can move to another plan of the class.
	// +optional
	Updateable bool `json:"updateable,omitempty"`
	// BindingRotatable says that the broker can derive a new binding from an old one.
	// +optional
	BindingRotatable bool `json:"bindingRotatable,omitempty"`
	// MaximumPollingSeconds is how long an operation may take. Chandler's own limit is 7 days.
	// +optional
	MaximumPollingSeconds int64 `json:"maximumPollingSeconds,omitempty"`
	// Maintenance is the version of the software that new instances get.
	// +optional
	Maintenance *PlanMaintenance `json:"maintenance,omitempty"`
	// Schemas describe the parameters that the plan takes.
	// +optional
	Schemas PlanSchemas `json:"schemas,omitzero"`
	// Metadata is what the broker gives for display, such as bullets and costs.
	// +structType=atomic
	// +optional
	Metadata *runtime.RawExtension `json:"metadata,omitempty"`
}

// PlanMaintenance names a version of the software behind a plan.
type PlanMaintenance struct {
	// Version is compared as text.
	Version string `json:"version"`
	// Description says what moving to the version does.
	// +optional
	Description string `json:"description,omitempty"`
}

// PlanSchemas holds JSON Schemas as text, which keeps their order and their numbers exact.
// A schema that cannot be used is not enforced, and is named in the broker's warnings.
type PlanSchemas struct {
	// Create describes the parameters of a new instance.
	// +optional
	Create string `json:"create,omitempty"`
	// Update describes the parameters that can be changed.
	// +optional
	Update string `json:"update,omitempty"`
	// Bind describes the parameters of a binding.
	// +optional
	Bind string `json:"bind,omitempty"`
}

// ServicePlanStatus says whether a plan is on offer.
type ServicePlanStatus struct {
	// Removed says that the plan has left the catalog, and is kept for the instances that use it.
	// +optional
	Removed bool `json:"removed,omitempty"`
	// Restricted says that the broker has rules, so that only a namespace which one of Offers
	// admits may order the plan.
	// +optional
	Restricted bool `json:"restricted,omitempty"`
	// Offers holds the broker's rules that apply to this plan. The first that matches a namespace decides.
	// +listType=atomic
	// +optional
	Offers []PlanOffer `json:"offers,omitempty"`
	// SchemaValidation is Warn if the broker's spec.schemaValidation is. When it is absent, the
	// plan's schemas are enforced.
	// +optional
	SchemaValidation SchemaValidation `json:"schemaValidation,omitempty"`
}

// ServicePlanList is a list of plans.
// +kubebuilder:object:root=true
type ServicePlanList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServicePlan `json:"items"`
}
