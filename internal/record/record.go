// Package record is the format of the record, which says what an instance or a binding has at its
// broker, and the functions that read it from an object.
package record

import (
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
	// Service and Plan are in effect. For a binding they are its instance's.
	Service v1.CatalogEntry `json:"service"`
	Plan    v1.CatalogEntry `json:"plan"`
	// Requested is the part of an instance's spec that Broker, Service and Plan were resolved from.
	Requested Requested `json:"asked,omitzero"`
	// Defaults are the default parameters that an instance was created with.
	Defaults json.RawMessage `json:"defaults,omitempty"`
	// Instance is what a binding belongs to.
	Instance Parent `json:"instance,omitzero"`
	// IDCount counts the ids ever made, so that none is made twice.
	IDCount   int        `json:"minted,omitempty"`
	Resources []Resource `json:"resources,omitempty"`
	// Attempts describes the creates that failed and were cleaned up, since the last that worked.
	Attempts Attempts `json:"attempts,omitzero"`
	// HeldID is the id of the receipt that an instance holds, or the id that a binding adopted.
	HeldID string `json:"held,omitempty"`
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
	// Fulfilled is kept in the status alone.
	Fulfilled Fulfilled `json:"answered,omitzero"`
	// Updates counts an instance's updates, so that its bindings know when to look again.
	Updates int `json:"updates,omitempty"`
	// StaleRotations counts the rotations in a row that brought credentials already due for renewal.
	StaleRotations int `json:"stale,omitempty"`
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

// Requested is how a spec named its class, plan and broker.
type Requested struct {
	Class  string       `json:"class,omitempty"`
	Plan   string       `json:"plan,omitempty"`
	Broker v1.Reference `json:"broker,omitzero"`
}

// Fulfilled describes the object when all that its users had asked for was last in effect.
type Fulfilled struct {
	// Requester is the digest of the requester annotation, and Last the number of its last request.
	Requester string `json:"stamp"`
	Last      int64  `json:"last"`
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

// TakeGivenUp removes the resources that Chandler has given up on, and returns their ids. The caller
// must keep those somewhere else before it saves the record.
func (r *Record) TakeGivenUp() (ids []string) {
	r.Resources = slices.DeleteFunc(slices.Clone(r.Resources), func(res Resource) bool {
		if res.GivenUp {
			ids = append(ids, r.ID(&res))
		}
		return res.GivenUp
	})
	return ids
}

// OtherPlanOf returns the plan that a resource may have in place of the record's, or the zero value.
func (r *Record) OtherPlanOf(res *Resource) v1.CatalogEntry {
	if res.Change != nil && res.Change.Plan.ID != r.Plan.ID {
		return res.Change.Plan
	}
	return res.OtherPlan
}
