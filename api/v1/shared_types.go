package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalReference names an object in the same namespace.
type LocalReference struct {
	// Name of the object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// Reference names an object that may be in another namespace.
type Reference struct {
	// Name of the object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// Namespace of the object.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// KeyReference names one key of a Secret or ConfigMap in the same namespace.
type KeyReference struct {
	LocalReference `json:",inline"`
	// Key to read.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}

// ParameterSource takes parameters from a Secret or a ConfigMap.
// +kubebuilder:validation:XValidation:rule="has(self.secretKeyRef) != has(self.configMapKeyRef)",message="set exactly one of secretKeyRef and configMapKeyRef"
type ParameterSource struct {
	// SecretKeyRef reads a key of a Secret. Its values are never shown.
	// +optional
	SecretKeyRef *KeyReference `json:"secretKeyRef,omitempty"`
	// ConfigMapKeyRef reads a key of a ConfigMap.
	// +optional
	ConfigMapKeyRef *KeyReference `json:"configMapKeyRef,omitempty"`
	// Path is a JSON Pointer, such as /admin/password, at which the key's content is set as one
	// string, less a final line break. Without it, the content is a JSON or YAML object that is
	// merged in. Two sources may not set the same value.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.startsWith('/')",message="path is a JSON Pointer and starts with a slash, as in /admin/password"
	// +optional
	Path string `json:"path,omitempty"`
}

// CatalogEntry names a class or a plan in the broker's own terms.
type CatalogEntry struct {
	// ID is the broker's id for it, which never changes.
	ID string `json:"id"`
	// Name is the broker's name for it.
	// +optional
	Name string `json:"name,omitempty"`
}

// DeletionPolicy says what deleting an object does at the broker.
// +kubebuilder:validation:Enum=Delete;Retain
type DeletionPolicy string

const (
	// DeletionPolicyDelete deletes the resource at the broker.
	DeletionPolicyDelete DeletionPolicy = "Delete"
	// DeletionPolicyRetain leaves the resource at the broker.
	DeletionPolicyRetain DeletionPolicy = "Retain"
)

// OperationType says what an operation does.
type OperationType string

// The types of operation.
const (
	OperationCreate OperationType = "Create"
	OperationUpdate OperationType = "Update"
	OperationDelete OperationType = "Delete"
)

// Operation is work that a broker has accepted and not finished.
type Operation struct {
	// Type is Create, Update or Delete.
	Type OperationType `json:"type"`
	// StartedAt is when the request was sent.
	StartedAt metav1.Time `json:"startedAt"`
	// Deadline is when the operation will count as failed.
	Deadline metav1.Time `json:"deadline"`
	// Description is the broker's last word on its progress.
	// +optional
	Description string `json:"description,omitempty"`
}

// CommonStatus is the part of the status that brokers, instances and bindings share.
type CommonStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready and, while they apply, Reconciling, Stalled and Drifted.
	// The most telling comes first.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ResourceStatus is the part of the status that instances and bindings share.
type ResourceStatus struct {
	CommonStatus `json:",inline"`
	// ExternalID is the id under which the broker knows this resource.
	// +optional
	ExternalID string `json:"externalID,omitempty"`
	// Operation is the work in progress at the broker.
	// +optional
	Operation *Operation `json:"operation,omitempty"`
	// Warnings describe the parts of the broker's replies that were not used.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
	// Record is the controller's own copy of the chandler.dev/record annotation, which it repairs.
	// Its content is private to Chandler.
	// +optional
	Record string `json:"record,omitempty"`
	// RestoredRecord keeps a restored record that has not been accepted yet, so that replacing the
	// object cannot lose it. It is for Chandler alone.
	// +optional
	RestoredRecord string `json:"restoredRecord,omitempty"`
}
