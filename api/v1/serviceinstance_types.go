package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ServiceInstance asks a broker for a service, such as a database. Deleting it deletes the
// service and its data, unless its deletionPolicy is Retain.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=sinstance;si,categories=chandler
// +kubebuilder:metadata:annotations="chandler.dev/schema-revision=1"
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.spec.class`
// +kubebuilder:printcolumn:name="Plan",type=string,JSONPath=`.status.plan.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[0].reason`
// +kubebuilder:printcolumn:name="Upgrade",type=string,JSONPath=`.status.maintenance.available`,priority=1
// +kubebuilder:printcolumn:name="ID",type=string,JSONPath=`.status.externalID`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[0].message`
type ServiceInstance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which service is wanted.
	Spec ServiceInstanceSpec `json:"spec"`
	// Status describes the service as it is.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ServiceInstanceStatus `json:"status,omitzero"`
}

// ServiceInstanceSpec says which service is wanted.
type ServiceInstanceSpec struct {
	// Class is the broker's name for the offering, or its id. Once the service exists, another
	// class stalls the instance and deletes nothing.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Class string `json:"class"`
	// Plan is the broker's name for the plan, or its id. It may be left out where there is a
	// default plan, or only one. A change updates the service, if the current plan allows that.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Plan string `json:"plan,omitempty"`
	// Broker is needed only when several brokers offer the class. Its namespace is optional.
	// +optional
	Broker *Reference `json:"broker,omitempty"`
	// Parameters go to the broker, after a check against the plan's schema. A change updates the
	// service. Anyone who can read the instance can read them: put secrets in parametersFrom.
	// +structType=atomic
	// +optional
	Parameters *runtime.RawExtension `json:"parameters,omitempty"`
	// ParametersFrom adds parameters from Secrets and ConfigMaps, which are watched for changes.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	ParametersFrom []ParameterSource `json:"parametersFrom,omitempty"`
	// Maintenance asks for upgrades, which can mean downtime. Without it, they are only reported.
	// +optional
	Maintenance *Maintenance `json:"maintenance,omitempty"`
	// DeletionPolicy says what deleting this object does. Delete deletes the service. Retain
	// keeps it and leaves a receipt. The default is Delete, or Retain for an adopted service.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// DeletionProtection refuses the deletion of this object. If its namespace is deleted, the
	// object goes and the service is retained.
	// +optional
	DeletionProtection bool `json:"deletionProtection,omitempty"`
	// ExternalID adopts a service that exists, in place of creating one. A receipt must grant
	// the id to this namespace: see `chandler adopt`.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[[:graph:]]*$`
	// +optional
	ExternalID string `json:"externalID,omitempty"`
	// ShareWith lists the other namespaces that may bind to this instance. Taking one off the
	// list, or deleting the instance, revokes that namespace's bindings.
	// +kubebuilder:validation:MaxItems=256
	// +listType=map
	// +listMapKey=namespace
	// +optional
	ShareWith []Share `json:"shareWith,omitempty"`
}

// Share names a namespace that may bind to an instance.
type Share struct {
	// Namespace that may bind.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`
}

// Maintenance says when an instance is upgraded.
// +kubebuilder:validation:XValidation:rule="has(self.version) != has(self.policy)",message="set exactly one of version and policy"
type Maintenance struct {
	// Version upgrades the instance once the plan offers this version.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Version string `json:"version,omitempty"`
	// Policy Automatic upgrades the instance whenever the plan offers another version.
	// +optional
	Policy MaintenancePolicy `json:"policy,omitempty"`
}

// MaintenancePolicy says when upgrades are applied.
// +kubebuilder:validation:Enum=Automatic
type MaintenancePolicy string

// MaintenanceAutomatic applies every upgrade as soon as it is offered.
const MaintenanceAutomatic MaintenancePolicy = "Automatic"

// ServiceInstanceStatus describes a service as it is.
// +structType=atomic
type ServiceInstanceStatus struct {
	ResourceStatus `json:",inline"`
	// Broker is the broker that holds the service.
	// +optional
	Broker *Reference `json:"broker,omitempty"`
	// Class is the offering that the spec resolved to.
	// +optional
	Class *CatalogEntry `json:"class,omitempty"`
	// Plan is the plan in effect.
	// +optional
	Plan *CatalogEntry `json:"plan,omitempty"`
	// DashboardURL is the broker's page for the service.
	// +optional
	DashboardURL string `json:"dashboardURL,omitempty"`
	// Metadata is what the broker says about the service, for display.
	// +optional
	Metadata *InstanceMetadata `json:"metadata,omitempty"`
	// Maintenance shows the version in effect, and any upgrade on offer.
	// +optional
	Maintenance *MaintenanceStatus `json:"maintenance,omitempty"`
}

// InstanceMetadata is what a broker says about a service.
type InstanceMetadata struct {
	// Labels classify the service.
	// +mapType=atomic
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Attributes describe the service.
	// +mapType=atomic
	// +optional
	Attributes map[string]string `json:"attributes,omitempty"`
}

// MaintenanceStatus shows the version in effect, and any upgrade on offer.
type MaintenanceStatus struct {
	// Version is the version in effect, where it is known.
	// +optional
	Version string `json:"version,omitempty"`
	// Available is the plan's version, when that is another one.
	// +optional
	Available string `json:"available,omitempty"`
	// Description says what the upgrade does.
	// +optional
	Description string `json:"description,omitempty"`
}

// ServiceInstanceList is a list of instances.
// +kubebuilder:object:root=true
type ServiceInstanceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServiceInstance `json:"items"`
}
