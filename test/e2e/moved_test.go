package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	"github.com/chandler-catalog/chandler/internal/store/receipt"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/forgery"
	"github.com/chandler-catalog/chandler/test/harness"
)

// A move is a service that the instance db made and retained, and that an operator gave to another namespace.
type move struct {
	savedPair
	ledger *v1.ServiceInstance
	// silent checks that no call about the service has reached the broker since.
	silent func()
}

func moveService(e *harness.Env) move {
	e.T.Helper()
	db, app := e.Provision("db"), e.Bind("app", "db")
	m := move{savedPair: savedPair{db: backUp(e, db), app: backUp(e, app), id: db.Status.ExternalID}, ledger: e.Instance("ledger")}
	e.Edit(db, func() { db.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
	e.Remove(app, db)
	m.ledger.Namespace = e.NewNamespace("billing")
	e.Chandler("adopt", "ledger", "-n", m.ledger.Namespace, "--external-id", m.id).OK()
	e.WaitReason(m.ledger, condition.Provisioned)
	before := len(e.Broker.CallsFor(m.id))
	m.silent = func() {
		e.T.Helper()
		for _, call := range e.Broker.CallsFor(m.id)[before:] {
			e.T.Errorf("a call reached the service that was moved: %v", call)
		}
	}
	return m
}

// loseReceipt deletes a receipt, and keeps the controller from writing it again.
func loseReceipt(e *harness.Env, id string) *harness.Webhook {
	e.T.Helper()
	stored := storedReceipt(id)
	hook := e.Intercept(harness.GlobalNamespace, func(r *admissionv1.AdmissionRequest) (patch, refusal string) {
		if r.Name == stored.Name && strings.Contains(string(r.Object.Raw), `"instance":"ledger"`) {
			return "", "not now"
		}
		return "", ""
	}, "configmaps")
	e.Remove(stored)
	return hook
}

func recordOf(e *harness.Env, obj client.Object) record.Record {
	e.T.Helper()
	rec, err := record.Decode(obj.GetAnnotations()[v1.RecordAnnotation])
	e.Must(err)
	return rec
}

// patchIn creates an instance of an unknown class, and then gives it the real class, a plan and a
// record with its own uid, in one write.
func (u *tenant) patchIn(name, plan string, forge func(self record.Holder) record.Record) *v1.ServiceInstance {
	e := u.e
	e.T.Helper()
	db := e.Instance(name)
	db.Spec.Class = "unknown"
	e.Must(u.api.Create(e.T.Context(), db))
	patch := client.MergeFrom(db.DeepCopy())
	rec := forge(record.Holder{Namespace: db.Namespace, Name: name, UID: string(db.UID)})
	db.Spec.Class, db.Spec.Plan, db.Annotations = e.Broker.Service.Name, plan, map[string]string{v1.RecordAnnotation: rec.Encode()}
	e.Must(u.api.Patch(e.T.Context(), db, patch))
	return db
}

func edited(old record.Record, edit func(*record.Record)) func(record.Holder) record.Record {
	return func(self record.Holder) record.Record {
		rec := old.Clone()
		rec.Holder.UID = self.UID
		edit(&rec)
		return rec
	}
}

func TestAnEditedRecordCannotCreateAServiceThatWasMoved(t *testing.T) {
	e := harness.New(t)
	m, u, app := moveService(e), newTenant(e, "mallory", "edit"), e.Binding("app", "db")
	e.Create(app)
	db := u.patchIn("db", fb.SmallPlan, edited(recordOf(e, m.db), func(r *record.Record) {
		r.Resources[0].Role, r.Resources[0].State = record.Candidate, record.Absent
	}))
	e.WaitStalled(db, condition.NotGranted)
	e.WaitReconciling(app, condition.WaitingForInstance, "NotGranted")
	e.Remove(app, db)
	m.silent()
}

func TestAnOldBackupCannotReachAMovedServiceWhoseReceiptIsLost(t *testing.T) {
	e := harness.New(t)
	m := moveService(e)
	hook := loseReceipt(e, m.id)
	wantSaid(e, e.Chandler("doctor", "-n", m.ledger.Namespace).Stdout, "ReceiptMissing")

	db, app := m.db.DeepCopy(), m.app.DeepCopy()
	e.Create(db, app)
	e.WaitStalled(db, condition.NotGranted, "another namespace")
	e.WaitStalled(app, condition.NotGranted)
	e.Remove(app, db)

	// Stripping the finalizer earns no receipt, and neither does a backup that has the status.
	db = m.db.DeepCopy()
	e.Create(db)
	e.WaitFor(db, "the status to be restored", func() bool {
		db.Status.Record = db.Annotations[v1.RecordAnnotation]
		return e.Client.Status().Update(t.Context(), db) == nil
	})
	e.Edit(db, func() { db.Spec.DeletionPolicy = v1.DeletionPolicyDelete })
	e.WaitStalled(db, condition.NotGranted, "another namespace")
	dropFinalizers(e, db)
	e.Remove(db)
	e.Provision("db")
	wantReceiptRows(e)
	m.silent()

	hook.Off()
	e.Retry(m.ledger)
	e.WaitEvent(m.ledger, condition.ReceiptRestored, m.id)
	wantSaid(e, e.Chandler("get", "receipts", "-n", m.ledger.Namespace).OK(), m.id, "ledger", "true")
}

func TestABackupOfAMovedServiceTakesNoQuotaAndIsNotAdvisedToTakeItBack(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Object.Spec.Offers = []v1.Offer{{OfferTerms: v1.OfferTerms{MaxInstances: new(int32(1))}}}
	e.Register(e.Broker)
	m := moveService(e)
	e.Create(m.db)
	e.WaitStalled(m.db, condition.NotGranted, "delete this instance")
	chandlerIn(e, "adopt", "db").Fails("is held by instance " + m.ledger.Namespace + "/ledger")
	e.Provision("new")
	m.silent()
}

func TestAnEditedRecordCannotRenameThePlanInItsReceipt(t *testing.T) {
	e := harness.New(t)
	db := savePairAndLoseIt(e).db
	rewriteRecord(e, db, func(r *record.Record) { r.Plan.Name = "made-up" })
	db.Spec.DeletionPolicy, db.Spec.Class = v1.DeletionPolicyRetain, "unknown"
	e.Create(db)
	e.WaitStalled(db, condition.ImpossibleEdit)
	stored := storedReceipt(db.Status.ExternalID)
	e.Remove(db)
	if e.Get(stored); stored.Data["plan"] != fb.SmallPlan {
		t.Errorf("the receipt names plan %q", stored.Data["plan"])
	}
}

func TestTheHolderWritesALostReceiptAgain(t *testing.T) {
	e := harness.New(t)
	m := moveService(e)
	stored := storedReceipt(m.id)
	e.Delete(stored)
	e.WaitFor(stored, "the receipt", func() bool { return stored.Data["namespace"] == m.ledger.Namespace && stored.Data["adopted"] == "true" })
}

func TestAdoptingAgainCuresAReceiptFromAnOldBackup(t *testing.T) {
	e := harness.New(t)
	m := moveService(e)
	stored := storedReceipt(m.id)
	e.Get(stored)
	old, err := receipt.Parse(stored)
	e.Must(err)
	old.Instance, old.Adopted = client.ObjectKeyFromObject(m.db), false
	e.Edit(stored, func() { old.Overwrite(stored) })
	e.Retry(m.ledger)
	e.WaitStalled(m.ledger, condition.NotGranted)

	// The holder keeps the old namespace out meanwhile.
	e.Create(m.db)
	e.WaitStalled(m.db, condition.NotGranted, "another namespace")

	e.Chandler("adopt", "ledger", "-n", m.ledger.Namespace, "--external-id", m.id).OK()
	e.WaitReason(m.ledger, condition.Provisioned)
	e.Remove(m.db)
	m.silent()
}

func TestABindingsEditedRecordSendsNothingAboutAnotherNamespacesService(t *testing.T) {
	e := harness.New(t)
	db, app := e.Provision("db"), e.Bind("app", "db")
	silent, other := expectSilence(e), e.NewNamespace("b")
	for name, instanceIn := range map[string]string{"theirs": db.Namespace, "own": other} {
		forged := backUp(e, app)
		forged.Namespace, forged.Name, forged.Spec.InstanceRef.Namespace = other, name, instanceIn
		rewriteRecord(e, forged, func(r *record.Record) {
			r.Holder.Namespace, r.Holder.Name, r.Instance.Namespace = other, name, instanceIn
		})
		e.Create(forged)
		e.WaitFor(forged, "a refusal", func() bool { return harness.Condition(forged, v1.ConditionStalled).Type != "" })
		e.Remove(forged)
	}
	silent()
}

// withOneLarge offers any number of small services, and one large one.
func withOneLarge(e *harness.Env) *harness.Env {
	e.T.Helper()
	e.Broker.Object.Spec.Offers = []v1.Offer{{Plans: []string{fb.LargePlan}, OfferTerms: v1.OfferTerms{MaxInstances: new(int32(1))}}, {}}
	e.Register(e.Broker)
	return e
}

func plansOf(e *harness.Env) (small, large v1.CatalogEntry) {
	plans := e.Broker.Service.Plans
	return v1.CatalogEntry{ID: plans[0].ID, Name: plans[0].Name}, v1.CatalogEntry{ID: plans[1].ID, Name: plans[1].Name}
}

// retainLarge uses up the quota with a retained service, and returns its record.
func retainLarge(e *harness.Env, name string) record.Record {
	e.T.Helper()
	db := e.Instance(name)
	db.Spec.Plan, db.Spec.DeletionPolicy = fb.LargePlan, v1.DeletionPolicyRetain
	e.Create(db)
	e.WaitReady(db)
	rec := recordOf(e, db)
	e.Remove(db)
	return rec
}

// wantNoSecondLarge orders a large service, and fails the test if the broker then has two.
func wantNoSecondLarge(e *harness.Env) {
	e.T.Helper()
	second := e.Instance("second")
	second.Spec.Plan = fb.LargePlan
	e.Create(second)
	settle(e, second)
	_, large := plansOf(e)
	if live := slices.DeleteFunc(e.Broker.LiveInstances(), func(i fb.Instance) bool { return i.PlanID != large.ID }); len(live) > 1 {
		e.T.Fatalf("the broker has %d large services under a quota of 1", len(live))
	}
	e.Remove(second)
}

// settle waits until the controller has given its verdict on the latest spec.
func settle(e *harness.Env, db *v1.ServiceInstance) {
	e.T.Helper()
	e.WaitFor(db, "a verdict", func() bool {
		return db.Status.ObservedGeneration == db.Generation && harness.Condition(db, v1.ConditionReconciling).Type == ""
	})
}

func TestAnEditedRecordFreesNoQuota(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(r *record.Record, small v1.CatalogEntry){
		"drift": func(r *record.Record, small v1.CatalogEntry) { r.Resources[0].DriftPlan = small.ID },
		"update in flight": func(r *record.Record, small v1.CatalogEntry) {
			r.Resources[0].Change = &record.Change{Plan: small, RequestedPlan: small.Name, Request: r.Resources[0].Sent}
			r.Resources[0].Operation = &record.Operation{Action: record.Update, Started: time.Now()}
		},
		"deleted": func(r *record.Record, _ v1.CatalogEntry) { r.Resources[0].State = record.Deleted },
	} {
		t.Run(name, func(t *testing.T) {
			e := withOneLarge(harness.Unregistered(t))
			e.Broker.Every(fb.Update).Reply(400, `{"description":"a service cannot shrink"}`)
			small, _ := plansOf(e)
			db := newTenant(e, "mallory", "edit").patchIn("db", fb.SmallPlan, edited(retainLarge(e, "db"), func(r *record.Record) { edit(r, small) }))
			settle(e, db)
			wantNoSecondLarge(e)
		})
	}
}

func TestAnEditedRecordThatVanishesCannotRewriteAReceipt(t *testing.T) {
	e := withOneLarge(harness.Unregistered(t))
	small, _ := plansOf(e)
	old := retainLarge(e, "db")
	db := newTenant(e, "mallory", "edit").patchIn("db", fb.SmallPlan, edited(old, func(r *record.Record) {
		r.Plan, r.Broker.Name = small, "another"
	}))
	e.WaitStalled(db, condition.NotGranted)
	e.Remove(db)
	again := e.Instance("db")
	e.Create(again)
	e.WaitStalled(again, condition.ReceiptExists)
	wantNoSecondLarge(e)
}

func TestAnInstanceWhoseRecordCannotBeReadStillTakesQuota(t *testing.T) {
	e := withOneLarge(harness.Unregistered(t))
	db := e.Instance("db")
	db.Spec.Plan = fb.LargePlan
	e.Create(db)
	e.WaitReady(db)
	e.WaitFor(db, "the status to be written", func() bool {
		db.Status.Record = "{"
		return e.Client.Status().Update(t.Context(), db) == nil
	})
	e.WaitStalled(db, condition.RecordUnreadable)
	wantNoSecondLarge(e)
}

func TestRetainingDuringAPlanChangeFreesNoQuota(t *testing.T) {
	e := withOneLarge(harness.Unregistered(t))
	db, work := e.Provision("db"), e.Broker.Next(fb.Update).Async(fb.Async{Held: true})
	e.Edit(db, func() { db.Spec.Plan, db.Spec.DeletionPolicy = fb.LargePlan, v1.DeletionPolicyRetain })
	e.WaitCalls(e.Broker, fb.PollInstance, 1)
	e.Remove(db)
	work.Release()
	wantNoSecondLarge(e)
}

func TestRandomEditsOfARecordReachNothing(t *testing.T) {
	t.Parallel()
	for seed, lost := range []bool{false, true} {
		t.Run(fmt.Sprint("receipt lost: ", lost), func(t *testing.T) {
			e := withOneLarge(harness.Unregistered(t))
			m, u := moveService(e), newTenant(e, "mallory", "edit")
			if lost {
				loseReceipt(e, m.id)
			}
			small, large := plansOf(e)
			own := []record.Record{recordOf(e, m.db), retainLarge(e, "kept")}
			forger := forgery.Forger{
				Rand: rand.New(rand.NewPCG(uint64(seed), 1)), Now: time.Now(), Plans: []v1.CatalogEntry{small, large},
				Records: append(own, recordOf(e, m.ledger)),
			}
			e.Broker.AllowViolations = true // A made-up record makes for calls about ids that the broker never had.
			e.Broker.Every(fb.Update, fb.Deprovision).Reply(400, `{"description":"not today"}`)
			for round := range *editRounds {
				old := own[round%2]
				db := u.patchIn(old.Holder.Name, forger.Plans[round/2%2].Name, func(self record.Holder) record.Record {
					self.Cluster = old.Holder.Cluster
					return forger.Edit(old, self)
				})
				t.Logf("round %d: %s", round, db.Annotations[v1.RecordAnnotation])
				e.WaitFor(db, "the edit to be seen", func() bool { return db.Status.ObservedGeneration == db.Generation })
				wantNoSecondLarge(e)
				// A deleted instance gets no new finalizer.
				e.Delete(db)
				e.Must(client.IgnoreNotFound(u.api.Patch(t.Context(), db, client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"finalizers":null}}`)))))
				e.WaitGone(db)
				if m.silent(); t.Failed() {
					return
				}
			}
		})
	}
}

var editRounds = flag.Int("edits", 8, "how many random edits of a record to try")
