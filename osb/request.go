package osb

import "encoding/json"

// Ref names an instance or, when BindingID is set, one of its bindings.
type Ref struct {
	InstanceID string
	BindingID  string
	// ServiceID and PlanID are optional on polls and fetches.
	ServiceID string
	PlanID    string
}

// ProvisionRequest asks for a new instance.
type ProvisionRequest struct {
	Ref
	// Parameters and Context are JSON objects, or nil.
	Parameters json.RawMessage
	Context    json.RawMessage
	// OrganizationGUID and SpaceGUID name the tenant. Chandler sends the cluster's id and the namespace's uid.
	OrganizationGUID string
	SpaceGUID        string
	// MaintenanceVersion is the version that the platform saw in the catalog, if any.
	MaintenanceVersion string
	// AcceptsIncomplete permits the outcome [Accepted].
	AcceptsIncomplete bool
}

// UpdateRequest asks for a change to an instance. An empty PlanID, Parameters or
// MaintenanceVersion leaves that part as it is.
type UpdateRequest struct {
	Ref
	Parameters         json.RawMessage
	Context            json.RawMessage
	MaintenanceVersion string
	// PreviousPlanID and PreviousMaintenanceVersion are what the platform believes to be in effect.
	PreviousPlanID             string
	PreviousMaintenanceVersion string
	AcceptsIncomplete          bool
}

// BindRequest asks for new credentials.
type BindRequest struct {
	Ref
	Parameters json.RawMessage
	Context    json.RawMessage
	// AppGUID names the consumer. Chandler sends the namespace's uid.
	AppGUID string
	// Route is the address whose traffic a route service is to handle, if the platform binds one. Chandler sends none.
	Route string
	// PredecessorID, when set, asks for a binding like that one, which stays valid until it is unbound.
	PredecessorID     string
	AcceptsIncomplete bool
}

// DeleteRequest asks for an instance or a binding to be deleted.
type DeleteRequest struct {
	Ref
	AcceptsIncomplete bool
}

// PollRequest asks how an operation is going.
type PollRequest struct {
	Ref
	// Operation is the value that came with [Accepted], if any.
	Operation string
}
