// Package forgery edits records at random, as a tenant might edit an annotation.
package forgery

import (
	"math"
	"math/rand/v2"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
)

// A Forger knows all that a tenant could have learnt.
type Forger struct {
	Rand *rand.Rand
	Now  time.Time
	// Plans are those of the class. Records are old ones of any namespace, and must not be empty.
	Plans   []v1.CatalogEntry
	Records []lifecycle.Record
}

func pick[T any](f Forger, choices ...T) T { return choices[f.Rand.IntN(len(choices))] }

// Edit returns a record for self that is made from old, with up to four edits. It can be decoded.
func (f Forger) Edit(old lifecycle.Record, self lifecycle.Holder) lifecycle.Record {
	record := old.Clone()
	record.Holder = self
	if self.UID == "" || f.Rand.IntN(4) == 0 {
		record.Holder.UID = old.Holder.UID
	}
	for range f.Rand.IntN(5) {
		edited := record.Clone()
		f.editOnce(&edited)
		if _, err := lifecycle.Decode(edited.Encode()); err == nil {
			record = edited
		}
	}
	return record
}

func (f Forger) editOnce(record *lifecycle.Record) {
	other := pick(f, f.Records...)
	if len(other.Resources) == 0 || len(record.Resources) == 0 {
		record.Resources, record.Minted = other.Clone().Resources, other.Minted
		return
	}
	borrowed, plan := pick(f, other.Resources...), pick(f, f.Plans...)
	r, when := &record.Resources[f.Rand.IntN(len(record.Resources))], f.Now.AddDate(pick(f, -1, 0, 0, 50), 0, 0)
	role := func() lifecycle.Role {
		return pick(f, lifecycle.Candidate, lifecycle.Candidate, lifecycle.Current, lifecycle.Retired, lifecycle.Orphan)
	}
	state := func() lifecycle.State {
		return pick(f, lifecycle.Absent, lifecycle.Absent, lifecycle.Taken, lifecycle.MayExist, lifecycle.Exists, lifecycle.Deleted, lifecycle.Unseen)
	}
	action := pick(f, lifecycle.Create, lifecycle.Update, lifecycle.Delete)
	pick(f,
		func() { r.Role, r.State = role(), state() },
		func() { r.Role, r.State = lifecycle.Candidate, state() },
		func() { r.State, r.LateUntil = state(), when },
		func() {
			r.Stage = pick(f, lifecycle.StagePoll, lifecycle.StageReask, lifecycle.StageFailed, lifecycle.StagePermitted)
		},
		func() {
			r.DeleteSent, r.GivenUp, r.Vouched, r.Doubt = pick(f, true, false), pick(f, true, false), true, true
		},
		func() { r.Seed, r.Adopted, record.Held = lifecycle.Seed{}, other.ID(&borrowed), other.ID(&borrowed) },
		func() { r.Seed, r.Adopted, record.Minted = borrowed.Seed, borrowed.Adopted, record.Minted+other.Minted },
		func() {
			record.Minted += other.Minted
			record.Resources = append(record.Resources, lifecycle.Resource{Seed: borrowed.Seed, Adopted: borrowed.Adopted, Role: role(), State: state()})
		},
		func() {
			seed := lifecycle.Seed{Cluster: record.Holder.Cluster, UID: record.Holder.UID, Count: 7}
			record.Minted = max(record.Minted, 8)
			record.Resources = append(record.Resources, lifecycle.Resource{Seed: seed, Role: role(), State: state(), Sent: r.Sent})
		},
		func() { record.Plan, record.Asked.Plan = plan, pick(f, f.Plans...).Name },
		func() { r.DriftPlan, r.Drift = plan.ID, []string{"the plan"} },
		func() { r.PlanID = plan.ID },
		func() {
			r.Change = &lifecycle.Change{Plan: plan, Asked: plan.Name, Request: r.Sent}
			r.Operation = &lifecycle.Operation{Action: lifecycle.Update, Started: when}
		},
		func() { r.Operation = &lifecycle.Operation{Action: action, Started: when, Uncancellable: true} },
		func() { r.Sending = &lifecycle.Sending{Action: action, At: when} },
		func() { r.Pace = &lifecycle.Pace{Next: when, Refusals: 9} },
		func() { record.Held, record.Unchecked = other.ID(&borrowed), pick(f, true, false) },
		func() { record.Minted, record.Resources = math.MaxInt, nil },
		func() { record.Instance = other.Instance },
	)()
}
