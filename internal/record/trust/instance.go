package trust

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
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
	Record record.Record
}

// Instance decides what an instance may do with its record, given the evidence for each id in that.
func (v Review) Instance(claimed record.Record, evidence map[string]Evidence) Decision {
	if claimed.Live() && !v.Serves(claimed.Broker) {
		return Decision{Problem: v.rejected("the record names broker %s/%s, which does not serve this namespace", claimed.Broker.Namespace, claimed.Broker.Name)}
	}
	for i := range claimed.Resources {
		r := &claimed.Resources[i]
		if id := claimed.ID(r); r.Role != record.Orphan && (r.Live() || v.Source != record.FromStatus) {
			if problem := v.MayUse(id, r.Adopted != "", evidence[id]); problem != nil {
				return Decision{Problem: problem}
			}
		}
	}
	rec, problem := v.accept(claimed)
	if problem != nil {
		return Decision{Problem: problem}
	}
	v.reviewOrphans(&rec, evidence)

	main := rec.Main()
	if main == nil || !main.Live() {
		return Decision{Record: rec}
	}
	id := rec.ID(main)
	found := evidence[id].Receipt
	switch {
	case found != nil && found.Broker == types.NamespacedName(rec.Broker):
		return v.hold(rec, *found)
	case found != nil:
		return Decision{Problem: v.notGranted(id)}
	case v.Source == record.FromAnnotation:
		rec.Unchecked = v.Deleting
		return Decision{Record: rec, Admit: !v.Deleting}
	case (main.Adopted != "" || rec.HeldID == id) && !v.Deleting:
		// The receipt was lost. Without it, the service would have no holder once this instance is restored.
		lost := receiptOf(rec, main, receipt.Granted)
		lost.Adopted, rec.HeldID = true, id
		return Decision{Record: rec, Receipt: &lost}
	}
	return Decision{Record: rec}
}

// reviewOrphans drops the failed ids that have since become someone else's, or a service that was kept.
func (v Review) reviewOrphans(rec *record.Record, evidence map[string]Evidence) {
	rec.Resources = slices.DeleteFunc(rec.Resources, func(r record.Resource) bool {
		if r.Role != record.Orphan {
			return false
		}
		ev := evidence[rec.ID(&r)]
		own := ev.Receipt == nil || ev.Receipt.Reason == receipt.CreateFailed && ev.Receipt.Instance == v.name()
		return !own || len(ev.Holders) > 0
	})
}

// hold makes the instance the holder of a receipt that it may use.
func (v Review) hold(rec record.Record, found receipt.Receipt) Decision {
	main, want := rec.Main(), found
	rec.HeldID, rec.FormerCluster = found.ID, found.FormerCluster
	if v.Source == record.FromStatus {
		want.Class, want.Plan, want.OtherPlan = rec.Service, rec.Plan, rec.OtherPlanOf(main)
	} else {
		// Quota goes by the plan, so the receipt's word counts for more than a backup's.
		if found.Class.ID != rec.Service.ID || found.Plan.ID != rec.Plan.ID {
			rec.Requested.Plan = ""
		}
		rec.Service, rec.Plan, main.OtherPlan = found.Class, found.Plan, cmp.Or(found.OtherPlan, main.OtherPlan)
		if main.State != record.Exists {
			main.State = record.MayExist
		}
	}
	d := Decision{Record: rec, Admit: found.Unchecked && !v.Deleting}
	if v.Deleting && found.Instance == v.name() && v.Source == record.FromStatus {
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
func (v Review) Adopt(rec record.Record, id string, ev Evidence) Decision {
	// The spec's word counts for no more than an annotation's.
	v.Source = record.FromAnnotation
	if problem := v.MayUse(id, true, ev); problem != nil {
		return Decision{Problem: problem}
	}
	if rec.Broker = record.Name(ev.Receipt.Broker); !v.Serves(rec.Broker) {
		return Decision{Problem: v.notGranted(id)}
	}
	rec.Adopt(id, record.Request{}, v.Now)
	return v.hold(rec, *ev.Receipt)
}
