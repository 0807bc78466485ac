package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// ServiceBinding asks for credentials to an instance, which arrive in a Secret. Deleting it
// revokes them, unless its deletionPolicy is Retain.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=sbinding;sb,categories=chandler
// +kubebuilder:metadata:annotations="chandler.dev/schema-revision=1"
// +kubebuilder:printcolumn:name="Instance",type=string,JSONPath=`.spec.instanceRef.name`
// +kubebuilder:printcolumn:name="Secret",type=string,JSONPath=`.status.binding.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[0].reason`
// +kubebuilder:printcolumn:name="ID",type=string,JSONPath=`.status.externalID`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[0].message`
type ServiceBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which credentials are wanted, and where.
	Spec ServiceBindingSpec `json:"spec"`
	// Status describes the credentials in use.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ServiceBindingStatus `json:"status,omitzero"`
}

// ServiceBindingSpec says which credentials are wanted, and where.
type ServiceBindingSpec struct {
	// InstanceRef names the instance, by default in the binding's own namespace. Once the binding
	// exists, another instance stalls it and revokes nothing.
	InstanceRef Reference `json:"instanceRef"`
	// Parameters go to the broker, after a check against the plan's schema. A change rotates the
	// credentials. Anyone who can read the binding can read them: put secrets in parametersFrom.
	// +structType=atomic
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty"`
	// ParametersFrom adds parameters from Secrets and ConfigMaps, which are watched for changes.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	ParametersFrom []ParameterSource `json:"parametersFrom,omitempty"`
	// ExternalID adopts a binding that exists, in place of creating one. It works only in the
	// instance's own namespace.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[[:graph:]]*$`
	// +optional
	ExternalID string `json:"externalID,omitempty"`
	// DeletionPolicy says what deleting this object does. Delete revokes the credentials and
	// removes the Secret. Retain keeps both. The default is Delete, or Retain for an adopted binding.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// Secret shapes the Secret that receives the credentials.
	// +optional
	Secret BindingSecret `json:"secret,omitzero"`
}

// BindingSecret shapes the Secret that receives the credentials. A change needs no broker.
type BindingSecret struct {
	// Name of the Secret. The default is the binding's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	// +optional
	Name string `json:"name,omitempty"`
}

// ServiceBindingStatus describes the credentials in use.
type ServiceBindingStatus struct {
	ResourceStatus `json:",inline"`
	// Binding names the Secret, once it exists.
	// +optional
	Binding *LocalReference `json:"binding,omitempty"`
	// SecretUID identifies that Secret, so that it is repaired even if an edit strips its metadata.
	// +optional
	SecretUID types.UID `json:"secretUID,omitempty"`
}

// ServiceBindingList is a list of bindings.
// +kubebuilder:object:root=true
type ServiceBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServiceBinding `json:"items"`
}
