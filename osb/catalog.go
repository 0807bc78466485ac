package osb

import "encoding/json"

// CatalogRequest asks for a catalog. Its zero value asks unconditionally.
type CatalogRequest struct {
	// Known holds the validators of the catalog that the caller already has.
	Known Validators
}

// Validators identify one version of a catalog, as HTTP's ETag and Last-Modified do.
type Validators struct {
	ETag         string
	LastModified string
}

// Catalog is what a broker offers.
type Catalog struct {
	Services []Service `json:"services"`

	// Validators identify this version of the catalog. A Provider may leave them empty.
	Validators Validators `json:"-"`
	// Unchanged says that the catalog is the one that the request knew. Services is then empty.
	Unchanged bool `json:"-"`
	// Warnings describe the fields that could not be read and were left out.
	Warnings []string `json:"-"`
}

// Service is one offering. It has no place for the catalog's dashboard_client, which holds a secret.
type Service struct {
	// ID identifies the service for good. A new Name under the same ID is a rename.
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Tags        []string `json:"tags,omitempty"`
	// Requires lists platform features that bindings need, such as "volume_mount".
	Requires []string `json:"requires,omitempty"`
	// Bindable and PlanUpdateable are the defaults for the service's plans.
	Bindable             bool `json:"bindable"`
	PlanUpdateable       bool `json:"plan_updateable,omitempty"`
	InstancesRetrievable bool `json:"instances_retrievable,omitempty"`
	BindingsRetrievable  bool `json:"bindings_retrievable,omitempty"`
	AllowContextUpdates  bool `json:"allow_context_updates,omitempty"`
	// Metadata is a JSON object for display: displayName, imageUrl, documentationUrl and so on.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	Plans    []Plan          `json:"plans"`
}

// Plan is one size or tier of a service.
type Plan struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
	// Free is true when nil.
	Free *bool `json:"free,omitempty"`
	// Bindable and PlanUpdateable take the service's value when nil.
	Bindable       *bool `json:"bindable,omitempty"`
	PlanUpdateable *bool `json:"plan_updateable,omitempty"`
	// BindingRotatable says that a bind may name a predecessor.
	BindingRotatable bool `json:"binding_rotatable,omitempty"`
	// MaximumPollingDuration is how many seconds an operation may take. Zero leaves it to the platform.
	MaximumPollingDuration int64            `json:"maximum_polling_duration,omitempty"`
	MaintenanceInfo        *MaintenanceInfo `json:"maintenance_info,omitempty"`
	Schemas                Schemas          `json:"schemas,omitzero"`
	// Metadata is a JSON object for display: displayName, bullets, costs and so on.
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// MaintenanceInfo names the version of the software behind a plan or an instance.
type MaintenanceInfo struct {
	Version     string `json:"version"`
	Description string `json:"description,omitempty"`
}

// Schemas describe the parameters that a plan takes.
type Schemas struct {
	Instance InstanceSchemas `json:"service_instance,omitzero"`
	Binding  BindingSchemas  `json:"service_binding,omitzero"`
}

// InstanceSchemas describe the parameters of a provision and of an update.
type InstanceSchemas struct {
	Create Schema `json:"create,omitzero"`
	Update Schema `json:"update,omitzero"`
}

// BindingSchemas describe the parameters of a bind.
type BindingSchemas struct {
	Create Schema `json:"create,omitzero"`
}

// Schema holds a JSON Schema with no external references. Use draft 4, which every platform must support:
// Cloud Foundry refuses a whole catalog over one schema of draft 7 or later.
type Schema struct {
	Parameters json.RawMessage `json:"parameters,omitempty"`
}
