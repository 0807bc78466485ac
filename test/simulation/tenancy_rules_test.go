package simulation

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/record/trust"
	"github.com/chandler-catalog/chandler/internal/rules"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// tenancyRules are all the decisions that keep tenants apart.
type tenancyRules interface {
	review(trust.Review, record.Record, map[string]trust.Evidence) trust.Decision
	adopt(v trust.Review, rec record.Record, id string, ev trust.Evidence) trust.Decision
	call(v trust.Review, id string, adopted bool, ev trust.Evidence) *condition.Problem
	leave(trust.Review, record.Record, receipt.Reason, map[string]trust.Evidence) []receipt.Receipt
	binding(trust.Review, record.Record, trust.Parent) bool
	usage([]rules.Instance, []receipt.Receipt) map[string][]rules.PlanUse
}

// currentRules are the controller's own.
type currentRules struct{}

func (currentRules) review(v trust.Review, rec record.Record, evidence map[string]trust.Evidence) trust.Decision {
	return v.Instance(rec, evidence)
}

func (currentRules) adopt(v trust.Review, rec record.Record, id string, ev trust.Evidence) trust.Decision {
	return v.Adopt(rec, id, ev)
}

func (currentRules) call(v trust.Review, id string, adopted bool, ev trust.Evidence) *condition.Problem {
	return v.MayUse(id, adopted, ev)
}

func (currentRules) leave(v trust.Review, rec record.Record, reason receipt.Reason, evidence map[string]trust.Evidence) (receipts []receipt.Receipt) {
	for _, left := range v.ReceiptsFor(rec, reason) {
		if merged, needed := trust.Merge(left, evidence[left.ID]); needed {
			receipts = append(receipts, merged)
		}
	}
	return receipts
}

func (currentRules) binding(v trust.Review, rec record.Record, p trust.Parent) bool {
	_, problem := v.Binding(rec, p)
	return problem == nil
}

func (currentRules) usage(instances []rules.Instance, receipts []receipt.Receipt) map[string][]rules.PlanUse {
	return rules.Usage(instances, receipts)
}

// releasedRules are the checks of an instance's record in release 57a9709 (checkRecord and hold in
// internal/controller/instance/adopt.go), less their I/O. That release made no check before a call.
// The other rules are today's, so that the faults which are found are those of these checks.
type releasedRules struct{ currentRules }

func (releasedRules) call(trust.Review, string, bool, trust.Evidence) *condition.Problem { return nil }

func (releasedRules) review(v trust.Review, rec record.Record, evidence map[string]trust.Evidence) trust.Decision {
	refused := trust.Decision{Problem: condition.Stall(condition.NotGranted, "not granted")}
	trusted, self := v.Source != record.FromAnnotation, types.NamespacedName{Namespace: v.Self.Namespace, Name: v.Self.Name}
	if rec.Holder != v.Self {
		rec.Reattach(v.Self)
	}
	if !trusted {
		rec.HeldID, rec.FormerCluster = "", ""
	}
	var d trust.Decision
	unvouched := false
	for _, r := range slices.DeleteFunc(slices.Clone(rec.Resources), func(r record.Resource) bool { return !r.Live() }) {
		id := rec.ID(&r)
		found := evidence[id].Receipt
		switch {
		case found == nil && (trusted || r.Adopted == ""):
			unvouched = unvouched || r.Role != record.Orphan
			continue
		case found == nil, found.Instance.Namespace != self.Namespace, evidence[id].Adopting:
			return refused
		}
		held := *found
		rec.HeldID, d.CheckOffers = id, held.Unchecked && !v.Deleting
		if held.Instance, held.Adopted, held.Unchecked = self, true, held.Unchecked && v.Deleting; held != *found && (!v.Deleting || found.Instance != self) {
			d.Receipt = &held
		}
		if !trusted && r.Role != record.Orphan {
			rec.Service, rec.Plan = found.Class, found.Plan
		}
	}
	if !trusted {
		rec.Unchecked, d.CheckOffers = unvouched && v.Deleting, d.CheckOffers || unvouched && !v.Deleting
	}
	d.Record = rec
	return d
}
