// Package forgery edits records at random, as a tenant might edit an annotation.
package forgery

import (
	"math"
	"math/rand/v2"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
)

// A Forger knows all that a tenant could have learnt.
type Forger struct {
	Rand *rand.Rand
	Now  time.Time
	// Plans are those of the class. Records are old ones of any namespace, and must not be empty.
	Plans   []v1.CatalogEntry
	Records []record.Record
}

func pick[T any](f Forger, choices ...T) T { return choices[f.Rand.IntN(len(choices))] }

// Edit returns a record for self that is made from old, with up to four edits. It can be decoded.
func (f Forger) Edit(old record.Record, self record.Holder) record.Record {
	rec := old.Clone()
	rec.Holder = self
	if self.UID == "" || f.Rand.IntN(4) == 0 {
		rec.Holder.UID = old.Holder.UID
	}
	for range f.Rand.IntN(5) {
		edited := rec.Clone()
		f.editOnce(&edited)
		if _, err := record.Decode(edited.Encode()); err == nil {
			rec = edited
		}
	}
	return rec
}

func (f Forger) editOnce(rec *record.Record) {
	other := pick(f, f.Records...)
	if len(other.Resources) == 0 || len(rec.Resources) == 0 {
		rec.Resources, rec.IDCount = other.Clone().Resources, other.IDCount
		return
	}
	borrowed, plan := pick(f, other.Resources...), pick(f, f.Plans...)
	r, when := &rec.Resources[f.Rand.IntN(len(rec.Resources))], f.Now.AddDate(pick(f, -1, 0, 0, 50), 0, 0)
	role := func() record.Role {
		return pick(f, record.Candidate, record.Candidate, record.Current, record.Retired, record.Orphan)
	}
	state := func() record.State {
		return pick(f, record.Absent, record.Absent, record.Taken, record.MayExist, record.Exists, record.Deleted, record.DeleteUnconfirmed)
	}
	action := pick(f, record.Create, record.Update, record.Delete)
	pick(f,
		func() { r.Role, r.State = role(), state() },
		func() { r.Role, r.State = record.Candidate, state() },
		func() { r.State, r.LateUntil = state(), when },
		func() {
			r.Stage = pick(f, record.StagePoll, record.StageRebind, record.StageFailed, record.StageReplaceAllowed)
		},
		func() {
			r.DeleteSent, r.GivenUp, r.ReportedSuccess, r.NeedsResync = pick(f, true, false), pick(f, true, false), true, true
		},
		func() { r.Seed, r.Adopted, rec.HeldID = record.Seed{}, other.ID(&borrowed), other.ID(&borrowed) },
		func() { r.Seed, r.Adopted, rec.IDCount = borrowed.Seed, borrowed.Adopted, rec.IDCount+other.IDCount },
		func() {
			rec.IDCount += other.IDCount
			rec.Resources = append(rec.Resources, record.Resource{Seed: borrowed.Seed, Adopted: borrowed.Adopted, Role: role(), State: state()})
		},
		func() {
			seed := record.Seed{Cluster: rec.Holder.Cluster, UID: rec.Holder.UID, Count: 7}
			rec.IDCount = max(rec.IDCount, 8)
			rec.Resources = append(rec.Resources, record.Resource{Seed: seed, Role: role(), State: state(), Sent: r.Sent})
		},
		func() { rec.Plan, rec.Requested.Plan = plan, pick(f, f.Plans...).Name },
		func() { r.DriftPlan, r.Drift = plan.ID, []string{"the plan"} },
		func() { r.PlanID = plan.ID },
		func() {
			r.Change = &record.Change{Plan: plan, RequestedPlan: plan.Name, Request: r.Sent}
			r.Operation = &record.Operation{Action: record.Update, Started: when}
		},
		func() { r.Operation = &record.Operation{Action: action, Started: when, Uncancellable: true} },
		func() { r.Sending = &record.Sending{Action: action, At: when} },
		func() { r.Backoff = &record.Backoff{Next: when, Refusals: 9} },
		func() { rec.HeldID, rec.Unchecked = other.ID(&borrowed), pick(f, true, false) },
		func() { rec.IDCount, rec.Resources = math.MaxInt, nil },
		func() { rec.Instance = other.Instance },
	)()
}
