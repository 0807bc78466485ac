package compat

import (
	"fmt"
	"strings"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func stalledSpecs(s *site) {
	misspelt, incomplete, edited := s.Instance("misspelt"), s.Instance("incomplete"), s.Provision("edited")
	misspelt.Spec.Plan = "smal"
	incomplete.Spec.ParametersFrom = []v1.ParameterSource{{SecretKeyRef: harness.Key("settings", "json")}}
	clashing, foreign := s.Binding("clashing", edited.Name), s.Secret("clashing", "owner", "somebody else")
	s.Create(misspelt, incomplete, foreign, clashing)
	s.WaitStalled(clashing, condition.SecretConflict)
	s.Edit(edited, func() { edited.Spec.Class = "another" })
	s.WaitStalled(misspelt, condition.PlanNotFound)
	s.WaitReason(incomplete, condition.ParametersUnavailable)
	s.WaitStalled(edited, condition.ImpossibleEdit)

	s.upgrade()

	s.Edit(misspelt, func() { misspelt.Spec.Plan = fb.SmallPlan })
	s.Create(s.Secret("settings", "json", `{"size": 10}`))
	s.Edit(edited, func() { edited.Spec.Class = s.Broker.Service.Name })
	s.WaitReady(misspelt, incomplete, edited)
	s.wantChanges(fb.Provision, fb.Provision)
	s.Delete(foreign)
	s.WaitReady(clashing)
	s.wantAtBroker(misspelt.Status.ExternalID, incomplete.Status.ExternalID, edited.Status.ExternalID, clashing.Status.ExternalID)
}

// putOff answers calls with an error, and asks for the next one in an hour. No call is then due while the
// test runs, so one that comes shows that the stored wait was lost.
func putOff(calls fb.Match, status int) *fb.Script {
	return calls.Header("Retry-After", "3600").Reply(status, `{"description": "not today"}`)
}

func refusedCalls(s *site) {
	created, updated, deleted, failed := s.Instance("created"), s.Provision("updated"), s.Provision("deleted"), s.Provision("failed")
	s.Broker.Next(fb.Update).Async(fb.Async{Fail: "the disk is too small", UpdateUnrepeatable: true})
	s.Edit(failed, func() { failed.Spec.Plan = fb.LargePlan })
	s.WaitStalled(failed, condition.UpdateFailed)
	refusal := putOff(s.Broker.Every(fb.Provision, fb.Update, fb.Deprovision), 400)
	s.Create(created)
	s.Edit(updated, func() { updated.Spec.Plan = fb.LargePlan })
	s.Delete(deleted)
	for _, instance := range []*v1.ServiceInstance{created, updated, deleted} {
		s.WaitStalled(instance, condition.BrokerRefused, "not today")
	}

	s.upgrade()

	refusal.Clear()
	s.chandler("retry", "instance", created.Name)
	s.WaitReady(created)
	s.chandler("retry", "instance", updated.Name)
	s.WaitReady(updated)
	s.wantEqual("the plan", updated.Status.Plan.Name, fb.LargePlan)
	s.Retry(deleted)
	s.WaitGone(deleted)
	s.Edit(failed, func() { failed.Spec.Plan = fb.SmallPlan })
	s.WaitReady(failed)
	s.wantChanges(fb.Provision, fb.Update, fb.Deprovision)
	s.wantAtBroker(created.Status.ExternalID, updated.Status.ExternalID, failed.Status.ExternalID)
}

func fullQuota(s *site) {
	s.Edit(s.Broker.Object, func() {
		s.Broker.Object.Spec.Offers = []v1.Offer{{OfferTerms: v1.OfferTerms{MaxInstances: new(int32(1))}}}
	})
	s.WaitReady(s.Broker.Object)
	first, second := s.Provision("first"), s.Instance("second")
	s.Create(second)
	s.WaitStalled(second, condition.QuotaExceeded)

	s.upgrade()

	s.Remove(first)
	s.WaitReady(second)
	s.wantChanges(fb.Deprovision, fb.Provision)
	s.wantAtBroker(second.Status.ExternalID)
}

// orphan is the one case in which an upgrade causes a call. The first release made no new attempt while the
// broker would not delete the failed one, which could be for ever. The attempt that the user asked for now goes ahead.
func orphan(s *site) {
	s.Broker.Next(fb.Provision).AfterWork().Reply(500, "")
	outage := putOff(s.Broker.Every(fb.Deprovision), 503)
	db := s.Instance("db")
	s.Create(db)
	s.WaitFor(db, "the delete of the orphan to be put off", func() bool {
		return strings.Contains(fmt.Sprint(db.Status.Conditions, db.Status.Warnings), "not today")
	})
	failed := s.Broker.LiveInstances()[0].ID

	s.await(upgraded)

	s.WaitReady(db)
	s.reconcileAll()
	s.wantChanges(fb.Provision, fb.Deprovision, fb.Provision)
	s.wantAtBroker(failed, db.Status.ExternalID)
	outage.Clear()
	s.Retry(db)
	s.Eventually("the end of the orphan", func() bool { return len(s.Broker.LiveInstances()) == 1 })
	s.wantChanges(fb.Deprovision)
	s.wantAtBroker(db.Status.ExternalID)
}

func orphanBeingDeleted(s *site) {
	s.Broker.Next(fb.Provision).AfterWork().Reply(500, "")
	cleaning := s.Broker.Next(fb.Deprovision).Async(fb.Async{Held: true})
	db := s.Instance("db")
	s.Create(db)
	s.WaitCalls(s.Broker, fb.PollInstance, 1)

	s.upgrade()

	cleaning.Release()
	s.WaitReady(db)
	s.wantChanges(fb.Provision)
	s.wantTokensKept()
	s.wantAtBroker(db.Status.ExternalID)
}

func failedCreate(s *site) {
	s.Edit(s.Broker.Object, func() { s.Broker.Object.Spec.OrphanMitigation = v1.OrphanMitigationManual })
	s.WaitReady(s.Broker.Object)
	s.Broker.Next(fb.Provision).Async(fb.Async{Fail: "no capacity"})
	db := s.Instance("db")
	s.Create(db)
	s.WaitStalled(db, condition.CreateFailed, "no capacity")

	s.upgrade()

	s.Remove(db)
	s.wantChanges(fb.Deprovision)
	s.wantAtBroker()
}
