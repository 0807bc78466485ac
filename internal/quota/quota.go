// Package quota says which services count towards a namespace's quota. It does no I/O.
package quota

import (
	"slices"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/lifecycle"
	"github.com/chandler-catalog/chandler/internal/receipt"
)

// A Claim is a plan that a service has, may have, or is moving to.
type Claim struct {
	Broker      lifecycle.Name
	Class, Plan v1.CatalogEntry
}

// An Instance is one of the namespace's, with the record that counts.
type Instance struct {
	Name   string
	Record lifecycle.Record
	// Accepted says that the record is in the status, where no tenant can edit it.
	Accepted bool
}

// Usage returns the claims of each service in a namespace, by the name of its instance or its receipt.
// A service with both counts once: an accepted record follows plan changes, and so goes before the
// receipt, which goes before an annotation.
func Usage(instances []Instance, receipts []receipt.Receipt) map[string][]Claim {
	usage, byID := map[string][]Claim{}, map[string]receipt.Receipt{}
	for _, r := range slices.Concat(pending(instances), receipts) {
		if r.Reason != receipt.CreateFailed {
			byID[r.ID] = r
		}
	}
	var accepted []string
	for _, instance := range instances {
		record, claims := instance.Record, ClaimsIn(instance.Record)
		if main := record.Main(); main != nil && len(byID) > 0 {
			id := record.ID(main)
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
			usage["receipt "+id] = claimsOn(lifecycle.Name(r.Broker), r.Class, r.Plan, r.OtherPlan)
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

// ClaimsIn returns what a record has or may have. Failed attempts that are only being watched do not count.
func ClaimsIn(record lifecycle.Record) []Claim {
	var claims []Claim
	for i := range record.Resources {
		if r := &record.Resources[i]; mayExist(r) {
			claims = append(claims, claimsOn(record.Broker, record.Service, record.Plan, r.OtherPlan, record.OtherPlanOf(r))...)
		}
	}
	return claims
}

func mayExist(r *lifecycle.Resource) bool {
	return r.State == lifecycle.MayExist || r.State == lifecycle.Exists
}

func claimsOn(broker lifecycle.Name, class v1.CatalogEntry, plans ...v1.CatalogEntry) (claims []Claim) {
	for _, plan := range plans {
		if plan.ID != "" {
			claims = append(claims, Claim{broker, class, plan})
		}
	}
	return claims
}
