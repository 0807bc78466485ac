package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Version is the format that this release writes. A release reads every earlier format.
const Version = 1

// MaxResources limits the resources in a record, and so the credentials that one binding can have at once.
const MaxResources = 16

// Encode returns the whole record, for the status.
func (r *Record) Encode() string {
	c := *r
	c.Version = Version
	data, err := json.Marshal(c)
	if err != nil {
		panic(fmt.Sprintf("a record holds only encodable values: %v", err))
	}
	return string(data)
}

// EncodeDurable returns the record for the annotation. It omits timers and progress, which change often and are of no
// use in a backup.
func (r *Record) EncodeDurable() string {
	c := r.Clone()
	c.Warnings, c.PendingReceipts, c.Attempts.Next, c.Fulfilled = nil, nil, time.Time{}, Fulfilled{}
	for i := range c.Resources {
		res := &c.Resources[i]
		res.Backoff, res.Drift, res.DriftPlan = nil, nil, ""
		if res.Operation != nil {
			res.Operation.Progress = Progress{}
		}
	}
	return c.Encode()
}

// EncodeEssentials returns the record for a cache. It omits the long texts that only the object's own reconcile
// needs.
func (r *Record) EncodeEssentials() string {
	c := r.Clone()
	c.Defaults, c.Metadata, c.Warnings, c.Dashboard = nil, nil, nil, ""
	for i := range c.Resources {
		res := &c.Resources[i]
		res.Backoff, res.Drift, res.Failure, res.Sent.Parameters.Parts = nil, nil, "", ""
		if op := res.Operation; op != nil {
			op.Token, op.Progress = "", Progress{}
		}
	}
	return c.Encode()
}

// Decode reads a record, and refuses one that is damaged or comes from a newer release.
func Decode(encoded string) (Record, error) {
	var r Record
	err := json.Unmarshal([]byte(encoded), &r)
	switch {
	case r.Version > Version:
		return Record{}, fmt.Errorf("it has version %d, and this release reads up to version %d", r.Version, Version)
	case err != nil:
		return Record{}, errors.New("it is not the JSON that Chandler writes")
	}
	if err := r.validate(); err != nil {
		return Record{}, err
	}
	return r, nil
}

func (r *Record) validate() error {
	h := r.Holder
	switch {
	case r.Version < 1:
		return errors.New("it has no version")
	case h.Cluster == "" || h.Namespace == "" || h.Name == "" || h.UID == "":
		return errors.New("it names no holder")
	case len(r.Resources) > MaxResources:
		return fmt.Errorf("it lists more than %d resources", MaxResources)
	case len(r.Resources) > 0 && (r.Broker.Name == "" || r.Service.ID == "" || r.Plan.ID == ""):
		return errors.New("it names no broker, service or plan")
	case r.IDCount < 0 || r.Attempts.Count < 0 || r.StaleRotations < 0:
		return errors.New("it holds a negative count")
	}
	ids, roles := map[string]bool{}, map[Role]int{}
	for i := range r.Resources {
		res := &r.Resources[i]
		if err := res.validate(r.IDCount); err != nil {
			return fmt.Errorf("resource %d %w", i+1, err)
		}
		ids[r.ID(res)] = true
		roles[res.Role]++
	}
	if len(ids) != len(r.Resources) || roles[Current] > 1 || roles[Candidate] > 1 {
		return errors.New("it lists a resource twice")
	}
	return nil
}

func (r *Resource) validate(idCount int) error {
	changes := []Action{Create, Update, Delete}
	switch {
	case (r.Adopted == "") == (r.Seed == Seed{}):
		return errors.New("has no single source for its id")
	case r.Adopted == "" && (r.Seed.Count < 0 || r.Seed.Count >= idCount):
		return errors.New("has a seed that was never minted")
	case r.Adopted != "" && r.Role != Current && r.Role != Retired:
		return errors.New("is adopted, yet being created")
	case !slices.Contains([]Role{Candidate, Current, Retired, Orphan}, r.Role):
		return errors.New("has an unknown role")
	case !slices.Contains([]State{Absent, Taken, MayExist, Exists, Deleted, DeleteUnconfirmed}, r.State):
		return errors.New("has an unknown state")
	case !r.Live() && r.Role != Candidate:
		return errors.New("is in use, yet was never created")
	case !slices.Contains([]Stage{"", StagePoll, StageFetch, StageRebind, StageLastFetch, StageFailed, StageReplaceAllowed, StageTimedOut}, r.Stage):
		return errors.New("has an unknown stage")
	case !slices.Contains([]Health{"", Unverified, Missing, Unusable}, r.Health):
		return errors.New("has an unknown health")
	case r.Sending != nil && !slices.Contains(changes, r.Sending.Action),
		r.Operation != nil && !slices.Contains(changes, r.Operation.Action):
		return errors.New("has an unknown operation")
	case r.Operation != nil && r.Operation.Action == Update && r.Change == nil:
		return errors.New("is being updated to nothing")
	case r.Operation != nil && r.Sending != nil && r.Sending.Action == Update:
		return errors.New("is being updated during an operation")
	}
	return nil
}
