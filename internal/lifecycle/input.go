package lifecycle

import (
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/timing"
	"github.com/chandler-catalog/chandler/osb"
)

// Input is the desired state of one object, together with what its broker supports.
type Input struct {
	Kind record.Kind
	// Delete means that the object is being deleted, so all its resources must be deleted at the broker.
	Delete bool
	// Want is the plan and the request to create or update with. It is nil if the spec cannot be resolved or is not
	// allowed. Blocked then says why, and the engine only continues work that has already started.
	Want    *record.Change
	Blocked *condition.Problem
	// Upgrade means that the instance should be updated to the maintenance version in Want.
	Upgrade bool
	// Retry identifies the latest `chandler retry`. The engine acts once on each new value.
	Retry string
	// Abandon is an id that the user has told Chandler to stop trying to delete.
	Abandon string
	// Trigger is a digest of everything that could change the outcome of a failed call, such as the spec and the
	// broker's settings. When it changes, each resource's back-off ends at once.
	Trigger      string
	Capabilities Capabilities
	Speedup      timing.Speedup

	// Stored has an entry for each binding id whose credentials are saved in the binding's reply Secret. The value
	// says when they expire.
	Stored   map[string]osb.BindingMetadata
	Rotation Rotation
}

// Capabilities describes the broker's settings, and what its catalog says about the service and the plan.
type Capabilities struct {
	// Fetchable means that the broker supports fetching this kind of resource.
	Fetchable bool
	// ContextUpdates means that the broker accepts an update that changes only the context object.
	ContextUpdates bool
	// Rotatable means that the broker can derive a new binding from an existing one.
	Rotatable bool
	// ManualMitigation means that orphan mitigation waits until a user runs `chandler retry`.
	ManualMitigation bool
	// Timeout is the time limit for one request.
	Timeout time.Duration
	// MaxPolling is the plan's time limit for one operation, or zero if the plan has none.
	MaxPolling time.Duration
	// MinPollInterval is the least time between polls. It is raised while the broker has many operations running.
	MinPollInterval time.Duration
	// DriftInterval is how often a resource is fetched to detect changes made outside Chandler. Zero means never.
	DriftInterval time.Duration
	// Republished is nil unless the broker has changed the ids of the service or the plan.
	Republished *Republished
}

// Republished holds the new ids of the record's service and plan, after the broker has changed the ids and kept
// the names.
type Republished struct{ Service, Plan v1.CatalogEntry }

// Rotation configures the replacement of a binding's credentials.
type Rotation struct {
	// Every is the time between scheduled rotations, or zero for none.
	Every time.Duration
	// Overlap is how long the old credentials stay valid after applications have received the new ones.
	Overlap time.Duration
	// Delivered is the id of the binding whose credentials applications are known to have received.
	Delivered string
}

// Memory is the state of one object that is kept between runs, but is not saved in the record. It is lost when the
// process exits. That destroys no data, but a failed provision then needs a user's decision.
type Memory struct {
	// ObservedCreate means that this process saw the Kubernetes object being created, and that no create at the
	// broker has succeeded since. Only then is the object known to be new. Otherwise it could come from a restored
	// etcd snapshot, which looks the same although its instance may exist and hold data.
	ObservedCreate bool

	// turnedAway is the id of an instance whose first create was answered with a 503.
	turnedAway string
	// nextPoll holds the time of the next poll, by resource id.
	nextPoll map[string]time.Time
	fetch    fetchSchedule
	details  detailsSchedule
}

// A Call is one request to the broker.
type Call struct {
	Action record.Action
	// ID is the instance id for an instance, and the binding id for a binding.
	ID        string
	ServiceID string
	// Plan is the plan to send. For an update, it is the new plan.
	Plan v1.CatalogEntry
	// UnderBoundPlan means that Plan is the one that a binding was made with, and not its instance's current plan.
	UnderBoundPlan bool
	// Purpose says what a fetch is for.
	Purpose FetchPurpose
	// Request is what a create or an update asks for.
	Request record.Request
	// Repeat marks a create that was sent before with the same id, and may have taken effect.
	Repeat bool
	// SendParameters and SendMaintenance say whether an update includes the parameters and maintenance_info.
	SendParameters  bool
	SendMaintenance bool
	// Token is the operation value from the broker's 202, which a poll sends back.
	Token string
	// Mitigation marks a delete that is orphan mitigation, which no user asked for.
	Mitigation bool
	// AcceptEmpty means that the binding in the reply must be saved even if it has no credentials.
	AcceptEmpty bool
	// InProgress is the status to show while the call is running.
	InProgress *condition.Problem
}

// A FetchPurpose says which part of a fetch's reply is used.
type FetchPurpose int

const (
	// FetchAll uses the whole reply.
	FetchAll FetchPurpose = iota
	// FetchDetails uses only an instance's dashboard URL and metadata.
	FetchDetails
	// FetchPresence only checks that a binding still exists. The credentials in the reply must not be saved, since some
	// brokers mask them, or word them differently each time.
	FetchPresence
)

// An Outcome is the broker's reply to a [Call].
type Outcome struct {
	// Err is nil on success. Its text holds no secrets, so it can be shown to users.
	Err      *osb.Error
	Result   osb.Result
	Progress osb.Progress

	// Dashboard, Metadata and Maintenance are an instance's dashboard URL, metadata and maintenance version, if the
	// reply had them.
	Dashboard   string
	Metadata    *osb.InstanceMetadata
	Maintenance string
	// Drift lists the differences between a fetched instance and what Chandler last sent. If the plan differs,
	// DriftPlan is the id of the plan that the broker reports.
	Drift     []string
	DriftPlan string
	// Stored is set if the reply held a binding, which [IO.Send] has saved in the reply Secret.
	Stored *osb.BindingMetadata
}

// A Result tells the reconciler what to report, and when to run the engine again.
type Result struct {
	// Problem says why the object is not in the desired state. It is nil if the object is.
	Problem *condition.Problem
	// InEffect means that the spec is fully in effect: any Problem is only about deleting an old resource.
	InEffect bool
	// Warnings describe the orphans that the broker fails to delete.
	Warnings []string
	// Gone means that the object's deletion is complete: each resource was deleted, or is marked GivenUp.
	Gone bool
	// RequeueAt is when to run again. Zero means not until something changes.
	RequeueAt time.Time
	// Events are to be published as Kubernetes events.
	Events []Event
}

// An Event is a change that the conditions would not show, such as a completed rotation.
type Event struct {
	Reason  condition.Reason
	Message string
}
