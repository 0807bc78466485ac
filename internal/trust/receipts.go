package trust

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/receipt"
)

// ReceiptsFor returns a receipt for each id that an instance leaves at its broker. A record that was
// never accepted earns none for an id that could be someone else's. Each must still pass [Merge].
func (v Review) ReceiptsFor(record lifecycle.Record, reason receipt.Reason) []receipt.Receipt {
	if v.Source != Status {
		accepted, problem := v.accept(record)
		if problem != nil || !v.Serves(record.Broker) {
			return nil
		}
		record = accepted
		record.Unchecked = true
	}
	var receipts []receipt.Receipt
	for i := range record.Resources {
		r := &record.Resources[i]
		if !r.Live() || r.Adopted != "" && v.Source != Status {
			continue
		}
		want := receiptOf(record, r, reason)
		if r.Role == lifecycle.Orphan || r.GivenUp {
			want.Reason, want.Unchecked = receipt.CreateFailed, true
			if want.ID == record.Held {
				// Its earlier receipt told of a service, so it must go on taking quota even if that one is lost.
				want.Reason = receipt.Abandoned
			}
		}
		receipts = append(receipts, want)
	}
	return receipts
}

// ReceiptsWhenRefused is [Review.ReceiptsFor] an instance that is deleted while it may not act on its record.
// Its service is another's, but the ids of its own failed creates are not.
func (v Review) ReceiptsWhenRefused(record lifecycle.Record) []receipt.Receipt {
	if v.Source != Status {
		return nil
	}
	return slices.DeleteFunc(v.ReceiptsFor(record, receipt.Abandoned), func(r receipt.Receipt) bool { return r.Reason != receipt.CreateFailed })
}

func receiptOf(record lifecycle.Record, r *lifecycle.Resource, reason receipt.Reason) receipt.Receipt {
	want := receipt.Receipt{
		ID: record.ID(r), Broker: types.NamespacedName(record.Broker), Class: record.Service, Plan: record.Plan, OtherPlan: record.OtherPlanOf(r),
		Instance: types.NamespacedName{Namespace: record.Holder.Namespace, Name: record.Holder.Name},
		Reason:   reason, Unchecked: record.Unchecked, FormerCluster: record.FormerCluster,
	}
	if r.PlanID != "" && r.PlanID != want.Plan.ID {
		want.Plan = v1.CatalogEntry{ID: r.PlanID}
	}
	return want
}

// Merge returns the receipt to store for an id that an instance leaves, and false if there is nothing
// to write. It takes no id from another holder, and an unchecked receipt changes nothing of what is
// known about a service.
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
