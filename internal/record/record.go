// Package record defines the record: the state that Chandler stores on each ServiceInstance and ServiceBinding, so
// that it can always find and delete what the object has at its broker. The record is JSON, and is stored twice: in
// status.record, which users cannot write, and in an annotation, which survives backups.
//
// A record lists resources. A [Resource] is one instance id or binding id at the broker. Package lifecycle defines
// the other terms and changes records; package trust decides whether one can be believed.
//
// The JSON names are a stored format and never change, so some differ from the Go names.
package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/osb"
)

// A Record holds all that is needed to find and delete what one object has at its broker.
type Record struct {
	Version int    `json:"v"`
	Holder  Holder `json:"holder"`
	Broker  Name   `json:"broker"`
	// Service and Plan are the ones in effect at the broker. For a binding, they are those of its instance.
	Service v1.CatalogEntry `json:"service"`
	Plan    v1.CatalogEntry `json:"plan"`
	// Requested is the part of an instance's spec that Broker, Service and Plan were resolved from.
	Requested Requested `json:"asked,omitzero"`
	// Defaults are the default parameters that an instance was created with.
	Defaults json.RawMessage `json:"defaults,omitempty"`
	// Instance is the instance that a binding belongs to.
	Instance Parent `json:"instance,omitzero"`
	// IDCount counts the ids ever generated for this record, so that none is generated twice.
	IDCount   int        `json:"minted,omitempty"`
	Resources []Resource `json:"resources,omitempty"`
	// Attempts describes the creates that have failed since the last successful one.
	Attempts Attempts `json:"attempts,omitzero"`
	// HeldID is the id of the receipt that an instance holds, or the id that a binding adopted.
	HeldID string `json:"held,omitempty"`
	// FormerCluster is the cluster id that an instance migrated from Service Catalog was created under. It is still
	// sent to the broker, but is not used to derive ids or to identify the holder.
	FormerCluster string `json:"formerCluster,omitempty"`
	// Claim proves that `chandler claim` was run in this cluster, which may therefore act on ids that were generated
	// in another. See [ClaimOf].
	Claim string `json:"claim,omitempty"`
	// Retry identifies the last `chandler retry` that was carried out.
	Retry string `json:"retry,omitempty"`
	// Unchecked means that the record came from an annotation, and that the instance was deleted before it could be
	// checked against the broker's spec.offers.
	Unchecked bool `json:"unchecked,omitempty"`
	// PendingReceipts holds the data of receipts that are still to be written for an earlier instance of this name.
	PendingReceipts []map[string]string `json:"pendingReceipts,omitempty"`
	// Fulfilled is stored only in the status, not in the annotation.
	Fulfilled Fulfilled `json:"answered,omitzero"`
	// Updates counts an instance's updates. When it changes, the instance's bindings fetch their credentials again.
	Updates int `json:"updates,omitempty"`
	// StaleRotations counts the consecutive rotations whose credentials were already due for renewal on arrival.
	StaleRotations int `json:"stale,omitempty"`
	// Dashboard and Metadata are stored because the broker may send them only once, and a restore loses the status.
	Dashboard string                `json:"dashboard,omitempty"`
	Metadata  *osb.InstanceMetadata `json:"metadata,omitempty"`
	// Warnings are those of the last successful create, update or delete.
	Warnings []string `json:"warnings,omitempty"`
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

// Requested is the class, plan and broker as they were written in the spec.
type Requested struct {
	Class  string       `json:"class,omitempty"`
	Plan   string       `json:"plan,omitempty"`
	Broker v1.Reference `json:"broker,omitzero"`
}

// Fulfilled describes the object at the last time that its whole spec was in effect. It is used to tell which user
// asked for the changes made since.
type Fulfilled struct {
	// Requester is the digest of the requester annotation, and Last the number of its last request.
	Requester string `json:"stamp"`
	Last      int64  `json:"last"`
	// At is a time at which the object had that annotation. This is certain because the status is written afterwards,
	// with a resource version check.
	At time.Time `json:"at,omitzero"`
	// Sources holds a fingerprint of each source of parameters, by the digest of its name.
	Sources map[string]string `json:"sources,omitempty"`
}

// Parent is the instance of a binding.
type Parent struct {
	Name
	ID string `json:"id"`
}

// Attempts describes consecutive creates that failed, each with an id of its own.
type Attempts struct {
	Count int `json:"count"`
	// Digest is the [Change.Digest] of what they asked for. The count restarts when the spec asks for something else.
	Digest string `json:"of"`
	// Cause is why the last one failed, and Next is the earliest time for another.
	Cause string    `json:"cause"`
	Next  time.Time `json:"next,omitzero"`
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

// Main returns the current resource, or else the candidate, or else nil.
func (r *Record) Main() *Resource {
	if current := r.Find(Current); current != nil {
		return current
	}
	return r.Find(Candidate)
}

// LiveIDs returns the ids of the resources that are [Resource.Live].
func (r *Record) LiveIDs() []string {
	var ids []string
	for i := range r.Resources {
		if r.Resources[i].Live() {
			ids = append(ids, r.ID(&r.Resources[i]))
		}
	}
	return ids
}

// Live reports whether any resource is [Resource.Live].
func (r *Record) Live() bool {
	return slices.ContainsFunc(r.Resources, func(res Resource) bool { return res.Live() })
}

// Clone returns a copy that can be changed without changing r.
func (r *Record) Clone() Record {
	c := *r
	c.Resources = slices.Clone(r.Resources)
	for i := range c.Resources {
		res := &c.Resources[i]
		res.Operation, res.Backoff = clonePointer(res.Operation), clonePointer(res.Backoff)
	}
	return c
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// Kind is the kind of resource, as the command line spells it.
type Kind string

// The kinds of resource.
const (
	Instance Kind = "instance"
	Binding  Kind = "binding"
)

// Action is a kind of call.
type Action string

// The kinds of call.
const (
	Create Action = "Create"
	Update Action = "Update"
	Delete Action = "Delete"
	Poll   Action = "Poll"
	Fetch  Action = "Fetch"
)

// Changes reports whether the call can change anything at the broker.
func (a Action) Changes() bool { return a != Poll && a != Fetch }

// TakeGivenUp removes the resources that Chandler has stopped trying to delete, and returns their ids. They may still
// exist, so the caller must store the ids elsewhere before it saves the record.
func (r *Record) TakeGivenUp() (ids []string) {
	r.Resources = slices.DeleteFunc(slices.Clone(r.Resources), func(res Resource) bool {
		if res.GivenUp {
			ids = append(ids, r.ID(&res))
		}
		return res.GivenUp
	})
	return ids
}

// OtherPlanOf returns the plan that a resource may be on instead of r.Plan, because an update is in flight or its
// outcome is unknown. It returns the zero value if there is none.
func (r *Record) OtherPlanOf(res *Resource) v1.CatalogEntry {
	if res.Change != nil && res.Change.Plan.ID != r.Plan.ID {
		return res.Change.Plan
	}
	return res.OtherPlan
}

// FollowPlan sets the service and the plan of a binding's record to those of its instance. If the instance has moved to
// another plan, each binding remembers the one that it was made with. A new id under the same name is no move.
func (r *Record) FollowPlan(service, plan v1.CatalogEntry) {
	if plan.ID != r.Plan.ID && plan.Name != r.Plan.Name {
		r.Resources = slices.Clone(r.Resources)
		for i := range r.Resources {
			res := &r.Resources[i]
			if res.Live() {
				// An orphan too is unbound under the current plan first, since a strict broker refuses any other.
				res.BoundPlanID, res.PlanID = cmp.Or(res.BoundPlanID, res.PlanID, r.Plan.ID), ""
			}
			if res.BoundPlanID == plan.ID {
				res.BoundPlanID, res.PlanFallback = "", ""
			}
		}
	}
	r.Service, r.Plan = service, plan
}
