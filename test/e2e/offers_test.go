package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// setOffers gives the broker these rules, and waits until the controller has seen them.
func setOffers(e *harness.Env, text string) {
	e.T.Helper()
	var rules []v1.Offer
	e.Must(yaml.UnmarshalStrict([]byte(text), &rules))
	b := e.Broker.Object
	e.Edit(b, func() { b.Spec.Offers = rules })
	e.WaitFor(b, "the rules to be seen", func() bool { return b.Status.ObservedGeneration == b.Generation })
}

func withOffers(t *testing.T, rules string) (*harness.Env, *tenant) {
	t.Helper()
	e := harness.New(t)
	setOffers(e, rules)
	return e, newTenant(e, "alice", "edit")
}

func TestAPlanThatIsNotOfferedWaitsForTheNamespacesLabel(t *testing.T) {
	e, alice := withOffers(t, `[{plans: [small]}, {namespaceSelector: {matchLabels: {tier: prod}}}]`)
	big, grown := alice.order("big", fb.LargePlan), alice.order("grown", fb.SmallPlan)
	e.WaitReady(grown)
	e.Must(alice.patch(grown, `{"spec":{"plan":"large"}}`))
	e.WaitStalled(big, condition.NotOffered, "large")
	e.WaitStalled(grown, condition.NotOffered, "large")
	wantChanges(e, fb.Provision)

	namespace, label := &corev1.Namespace{}, `{"metadata":{"labels":{"tier":"prod"}}}`
	namespace.Name = e.Namespace
	wantForbidden(e, alice.patch(namespace, label), "cannot patch")
	e.Kubectl("patch", "namespace", e.Namespace, "--patch", label).OK()
	e.WaitReady(big, grown)
	e.WantCalls(fb.Update, 1)
}

func TestQuotaHoldsWhenFiftyComeAtOnce(t *testing.T) {
	e, alice := withOffers(t, `[{maxInstances: 5}]`)
	var wg sync.WaitGroup
	for i := range 50 {
		wg.Go(func() {
			if err := alice.create(e.Instance(fmt.Sprint("db-", i))); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	settle := func(wantReady, wantWaiting int) (ready []client.Object) {
		e.Eventually(fmt.Sprintf("%d to be ready and %d to wait", wantReady, wantWaiting), func() bool {
			var list v1.ServiceInstanceList
			e.Must(e.Client.List(t.Context(), &list, client.InNamespace(e.Namespace)))
			waiting := 0
			ready = nil
			for i := range list.Items {
				if instance := &list.Items[i]; condition.IsReady(instance.Status.CommonStatus) {
					ready = append(ready, instance)
				} else if harness.Condition(instance, v1.ConditionStalled).Reason == string(condition.QuotaExceeded) {
					waiting++
				}
			}
			return len(ready) == wantReady && waiting == wantWaiting
		})
		return ready
	}
	ready := settle(5, 45)
	e.WantCalls(fb.Provision, 5)
	e.Remove(ready[:2]...)
	settle(5, 43)
	e.WantCalls(fb.Provision, 7)
	setOffers(e, `[{maxInstances: 6}]`)
	settle(6, 42)
	e.WantCalls(fb.Provision, 8)
}

func TestQuotaHoldsOnAPlanChange(t *testing.T) {
	e, alice := withOffers(t, `[{plans: [large], maxInstances: 1}, {}]`)
	big, db := alice.order("big", fb.LargePlan), alice.order("db", fb.SmallPlan)
	e.WaitReady(big, db)
	e.Must(alice.patch(db, `{"spec":{"plan":"large"}}`))
	e.WaitStalled(db, condition.QuotaExceeded, "has 1: big")
	e.WantCalls(fb.Update, 0)
	e.Must(alice.patch(big, `{"spec":{"plan":"small"}}`))
	e.WaitReady(big, db)

	// A move within one rule takes no more of its quota, even where that is overdrawn.
	setOffers(e, `[{maxInstances: 1}]`)
	e.Must(alice.patch(big, `{"spec":{"plan":"large"}}`))
	e.WaitReady(big)
	e.WantCalls(fb.Update, 3)
}

func TestNoEditHidesAServiceFromItsQuota(t *testing.T) {
	e, alice := withOffers(t, `[{plans: [small], maxInstances: 1}, {}]`)
	db := alice.order("db", fb.SmallPlan)
	e.WaitReady(db)
	id, edited := db.Status.ExternalID, backUp(e, db)
	rewriteRecord(e, edited, func(r *record.Record) { r.Resources = nil })
	e.Must(alice.annotate(db, v1.RecordAnnotation, edited.Annotations[v1.RecordAnnotation]))
	second := alice.order("second", fb.SmallPlan)
	e.WaitStalled(second, condition.QuotaExceeded, "has 1: db")

	outage := e.Broker.Every(fb.Deprovision).Reply(503, "")
	e.Must(alice.api.Delete(t.Context(), db))
	e.WaitReached(outage)
	e.Must(alice.patch(db, `{"metadata":{"finalizers":null}}`))
	e.WaitStalled(second, condition.QuotaExceeded, "receipt "+id)
	e.WantCalls(fb.Provision, 1)

	e.Chandler("discard", id).OK()
	e.WaitReady(second)
}

func TestAnAdoptedReceiptCountsOnce(t *testing.T) {
	e, alice := withOffers(t, `[{maxInstances: 2}]`)
	heir := e.Instance("heir")
	heir.Spec.ExternalID = retainedService(e, "db")
	e.Must(alice.create(heir))
	e.WaitReady(heir)
	e.WaitReady(alice.order("second", fb.SmallPlan))
	e.WaitStalled(alice.order("third", fb.SmallPlan), condition.QuotaExceeded, "has 2: heir, second")
}

func TestDefaultsApplyOnceAndTighteningChangesNothing(t *testing.T) {
	e, alice := withOffers(t, `[{defaultPlan: large, defaultParameters: {region: eu, size: 1}}]`)
	old := e.Instance("old")
	old.Spec.Plan, old.Spec.Parameters = "", harness.JSON(`{"size":2}`)
	e.Must(alice.create(old))
	e.WaitReady(old)
	setOffers(e, `[{defaultPlan: small, defaultParameters: {region: us}}]`)
	e.WaitReady(alice.order("new", ""))
	for i, want := range []struct{ plan, parameters string }{{fb.LargePlan, `{"region":"eu","size":2}`}, {fb.SmallPlan, `{"region":"us"}`}} {
		request := e.WantCalls(fb.Provision, 2)[i].Request
		wantSameJSON(t, request.Parameters, want.parameters)
		if !slices.ContainsFunc(e.Broker.Service.Plans, func(p fb.Plan) bool { return p.Name == want.plan && p.ID == request.PlanID }) {
			t.Errorf("plan %s was ordered, want %s", request.PlanID, want.plan)
		}
	}

	setOffers(e, `[{exclude: true}]`)
	e.WaitStalled(alice.order("late", fb.SmallPlan), condition.NotOffered)
	e.Must(alice.patch(old, `{"spec":{"deletionPolicy":"Delete"}}`))
	e.WaitReady(old)
	e.Bind("app", "old")
	wantChanges(e, fb.Provision, fb.Provision, fb.Bind)
	e.Must(alice.patch(old, `{"spec":{"parameters":{"size":3}}}`))
	e.WaitReady(old)
	wantSameJSON(t, e.WantCalls(fb.Update, 1)[0].Request.Parameters, `{"region":"eu","size":3}`)
}

func TestRulesShowOnPlansWhileTheBrokerIsDown(t *testing.T) {
	e := harness.New(t)
	e.Broker.Down()
	setOffers(e, `[{plans: [small], maxInstances: 3}]`)
	e.Eventually("the rules on the plans", func() bool {
		var shown []string
		for _, plan := range e.Plans(e.Broker.Object) {
			shown = append(shown, fmt.Sprint(plan.Spec.Name, " ", plan.Status.Restricted, len(plan.Status.Offers)))
		}
		slices.Sort(shown)
		return slices.Equal(shown, []string{"large true 0", "small true 1"})
	})
	e.Must(e.Broker.Up())
	setOffers(e, `[{defaultPlan: smal}]`)
	e.WaitReason(e.Broker.Object, "InvalidOffer", "offers[0].defaultPlan")
}

// lostAndWithheld returns the backup of an instance whose plan is no longer offered.
func lostAndWithheld(t *testing.T) (*harness.Env, *tenant, *v1.ServiceInstance) {
	t.Helper()
	e := harness.New(t)
	db := e.Provision("db")
	saved := backUp(e, db)
	loseInstance(e, db)
	setOffers(e, `[{plans: [large]}]`)
	alice := newTenant(e, "alice", "edit")
	e.Must(alice.create(saved))
	e.WaitStalled(saved, condition.NotOffered, "chandler adopt db -n "+e.Namespace)
	return e, alice, saved
}

func TestAnOperatorVouchesForARestoredInstanceThatIsNoLongerOffered(t *testing.T) {
	e, _, db := lostAndWithheld(t)
	chandlerIn(e, "adopt", "db").OK()
	e.WaitReady(db)
	id := db.Status.ExternalID
	e.Remove(db)
	e.WaitGone(storedReceipt(id))
	wantChanges(e, fb.Provision, fb.Deprovision)
}

func TestATenantCannotVouchForARecordByLeavingAReceipt(t *testing.T) {
	t.Parallel()
	for name, patch := range map[string]string{"retained": `{"spec":{"deletionPolicy":"Retain"}}`, "vanished": `{"metadata":{"finalizers":null}}`} {
		t.Run(name, func(t *testing.T) {
			e, alice, db := lostAndWithheld(t)
			e.Must(alice.patch(db, patch))
			e.Remove(db)
			heir := e.Instance("heir")
			heir.Spec.ExternalID = e.Broker.LiveInstances()[0].ID
			e.Must(alice.create(heir))
			e.WaitStalled(heir, condition.NotOffered, "chandler adopt heir")
			chandlerIn(e, "adopt", "heir").OK()
			e.WaitReady(heir)
		})
	}
}
