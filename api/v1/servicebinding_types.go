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
// +kubebuilder:metadata:annotations="chandler.dev/schema-revision=2"
// +kubebuilder:metadata:labels="servicebinding.io/provisioned-service=true"
// +kubebuilder:printcolumn:name="Instance",type=string,JSONPath=`.spec.instanceRef.name`
// +kubebuilder:printcolumn:name="Secret",type=string,JSONPath=`.status.binding.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[0].reason`
// +kubebuilder:printcolumn:name="Service",type=string,JSONPath=`.status.service.name`,priority=1
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.status.expiresAt`,priority=1
// +kubebuilder:printcolumn:name="Next Rotation",type=string,JSONPath=`.status.nextRotation`,priority=1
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
	// A binding to another namespace's instance is always revoked.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// Secret shapes the Secret that receives the credentials.
	// +optional
	Secret BindingSecret `json:"secret,omitzero"`
	// Rotation replaces the credentials on a schedule. Without it they are still replaced on
	// request, on a change of parameters, and before they expire.
	// +optional
	Rotation *Rotation `json:"rotation,omitempty"`
	// Restart lists the workloads, in this namespace, that are rolled when the Secret's data
	// changes. Old credentials stay until each has finished its rollout and its old pods are gone.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=kind
	// +listMapKey=name
	// +optional
	Restart []Workload `json:"restart,omitempty"`
	// RestartAll, if true, also restarts every other Deployment, StatefulSet and DaemonSet that uses the
	// Secret, unless another controller owns it. If it is unset, the binding warns of workloads that a
	// rotation would break. Set it to false if something else restarts them.
	// +optional
	RestartAll *bool `json:"restartAll,omitempty"`
	// Expose lets applications reach the service at a name that never changes.
	// +optional
	Expose *Expose `json:"expose,omitempty"`
}

// Rotation says when credentials are replaced, and how long the old ones last.
type Rotation struct {
	// Every is how old the credentials may get.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('10s')",message="must be a duration of at least 10s, such as 720h (units: s, m, h)"
	// +optional
	Every *metav1.Duration `json:"every,omitempty"`
	// Overlap is how long old credentials keep working once the new ones are in the Secret and
	// the old pods of every restarted workload are gone. The default is 1h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration, such as 1h (units: s, m, h)"
	// +optional
	Overlap *metav1.Duration `json:"overlap,omitempty"`
}

// WorkloadKind is a kind of workload that can be rolled.
// +kubebuilder:validation:Enum=Deployment;StatefulSet;DaemonSet
type WorkloadKind string

// The kinds of workload.
const (
	WorkloadDeployment  WorkloadKind = "Deployment"
	WorkloadStatefulSet WorkloadKind = "StatefulSet"
	WorkloadDaemonSet   WorkloadKind = "DaemonSet"
)

// Workload names a workload in the binding's namespace.
type Workload struct {
	// Kind of the workload.
	Kind           WorkloadKind `json:"kind"`
	LocalReference `json:",inline"`
}

// SecretUser is a workload whose pods use a binding's Secret.
type SecretUser struct {
	Workload `json:",inline"`
	// Reads says how the pods read the Secret.
	Reads SecretUse `json:"reads"`
	// Restarted says whether the binding restarts the workload when the Secret changes.
	Restarted bool `json:"restarted"`
}

// SecretUse is a way in which a pod reads a Secret: Environment, SubPath or Files.
type SecretUse string

// The ways to read a Secret.
const (
	// SecretUseEnvironment is through env or envFrom. A running pod never sees a change.
	SecretUseEnvironment SecretUse = "Environment"
	// SecretUseSubPath is through a volume that is mounted with subPath. A running pod never sees a change.
	SecretUseSubPath SecretUse = "SubPath"
	// SecretUseFiles is through a mounted volume, whose files the kubelet updates.
	SecretUseFiles SecretUse = "Files"
)

// OldCredentials are credentials that a rotation has replaced, and that are not yet revoked.
type OldCredentials struct {
	// ExternalID is their id at the broker.
	ExternalID string `json:"externalID"`
	// RevokeAt is when their overlap ends. It is unset until the overlap has started.
	// +optional
	RevokeAt *metav1.Time `json:"revokeAt,omitempty"`
	// ExpiresAt is when the broker says that they stop working, which may be sooner.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// BindingSecret shapes the Secret that receives the credentials. A change needs no broker.
// +kubebuilder:validation:XValidation:rule="!has(self.type) || !has(self.template) || !('type' in self.template)",message="set the key type in either type or template, not both"
type BindingSecret struct {
	// Name of the Secret. The default is the binding's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	// +optional
	Name string `json:"name,omitempty"`
	// Format lays out the credentials. Keys, the default, gives each a key of its own. JSON puts
	// them all in credentials.json, and VCAP in VCAP_SERVICES, as Cloud Foundry does.
	// +optional
	Format SecretFormat `json:"format,omitempty"`
	// Template adds or replaces keys, each with a Go template over the credentials, such as
	// "postgres://{{ urlescape .username }}:{{ urlescape .password }}@{{ .host }}".
	// A template that fails stalls the binding, and leaves the Secret as it was.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, size(k) <= 253 && k.matches('^[-._a-zA-Z0-9]+$') && k != '.' && !k.startsWith('..'))",message="a key is 1 to 253 letters, digits, '-', '_' or '.', and does not start with '..'"
	// +optional
	Template map[string]SecretTemplate `json:"template,omitempty"`
	// Omit leaves out credentials, by the broker's name or by their key, and the keys type and
	// provider. "*" leaves out all that the format writes. Templates still see every credential.
	// +kubebuilder:validation:MaxItems=128
	// +kubebuilder:validation:items:MaxLength=1024
	// +listType=set
	// +optional
	Omit []string `json:"omit,omitempty"`
	// Type is the kind of service, as servicebinding.io libraries know it, such as postgresql. It is
	// the value of the key type. The default is the broker's own credential "type", or else the
	// class's name. The Secret's own type, servicebinding.io/<type>, is set when the Secret is first
	// made, and stays.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9][-._a-zA-Z0-9]*$`
	// +optional
	Type string `json:"type,omitempty"`
	// Labels go on the Secret. One that is taken out of here is removed; those of others stay.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="a key must be a label's name, such as team or example.com/team"
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.startsWith('chandler.dev/'))",message="the prefix chandler.dev/ is Chandler's own"
	// +optional
	Labels map[string]LabelValue `json:"labels,omitempty"`
	// Annotations go on the Secret, in the same way as labels.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="a key must be an annotation's name, such as team or example.com/team"
	// +kubebuilder:validation:XValidation:rule="self.all(k, !k.startsWith('chandler.dev/') && k != 'kubectl.kubernetes.io/last-applied-configuration')",message="the prefix chandler.dev/ is Chandler's own, and last-applied-configuration is kubectl's"
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// SecretFormat is a layout of credentials in a Secret.
// +kubebuilder:validation:Enum=Keys;JSON;VCAP
type SecretFormat string

// The layouts.
const (
	FormatKeys SecretFormat = "Keys"
	FormatJSON SecretFormat = "JSON"
	FormatVCAP SecretFormat = "VCAP"
)

// SecretTemplate is a Go template that gives the value of one key.
// +kubebuilder:validation:MaxLength=16384
type SecretTemplate string

// LabelValue is the value of a label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([a-zA-Z0-9]([-._a-zA-Z0-9]*[a-zA-Z0-9])?)?$`
type LabelValue string

// ServiceBindingStatus describes the credentials in use.
// +structType=atomic
type ServiceBindingStatus struct {
	ResourceStatus `json:",inline"`
	ExposeStatus   `json:",inline"`
	// Binding names the Secret, once it exists.
	// +optional
	Binding *LocalReference `json:"binding,omitempty"`
	// SecretUID identifies that Secret, so that it is repaired even if an edit strips its metadata.
	// +optional
	SecretUID types.UID `json:"secretUID,omitempty"`
	// SecretType is that Secret's type, which it gets again if it is deleted.
	// +optional
	SecretType string `json:"secretType,omitempty"`
	// SecretRevision identifies the Secret's data as of the last time that every workload to
	// restart had been told of it.
	// +optional
	SecretRevision string `json:"secretRevision,omitempty"`
	// ExpiresAt is when the broker says that the credentials stop working.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// NextRotation is when they are due to be replaced.
	// +optional
	NextRotation *metav1.Time `json:"nextRotation,omitempty"`
	// OldCredentials lists the replaced credentials that are still in their overlap.
	// +listType=atomic
	// +optional
	OldCredentials []OldCredentials `json:"oldCredentials,omitempty"`
	// Workloads lists up to 32 workloads that use the Secret, with those that are not restarted first.
	// It is filled in only if the credentials rotate, or restartAll is true.
	// +listType=atomic
	// +optional
	Workloads []SecretUser `json:"workloads,omitempty"`
}

// ServiceBindingList is a list of bindings.
// +kubebuilder:object:root=true
type ServiceBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServiceBinding `json:"items"`
}
