package trust

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// ReceiptsFor returns a receipt for each id that an instance leaves at its broker. If the instance was never
// accepted, it omits the ids that could be someone else's. The caller must pass each receipt through [Merge].
func (v Review) ReceiptsFor(rec record.Record, reason receipt.Reason) []receipt.Receipt {
	if v.Source != record.FromStatus {
		accepted, problem := v.accept(rec)
		if problem != nil || !v.Serves(rec.Broker) {
			return nil
		}
		rec = accepted
		rec.Unchecked = true
	}
	var receipts []receipt.Receipt
	for i := range rec.Resources {
		r := &rec.Resources[i]
		if !r.Live() || r.Adopted != "" && v.Source != record.FromStatus {
			continue
		}
		want := receiptOf(rec, r, reason)
		if r.Role == record.Orphan || r.GivenUp {
			want.Reason, want.Unchecked = receipt.CreateFailed, true
			if want.ID == rec.HeldID {
				// This id had a receipt as a real service, so it must keep counting towards quota, even if that
				// receipt is lost.
				want.Reason = receipt.Abandoned
			}
		}
		receipts = append(receipts, want)
	}
	return receipts
}

// ReceiptsWhenRefused is [Review.ReceiptsFor] for an instance that is deleted while it may not act on its record. Its
// service belongs to another instance, so only its own failed creates get receipts.
func (v Review) ReceiptsWhenRefused(rec record.Record) []receipt.Receipt {
	if v.Source != record.FromStatus {
		return nil
	}
	return slices.DeleteFunc(v.ReceiptsFor(rec, receipt.Abandoned), func(r receipt.Receipt) bool { return r.Reason != receipt.CreateFailed })
}

func receiptOf(rec record.Record, r *record.Resource, reason receipt.Reason) receipt.Receipt {
	want := receipt.Receipt{
		ID: rec.ID(r), Broker: types.NamespacedName(rec.Broker), Class: rec.Service, Plan: rec.Plan, OtherPlan: rec.OtherPlanOf(r),
		Instance: types.NamespacedName{Namespace: rec.Holder.Namespace, Name: rec.Holder.Name},
		Reason:   reason, Unchecked: rec.Unchecked, FormerCluster: rec.FormerCluster,
	}
	if r.PlanID != "" && r.PlanID != want.Plan.ID {
		want.Plan = v1.CatalogEntry{ID: r.PlanID}
	}
	return want
}

// Merge combines the receipt that an instance wants to leave with the existing one. It returns the receipt to store,
// and false if nothing should be written. It never takes an id from another holder. An unchecked receipt only clears
// the Adopted mark of an existing one, and overwrites nothing else.
func Merge(want receipt.Receipt, ev Evidence) (receipt.Receipt, bool) {
	old := ev.Receipt
	switch {
	case old == nil:
		return want, len(ev.Holders) == 0
	case old.Instance != want.Instance:
		return want, false
	case want.Unchecked:
		want = *old
		want.Adopted = false
	default:
		want.FormerCluster, want.Unchecked = cmp.Or(want.FormerCluster, old.FormerCluster), old.Unchecked
	}
	return want, want != *old
}
