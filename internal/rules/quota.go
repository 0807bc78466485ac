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

// An Instance is one of the namespace's, with the record that counts.
type Instance struct {
	Name   string
	Record record.Record
	// Accepted says that the record is in the status, where no tenant can edit it.
	Accepted bool
}

// Usage returns the claims of each service in a namespace, by the name of its instance or its receipt.
// A service with both counts once: an accepted record follows plan changes, and so goes before the
// receipt, which goes before an annotation.
func Usage(instances []Instance, receipts []receipt.Receipt) map[string][]PlanUse {
	usage, byID := map[string][]PlanUse{}, map[string]receipt.Receipt{}
	for _, r := range slices.Concat(pending(instances), receipts) {
		if r.Reason != receipt.CreateFailed {
			byID[r.ID] = r
		}
	}
	var accepted []string
	for _, instance := range instances {
		rec, claims := instance.Record, PlansIn(instance.Record)
		if main := rec.Main(); main != nil && len(byID) > 0 {
			id := rec.ID(main)
			if _, has := byID[id]; has && !instance.Accepted {
				continue
			} else if has && mayExist(main) {
				accepted = append(accepted, id)
			}
		}
		usage[instance.Name] = claims
	}
	for id, r := range byID {
		if !slices.Contains(accepted, id) {
			usage["receipt "+id] = planUses(record.Name(r.Broker), r.Class, r.Plan, r.OtherPlan)
		}
	}
	return usage
}

func pending(instances []Instance) (receipts []receipt.Receipt) {
	for _, instance := range instances {
		for _, data := range instance.Record.PendingReceipts {
			if r, err := receipt.FromData(data); err == nil && instance.Accepted {
				receipts = append(receipts, r)
			}
		}
	}
	return receipts
}

// PlansIn returns what a record has or may have. Failed attempts that are only being watched do not count.
func PlansIn(rec record.Record) []PlanUse {
	var claims []PlanUse
	for i := range rec.Resources {
		if r := &rec.Resources[i]; mayExist(r) {
			claims = append(claims, planUses(rec.Broker, rec.Service, rec.Plan, r.OtherPlan, rec.OtherPlanOf(r))...)
		}
	}
	return claims
}

func mayExist(r *record.Resource) bool {
	return r.State == record.MayExist || r.State == record.Exists
}

func planUses(broker record.Name, class v1.CatalogEntry, plans ...v1.CatalogEntry) (claims []PlanUse) {
	for _, plan := range plans {
		if plan.ID != "" {
			claims = append(claims, PlanUse{broker, class, plan})
		}
	}
	return claims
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
		// A record that cannot be read may stand for a live service.
		if instance := &instances[i]; record.Unreadable(instance) && instance.Status.ExternalID != "" {
			use := record.UseOf(instance)
			usage[instance.Name] = planUses(use.Broker, use.Service, use.Plan)
		}
	}
	return usage
}

// RestoreRefused reports whether an instance was restored with a service that it may not use. It takes no quota.
func RestoreRefused(instance metav1.Object) bool {
	reason := condition.Headline(record.StatusOf(instance).CommonStatus).Reason
	return reason == string(condition.NotGranted) && record.SourceOf(instance) != record.FromStatus
}
