package actions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/catalog"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
)

// holderFindings reports each service that two instances hold, and each adopted service whose receipt is missing.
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

// failedIDFindings reports the failed creates that a broker has not deleted. They block nothing, so no condition shows them.
func failedIDFindings(obj client.Object) (findings []Finding) {
	rec, _ := record.Of(obj)
	for i := range rec.Resources {
		if r := &rec.Resources[i]; r.Role == record.Orphan && r.CleanupFailing() {
			id := rec.ID(r)
			findings = append(findings, Finding{
				Reason: "FailedCreateKept", Message: "the create of " + id + " failed, and the broker has not deleted it, so it may exist and be billed",
				Cure: "Chandler keeps trying. If the broker does not have it: " + commandFor("abandon", obj) + " --id " + id,
			})
		}
	}
	return findings
}

func (d *doctor) receipts(ctx context.Context, check *Check) error {
	list, err := d.client.Receipts(ctx, d.opts.Namespace)
	for _, r := range list.Items {
		if r.Adopted {
			continue
		}
		name, id := cmp.Or(r.Instance.Name, "NAME"), catalog.ShellWord(r.ID)
		message := fmt.Sprintf("a service of class %q has no instance, and broker %s may go on billing it", r.Class.Name, r.Broker.Name)
		cure := fmt.Sprintf("Take it back: chandler adopt %s -n %s --external-id %s. Or forget it: chandler discard %s", name, r.Instance.Namespace, id, id)
		if r.Reason == receipt.CreateFailed {
			message = fmt.Sprintf("the create of a service of class %q failed, and broker %s did not delete it", r.Class.Name, r.Broker.Name)
			cure = "See that the broker does not have it, or delete it there, and then: chandler discard " + id
		}
		check.Findings = append(check.Findings, Finding{Warning, "Receipt", r.Instance.Namespace, r.ID, string(r.Reason), message, cure})
	}
	if check.Summary = "no service is left without an instance"; len(check.Findings) > 0 {
		check.Summary = fmt.Sprintf("%d left without an instance", len(check.Findings))
	}
	for _, unreadable := range list.Unreadable {
		check.Findings = append(check.Findings, Finding{
			Warning, "Namespace", "", d.client.globalNamespace, "ReceiptUnreadable", unreadable.Error(), "Use the release that wrote it, or restore its ConfigMap",
		})
	}
	if err == nil {
		check.Findings = append(check.Findings, holderFindings(d.seenInstances, list.Items)...)
	}
	return err
}
