package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ServiceBroker registers a broker, whose catalog then appears as classes and plans beside it.
// A broker in the global namespace (chandler-catalog by default) serves the whole cluster.
// One elsewhere is private to its namespace, and works only if the operator allows private brokers.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=sbroker,categories=chandler
// +kubebuilder:metadata:annotations="chandler.dev/schema-revision=3"
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.url`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[0].reason`
// +kubebuilder:printcolumn:name="API",type=string,JSONPath=`.status.apiVersion`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[0].message`
type ServiceBroker struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says how to reach the broker.
	Spec ServiceBrokerSpec `json:"spec"`
	// Status describes the last catalog.
	// +kubebuilder:default={observedGeneration:-1}
	// +optional
	Status ServiceBrokerStatus `json:"status,omitzero"`
}

// ProviderOSB is the provider that speaks the Open Service Broker API over HTTP.
const ProviderOSB = "osb"

// ServiceBrokerSpec says how to reach a broker.
// +kubebuilder:validation:XValidation:rule="self.provider != 'osb' || has(self.url)",message="set url, or name a provider that is compiled into the controller"
// +kubebuilder:validation:XValidation:rule="self.provider == 'osb' || !(has(self.url) || has(self.auth) || has(self.tls) || has(self.apiVersion) || has(self.lenientDelete))",message="url, auth, tls, apiVersion and lenientDelete apply only to the provider osb"
type ServiceBrokerSpec struct {
	// URL of the broker, with any path prefix and without /v2.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/?#[:space:]]+(/[^?#[:space:]]*)?$')",message="url must look like https://broker.example.com/prefix, with no query or spaces"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^[^/]*//[^/]*@')",message="url must not hold a login: put it in a Secret, and name that in auth.basic.secretRef"
	// +optional
	URL string `json:"url,omitempty"`
	// Provider is osb, or the name of a provider that a program compiled in through the library.
	// +kubebuilder:default=osb
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Provider string `json:"provider,omitempty"`
	// Auth says how Chandler logs in. Every Secret is in the broker's own namespace.
	// +optional
	Auth *BrokerAuth `json:"auth,omitempty"`
	// TLS says how the broker's certificate is checked. By default the system's roots are trusted.
	// +optional
	TLS *BrokerTLS `json:"tls,omitempty"`
	// APIVersion pins the version of the Open Service Broker API. When unset, Chandler starts
	// at 2.17, steps down while the broker refuses, and shows the result in the status.
	// +kubebuilder:validation:Enum="2.11";"2.12";"2.13";"2.14";"2.15";"2.16";"2.17"
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// RefreshInterval is how often the catalog is fetched.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 10m (units: s, m, h)"
	// +optional
	RefreshInterval *metav1.Duration `json:"refreshInterval,omitempty"`
	// DriftInterval is how often each instance is compared with the broker's own account of it,
	// and each binding is checked to exist, where the broker can be asked. 0s turns both off.
	// +kubebuilder:default="1h"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') || duration(self) == duration('0s')",message="must be 0s or a duration of at least 1s, such as 1h (units: s, m, h)"
	// +optional
	DriftInterval *metav1.Duration `json:"driftInterval,omitempty"`
	// Timeout limits each request.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('30m')",message="must be a duration from 1s to 30m, such as 60s"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// MaxConcurrentRequests limits the requests for instances and bindings that are open at once.
	// +kubebuilder:default=16
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=128
	// +optional
	MaxConcurrentRequests int32 `json:"maxConcurrentRequests,omitempty"`
	// OrphanMitigation says who deletes what a failed create may have left behind. With
	// Automatic, Chandler does, where that is provably safe. With Manual, it waits for
	// `chandler retry`, so that there is time to investigate.
	// +kubebuilder:default=Automatic
	// +optional
	OrphanMitigation OrphanMitigation `json:"orphanMitigation,omitempty"`
	// LenientDelete accepts 404, 204 or an empty 200 as proof of a deletion. Set it only for a
	// broker that never answers 410, because a wrong route also gives 404.
	// +optional
	LenientDelete bool `json:"lenientDelete,omitempty"`
	// SchemaValidation says what happens to parameters that break a plan's schema. With Enforce,
	// Chandler refuses them. With Warn, it sends them with a warning, and the broker decides.
	// Set Warn for a broker that accepts more than its schemas allow.
	// +kubebuilder:default=Enforce
	// +optional
	SchemaValidation SchemaValidation `json:"schemaValidation,omitempty"`
	// ContextAnnotations lists the annotations, of an instance and of its namespace, that the
	// broker is told about. A * matches any text. By default it is told of none.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=317
	// +listType=atomic
	// +optional
	ContextAnnotations []string `json:"contextAnnotations,omitempty"`
	// Suspend stops every call to the broker. Instances and bindings stay usable, and changes wait.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// Offers says who may order what. Without it, every plan is offered to every namespace.
	// With it, the first rule that matches decides, and what no rule matches is not offered.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	Offers []Offer `json:"offers,omitempty"`
}

// OrphanMitigation says who deletes what a failed create may have left behind.
// +kubebuilder:validation:Enum=Automatic;Manual
type OrphanMitigation string

const (
	// OrphanMitigationAutomatic deletes it at once, where that is provably safe.
	OrphanMitigationAutomatic OrphanMitigation = "Automatic"
	// OrphanMitigationManual waits for a person.
	OrphanMitigationManual OrphanMitigation = "Manual"
)

// SchemaValidation says what happens to parameters that break a plan's schema.
// +kubebuilder:validation:Enum=Enforce;Warn
type SchemaValidation string

const (
	// SchemaValidationEnforce refuses them, with no call to the broker.
	SchemaValidationEnforce SchemaValidation = "Enforce"
	// SchemaValidationWarn sends them with a warning.
	SchemaValidationWarn SchemaValidation = "Warn"
)

// BrokerAuth holds one way to log in.
// +kubebuilder:validation:MaxProperties=1
type BrokerAuth struct {
	// Basic names a Secret with the keys username and password.
	// +optional
	Basic *SecretAuth `json:"basic,omitempty"`
	// Bearer names a Secret with the key token.
	// +optional
	Bearer *SecretAuth `json:"bearer,omitempty"`
	// OAuth2 gets tokens with the client credentials grant.
	// +optional
	OAuth2 *OAuth2Auth `json:"oauth2,omitempty"`
}

// OAuth2Auth says how to get a bearer token.
type OAuth2Auth struct {
	// TokenURL is the token endpoint. The broker's tls and timeout apply to it too.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/?#[:space:]]+([/?][^#[:space:]]*)?$')",message="tokenURL must look like https://login.example.com/oauth/token"
	// +kubebuilder:validation:XValidation:rule="!self.matches('^[^/]*//[^/]*@')",message="tokenURL must not hold a login: put it in the Secret that secretRef names"
	TokenURL string `json:"tokenURL"`
	// Scopes to ask for.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	// +listType=atomic
	// +optional
	Scopes []string `json:"scopes,omitempty"`
	// SecretRef names a Secret with the keys clientID and clientSecret.
	SecretRef LocalReference `json:"secretRef"`
}

// SecretAuth names the Secret that holds a login.
type SecretAuth struct {
	// SecretRef names a Secret in the broker's namespace.
	SecretRef LocalReference `json:"secretRef"`
}

// BrokerTLS says how a broker's certificate is checked, and which one Chandler shows.
// +kubebuilder:validation:XValidation:rule="!(has(self.insecureSkipVerify) && self.insecureSkipVerify && (has(self.caBundle) || has(self.caSecretRef)))",message="insecureSkipVerify would ignore the CA: set one or the other"
type BrokerTLS struct {
	// CABundle holds the PEM certificates to trust, in place of the system's roots.
	// +kubebuilder:validation:MaxLength=524288
	// +optional
	CABundle string `json:"caBundle,omitempty"`
	// CASecretRef names a Secret whose key ca.crt holds PEM certificates to trust, in place of
	// the system's roots.
	// +optional
	CASecretRef *LocalReference `json:"caSecretRef,omitempty"`
	// ClientCertSecretRef names a Secret whose keys tls.crt and tls.key hold the PEM certificate
	// and key for mutual TLS.
	// +optional
	ClientCertSecretRef *LocalReference `json:"clientCertSecretRef,omitempty"`
	// InsecureSkipVerify accepts any certificate, and so lets anyone on the path read credentials.
	// +optional
	InsecureSkipVerify bool `json:"insecureSkipVerify,omitempty"`
}

// ServiceBrokerStatus describes a broker's last good catalog.
type ServiceBrokerStatus struct {
	CommonStatus `json:",inline"`
	// APIVersion is the version of the Open Service Broker API in use.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`
	// Catalog describes the last catalog that was stored in full.
	// +optional
	Catalog *CatalogStatus `json:"catalog,omitempty"`
	// Connection changes whenever the way to reach the broker does, its Secrets included.
	// +optional
	Connection string `json:"connection,omitempty"`
	// Retry is present while the catalog cannot be fetched.
	// +optional
	Retry *RetryStatus `json:"retry,omitempty"`
	// Shard is the broker selector of the controller that serves the broker, where several split the cluster.
	// +optional
	Shard string `json:"shard,omitempty"`
	// Lease is the namespace and name of the Lease under which a controller serves the broker.
	// No other controller takes the broker while that Lease is live.
	// +optional
	Lease string `json:"lease,omitempty"`
	// Takeover is true for the moment in which a controller takes the broker from a Lease that has ended.
	// +optional
	Takeover bool `json:"takeover,omitempty"`
}

// CatalogStatus describes a stored catalog.
type CatalogStatus struct {
	// Classes is the number of classes on offer.
	Classes int32 `json:"classes"`
	// Plans is the number of plans on offer.
	Plans int32 `json:"plans"`
	// ChangedAt is when this catalog was first seen. A refresh that finds no change writes nothing.
	ChangedAt metav1.Time `json:"changedAt"`
	// Digest identifies the catalog's content.
	Digest string `json:"digest"`
	// Warnings name the entries and fields that could not be used.
	// +listType=atomic
	// +optional
	Warnings []string `json:"warnings,omitempty"`
}

// RetryStatus says when a failed request is tried again.
type RetryStatus struct {
	// Failures is the number of failures in a row.
	Failures int32 `json:"failures"`
	// At is the time of the next try.
	At metav1.Time `json:"at"`
	// Trigger identifies the inputs of the last try. When they change, the wait ends.
	Trigger string `json:"trigger"`
}

// ServiceBrokerList is a list of brokers.
// +kubebuilder:object:root=true
type ServiceBrokerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ServiceBroker `json:"items"`
}
