package trust

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// A Decision is the result of checking an instance's record. The caller must act on its fields in order.
type Decision struct {
	// Problem says why the instance may not act at all. The other fields are then unset.
	Problem *condition.Problem
	// CheckOffers means that there is no proof that the service was ordered legitimately, so it must pass the
	// broker's spec.offers, as a new order would.
	CheckOffers bool
	// Receipt, unless it is nil, must be written before the instance acts.
	Receipt *receipt.Receipt
	// Record is the one to act on.
	Record record.Record
}

// Instance decides what an instance may do with its record. evidence has an entry for each id in the record.
func (v Review) Instance(untrusted record.Record, evidence map[string]Evidence) Decision {
	if untrusted.Live() && !v.Serves(untrusted.Broker) {
		return Decision{Problem: v.rejected("the record names broker %s/%s, which does not serve this namespace", untrusted.Broker.Namespace, untrusted.Broker.Name)}
	}
	for i := range untrusted.Resources {
		r := &untrusted.Resources[i]
		if id := untrusted.ID(r); r.Role != record.Orphan && (r.Live() || v.Source != record.FromStatus) {
			if problem := v.MayUse(id, r.Adopted != "", evidence[id]); problem != nil {
				return Decision{Problem: problem}
			}
		}
	}
	rec, problem := v.accept(untrusted)
	if problem != nil {
		return Decision{Problem: problem}
	}
	v.dropForeignOrphans(&rec, evidence)

	main := rec.Main()
	if main == nil || !main.Live() {
		return Decision{Record: rec}
	}
	id := rec.ID(main)
	found := evidence[id].Receipt
	switch {
	case found != nil && found.Broker == types.NamespacedName(rec.Broker):
		return v.holdReceipt(rec, *found)
	case found != nil:
		return Decision{Problem: v.notGranted(id)}
	case v.Source == record.FromAnnotation:
		rec.Unchecked = v.Deleting
		return Decision{Record: rec, CheckOffers: !v.Deleting}
	case (main.Adopted != "" || rec.HeldID == id) && !v.Deleting:
		// The receipt was lost, so write it again. Without it, the service would have no holder after a restore.
		lost := receiptOf(rec, main, receipt.Granted)
		lost.Adopted, rec.HeldID = true, id
		return Decision{Record: rec, Receipt: &lost}
	}
	return Decision{Record: rec}
}

// dropForeignOrphans removes the orphans that this instance must not delete, because another instance now has the id,
// or because a receipt records it as anything but this instance's failed create.
func (v Review) dropForeignOrphans(rec *record.Record, evidence map[string]Evidence) {
	rec.Resources = slices.DeleteFunc(rec.Resources, func(r record.Resource) bool {
		if r.Role != record.Orphan {
			return false
		}
		ev := evidence[rec.ID(&r)]
		own := ev.Receipt == nil || ev.Receipt.Reason == receipt.CreateFailed && ev.Receipt.Instance == v.name()
		return !own || len(ev.Holders) > 0
	})
}

// holdReceipt makes the instance the holder of a receipt that it may use, and makes the receipt and the record agree.
func (v Review) holdReceipt(rec record.Record, found receipt.Receipt) Decision {
	main, want := rec.Main(), found
	rec.HeldID, rec.FormerCluster = found.ID, found.FormerCluster
	if v.Source == record.FromStatus {
		want.Class, want.Plan, want.OtherPlan = rec.Service, rec.Plan, rec.OtherPlanOf(main)
	} else {
		// Quota depends on the plan, so the receipt's plan overrides one from a backup or an annotation.
		if found.Class.ID != rec.Service.ID || found.Plan.ID != rec.Plan.ID {
			rec.Requested.Plan = ""
		}
		rec.Service, rec.Plan, main.OtherPlan = found.Class, found.Plan, cmp.Or(found.OtherPlan, main.OtherPlan)
		if main.State != record.Exists {
			main.State = record.MayExist
		}
	}
	d := Decision{Record: rec, CheckOffers: found.Unchecked && !v.Deleting}
	if v.Deleting && found.Instance == v.name() && v.Source == record.FromStatus {
		// The deletion is about to rewrite or delete the receipt, so there is no need to write it now. A restored
		// instance must mark the receipt first, or another could adopt the service while this one deletes it.
		return d
	}
	want.Instance, want.Adopted, want.Unchecked = v.name(), true, found.Unchecked && v.Deleting
	if want.Reason == receipt.CreateFailed {
		want.Reason = receipt.Granted
	}
	if want != found {
		d.Receipt = &want
	}
	return d
}

// Adopt decides whether an instance with no resources may take over the service id that its spec names.
func (v Review) Adopt(rec record.Record, id string, ev Evidence) Decision {
	// A tenant writes the spec, so it is trusted no more than an annotation.
	v.Source = record.FromAnnotation
	if problem := v.MayUse(id, true, ev); problem != nil {
		return Decision{Problem: problem}
	}
	if rec.Broker = record.Name(ev.Receipt.Broker); !v.Serves(rec.Broker) {
		return Decision{Problem: v.notGranted(id)}
	}
	rec.Adopt(id, record.Request{}, v.Now)
	return v.holdReceipt(rec, *ev.Receipt)
}
