package actions

import (
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// holderFindings reports each service that two instances have, and each adopted one that has lost its receipt.
func holderFindings(instances []*v1.ServiceInstance, receipts []receipt.Receipt) (findings []Finding) {
	granted, holders := map[string]bool{}, map[string][]*v1.ServiceInstance{}
	for _, r := range receipts {
		granted[r.ID] = true
	}
	for _, instance := range instances {
		rec, _ := record.Of(instance)
		main := rec.Main()
		if main == nil || !main.Live() || record.SourceOf(instance) != record.FromStatus || instance.DeletionTimestamp != nil {
			continue
		}
		id := rec.ID(main)
		if holders[id] = append(holders[id], instance); (main.Adopted != "" || rec.HeldID == id) && !granted[id] {
			findings = append(findings, Finding{
				Warning, "ServiceInstance", instance.Namespace, instance.Name, "ReceiptMissing",
				"the receipt for its service " + id + " is missing, so a restore of an old backup could take the service",
				fmt.Sprintf("A running controller writes it again. Or: chandler adopt %s -n %s", instance.Name, instance.Namespace),
			})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(holders)) {
		for _, instance := range holders[id][1:] {
			findings = append(findings, Finding{
				Error, "ServiceInstance", instance.Namespace, instance.Name, "HeldTwice",
				fmt.Sprintf("its service %s is also that of %s", id, RefOf(holders[id][0])),
				"Delete the one that shows NotGranted and should not have it, which calls no broker. Then have the broker revoke its credentials",
			})
		}
	}
	return findings
}

// failedIDFindings reports the failed creates that a broker has not deleted. They hold nothing up, so no condition shows them.
func failedIDFindings(obj client.Object) (findings []Finding) {
	rec, _ := record.Of(obj)
	for i := range rec.Resources {
		if r := &rec.Resources[i]; r.Role == record.Orphan && r.CleanupFailing() {
			id := rec.ID(r)
			findings = append(findings, Finding{
				Reason: "FailedCreateKept", Message: "the create of " + id + " failed, and the broker has not deleted it, so it may exist and be billed",
				Cure: "Chandler keeps trying. If the broker does not have it: " + command("abandon", obj) + " --id " + id,
			})
		}
	}
	return findings
}
