package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ServiceClass is one offering in a broker's catalog. The controller writes it; edits are undone.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=sclass,categories=chandler
// +kubebuilder:metadata:annotations="chandler.dev/schema-revision=1"
// +kubebuilder:selectablefield:JSONPath=`.spec.broker`
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.spec.name`
// +kubebuilder:printcolumn:name="Broker",type=string,JSONPath=`.spec.broker`
// +kubebuilder:printcolumn:name="Plans",type=integer,JSONPath=`.status.plans`
// +kubebuilder:printcolumn:name="Removed",type=boolean,JSONPath=`.status.removed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Description",type=string,JSONPath=`.spec.description`
type ServiceClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec mirrors the catalog.
	Spec ServiceClassSpec `json:"spec"`
	// Status says whether the class is on offer.
	// +optional
	Status ServiceClassStatus `json:"status,omitzero"`
}

// ServiceClassSpec mirrors an offering.
type ServiceClassSpec struct {
	// Broker is the name of the ServiceBroker, in the same namespace.
	Broker       string `json:"broker"`
	CatalogEntry `json:",inline"`
	// Description is the broker's account of the offering.
	// +optional
	Description string `json:"description,omitempty"`
	// Tags classify the offering.
	// +listType=atomic
	// +optional
	Tags []string `json:"tags,omitempty"`
	// Requires lists Cloud Foundry features that the offering expects, such as volume_mount.
	// Chandler supports none of them: bindings deliver their credentials only.
	// +listType=atomic
	// +optional
	Requires []string `json:"requires,omitempty"`
	// InstancesRetrievable says that the broker can be asked about an instance.
	// +optional
	InstancesRetrievable bool `json:"instancesRetrievable,omitempty"`
	// BindingsRetrievable says that the broker can be asked for credentials again.
	// +optional
	BindingsRetrievable bool `json:"bindingsRetrievable,omitempty"`
	// AllowContextUpdates says that the broker wants to hear when only an instance's context changes.
	// +optional
	AllowContextUpdates bool `json:"allowContextUpdates,omitempty"`
	// Metadata is what the broker gives for display, such as displayName and documentationUrl.
	// +structType=atomic
	// +optional
	Metadata *runtime.RawExtension `json:"metadata,omitempty"`
}

// ServiceClassStatus says whether a class is on offer.
type ServiceClassStatus struct {
	// Plans is the number of the class's plans that are in the catalog.
	Plans int32 `json:"plans"`
	// Removed says that the class has left the catalog, and is kept for the instances that use it.
	// +optional
	Removed bool `json:"removed,omitempty"`
}

// ServiceClassList is a list of classes.
// +kubebuilder:object:root=true
type ServiceClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServiceClass `json:"items"`
}
