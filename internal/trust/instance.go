package trust

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/receipt"
)

// A Decision is what an instance may do, once the steps in it are taken in order.
type Decision struct {
	// Problem says why it may do nothing. The rest is then unset.
	Problem *condition.Problem
	// Admit says that nothing vouches for the service, so it must pass the broker's offers as an order would.
	Admit bool
	// Receipt must be written, unless it is nil.
	Receipt *receipt.Receipt
	// Record is the one to act on.
	Record lifecycle.Record
}

// Instance decides what an instance may do with its record, given the evidence for each id in that.
func (v Review) Instance(claimed lifecycle.Record, evidence map[string]Evidence) Decision {
	if claimed.Live() && !v.Serves(claimed.Broker) {
		return Decision{Problem: v.rejected("the record names broker %s/%s, which does not serve this namespace", claimed.Broker.Namespace, claimed.Broker.Name)}
	}
	for i := range claimed.Resources {
		r := &claimed.Resources[i]
		if id := claimed.ID(r); r.Role != lifecycle.Orphan && (r.Live() || v.Source != Status) {
			if problem := v.MayUse(id, r.Adopted != "", evidence[id]); problem != nil {
				return Decision{Problem: problem}
			}
		}
	}
	record, problem := v.accept(claimed)
	if problem != nil {
		return Decision{Problem: problem}
	}
	v.reviewOrphans(&record, evidence)

	main := record.Main()
	if main == nil || !main.Live() {
		return Decision{Record: record}
	}
	id := record.ID(main)
	found := evidence[id].Receipt
	switch {
	case found != nil && found.Broker == types.NamespacedName(record.Broker):
		return v.hold(record, *found)
	case found != nil:
		return Decision{Problem: v.notGranted(id)}
	case v.Source == Annotation:
		record.Unchecked = v.Deleting
		return Decision{Record: record, Admit: !v.Deleting}
	case (main.Adopted != "" || record.Held == id) && !v.Deleting:
		// The receipt was lost. Without it, the service would have no holder once this instance is restored.
		lost := receiptOf(record, main, receipt.Granted)
		lost.Adopted, record.Held = true, id
		return Decision{Record: record, Receipt: &lost}
	}
	return Decision{Record: record}
}

// reviewOrphans drops the failed ids that have since become someone else's, or a service that was kept.
func (v Review) reviewOrphans(record *lifecycle.Record, evidence map[string]Evidence) {
	record.Resources = slices.DeleteFunc(record.Resources, func(r lifecycle.Resource) bool {
		if r.Role != lifecycle.Orphan {
			return false
		}
		ev := evidence[record.ID(&r)]
		own := ev.Receipt == nil || ev.Receipt.Reason == receipt.CreateFailed && ev.Receipt.Instance == v.name()
		return !own || len(ev.Holders) > 0
	})
}

// hold makes the instance the holder of a receipt that it may use.
func (v Review) hold(record lifecycle.Record, found receipt.Receipt) Decision {
	main, want := record.Main(), found
	record.Held, record.FormerCluster = found.ID, found.FormerCluster
	if v.Source == Status {
		want.Class, want.Plan, want.OtherPlan = record.Service, record.Plan, record.OtherPlanOf(main)
	} else {
		// Quota goes by the plan, so the receipt's word counts for more than a backup's.
		if found.Class.ID != record.Service.ID || found.Plan.ID != record.Plan.ID {
			record.Asked.Plan = ""
		}
		record.Service, record.Plan, main.OtherPlan = found.Class, found.Plan, cmp.Or(found.OtherPlan, main.OtherPlan)
		if main.State != lifecycle.Exists {
			main.State = lifecycle.MayExist
		}
	}
	d := Decision{Record: record, Admit: found.Unchecked && !v.Deleting}
	if v.Deleting && found.Instance == v.name() && v.Source == Status {
		// It is about to write the receipt afresh, or to delete it. A restored instance marks the
		// receipt first, or another could adopt the service while this one deletes it.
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

// Adopt decides whether an instance that has nothing may take over the service that its spec names.
func (v Review) Adopt(record lifecycle.Record, id string, ev Evidence) Decision {
	// The spec's word counts for no more than an annotation's.
	v.Source = Annotation
	if problem := v.MayUse(id, true, ev); problem != nil {
		return Decision{Problem: problem}
	}
	if record.Broker = lifecycle.Name(ev.Receipt.Broker); !v.Serves(record.Broker) {
		return Decision{Problem: v.notGranted(id)}
	}
	record.Adopt(id, lifecycle.Request{}, v.Now)
	return v.hold(record, *ev.Receipt)
}
