package rules

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// A PlanUse is a plan that a service has, may have, or is moving to.
type PlanUse struct {
	Broker      record.Name
	Class, Plan v1.CatalogEntry
}

// An Instance is what [Usage] needs to know of a ServiceInstance.
type Instance struct {
	Name   string
	Record record.Record
	// Accepted is set if the record is in the status, where no tenant can edit it.
	Accepted bool
}

// Usage returns the plans that count towards a namespace's quotas, by the name of each instance or receipt.
//
// A service that has both an instance and a receipt counts once. An accepted record is preferred, because it
// follows plan changes. The receipt is preferred to an annotation, which a tenant can edit.
func Usage(instances []Instance, receipts []receipt.Receipt) map[string][]PlanUse {
	var pending []receipt.Receipt
	for _, instance := range instances {
		if instance.Accepted {
			pending = append(pending, PendingReceipts(instance.Record)...)
		}
	}
	usage, byID := map[string][]PlanUse{}, map[string]receipt.Receipt{}
	for _, r := range append(pending, receipts...) {
		if r.Reason != receipt.CreateFailed {
			byID[r.ID] = r
		}
	}
	var accepted []string
	for _, instance := range instances {
		if main := instance.Record.Main(); main != nil && len(byID) > 0 {
			id := instance.Record.ID(main)
			if _, has := byID[id]; has && !instance.Accepted {
				continue
			} else if has && mayExist(main) {
				accepted = append(accepted, id)
			}
		}
		usage[instance.Name] = PlansIn(instance.Record)
	}
	for id, r := range byID {
		if !slices.Contains(accepted, id) {
			usage["receipt "+id] = planUses(record.Name(r.Broker), r.Class, r.Plan, r.OtherPlan)
		}
	}
	return usage
}

// PendingReceipts returns the receipts that a record holds until they are written. They count as if they were.
func PendingReceipts(rec record.Record) (receipts []receipt.Receipt) {
	for _, data := range rec.PendingReceipts {
		if r, err := receipt.FromData(data); err == nil {
			receipts = append(receipts, r)
		}
	}
	return receipts
}

// PlansIn returns the plans that a record counts towards. An id that the broker has deleted does not count,
// even while it is still being watched.
func PlansIn(rec record.Record) (uses []PlanUse) {
	for i := range rec.Resources {
		if r := &rec.Resources[i]; mayExist(r) {
			uses = append(uses, planUses(rec.Broker, rec.Service, rec.Plan, r.OtherPlan, rec.OtherPlanOf(r))...)
		}
	}
	return uses
}

func mayExist(r *record.Resource) bool { return r.State == record.MayExist || r.State == record.Exists }

func planUses(broker record.Name, class v1.CatalogEntry, plans ...v1.CatalogEntry) (uses []PlanUse) {
	for _, plan := range plans {
		if plan.ID != "" {
			uses = append(uses, PlanUse{broker, class, plan})
		}
	}
	return uses
}

// NamespaceUsage is [Usage] for a namespace's instances as they are stored.
func NamespaceUsage(instances []v1.ServiceInstance, receipts []receipt.Receipt) map[string][]PlanUse {
	var readable []Instance
	for i := range instances {
		instance := &instances[i]
		if rec, ok := record.Of(instance); ok && !RestoreRefused(instance) {
			readable = append(readable, Instance{Name: instance.Name, Record: rec, Accepted: record.SourceOf(instance) == record.FromStatus})
		}
	}
	usage := Usage(readable, receipts)
	for i := range instances {
		// A record that cannot be read may stand for a live service, so it counts even if its plan is unknown.
		if instance := &instances[i]; record.Unreadable(instance) && instance.Status.ExternalID != "" {
			use := record.UseOf(instance)
			usage[instance.Name] = []PlanUse{{use.Broker, use.Service, use.Plan}}
		}
	}
	return usage
}

// RestoreRefused reports whether an instance was restored with a service that it may not use. It takes no quota.
func RestoreRefused(instance metav1.Object) bool {
	reason := condition.Headline(record.StatusOf(instance).CommonStatus).Reason
	return reason == string(condition.NotGranted) && record.SourceOf(instance) != record.FromStatus
}
