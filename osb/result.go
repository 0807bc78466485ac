package osb

import (
	"encoding/json"
	"time"
)

// Outcome says how a request succeeded.
type Outcome int

const (
	// Done means that the work is finished.
	Done Outcome = iota
	// Existed means that an identical instance or binding was there before this request.
	Existed
	// Accepted means that the work goes on, and must be polled.
	Accepted
)

// Result is the part that the answers to all changes share. Its zero value means [Done].
type Result struct {
	Outcome Outcome
	// Operation is an opaque value, of at most 10,000 characters, that polls must carry.
	Operation string
	// RetryAfter is how long to wait before the first poll. Zero leaves it to the platform.
	RetryAfter time.Duration
	// Warnings describe the optional fields that could not be read and were left out.
	Warnings []string
}

// InstanceResult answers a provision or an update.
type InstanceResult struct {
	Result
	DashboardURL string
	// Metadata is nil when the broker sent none.
	Metadata *InstanceMetadata
}

// InstanceMetadata is what a broker says about an instance, for display.
type InstanceMetadata struct {
	Labels     map[string]string `json:"labels,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
}

// Instance is an instance as the broker sees it. A broker may leave out any field.
type Instance struct {
	ServiceID          string
	PlanID             string
	DashboardURL       string
	MaintenanceVersion string
	Parameters         json.RawMessage
	Metadata           *InstanceMetadata
}

// BindResult answers a bind. Its Binding is empty when the outcome is [Accepted].
type BindResult struct {
	Result
	Binding
}

// Binding is what an application needs to use an instance. All of it may be secret.
// It encodes as the body of the standard's bind reply.
type Binding struct {
	// Credentials is a JSON object, or nil.
	Credentials     json.RawMessage `json:"credentials,omitempty"`
	Endpoints       []Endpoint      `json:"endpoints,omitempty"`
	Metadata        BindingMetadata `json:"metadata,omitzero"`
	SyslogDrainURL  string          `json:"syslog_drain_url,omitempty"`
	RouteServiceURL string          `json:"route_service_url,omitempty"`
	// VolumeMounts is a JSON array, or nil.
	VolumeMounts json.RawMessage `json:"volume_mounts,omitempty"`
}

// BindingMetadata says how long credentials last. A zero time means no limit.
type BindingMetadata struct {
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	RenewBefore time.Time `json:"renew_before,omitzero"`
}

// Endpoint is a network address that a binding uses.
type Endpoint struct {
	Host string `json:"host"`
	// Ports holds single ports, such as "5432", and ranges, such as "7000-7005".
	Ports []string `json:"ports"`
	// Protocol is "tcp" (the default), "udp" or "all".
	Protocol string `json:"protocol,omitempty"`
}

// State is how far an operation has come.
type State string

// The states of an operation.
const (
	StateInProgress State = "in progress"
	StateSucceeded  State = "succeeded"
	StateFailed     State = "failed"
)

// Progress answers a poll.
type Progress struct {
	State State
	// Description is shown to the user.
	Description string
	// RetryAfter is how long to wait before the next poll. Zero leaves it to the platform.
	RetryAfter time.Duration
	Damage
}

// Damage says what a failed update or deletion left behind. Its zero value means no harm.
type Damage struct {
	// InstanceUnusable says that the instance should not be bound until an update repairs it.
	InstanceUnusable bool
	// UpdateUnrepeatable says that the same update would fail again.
	UpdateUnrepeatable bool
}
