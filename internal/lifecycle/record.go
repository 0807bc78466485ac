package lifecycle

import (
	"encoding/json"
	"slices"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/osb"
)

// A Record holds all that is needed to find and delete what one object has at its broker.
type Record struct {
	Version int    `json:"v"`
	Holder  Holder `json:"holder"`
	Broker  Name   `json:"broker"`
	// Service and Plan are in effect. For a binding they are its instance's.
	Service v1.CatalogEntry `json:"service"`
	Plan    v1.CatalogEntry `json:"plan"`
	// Asked is the part of an instance's spec that Broker, Service and Plan were resolved from.
	Asked Asked `json:"asked,omitzero"`
	// Defaults are the default parameters that an instance was created with.
	Defaults json.RawMessage `json:"defaults,omitempty"`
	// Instance is what a binding belongs to.
	Instance Parent `json:"instance,omitzero"`
	// Minted counts the ids ever made, so that none is made twice.
	Minted    int        `json:"minted,omitempty"`
	Resources []Resource `json:"resources,omitempty"`
	// Attempts describes the creates that failed and were cleaned up, since the last that worked.
	Attempts Attempts `json:"attempts,omitzero"`
	// Held is the id of the receipt that an instance holds, or the id that a binding adopted.
	Held string `json:"held,omitempty"`
	// FormerCluster is the cluster id that a migrated instance was created under. The broker goes
	// on being told that one; it has no part in any id, nor in who holds the record.
	FormerCluster string `json:"formerCluster,omitempty"`
	// Claim proves that this cluster claimed the record, and so may act on ids that another minted.
	Claim string `json:"claim,omitempty"`
	// Retry is the last retry request that was acted on.
	Retry string `json:"retry,omitempty"`
	// Unchecked says that the instance went before its record, an annotation, was checked against the broker's rules.
	Unchecked bool `json:"unchecked,omitempty"`
	// PendingReceipts holds the data of the receipts that an earlier instance of this name left unwritten.
	PendingReceipts []map[string]string `json:"pendingReceipts,omitempty"`
	// Answered is kept in the status alone.
	Answered Answered `json:"answered,omitzero"`
	// Updates counts an instance's updates, so that its bindings know when to look again.
	Updates int `json:"updates,omitempty"`
	// Stale counts the rotations in a row that brought credentials already due for renewal.
	Stale int `json:"stale,omitempty"`
	// Dashboard and Metadata come once, with the first reply, so a restore needs them here.
	Dashboard string                `json:"dashboard,omitempty"`
	Metadata  *osb.InstanceMetadata `json:"metadata,omitempty"`
	Warnings  []string              `json:"warnings,omitempty"`
}

// Holder identifies the one object that may act on a record.
type Holder struct {
	Cluster   string `json:"cluster"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
}

// Name names an object. It converts to types.NamespacedName.
type Name struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Asked is how a spec named its class, plan and broker.
type Asked struct {
	Class  string       `json:"class,omitempty"`
	Plan   string       `json:"plan,omitempty"`
	Broker v1.Reference `json:"broker,omitzero"`
}

// Answered describes the object when all that its users had asked for was last in effect.
type Answered struct {
	// Stamp is the digest of the requester annotation, and Last the number of its last request.
	Stamp string `json:"stamp"`
	Last  int64  `json:"last"`
	// At is a time when the object had that stamp: the status is written later, under a version check.
	At time.Time `json:"at,omitzero"`
	// Sources holds a fingerprint of each source of parameters, by the digest of its name.
	Sources map[string]string `json:"sources,omitempty"`
}

// Parent is the instance of a binding.
type Parent struct {
	Name
	ID string `json:"id"`
}

// Attempts describes failed creates.
type Attempts struct {
	Count int `json:"count"`
	// Of is the digest of what they asked for. Another request starts a new count.
	Of    string    `json:"of"`
	Cause string    `json:"cause"`
	Next  time.Time `json:"next,omitzero"`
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
	// StageReask repeats a finished bind, because some brokers give credentials only so.
	StageReask Stage = "reask"
	// StageLastFetch fetches once more, and accepts a binding with no credentials.
	StageLastFetch Stage = "lastFetch"
	// StageFailed waits to be mitigated, or for a person.
	StageFailed Stage = "failed"
	// StagePermitted is a failed create that a person allowed to be replaced.
	StagePermitted Stage = "permitted"
	// StageParked ran out of time with no word from the broker, and waits for a person.
	StageParked Stage = "parked"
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
	// Predates says that a reply hinted at a resource older than the request. It bars mitigation.
	Predates bool `json:"predates,omitempty"`
	// Vouched says that a reply claimed that a create in doubt had worked.
	Vouched bool `json:"vouched,omitempty"`
	// Failure is why the create or the last update failed.
	Failure string `json:"failure,omitempty"`

	// Change is the update in flight.
	Change *Change `json:"change,omitempty"`
	// Doubt says that the broker may differ from Sent, so that the next update must send everything.
	Doubt bool `json:"doubt,omitempty"`
	// LateUpdate describes the updates that were never answered, while one might still arrive.
	LateUpdate LateUpdate `json:"lateUpdate,omitzero"`
	// OtherPlan is the plan of an update whose outcome is unknown. It counts towards quota too.
	OtherPlan v1.CatalogEntry `json:"otherPlan,omitzero"`
	// Barred is the digest of an update that must not be sent again unasked.
	Barred string `json:"barred,omitempty"`
	// Drift names what the broker describes differently, and DriftPlan is the other plan's id.
	Drift     []string `json:"drift,omitempty"`
	DriftPlan string   `json:"driftPlan,omitempty"`

	// Created is when a binding became current, and Replaced when its overlap began.
	Created  time.Time `json:"created,omitzero"`
	Replaced time.Time `json:"replaced,omitzero"`

	// Pace is present after a failed call.
	Pace *Pace `json:"pace,omitempty"`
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
	// Basis is the instance's count of updates when a binding was last read.
	Basis int `json:"basis,omitempty"`
}

// A Change is an update.
type Change struct {
	Plan v1.CatalogEntry `json:"plan"`
	// Asked is how the spec named the plan.
	Asked   string  `json:"asked,omitempty"`
	Request Request `json:"request"`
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

// Pace spaces out the tries after a failure.
type Pace struct {
	Failures int       `json:"failures,omitempty"`
	Next     time.Time `json:"next,omitzero"`
	// Refusals counts the failures that were the broker's own answer to a delete.
	Refusals int `json:"refusals,omitempty"`
	// Trigger identifies the inputs of the last try. When they change, the wait ends.
	Trigger string            `json:"trigger"`
	Problem condition.Problem `json:"problem"`
	// Telling says that Problem holds the broker's own reason, which a mere time-out must not hide.
	Telling bool `json:"telling,omitempty"`
	// Latest is the later, less telling failure.
	Latest string `json:"latest,omitempty"`
}

// Find returns the first resource with the role, or nil.
func (r *Record) Find(role Role) *Resource {
	for i := range r.Resources {
		if r.Resources[i].Role == role {
			return &r.Resources[i]
		}
	}
	return nil
}

// Main returns the resource that the object stands for: the current one, or else the candidate.
func (r *Record) Main() *Resource {
	if current := r.Find(Current); current != nil {
		return current
	}
	return r.Find(Candidate)
}

// Live reports whether the broker may hold the resource on this object's behalf.
func (r *Resource) Live() bool { return r.State != Absent && r.State != Taken }

// LiveIDs returns the ids that the broker may hold on the object's behalf.
func (r *Record) LiveIDs() []string {
	var ids []string
	for i := range r.Resources {
		if r.Resources[i].Live() {
			ids = append(ids, r.ID(&r.Resources[i]))
		}
	}
	return ids
}

// Live reports whether the broker may hold anything on the object's behalf.
func (r *Record) Live() bool {
	return slices.ContainsFunc(r.Resources, func(res Resource) bool { return res.Live() })
}

// Clone returns a copy that can be changed without changing r.
func (r *Record) Clone() Record {
	c := *r
	c.Resources = slices.Clone(r.Resources)
	for i := range c.Resources {
		res := &c.Resources[i]
		res.Operation, res.Pace = clonePointer(res.Operation), clonePointer(res.Pace)
	}
	return c
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
