package record

import (
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
)

// A Resource is one instance id or binding id that may exist at the broker.
type Resource struct {
	// Exactly one of Seed and Adopted is set. Seed is what a generated id is derived from. Adopted is the id of
	// something that Chandler took over instead of creating it. [Record.ID] returns the id in either case.
	Seed    Seed   `json:"seed,omitzero"`
	Adopted string `json:"adopted,omitempty"`
	Role    Role   `json:"role"`
	State   State  `json:"state"`
	Stage   Stage  `json:"stage,omitempty"`
	Health  Health `json:"health,omitempty"`
	// Sent is what the resource was created with, or last updated to.
	Sent Request `json:"sent,omitzero"`
	// PlanID is the plan that an orphan was created with, since the record's plan may change afterwards.
	PlanID string `json:"planID,omitempty"`
	// BoundPlanID is the plan that a binding was made with, if its instance has changed plan since. PlanFallback is set
	// while unbinds name that plan.
	BoundPlanID  string       `json:"boundPlan,omitempty"`
	PlanFallback PlanFallback `json:"planFallback,omitempty"`
	// AwaitsRotation means that a routine check found a binding [Missing]. Someone may have revoked it on purpose, so
	// that is no reason to replace it.
	AwaitsRotation bool `json:"awaitsRotation,omitempty"`

	// Sending is the intent that is saved before a request, and cleared by the reply. If it is set when a reconcile
	// starts, the reply was lost.
	Sending *Sending `json:"sending,omitempty"`
	// Operation is a request that the broker accepted and has not finished.
	Operation *Operation `json:"operation,omitempty"`
	// DeleteSent means that a delete may have been sent, so the id must never be created or used again.
	DeleteSent bool `json:"deleteSent,omitempty"`
	// GivenUp means that no more deletes are sent. The resource stays until [Record.TakeGivenUp] removes it.
	GivenUp bool `json:"givenUp,omitempty"`
	// LateUntil is the time until which an unanswered create could still reach the broker.
	LateUntil time.Time `json:"lateUntil,omitzero"`
	// MayPreexist means that a reply suggested that the resource existed before the request. It may then hold data,
	// so orphan mitigation must not delete it.
	MayPreexist bool `json:"predates,omitempty"`
	// ReportedSuccess means that a repeated create or a poll has indicated that an unconfirmed create succeeded.
	ReportedSuccess bool `json:"vouched,omitempty"`
	// Failure is why the create or the last update failed.
	Failure string `json:"failure,omitempty"`

	// Change is the update in flight.
	Change *Change `json:"change,omitempty"`
	// NeedsResync means that the broker's state may differ from Sent, so an update with the whole spec is needed.
	NeedsResync bool `json:"doubt,omitempty"`
	// LateUpdate describes the updates that were never answered, while one might still arrive.
	LateUpdate LateUpdate `json:"lateUpdate,omitzero"`
	// OtherPlan is the plan of an update whose outcome is unknown. It counts towards quota too.
	OtherPlan v1.CatalogEntry `json:"otherPlan,omitzero"`
	// FailedUpdate is the digest of an update that failed, and is not sent again until a user asks for a retry.
	FailedUpdate string `json:"barred,omitempty"`
	// Drift lists how the fetched instance differs from what was sent. If the plan differs, DriftPlan is the id of
	// the plan that the broker reports.
	Drift     []string `json:"drift,omitempty"`
	DriftPlan string   `json:"driftPlan,omitempty"`

	// Created is when a binding became current, and Replaced is when its overlap period began.
	Created  time.Time `json:"created,omitzero"`
	Replaced time.Time `json:"replaced,omitzero"`

	// Backoff is present after a failed call.
	Backoff *Backoff `json:"pace,omitempty"`
}

// A Request identifies what a create or an update asks for, apart from the plan. It holds no parameter values.
type Request struct {
	Parameters  Fingerprint `json:"parameters,omitzero"`
	Context     string      `json:"context,omitempty"`
	Maintenance string      `json:"maintenance,omitempty"`
	// Rotate identifies the `chandler rotate` that a binding was created for.
	Rotate string `json:"rotate,omitempty"`
	// Predecessor is the id that a binding was derived from.
	Predecessor string `json:"predecessor,omitempty"`
	// InstanceUpdates is the value of the instance's [Record.Updates] when a binding's credentials were last read.
	InstanceUpdates int `json:"basis,omitempty"`
}

// A Change is the desired state that a create or an update sends: a plan and a request.
type Change struct {
	Plan v1.CatalogEntry `json:"plan"`
	// RequestedPlan is how the spec named the plan.
	RequestedPlan string  `json:"asked,omitempty"`
	Request       Request `json:"request"`
}

// A LateUpdate stands for one or more updates that were never answered.
type LateUpdate struct {
	// Until is the time after which none of them can reach the broker.
	Until time.Time `json:"until"`
	// Digest identifies what they asked for. It is empty if they differ.
	Digest string `json:"of,omitempty"`
}

// Sending is an intent: a request that is about to be sent, or was sent and has no recorded outcome.
type Sending struct {
	Action Action    `json:"action"`
	At     time.Time `json:"at"`
}

// An Operation is asynchronous work that the broker accepted with a 202.
type Operation struct {
	Action  Action    `json:"action"`
	Token   string    `json:"token,omitempty"`
	Started time.Time `json:"started"`
	// Uncancellable means that the broker refused a delete during the operation, so the delete waits for its end.
	Uncancellable bool     `json:"uncancellable,omitempty"`
	Progress      Progress `json:"progress,omitzero"`
}

// Progress is what the last poll of an operation returned.
type Progress struct {
	Description string `json:"description,omitempty"`
	// LastError is why the last poll failed. It is empty if that poll worked.
	LastError string `json:"trouble,omitempty"`
	// NotBefore is when the broker asked to be polled next.
	NotBefore time.Time `json:"notBefore,omitzero"`
}

// Backoff delays the next call after a failure.
type Backoff struct {
	Failures int       `json:"failures,omitempty"`
	Next     time.Time `json:"next,omitzero"`
	// Refusals counts the deletes that the broker itself rejected, as opposed to those that failed in an outage.
	Refusals int `json:"refusals,omitempty"`
	// Trigger identifies the inputs of the last try. When they change, the wait ends.
	Trigger string            `json:"trigger"`
	Problem condition.Problem `json:"problem"`
	// FromBroker means that Problem holds the broker's own explanation, which a later time-out must not replace.
	FromBroker bool `json:"telling,omitempty"`
	// LaterError is the message of a more recent failure that did not replace Problem.
	LaterError string `json:"latest,omitempty"`
}

// Role is the part that a resource plays for its object.
type Role string

const (
	// Candidate is being created. A record has at most one.
	Candidate Role = "candidate"
	// Current is in use. A record has at most one.
	Current Role = "current"
	// Retired is a binding that a rotation has replaced. It stays valid until its overlap period ends.
	Retired Role = "retired"
	// Orphan is an id whose create failed, and which is being deleted in case the broker left something behind.
	Orphan Role = "orphan"
)

// State is what is known of a resource at the broker.
type State string

const (
	// Absent means that the broker rejected every create for it without creating anything.
	Absent State = "absent"
	// Taken means that the broker had the id before it was first sent, so it is someone else's.
	Taken State = "taken"
	// MayExist means that its create is running, or has an unknown outcome.
	MayExist State = "mayExist"
	// Exists means that the broker confirmed it.
	Exists State = "exists"
	// Deleted means that the broker deleted it, but that a late create could still arrive and create it again.
	Deleted State = "deleted"
	// DeleteUnconfirmed is like Deleted, except that the broker did not confirm that it deleted anything.
	DeleteUnconfirmed State = "unseen"
)

// Stage is the next step in creating a candidate. The zero value means sending the create.
type Stage string

const (
	// StagePoll polls last_operation, to learn whether an unconfirmed create is running or has finished.
	StagePoll Stage = "poll"
	// StageFetch fetches the resource, to confirm an instance or to get a binding's credentials.
	StageFetch Stage = "fetch"
	// StageRebind repeats a bind that has finished, because some brokers return credentials in no other way.
	StageRebind Stage = "reask"
	// StageLastFetch fetches once more, and accepts a binding with no credentials.
	StageLastFetch Stage = "lastFetch"
	// StageFailed means that the create failed. Orphan mitigation follows, or else a user must decide.
	StageFailed Stage = "failed"
	// StageReplaceAllowed means that the create failed, and that a user has asked for another with a new id.
	StageReplaceAllowed Stage = "permitted"
	// StageTimedOut means that the operation passed its deadline while polls were failing. A user must decide.
	StageTimedOut Stage = "parked"
)

// Health is what is known to be wrong with a resource that was created. The zero value means nothing.
type Health string

const (
	// Unverified was restored or adopted, and the broker has not confirmed it since.
	Unverified Health = "unverified"
	// Missing was not found at the broker.
	Missing Health = "missing"
	// Unusable was broken by a failed operation, according to the broker.
	Unusable Health = "unusable"
)

// PlanFallback says why an unbind names the plan that the binding was made with. The zero value means that it names
// the current plan.
type PlanFallback string

const (
	// FallbackAfterGone follows the answer that the binding does not exist under the current plan.
	FallbackAfterGone PlanFallback = "gone"
	// FallbackAfterRefusal follows the refusal of an unbind under the current plan.
	FallbackAfterRefusal PlanFallback = "refused"
)

// Live reports whether the resource may exist at the broker and belongs to this object, and so needs deleting.
func (r *Resource) Live() bool { return r.State != Absent && r.State != Taken }

// CreateFailed reports whether the broker never confirmed the create, and has no operation running for it.
func (r *Resource) CreateFailed() bool {
	return r.Role == Orphan || r.Role == Candidate && r.State != Exists && r.Operation == nil
}

// Abandonable reports whether a user may give up deleting this resource without deleting the object: it is no longer
// in use, and a delete has been tried.
func (r *Resource) Abandonable() bool {
	return r.DeleteSent && (r.Role == Orphan || r.Role == Retired)
}

// CleanupFailing reports whether the last try to delete the resource, or to poll its deletion, failed.
func (r *Resource) CleanupFailing() bool {
	return r.Backoff != nil || r.Operation != nil && r.Operation.Progress.LastError != ""
}
