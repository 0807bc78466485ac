package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// wantReattached waits until a restored pair works as before, and then deletes it.
func wantReattached(e *harness.Env, saved savedPair, dbReason, appReason condition.Reason) {
	e.T.Helper()
	wantAsBefore(e, saved, dbReason, appReason)
	e.Remove(saved.app, saved.db)
	wantAtBroker(e)
}

func wantAsBefore(e *harness.Env, saved savedPair, dbReason, appReason condition.Reason) {
	e.T.Helper()
	e.WaitReason(saved.db, dbReason)
	e.WaitReason(saved.app, appReason)
	e.WaitReady(saved.db, saved.app)
	if saved.db.Status.ExternalID != saved.id || saved.app.Status.ExternalID != saved.bindingID || e.Credentials(saved.app)["password"] != saved.password {
		e.T.Error("an id or the password changed")
	}
	wantChanges(e, fb.Provision, fb.Bind)
}

func TestRestoreReattachesWhileTheBrokerHasABadMoment(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	outage := e.Broker.Next(fb.Provision, fb.FetchInstance, fb.PollInstance).Reply(503, "")
	e.Create(saved.secrets...)
	e.Create(saved.app, saved.db)
	e.WaitReached(outage)
	e.WaitEvent(saved.db, condition.Reattached, saved.id)
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
}

func TestRestoreWithoutSecretsFetchesTheCredentials(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	e.Create(saved.db, saved.app)
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
}

func TestRestoreSaysUnverifiedWhereTheBrokerCannotBeAsked(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Service.InstancesRetrievable, e.Broker.Service.BindingsRetrievable = false, false
	e.Broker.SetCatalog(e.Broker.Service)
	e.Register(e.Broker)
	saved := savePairAndLoseIt(e)
	e.Create(saved.secrets...)
	e.Create(saved.db, saved.app)
	wantReattached(e, saved, condition.Unverified, condition.Unverified)
	e.WantCalls(fb.FetchInstance, 0)
}

func TestRestoreWaitsForItsBroker(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	broker := backUp(e, e.Broker.Object)
	e.Remove(e.Broker.Object)
	e.Create(saved.secrets...)
	e.Create(saved.db, saved.app)
	e.WaitReason(saved.db, condition.BrokerNotFound)
	e.Create(broker)
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
}

func TestRestoreOfADeletedServiceCreatesNothing(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	saved := backUp(e, db)
	e.Remove(db)
	e.Create(saved)
	e.WaitReason(saved, condition.InstanceMissing)
	wantChanges(e, fb.Provision, fb.Deprovision)
	e.Remove(saved)
}

func TestBackupFromTheMiddleOfAnOperationReattaches(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]func(fb.Match) *fb.Script{
		"accepted":   func(m fb.Match) *fb.Script { return m.Async(fb.Async{Held: true}) },
		"unanswered": func(m fb.Match) *fb.Script { return m.AfterWork().Hang() },
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			midway := func(kind fb.Kind, obj client.Object) client.Object {
				work := script(e.Broker.Next(kind))
				e.Create(obj)
				e.WaitReached(work)
				e.WaitFor(obj, "the work to show", func() bool {
					return name == "unanswered" || strings.Contains(obj.GetAnnotations()[v1.RecordAnnotation], `"operation"`)
				})
				saved := backUp(e, obj)
				work.Release()
				e.WaitReady(obj)
				return saved
			}
			db, app := e.Instance("db"), e.Binding("app", "db")
			saved := savedPair{db: midway(fb.Provision, db).(*v1.ServiceInstance), app: midway(fb.Bind, app).(*v1.ServiceBinding)}
			saved.id, saved.bindingID, saved.password = db.Status.ExternalID, app.Status.ExternalID, e.Credentials(app)["password"]
			loseBinding(e, app)
			loseInstance(e, db)
			e.Create(saved.db, saved.app)
			wantAsBefore(e, saved, condition.Provisioned, condition.Bound)
		})
	}
}

func TestBackupFromTheMiddleOfAnUpdateEndsOnTheNewPlan(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	id, work := db.Status.ExternalID, e.Broker.Next(fb.Update).Async(fb.Async{Held: true})
	e.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
	e.WaitCalls(e.Broker, fb.PollInstance, 1)
	saved := backUp(e, db)
	work.Release()
	e.WaitReady(db)
	loseInstance(e, db)
	e.Create(saved)
	e.WaitReady(saved)
	if saved.Status.ExternalID != id || saved.Status.Plan.Name != fb.LargePlan {
		t.Errorf("the instance has service %s of plan %s", saved.Status.ExternalID, saved.Status.Plan.Name)
	}
	wantChanges(e, fb.Provision, fb.Update, fb.Update)
}

func TestOldBackupCannotDeleteAServiceThatWasAdoptedSince(t *testing.T) {
	e := harness.New(t)
	db, heir := e.Provision("db"), e.Instance("heir")
	id, saved := db.Status.ExternalID, backUp(e, db)
	e.Edit(db, func() { db.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
	e.Remove(db)
	chandlerIn(e, "adopt", "heir", "--external-id", id).OK()
	e.WaitReady(heir)
	e.Create(saved)
	e.WaitStalled(saved, condition.NotGranted, "heir")
	e.Remove(saved)
	wantChanges(e, fb.Provision)
	wantReceiptRows(e, "heir "+id+" Retained true")
}

func TestBackupFromTheMiddleOfADeletionDeletesNothing(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	id := db.Status.ExternalID
	refusal := e.Broker.Every(fb.Deprovision).Reply(400, `{}`)
	e.Delete(db)
	e.WaitStalled(db, condition.BrokerRefused)
	saved := backUp(e, db)
	loseInstance(e, db)
	refusal.Clear()
	e.Create(saved)
	e.WaitReason(saved, condition.Provisioned)
	wantAtBroker(e, id)
}

func TestReplacingWithTheOriginalManifestChangesNothing(t *testing.T) {
	e := harness.New(t)
	manifest := `---
{apiVersion: chandler.dev/v1, kind: ServiceInstance, metadata: {name: db}, spec: {class: ` + e.Broker.Service.Name + `, plan: small}}
---
{apiVersion: chandler.dev/v1, kind: ServiceBinding, metadata: {name: app}, spec: {instanceRef: {name: db}}}`
	e.Apply(manifest).OK()
	db, app := e.Instance("db"), e.Binding("app", "db")
	e.WaitReady(db, app)
	saved := savedPair{db: db, app: app, id: db.Status.ExternalID, bindingID: app.Status.ExternalID, password: e.Credentials(app)["password"]}
	e.KubectlWith(manifest, "replace", "-f", "-").OK()
	for _, obj := range []client.Object{db, app} {
		e.WaitFor(obj, "the record and the finalizer", func() bool {
			return obj.GetAnnotations()[v1.RecordAnnotation] != "" && len(obj.GetFinalizers()) == 1
		})
	}
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
}

func TestObjectsFromAnotherClusterWaitForAClaim(t *testing.T) {
	t.Parallel()
	for name, commands := range map[string][][]string{
		"one by one": {{"claim", "sb/app"}, {"claim", "serviceinstances", "db"}},
		"all":        {{"claim", "--all"}},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			saved := savePairAndLoseIt(e)
			fromAnotherCluster(e, saved.db, saved.app)
			silent := expectSilence(e)
			e.Create(saved.secrets...)
			e.Create(saved.db, saved.app)
			e.WaitStalled(saved.db, condition.HeldElsewhere, "chandler claim instance db -n "+e.Namespace)
			e.WaitStalled(saved.app, condition.HeldElsewhere, "chandler claim binding app -n "+e.Namespace)
			silent()
			for _, command := range commands {
				wantSaid(e, chandlerIn(e, command...).OK(), "is claimed")
			}
			e.WaitFor(saved.db, "the claim to be spent", func() bool { return saved.db.Annotations[v1.ClaimAnnotation] == "" })
			wantSaid(e, chandlerIn(e, "claim", "instance", "db").OK(), "already")
			wantReattached(e, saved, condition.Provisioned, condition.Bound)
		})
	}
}

func TestReplacingARestoreThatWaitsKeepsItsRecord(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	fromAnotherCluster(e, saved.db, saved.app)
	e.Create(saved.secrets...)
	for _, obj := range []client.Object{saved.db, saved.app} {
		rec := obj.GetAnnotations()[v1.RecordAnnotation]
		e.Create(obj)
		e.WaitStalled(obj, condition.HeldElsewhere)
		e.Edit(obj, func() { obj.SetAnnotations(nil) })
		e.WaitFor(obj, "the record", func() bool { return obj.GetAnnotations()[v1.RecordAnnotation] == rec })
	}
	chandlerIn(e, "claim", "--all").OK()
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
	wantSecretEqual(e, "", saved.db.Status.RestoredRecord+saved.app.Status.RestoredRecord)
}

func TestDeletingADrillCallsNothingAndLeavesItsSecrets(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	fromAnotherCluster(e, saved.db, saved.app)
	silent := expectSilence(e)
	e.Create(saved.secrets...)
	before := secretsOfBinding(e, "app")
	for _, obj := range []client.Object{saved.app, saved.db} {
		// The backup was taken just after a claim, and must not repeat it.
		rewriteRecord(e, obj, func(r *record.Record) { obj.GetAnnotations()[v1.ClaimAnnotation] = r.Holder.UID })
		e.Create(obj)
		e.WaitStalled(obj, condition.HeldElsewhere)
	}
	e.Remove(saved.app, saved.db)
	silent()
	if !cmp.Equal(before, secretsOfBinding(e, "app")) {
		t.Error("the restored Secrets changed")
	}
	wantReceiptRows(e)
}

func TestRestoreDoesNotRepeatAnAbandon(t *testing.T) {
	e := harness.New(t)
	saved := savePairAndLoseIt(e)
	for _, obj := range []client.Object{saved.db, saved.app} {
		rewriteRecord(e, obj, func(r *record.Record) { obj.GetAnnotations()[v1.AbandonAnnotation] = r.Holder.UID })
		e.Create(obj)
	}
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
}

func TestCopiesStallAndTheirDeletionCallsNothing(t *testing.T) {
	e := harness.New(t)
	db, app, other := e.Provision("db"), e.Bind("app", "db"), e.NewNamespace("b")
	silent := expectSilence(e)
	for _, original := range []client.Object{db, app} {
		renamed, moved := backUp(e, original), backUp(e, original)
		renamed.SetName("copy")
		moved.SetNamespace(other)
		for _, duplicate := range []client.Object{renamed, moved} {
			e.Create(duplicate)
			e.WaitStalled(duplicate, condition.Copied, e.Namespace+"/"+original.GetName())
			e.Remove(duplicate)
		}
	}
	silent()
	if e.Credentials(app)["password"] == "" {
		t.Error("the original lost its credentials")
	}
	wantReceiptRows(e)
}

func TestCopyGetsItsOwnServiceAsItsConditionSays(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	duplicate := backUp(e, db)
	duplicate.Name = "copy"
	e.Create(duplicate)
	e.WaitStalled(duplicate, condition.Copied)
	// Some tools restore the status too.
	duplicate.Status = db.Status
	e.Must(e.Client.Status().Update(t.Context(), duplicate))
	_, command, _ := strings.Cut(e.WaitStalled(duplicate, condition.Copied, "kubectl annotate").Message, "kubectl ")
	chandlerIn(e, "claim", "instance", "copy").Fails("it is a copy")
	e.Kubectl(strings.Fields(command)...).OK()
	e.WaitReady(duplicate)
	wantAtBroker(e, db.Status.ExternalID, duplicate.Status.ExternalID)
}

func TestAdoptedInstanceRestoredWithoutItsReceiptIsGrantedAgain(t *testing.T) {
	e := harness.New(t)
	id, db := retainedService(e, "db"), e.Instance("db")
	chandlerIn(e, "adopt", "db").OK()
	e.WaitReady(db)
	e.Edit(db, func() { db.Spec.ExternalID = "" })
	saved := backUp(e, db)
	loseInstance(e, db)
	e.Create(saved)
	e.WaitStalled(saved, condition.NotGranted, "chandler adopt db")
	wantSaid(e, chandlerIn(e, "adopt", "db").OK(), id)
	e.WaitReady(saved)
	wantReceiptRows(e, "db "+id+" Granted true")
	wantChanges(e, fb.Provision)
}

func TestEditedAnnotationIsRepairedFromTheStatus(t *testing.T) {
	e := harness.New(t)
	db, app := e.Provision("db"), e.Bind("app", "db")
	saved := savedPair{db: db, app: app, id: db.Status.ExternalID, bindingID: app.Status.ExternalID, password: e.Credentials(app)["password"]}
	for _, obj := range []client.Object{db, app} {
		rec := obj.GetAnnotations()[v1.RecordAnnotation]
		e.Annotate(obj, v1.RecordAnnotation, "{")
		e.WaitFor(obj, "the repair", func() bool { return obj.GetAnnotations()[v1.RecordAnnotation] == rec })
	}
	wantReattached(e, saved, condition.Provisioned, condition.Bound)
}

func TestUnreadableRecordStallsCallsNothingAndHoldsWhatItUses(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(string) string{
		"damaged": func(rec string) string { return rec[:len(rec)/2] },
		"newer":   func(rec string) string { return strings.Replace(rec, `{"v":1,`, `{"v":99,`, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			db, app := e.Provision("db"), e.Bind("app", "db")
			id, bindingID := db.Status.ExternalID, app.Status.ExternalID
			silent := expectSilence(e)
			spoilStatus := func(obj client.Object, status *v1.ResourceStatus) {
				e.WaitFor(obj, "the status to be written", func() bool {
					status.Record = spoil(status.Record)
					return e.Client.Status().Update(t.Context(), obj) == nil
				})
				e.WaitStalled(obj, condition.RecordUnreadable, "chandler abandon")
			}

			spoilStatus(app, &app.Status.ResourceStatus)
			e.Delete(db)
			e.WaitReason(db, condition.WaitingForBindings, "binding app")
			spoilStatus(db, &db.Status.ResourceStatus)
			e.Delete(e.Broker.Object)
			e.WaitReason(e.Broker.Object, "InUse", e.Namespace+"/db", e.Namespace+"/app")

			secrets := secretsOfBinding(e, "app")
			wantSaid(e, chandlerIn(e, "abandon", "binding", "app", "--yes").OK(), bindingID)
			wantSaid(e, chandlerIn(e, "abandon", "instance", "db", "--yes").OK(), id)
			e.WaitGone(app, db, e.Broker.Object)
			e.WaitGone(secrets...)
			silent()
			wantReceiptRows(e, "db "+id+" Abandoned false")
		})
	}
}

func TestBackupFromANewerReleaseStallsAndHoldsItsBroker(t *testing.T) {
	e := harness.New(t)
	lost := e.Provision("db")
	db := backUp(e, lost)
	loseInstance(e, lost)
	rec := db.Annotations[v1.RecordAnnotation]
	db.Annotations[v1.RecordAnnotation] = strings.Replace(rec, `{"v":1,`, `{"v":99,`, 1)
	silent := expectSilence(e)
	e.Create(db)
	e.WaitStalled(db, condition.RecordUnreadable, "version 99")
	e.Delete(db, e.Broker.Object)
	e.WaitReason(e.Broker.Object, "InUse", e.Namespace+"/db")
	e.WaitStalled(db, condition.RecordUnreadable)
	silent()

	e.Annotate(db, v1.RecordAnnotation, rec)
	e.WaitGone(db, e.Broker.Object)
	e.WantCalls(fb.Deprovision, 1)
}
