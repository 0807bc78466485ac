package record

import (
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
)

// A Resource is one id at the broker.
type Resource struct {
	// Seed makes the id, unless the id was adopted.
	Seed    Seed   `json:"seed,omitzero"`
	Adopted string `json:"adopted,omitempty"`
	Role    Role   `json:"role"`
	State   State  `json:"state"`
	Stage   Stage  `json:"stage,omitempty"`
	Health  Health `json:"health,omitempty"`
	// Sent is what the resource was created with, or last updated to.
	Sent Request `json:"sent,omitzero"`
	// PlanID is an orphan's own plan, since the record's may move on.
	PlanID string `json:"planID,omitempty"`

	// Sending is a request whose outcome is not recorded. Found at rest, it means a lost reply.
	Sending *Sending `json:"sending,omitempty"`
	// Operation is a request that the broker accepted and has not finished.
	Operation *Operation `json:"operation,omitempty"`
	// DeleteSent bars every later create with this id.
	DeleteSent bool `json:"deleteSent,omitempty"`
	// GivenUp says that no more deletes are sent. The id stays until [Record.TakeGivenUp] hands it on.
	GivenUp bool `json:"givenUp,omitempty"`
	// LateUntil is how long an unanswered create might still arrive at the broker.
	LateUntil time.Time `json:"lateUntil,omitzero"`
	// MayPreexist says that a reply hinted at a resource older than the request. It bars mitigation.
	MayPreexist bool `json:"predates,omitempty"`
	// ReportedSuccess says that a reply claimed that a create in doubt had worked.
	ReportedSuccess bool `json:"vouched,omitempty"`
	// Failure is why the create or the last update failed.
	Failure string `json:"failure,omitempty"`

	// Change is the update in flight.
	Change *Change `json:"change,omitempty"`
	// NeedsResync says that the broker may differ from Sent, so that the next update must send everything.
	NeedsResync bool `json:"doubt,omitempty"`
	// LateUpdate describes the updates that were never answered, while one might still arrive.
	LateUpdate LateUpdate `json:"lateUpdate,omitzero"`
	// OtherPlan is the plan of an update whose outcome is unknown. It counts towards quota too.
	OtherPlan v1.CatalogEntry `json:"otherPlan,omitzero"`
	// FailedUpdate is the digest of an update that must not be sent again unasked.
	FailedUpdate string `json:"barred,omitempty"`
	// Drift names what the broker describes differently, and DriftPlan is the other plan's id.
	Drift     []string `json:"drift,omitempty"`
	DriftPlan string   `json:"driftPlan,omitempty"`

	// Created is when a binding became current, and Replaced when its overlap began.
	Created  time.Time `json:"created,omitzero"`
	Replaced time.Time `json:"replaced,omitzero"`

	// Backoff is present after a failed call.
	Backoff *Backoff `json:"pace,omitempty"`
}

// A Request is a digest of what a create or an update asks for, apart from the plan.
type Request struct {
	Parameters  Fingerprint `json:"parameters,omitzero"`
	Context     string      `json:"context,omitempty"`
	Maintenance string      `json:"maintenance,omitempty"`
	// Rotate is the rotation request that a binding answers.
	Rotate string `json:"rotate,omitempty"`
	// Predecessor is the id that a binding was derived from.
	Predecessor string `json:"predecessor,omitempty"`
	// InstanceUpdates is the instance's count of updates when a binding was last read.
	InstanceUpdates int `json:"basis,omitempty"`
}

// A Change is an update.
type Change struct {
	Plan v1.CatalogEntry `json:"plan"`
	// RequestedPlan is how the spec named the plan.
	RequestedPlan string  `json:"asked,omitempty"`
	Request       Request `json:"request"`
}

// A LateUpdate stands for one or more updates that were never answered.
type LateUpdate struct {
	// Until is when none of them can arrive any more.
	Until time.Time `json:"until"`
	// Of is the digest of what they asked for. It is empty if they differ.
	Of string `json:"of,omitempty"`
}

// Sending is a request that is about to be sent, or was.
type Sending struct {
	Action Action    `json:"action"`
	At     time.Time `json:"at"`
}

// An Operation is work that the broker accepted.
type Operation struct {
	Action  Action    `json:"action"`
	Token   string    `json:"token,omitempty"`
	Started time.Time `json:"started"`
	// Uncancellable says that the broker refused a delete, so the work must be polled to its end.
	Uncancellable bool     `json:"uncancellable,omitempty"`
	Progress      Progress `json:"progress,omitzero"`
}

// Progress is the last news of an operation.
type Progress struct {
	Description string `json:"description,omitempty"`
	// Trouble is why the last poll failed.
	Trouble string `json:"trouble,omitempty"`
	// NotBefore is when the broker asked to be polled next.
	NotBefore time.Time `json:"notBefore,omitzero"`
}

// Backoff spaces out the tries after a failure.
type Backoff struct {
	Failures int       `json:"failures,omitempty"`
	Next     time.Time `json:"next,omitzero"`
	// Refusals counts the failures that were the broker's own answer to a delete.
	Refusals int `json:"refusals,omitempty"`
	// Trigger identifies the inputs of the last try. When they change, the wait ends.
	Trigger string            `json:"trigger"`
	Problem condition.Problem `json:"problem"`
	// FromBroker says that Problem holds the broker's own reason, which a mere time-out must not hide.
	FromBroker bool `json:"telling,omitempty"`
	// Latest is the later, less telling failure.
	Latest string `json:"latest,omitempty"`
}

// Role is what a resource is to its object.
type Role string

const (
	// Candidate is being created. A record has at most one.
	Candidate Role = "candidate"
	// Current is in use. A record has at most one.
	Current Role = "current"
	// Retired is a binding that a rotation replaced, and that lasts through the overlap.
	Retired Role = "retired"
	// Orphan is what a failed create may have left behind.
	Orphan Role = "orphan"
)

// State is what is known of a resource at the broker.
type State string

const (
	// Absent means that every request for it was cleanly rejected.
	Absent State = "absent"
	// Taken means that the broker had the id before it was first sent, so it is someone else's.
	Taken State = "taken"
	// MayExist means that a request for it is running, or ended in doubt.
	MayExist State = "mayExist"
	// Exists means that the broker confirmed it.
	Exists State = "exists"
	// Deleted means that the broker deleted it, while a late create could still arrive.
	Deleted State = "deleted"
	// Unseen is like Deleted, but the broker said that it never had it.
	Unseen State = "unseen"
)

// Stage is a candidate's next move. The zero value sends the create.
type Stage string

const (
	// StagePoll asks whether a create in doubt is running or done.
	StagePoll Stage = "poll"
	// StageFetch asks for the resource itself.
	StageFetch Stage = "fetch"
	// StageRebind repeats a finished bind, because some brokers give credentials only so.
	StageRebind Stage = "reask"
	// StageLastFetch fetches once more, and accepts a binding with no credentials.
	StageLastFetch Stage = "lastFetch"
	// StageFailed waits to be mitigated, or for a person.
	StageFailed Stage = "failed"
	// StageReplaceAllowed is a failed create that a person allowed to be replaced.
	StageReplaceAllowed Stage = "permitted"
	// StageTimedOut ran out of time with no word from the broker, and waits for a person.
	StageTimedOut Stage = "parked"
)

// Health qualifies a resource that exists. The zero value means that nothing is known against it.
type Health string

const (
	// Unverified was restored or adopted, and the broker has not confirmed it since.
	Unverified Health = "unverified"
	// Missing was not found at the broker.
	Missing Health = "missing"
	// Unusable was broken by a failed operation, by the broker's own account.
	Unusable Health = "unusable"
)

// Live reports whether the broker may hold the resource on this object's behalf.
func (r *Resource) Live() bool { return r.State != Absent && r.State != Taken }

// CreateFailed reports whether the broker never confirmed the resource, and is not at work on it.
func (r *Resource) CreateFailed() bool {
	return r.Role == Orphan || r.Role == Candidate && r.State != Exists && r.Operation == nil
}

// Abandonable reports whether a person may give up on this resource alone: it is out of use, and
// its delete has been tried.
func (r *Resource) Abandonable() bool {
	return r.DeleteSent && (r.Role == Orphan || r.Role == Retired)
}

// CleanupFailing reports whether the last try to delete the resource, or to poll its deletion, failed.
func (r *Resource) CleanupFailing() bool {
	return r.Backoff != nil || r.Operation != nil && r.Operation.Progress.Trouble != ""
}
