package v1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Expose gives the service an address in the cluster. Taking a part out deletes that part.
// +kubebuilder:validation:XValidation:rule="has(self.service) || !(has(self.ingress) || has(self.serviceMonitor))",message="an ingress or a serviceMonitor needs the Service: add 'service: {}'"
type Expose struct {
	// Service is a name that follows the broker's address through every rotation: an ExternalName
	// for a host name, or a Service with EndpointSlices for IP addresses.
	// +optional
	Service *ExposedService `json:"service,omitempty"`
	// Ingress routes HTTP requests from outside the cluster to the Service.
	// +optional
	Ingress *ExposedIngress `json:"ingress,omitempty"`
	// ServiceMonitor has Prometheus scrape the Service. It needs IP addresses from the broker, and
	// the Prometheus Operator's type, which may be installed later.
	// +optional
	ServiceMonitor *ExposedServiceMonitor `json:"serviceMonitor,omitempty"`
}

// ExposedService shapes the Service.
type ExposedService struct {
	// Name of the Service. The default is the binding's name. A Service that already carries the
	// binding's label is adopted under its own name, which status.service shows. A change of this
	// field replaces the Service.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^([a-z]([-a-z0-9]*[a-z0-9])?)?$')",message="must be lower-case letters, digits and hyphens, and start with a letter, as in orders-db"
	// +optional
	Name string `json:"name,omitempty"`
	// Ports replace those of the broker's reply: its endpoints, else its host and port, else its URI.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(p, !has(p.name) || self.exists_one(q, has(q.name) && q.name == p.name))",message="two ports have the same name"
	// +listType=map
	// +listMapKey=port
	// +listMapKey=protocol
	// +optional
	Ports []ExposedPort `json:"ports,omitempty"`
}

// ExposedPort is one port of the Service.
type ExposedPort struct {
	// Name of the port. The default is its protocol and number, as in tcp-5432.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Name string `json:"name,omitempty"`
	// Port is what applications connect to.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
	// TargetPort is where the service listens. The default is port. Another works only with IP
	// addresses, since a host name is a mere alias in DNS.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	TargetPort int32 `json:"targetPort,omitempty"`
	// Protocol of the port.
	// +kubebuilder:validation:Enum=TCP;UDP;SCTP
	// +kubebuilder:default=TCP
	// +optional
	Protocol corev1.Protocol `json:"protocol,omitempty"`
}

// ExposedIngress shapes the Ingress, which sends every path of one host to the Service.
type ExposedIngress struct {
	// Host is the name that clients outside use.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^([*][.])?[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$') && !isIP(self)",message="must be a lower-case host name with no scheme, port or path, as in orders.example.com"
	Host string `json:"host"`
	// Port of the Service, which gains it if it lacks it. The default is its first TCP port.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	Port int32 `json:"port,omitempty"`
	// ClassName picks the ingress controller. Without it, the Ingress's class is left to others.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$`
	// +optional
	ClassName string `json:"className,omitempty"`
	// TLSSecretName names the Secret, in this namespace, with the host's certificate.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$`
	// +optional
	TLSSecretName string `json:"tlsSecretName,omitempty"`
}

// ExposedServiceMonitor shapes the ServiceMonitor.
type ExposedServiceMonitor struct {
	// Port of the Service, which gains it if it lacks it. The default is its first TCP port.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +optional
	Port int32 `json:"port,omitempty"`
	// Path of the metrics. The default is /metrics.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.startsWith('/')",message="must start with a slash, as in /metrics"
	// +optional
	Path string `json:"path,omitempty"`
}

// ExposeStatus describes what spec.expose has made.
type ExposeStatus struct {
	// Service names the Service, once there is one.
	// +optional
	Service *ServiceStatus `json:"service,omitempty"`
	// Exposed lists the objects, so that each is repaired and deleted even if an edit strips its metadata.
	// +listType=atomic
	// +optional
	Exposed []ExposedObject `json:"exposed,omitempty"`
}

// ServiceStatus names a binding's Service.
type ServiceStatus struct {
	// Name is what applications connect to.
	Name string `json:"name"`
	// RequestedName is the name that the spec asked for, if a Service of another name was adopted.
	// +optional
	RequestedName string `json:"requestedName,omitempty"`
}

// ExposedObject identifies an object in the binding's namespace.
type ExposedObject struct {
	// Kind is Service, EndpointSlice, Ingress or ServiceMonitor.
	Kind string `json:"kind"`
	// Name of the object.
	Name string `json:"name"`
	// UID of the object.
	UID types.UID `json:"uid"`
}
