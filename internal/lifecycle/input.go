package lifecycle

import (
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/timing"
	"github.com/chandler-catalog/chandler/osb"
)

// Input is what is wanted, and what the broker can do.
type Input struct {
	Kind record.Kind
	// Delete says that the user asked for everything to be deleted.
	Delete bool
	// Want is what to create or update to. When that cannot be known it is nil, Blocked says why,
	// and only work that is under way goes on.
	Want    *record.Change
	Blocked *condition.Problem
	// Upgrade asks for Want's maintenance version.
	Upgrade bool
	// Retry is the user's latest retry request.
	Retry string
	// Abandon is an id that a person has given up deleting.
	Abandon string
	// Trigger identifies everything that a try depends on. When it changes, back-off ends.
	Trigger      string
	Capabilities Capabilities
	Speedup      timing.Speedup

	// Stored holds, by id, the bindings whose credentials are safely kept.
	Stored   map[string]osb.BindingMetadata
	Rotation Rotation
}

// Capabilities is what the broker and its catalog allow.
type Capabilities struct {
	Fetchable        bool
	ContextUpdates   bool
	Rotatable        bool
	ManualMitigation bool
	// Timeout limits one request, and MaxPolling one operation (zero: no limit of the plan's own).
	Timeout    time.Duration
	MaxPolling time.Duration
	// MinPollInterval stretches the time between polls, while the broker has many operations.
	MinPollInterval time.Duration
	// DriftInterval spaces out the routine fetches of an instance. Zero turns them off.
	DriftInterval time.Duration
	// Successor is set when the recorded ids have left the catalog and their names live on.
	Successor *Successor
}

// Successor is a catalog entry that took over another's names.
type Successor struct{ Service, Plan v1.CatalogEntry }

// Rotation says when a binding is replaced, and how long the old one lasts.
type Rotation struct {
	Every   time.Duration
	Overlap time.Duration
	// Delivered is the id of the credentials that applications are known to have.
	Delivered string
}

// Memory is what one process knows of one object beyond its record. Losing it is always safe.
type Memory struct {
	// ObservedCreate says that this process saw the object created and has not seen its create work.
	// Without that, a fresh start cannot be told from a restored etcd snapshot.
	ObservedCreate bool

	polls map[string]time.Time
	check struct {
		next     time.Time
		failures int
		misses   int
		trigger  string
		interval time.Duration
	}
}

// A Call is one request to the broker.
type Call struct {
	Action record.Action
	// ID is the instance's or the binding's own.
	ID        string
	ServiceID string
	// Plan is the plan to send: for an update, the new one.
	Plan v1.CatalogEntry
	// Request is what a create or an update asks for.
	Request record.Request
	// Repeat marks a create whose id may exist already.
	Repeat bool
	// SendParameters and SendMaintenance say which parts an update carries.
	SendParameters  bool
	SendMaintenance bool
	// Token is a poll's operation.
	Token string
	// Mitigation marks a delete that no user asked for.
	Mitigation bool
	// AcceptEmpty says that a binding with no credentials is to be stored all the same.
	AcceptEmpty bool
	// InProgress describes the call while it runs.
	InProgress *condition.Problem
}

// An Outcome is what a call drew.
type Outcome struct {
	// Err is nil on success. Its text is safe to show.
	Err      *osb.Error
	Result   osb.Result
	Progress osb.Progress

	// Dashboard, Metadata and Maintenance are what the broker said of an instance.
	Dashboard   string
	Metadata    *osb.InstanceMetadata
	Maintenance string
	// Drift names what a fetched instance has that differs from what was sent.
	Drift     []string
	DriftPlan string
	// Stored is set when the reply held a binding, which is now safely kept.
	Stored *osb.BindingMetadata
}

// A Result is where a run ended.
type Result struct {
	// Problem is nil when nothing is left to do but wait for Wake.
	Problem *condition.Problem
	// InEffect says that the problem concerns only cleaning up.
	InEffect bool
	// Warnings describe the failed creates that the broker has not deleted.
	Warnings []string
	// Gone says that a deletion is complete, apart from the ids that were given up on.
	Gone bool
	// RequeueAt is when to run again. Zero means not until something changes.
	RequeueAt time.Time
	// Events are the transitions that the conditions do not show.
	Events []Event
}

// An Event is a transition.
type Event struct {
	Reason  condition.Reason
	Message string
}
