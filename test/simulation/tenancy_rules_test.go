package simulation

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/quota"
	"github.com/chandler-catalog/chandler/internal/receipt"
	"github.com/chandler-catalog/chandler/internal/trust"
)

// rules are all the decisions that keep tenants apart.
type rules interface {
	review(trust.Review, lifecycle.Record, map[string]trust.Evidence) trust.Decision
	adopt(v trust.Review, record lifecycle.Record, id string, ev trust.Evidence) trust.Decision
	call(v trust.Review, id string, adopted bool, ev trust.Evidence) *condition.Problem
	leave(trust.Review, lifecycle.Record, receipt.Reason, map[string]trust.Evidence) []receipt.Receipt
	binding(trust.Review, lifecycle.Record, trust.Parent) bool
	usage([]quota.Instance, []receipt.Receipt) map[string][]quota.Claim
}

// currentRules are the controller's own.
type currentRules struct{}

func (currentRules) review(v trust.Review, record lifecycle.Record, evidence map[string]trust.Evidence) trust.Decision {
	return v.Instance(record, evidence)
}

func (currentRules) adopt(v trust.Review, record lifecycle.Record, id string, ev trust.Evidence) trust.Decision {
	return v.Adopt(record, id, ev)
}

func (currentRules) call(v trust.Review, id string, adopted bool, ev trust.Evidence) *condition.Problem {
	return v.MayUse(id, adopted, ev)
}

func (currentRules) leave(v trust.Review, record lifecycle.Record, reason receipt.Reason, evidence map[string]trust.Evidence) (receipts []receipt.Receipt) {
	for _, left := range v.ReceiptsFor(record, reason) {
		if merged, needed := trust.Merge(left, evidence[left.ID]); needed {
			receipts = append(receipts, merged)
		}
	}
	return receipts
}

func (currentRules) binding(v trust.Review, record lifecycle.Record, p trust.Parent) bool {
	_, problem := v.Binding(record, p)
	return problem == nil
}

func (currentRules) usage(instances []quota.Instance, receipts []receipt.Receipt) map[string][]quota.Claim {
	return quota.Usage(instances, receipts)
}

// releasedRules are the checks of an instance's record in release 57a9709 (checkRecord and hold in
// internal/controller/instance/adopt.go), less their I/O. That release made no check before a call.
// The other rules are today's, so that the faults which are found are those of these checks.
type releasedRules struct{ currentRules }

func (releasedRules) call(trust.Review, string, bool, trust.Evidence) *condition.Problem { return nil }

func (releasedRules) review(v trust.Review, record lifecycle.Record, evidence map[string]trust.Evidence) trust.Decision {
	refused := trust.Decision{Problem: condition.Stall(condition.NotGranted, "not granted")}
	trusted, self := v.Source != trust.Annotation, types.NamespacedName{Namespace: v.Self.Namespace, Name: v.Self.Name}
	if record.Holder != v.Self {
		record.Reattach(v.Self)
	}
	if !trusted {
		record.Held, record.FormerCluster = "", ""
	}
	var d trust.Decision
	unvouched := false
	for _, r := range slices.DeleteFunc(slices.Clone(record.Resources), func(r lifecycle.Resource) bool { return !r.Live() }) {
		id := record.ID(&r)
		found := evidence[id].Receipt
		switch {
		case found == nil && (trusted || r.Adopted == ""):
			unvouched = unvouched || r.Role != lifecycle.Orphan
			continue
		case found == nil, found.Instance.Namespace != self.Namespace, evidence[id].Adopting:
			return refused
		}
		held := *found
		record.Held, d.Admit = id, held.Unchecked && !v.Deleting
		if held.Instance, held.Adopted, held.Unchecked = self, true, held.Unchecked && v.Deleting; held != *found && (!v.Deleting || found.Instance != self) {
			d.Receipt = &held
		}
		if !trusted && r.Role != lifecycle.Orphan {
			record.Service, record.Plan = found.Class, found.Plan
		}
	}
	if !trusted {
		record.Unchecked, d.Admit = unvouched && v.Deleting, d.Admit || unvouched && !v.Deleting
	}
	d.Record = record
	return d
}
