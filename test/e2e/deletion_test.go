package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestRefusedInstanceIsDeletedWithNoCall(t *testing.T) {
	e := harness.New(t)
	e.Broker.Every(fb.Provision).Reply(400, `{"description":"no such region"}`)
	db := e.Instance("db")
	e.Create(db)
	e.WaitStalled(db, condition.BrokerRefused, "no such region")
	e.Remove(db)
	e.WantCalls(fb.Deprovision, 0)
	wantReceiptRows(e)
}

func TestRefusedDeletionFinishesUnaided(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	e.Broker.Next(fb.Deprovision).Reply(400, `{"description":"the bucket is not empty"}`)
	e.Delete(db)
	e.WaitStalled(db, condition.BrokerRefused, "the bucket is not empty")
	e.WaitGone(db)
	wantChanges(e, fb.Provision, fb.Deprovision, fb.Deprovision)
	wantAtBroker(e)
}

func TestDeletionCancelsACreateThatNeverEnds(t *testing.T) {
	e := harness.New(t)
	e.Broker.Next(fb.Provision).Async(fb.Async{Held: true, Cancellable: true})
	db := e.Instance("db")
	e.Create(db)
	e.WaitCalls(e.Broker, fb.PollInstance, 1)
	e.Remove(db)
	wantChanges(e, fb.Provision, fb.Deprovision)
	wantAtBroker(e)
}

func TestDeletionOutwaitsWorkThatCannotBeCancelled(t *testing.T) {
	t.Parallel()
	for _, kind := range []fb.Kind{fb.Provision, fb.Update, fb.Bind} {
		t.Run(string(kind), func(t *testing.T) {
			e := harness.New(t)
			work := e.Broker.Next(kind).Async(fb.Async{Held: true})
			db, app := e.Instance("db"), e.Binding("app", "db")
			e.Create(db)
			doomed, poll, remove := client.Object(db), fb.PollInstance, fb.Deprovision
			switch kind {
			case fb.Update:
				e.WaitReady(db)
				e.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
			case fb.Bind:
				e.Create(app)
				doomed, poll, remove = app, fb.PollBinding, fb.Unbind
			default:
			}
			e.WaitCalls(e.Broker, poll, 1)
			e.Delete(doomed)
			e.WaitCalls(e.Broker, remove, 1)
			e.WaitCalls(e.Broker, poll, e.Broker.Count(poll)+1)
			work.Release()
			e.WaitGone(doomed)
			if kind == fb.Bind {
				e.Remove(db)
			}
			e.WantCalls(remove, 2)
			wantAtBroker(e)
		})
	}
}

func TestInstanceCanBeDeletedFromEveryState(t *testing.T) {
	t.Parallel()
	for name, reach := range map[string]func(*harness.Env, *v1.ServiceInstance){
		"unknown plan": func(e *harness.Env, db *v1.ServiceInstance) {
			db.Spec.Plan = "tiny"
			e.Create(db)
			e.WaitStalled(db, condition.PlanNotFound)
		},
		"missing parameters": func(e *harness.Env, db *v1.ServiceInstance) {
			db.Spec.ParametersFrom = []v1.ParameterSource{{SecretKeyRef: harness.Key("absent", "json")}}
			e.Create(db)
			e.WaitReason(db, condition.ParametersUnavailable)
		},
		"create in flight": func(e *harness.Env, db *v1.ServiceInstance) {
			e.Broker.Next(fb.Provision).Hook(func(fb.Call) {
				if err := e.Client.Delete(e.T.Context(), e.Instance("db")); err != nil {
					e.T.Error(err)
				}
			})
			e.Create(db)
			e.WaitCalls(e.Broker, fb.Deprovision, 1)
		},
		"failed create": func(e *harness.Env, db *v1.ServiceInstance) {
			e.Edit(e.Broker.Object, func() { e.Broker.Object.Spec.OrphanMitigation = "Manual" })
			e.WaitReady(e.Broker.Object)
			e.Broker.Next(fb.Provision).Async(fb.Async{Fail: "out of disks"})
			e.Create(db)
			e.WaitStalled(db, condition.CreateFailed)
		},
		"mitigation under way": func(e *harness.Env, db *v1.ServiceInstance) {
			e.Broker.Every(fb.Provision).Async(fb.Async{Fail: "out of disks"})
			e.Broker.Every(fb.Deprovision).Async(fb.Async{Polls: 2})
			e.Create(db)
			e.WaitCalls(e.Broker, fb.Deprovision, 1)
		},
		"refused update": func(e *harness.Env, db *v1.ServiceInstance) {
			e.Broker.Every(fb.Update).Reply(400, `{}`)
			e.Create(db)
			e.WaitReady(db)
			e.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
			e.WaitStalled(db, condition.BrokerRefused)
		},
		"impossible edit": func(e *harness.Env, db *v1.ServiceInstance) {
			e.Create(db)
			e.WaitReady(db)
			e.Edit(db, func() { db.Spec.Class = "another" })
			e.WaitStalled(db, condition.ImpossibleEdit)
		},
		"gone at the broker": func(e *harness.Env, db *v1.ServiceInstance) {
			e.Create(db)
			e.WaitReady(db)
			e.Broker.RemoveInstance(db.Status.ExternalID)
		},
		"gone from the catalog": func(e *harness.Env, db *v1.ServiceInstance) {
			e.Create(db)
			e.WaitReady(db)
			e.Publish(e.Broker, fb.NewService(e.Namespace+"-new", "only"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			db := e.Instance("db")
			reach(e, db)
			e.Must(client.IgnoreNotFound(e.Client.Delete(t.Context(), db)))
			e.WaitGone(db)
			wantAtBroker(e)
			wantReceiptRows(e)
		})
	}
}

func TestBindingThatNeverBoundIsDeletedWithNoCall(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	e.Broker.Every(fb.Bind).Reply(400, `{}`)
	refused, waiting := e.Binding("refused", "db"), e.Binding("waiting", "absent")
	e.Create(refused, waiting)
	e.WaitStalled(refused, condition.BrokerRefused)
	e.WaitReason(waiting, condition.WaitingForInstance)
	e.Remove(refused, waiting)
	e.WantCalls(fb.Unbind, 0)
}

func TestAbandoningEndsADeletionAtADeadBroker(t *testing.T) {
	e := harness.New(t)
	db, app := e.Provision("db"), e.Bind("app", "db")
	id, bindingID := db.Status.ExternalID, app.Status.ExternalID
	e.Broker.Down()

	e.Delete(app, db)
	e.WaitReason(app, condition.BrokerUnreachable, "chandler abandon binding app -n "+e.Namespace)
	wantSaid(e, chandlerIn(e, "abandon", "binding", "app", "--yes").OK(), bindingID, id)
	e.WaitGone(app)
	if left := secretsOfBinding(e, "app"); len(left) > 0 {
		t.Errorf("%d Secrets are left", len(left))
	}

	e.WaitReason(db, condition.BrokerUnreachable, "chandler abandon instance db -n "+e.Namespace)
	wantSaid(e, chandlerIn(e, "abandon", "instance", "db", "--yes").OK(), id, e.Broker.Object.Name)
	e.WaitGone(db)
	wantReceiptRows(e, "db "+id+" Abandoned false")
	wantAtBroker(e, id, bindingID)
	e.Remove(e.Broker.Object)
}

func TestBrokerInUseAndItsLoginAreHeld(t *testing.T) {
	e := harness.New(t)
	db, broker, login := e.Provision("db"), e.Broker.Object, e.Broker.Login
	e.WaitFor(login, "a finalizer", func() bool { return len(login.Finalizers) > 0 })
	e.Delete(login, broker)
	e.WaitReason(broker, "InUse", e.Namespace+"/db")
	e.Remove(db)
	e.WaitGone(broker, login)
	wantAtBroker(e)
}

func TestUnusedBrokerIsDeletedWithNoCall(t *testing.T) {
	e := harness.New(t)
	silent := expectSilence(e)
	e.Remove(e.Broker.Object, e.Broker.Login)
	silent()
	if left := len(e.Classes(e.Broker.Object)) + len(e.Plans(e.Broker.Object)); left > 0 {
		t.Errorf("%d classes and plans are left", left)
	}
}

func TestDeletedInstanceWaitsForItsBindings(t *testing.T) {
	e := harness.New(t)
	db, app, job := e.Provision("db"), e.Bind("app", "db"), e.Bind("job", "db")
	e.Delete(db)
	e.WaitReason(db, condition.WaitingForBindings, "app, job")
	e.Remove(app)
	e.WaitReason(db, condition.WaitingForBindings, "binding job.")
	e.Remove(job)
	e.WaitGone(db)
	wantChanges(e, fb.Provision, fb.Bind, fb.Bind, fb.Unbind, fb.Unbind, fb.Deprovision)
}

func TestDeletingANamespaceUnbindsAndThenDeprovisions(t *testing.T) {
	e := harness.New(t)
	db, app := e.Instance("db"), e.Binding("app", "db")
	from := []v1.ParameterSource{{SecretKeyRef: harness.Key("settings", "json")}}
	db.Spec.ParametersFrom, app.Spec.ParametersFrom = from, from
	e.Create(e.Secret("settings", "json", `{"size":1}`), db, app)
	e.WaitReady(db, app)
	e.Broker.Every(fb.Unbind, fb.Deprovision).Async(fb.Async{Polls: 1})
	e.Remove(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}})
	wantChanges(e, fb.Provision, fb.Bind, fb.Unbind, fb.Deprovision)
	wantAtBroker(e)
	wantReceiptRows(e)
}

func TestForegroundCascadeEnds(t *testing.T) {
	e := harness.New(t)
	db, app, kept := e.Provision("db"), e.Bind("app", "db"), e.Binding("kept", "other")
	other := e.Provision("other")
	kept.Spec.DeletionPolicy = v1.DeletionPolicyRetain
	e.Create(kept)
	e.WaitReady(kept)
	for _, obj := range []client.Object{db, app, kept} {
		e.Must(e.Client.Delete(t.Context(), obj, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	}
	e.WaitGone(app, db, kept)
	wantAtBroker(e, other.Status.ExternalID, kept.Status.ExternalID)
	if gone, stayed := secretsOfBinding(e, "app"), secretsOfBinding(e, "kept"); len(gone) != 0 || len(stayed) != 2 {
		t.Errorf("the deleted binding has %d Secrets and the retained one %d, want 0 and 2", len(gone), len(stayed))
	}
}

func TestProtectedInstanceOutlivesItsNamespace(t *testing.T) {
	e := harness.New(t)
	db := e.Instance("db")
	db.Spec.DeletionProtection, db.Spec.DeletionPolicy = true, v1.DeletionPolicyDelete
	e.Create(db)
	e.Bind("app", "db")
	e.Get(db)
	id := db.Status.ExternalID
	e.Eventually("the policy to take effect", func() bool { return e.Client.Delete(t.Context(), db, client.DryRunAll) != nil })
	e.Kubectl("delete", "serviceinstance", "db").Fails("deletionProtection", "kubectl patch")
	chandlerIn(e, "abandon", "instance", "db", "--yes").Fails("deletionProtection", "kubectl patch")
	if e.Get(db); db.Annotations[v1.AbandonAnnotation] != "" {
		t.Error("the refused command left its request on the instance")
	}

	e.Remove(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}})
	wantChanges(e, fb.Provision, fb.Bind, fb.Unbind)
	wantReceiptRows(e, "db "+id+" Retained false")
}

func TestInstanceCanBeDeletedOnceItsProtectionIsLifted(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	e.Edit(db, func() { db.Spec.DeletionProtection = true })
	e.WaitReady(db)
	e.Edit(db, func() { db.Spec.DeletionProtection = false })
	e.Remove(db)
	wantChanges(e, fb.Provision, fb.Deprovision)
}

func TestStrippedFinalizersLeaveATrace(t *testing.T) {
	e := harness.New(t)
	db, app := e.Provision("db"), e.Bind("app", "db")
	id, bindingID := db.Status.ExternalID, app.Status.ExternalID
	e.Edit(e.Broker.Object, func() { e.Broker.Object.Spec.Suspend = true })
	e.WaitReason(e.Broker.Object, condition.Suspended)
	secrets := secretsOfBinding(e, "app")
	for _, obj := range []client.Object{app, db} {
		e.Delete(obj)
		e.WaitReason(obj, condition.Suspended)
		dropFinalizers(e, obj)
		e.WaitGone(obj)
	}
	e.WaitFor(storedReceipt(id), "the receipt", func() bool { return true })
	wantReceiptRows(e, "db "+id+" Vanished false")
	e.WaitGone(secrets...)
	e.Eventually("the binding's id in the log", func() bool {
		return len(e.Controllers()[0].Log.Lines("without its finalizer", bindingID)) > 0
	})
	wantChanges(e, fb.Provision, fb.Bind)
}

func TestImpossibleEditsStallAndDeleteNothing(t *testing.T) {
	e := harness.New(t)
	other := fb.NewService(e.Namespace+"-other", fb.SmallPlan)
	e.Publish(e.Broker, e.Broker.Service, other)
	db, app := e.Provision("db"), e.Bind("app", "db")
	e.Provision("second")
	dbSpec, appSpec := db.Spec, app.Spec
	for _, edit := range []struct {
		obj    client.Object
		change func()
	}{
		{db, func() { db.Spec.Class = other.Name }},
		{db, func() { db.Spec.Broker = &v1.Reference{Name: "another"} }},
		{db, func() { db.Spec.ExternalID = "another-id" }},
		{app, func() { app.Spec.InstanceRef.Name = "second" }},
		{app, func() { app.Spec.ExternalID = "another-id" }},
	} {
		e.Edit(edit.obj, edit.change)
		e.WaitStalled(edit.obj, condition.ImpossibleEdit)
		e.Edit(edit.obj, func() { db.Spec, app.Spec = dbSpec, appSpec })
		e.WaitReady(edit.obj)
	}
	wantChanges(e, fb.Provision, fb.Bind, fb.Provision)
}
