package e2e

import (
	"strings"
	"testing"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func TestRetainedServiceIsAdoptedByIDAndItsReceiptGoesWithIt(t *testing.T) {
	e := harness.New(t)
	id := retainedService(e, "db")
	wantReceiptRows(e, "db "+id+" Retained false")

	heir := e.Instance("heir")
	heir.Spec.ExternalID = id
	e.Create(heir)
	e.WaitReady(heir)
	wantReceiptRows(e, "heir "+id+" Retained true")
	e.Chandler("discard", id).Fails("is adopted by instance " + e.Namespace + "/heir")
	app := e.Bind("app", "heir")
	wantAtBroker(e, id, app.Status.ExternalID)

	e.Edit(heir, func() { heir.Spec.DeletionPolicy = v1.DeletionPolicyDelete })
	e.Remove(app, heir)
	wantChanges(e, fb.Provision, fb.Bind, fb.Unbind, fb.Deprovision)
	wantReceiptRows(e)
}

func TestReceiptStallsANewInstanceUntilItIsAdopted(t *testing.T) {
	e := harness.New(t)
	id, db := retainedService(e, "db"), e.Instance("db")
	e.Create(db)
	e.WaitStalled(db, condition.ReceiptExists, "chandler adopt db -n "+e.Namespace)
	wantSaid(e, chandlerIn(e, "adopt", "db").OK(), id)
	e.WaitReady(db)
	if db.Status.ExternalID != id {
		t.Errorf("the instance has service %s, want %s", db.Status.ExternalID, id)
	}
	chandlerIn(e, "adopt", "db").OK()
	wantReceiptRows(e, "db "+id+" Retained true")
	wantChanges(e, fb.Provision)
}

func TestReceiptStallsANewInstanceUntilItIsDiscarded(t *testing.T) {
	e := harness.New(t)
	id, db := retainedService(e, "db"), e.Instance("db")
	e.Create(db)
	e.WaitStalled(db, condition.ReceiptExists, "chandler discard "+id)
	wantSaid(e, e.Chandler("discard", id).OK(), id, "stays at broker "+e.Broker.Object.Name)
	e.WaitReady(db)
	wantAtBroker(e, id, db.Status.ExternalID)
	e.Chandler("discard", id).Fails("no receipt has the id")
}

func TestAdoptedInstanceStaysAdopted(t *testing.T) {
	e := harness.New(t)
	id, db := retainedService(e, "db"), e.Instance("db")
	wantSaid(e, chandlerIn(e, "adopt", "instance/db").OK(), "is created", id)
	e.WaitReady(db)
	e.Edit(db, func() { db.Spec.ExternalID = "" })
	e.WaitReady(db)
	if db.Status.ExternalID != id {
		t.Errorf("the instance has service %s, want %s", db.Status.ExternalID, id)
	}
	e.Remove(db)
	wantChanges(e, fb.Provision)
	wantReceiptRows(e, "db "+id+" Retained false")
}

func TestTwoInstancesCannotAdoptOneService(t *testing.T) {
	e := harness.New(t)
	id, winner, loser := retainedService(e, "db"), e.Instance("one"), e.Instance("two")
	for _, instance := range []*v1.ServiceInstance{winner, loser} {
		instance.Spec.ExternalID, instance.Spec.DeletionPolicy = id, v1.DeletionPolicyDelete
	}
	e.Create(winner, loser)
	e.WaitFor(winner, "either instance to adopt", func() bool {
		e.Get(loser)
		return winner.Status.ExternalID+loser.Status.ExternalID != ""
	})
	if winner.Status.ExternalID == "" {
		winner, loser = loser, winner
	}
	e.WaitReady(winner)
	e.WaitStalled(loser, condition.NotGranted, "held by")
	chandlerIn(e, "adopt", loser.Name).Fails("held by instance " + e.Namespace + "/" + winner.Name)
	e.Remove(loser)
	wantChanges(e, fb.Provision)
	wantReceiptRows(e, winner.Name+" "+id+" Retained true")
}

func TestServiceThatAnInstanceMadeCannotBeAdoptedByAnother(t *testing.T) {
	e := harness.New(t)
	id := e.Provision("db").Status.ExternalID
	e.Chandler("adopt", "twin", "-n", e.NewNamespace("b"), "--external-id", id, "--class", e.Broker.Service.Name, "--plan", fb.SmallPlan).
		Fails("held by instance " + e.Namespace + "/db")
	chandlerIn(e, "adopt", "db", "--external-id", "another").Fails("holds service " + id)
	wantSaid(e, chandlerIn(e, "adopt", "db").OK(), "already")
	if e.Exists(storedReceipt(id)) {
		t.Error("a receipt was written")
	}
}

func TestAdoptionNeedsAReceipt(t *testing.T) {
	e := harness.New(t)
	id, db := e.Namespace+"-legacy", e.Instance("db")
	e.Broker.SeedInstance(fb.Instance{ID: id, ServiceID: e.Broker.Service.ID, PlanID: e.Broker.Service.Plans[0].ID})
	silent := expectSilence(e)
	db.Spec.ExternalID = id
	e.Create(db)
	e.WaitStalled(db, condition.NotGranted, "chandler adopt db -n "+e.Namespace)
	silent()
	chandlerIn(e, "adopt", "db").OK()
	e.WaitReason(db, condition.Provisioned)
	wantReceiptRows(e, "db "+id+" Granted true")
	wantChanges(e)
}

func TestAdoptTakesAForeignServiceFromItsFlags(t *testing.T) {
	e := harness.New(t)
	id, class := e.Namespace+"-legacy", e.Broker.Service.Name
	e.Broker.SeedInstance(fb.Instance{ID: id, ServiceID: e.Broker.Service.ID, PlanID: e.Broker.Service.Plans[1].ID})
	chandlerIn(e, "adopt", "db").Fails("no receipt names", "--external-id")
	chandlerIn(e, "adopt", "db", "--external-id", id).Fails("--class")
	chandlerIn(e, "adopt", "db", "--external-id", id, "--class", class, "--plan", "larg").Fails(`did you mean "large"`)
	e.Chandler("adopt", "db", "-n", "absent", "--external-id", id, "--class", class, "--plan", fb.LargePlan).Fails("namespace absent does not exist")
	if e.Exists(storedReceipt(id)) {
		t.Fatal("a refused command wrote a receipt")
	}

	chandlerIn(e, "adopt", "db", "--external-id", id, "--class", class, "--plan", fb.LargePlan, "--broker", e.Broker.Object.Name).OK()
	db := e.Instance("db")
	e.WaitReason(db, condition.Provisioned)
	if db.Status.ExternalID != id || db.Status.Plan.Name != fb.LargePlan {
		t.Errorf("the instance has service %s of plan %s", db.Status.ExternalID, db.Status.Plan.Name)
	}
	wantChanges(e)
}

func TestAnotherNamespaceAdoptsOnlyOnAnOperatorsExpressWord(t *testing.T) {
	e := harness.New(t)
	id, db := retainedService(e, "db"), e.Instance("db")
	db.Namespace, db.Spec.ExternalID = e.NewNamespace("b"), id
	e.Create(db)
	e.WaitStalled(db, condition.NotGranted)
	e.Chandler("adopt", "db", "-n", db.Namespace).Fails("granted to namespace "+e.Namespace, "--external-id "+id)
	wantReceiptRows(e, "db "+id+" Retained false")

	wantSaid(e, e.Chandler("adopt", "db", "-n", db.Namespace, "--external-id", id).OK(), "moves from namespace "+e.Namespace)
	e.WaitReady(db)
	wantReceiptRows(e)
	wantChanges(e, fb.Provision)
}

func TestRetainedBindingKeepsItsSecretsAndCanBeAdopted(t *testing.T) {
	e := harness.New(t)
	db, old := e.Provision("db"), e.Bind("app", "db")
	id, password := old.Status.ExternalID, e.Credentials(old)["password"]
	e.Edit(old, func() { old.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
	e.Remove(old)
	secrets := secretsOfBinding(e, "app")
	if len(secrets) != 2 || len(secrets[0].GetOwnerReferences())+len(secrets[1].GetOwnerReferences()) > 0 {
		t.Fatalf("want 2 Secrets with no owner, got %d", len(secrets))
	}

	// Deleting a binding that never got past the stall must not take the kept Secrets along.
	mistake, app := e.Binding("app", "db"), e.Binding("app", "db")
	e.Create(mistake)
	e.WaitStalled(mistake, condition.ReceiptExists, id)
	e.Remove(mistake)
	e.Create(app)
	e.WaitStalled(app, condition.ReceiptExists, id)

	e.Edit(app, func() { app.Spec.ExternalID, app.Spec.DeletionPolicy = id, v1.DeletionPolicyDelete })
	e.WaitReady(app)
	if e.Credentials(app)["password"] != password {
		t.Error("the password changed")
	}
	e.Remove(app)
	e.WaitGone(secrets...)
	wantChanges(e, fb.Provision, fb.Bind, fb.Unbind)
	wantAtBroker(e, db.Status.ExternalID)
}

func TestCredentialsThatABindingHasCannotBeAdoptedByAnother(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	second := e.Binding("second", "db")
	second.Spec.ExternalID = e.Bind("app", "db").Status.ExternalID
	e.Create(second)
	e.WaitStalled(second, condition.NotGranted, e.Namespace+"/app")
	e.Remove(second)
	wantChanges(e, fb.Provision, fb.Bind)
}

func TestRetainedBindingIsForgottenWithItsPrivateSecret(t *testing.T) {
	e := harness.New(t)
	db, old := e.Provision("db"), e.Bind("app", "db")
	id := old.Status.ExternalID
	e.Edit(old, func() { old.Spec.DeletionPolicy = v1.DeletionPolicyRetain })
	e.Remove(old)
	app := e.Binding("app", "db")
	e.Create(app)
	_, command, _ := strings.Cut(e.WaitStalled(app, condition.ReceiptExists, "kubectl delete secret").Message, "kubectl ")
	e.Kubectl(strings.Fields(command)...).OK()
	e.WaitReady(app)
	wantAtBroker(e, db.Status.ExternalID, id, app.Status.ExternalID)
}

func TestEditedRecordCannotReachAnotherNamespacesService(t *testing.T) {
	e := harness.New(t)
	db, app := e.Provision("db"), e.Bind("app", "db")
	id, bindingID, other := db.Status.ExternalID, app.Status.ExternalID, e.NewNamespace("b")
	kept := retainedService(e, "kept")
	before := len(e.Broker.Calls())

	for _, adopted := range []string{"", id, kept} {
		edited := backUp(e, db)
		edited.Namespace, edited.Spec.DeletionPolicy = other, v1.DeletionPolicyDelete
		rewriteRecord(e, edited, func(r *record.Record) {
			if r.Holder.Namespace = other; adopted != "" {
				r.Resources[0].Seed, r.Resources[0].Adopted, r.HeldID = record.Seed{}, adopted, adopted
			}
		})
		e.Create(edited)
		if adopted != "" {
			e.WaitStalled(edited, condition.NotGranted)
		} else {
			e.WaitFor(edited, "a verdict", func() bool { return len(edited.Status.Conditions) > 0 })
		}
		e.Remove(edited)
	}
	edited := backUp(e, app)
	edited.Namespace, edited.Spec.DeletionPolicy = other, v1.DeletionPolicyDelete
	rewriteRecord(e, edited, func(r *record.Record) {
		r.Holder.Namespace, r.Resources[0].Seed, r.Resources[0].Adopted = other, record.Seed{}, bindingID
	})
	e.Create(edited)
	e.WaitStalled(edited, condition.NotShared)
	e.Remove(edited)

	for _, call := range e.Broker.Calls()[before:] {
		if call.InstanceID == id || call.InstanceID == kept {
			t.Errorf("the broker was called: %v", call)
		}
	}
	wantAtBroker(e, id, bindingID, kept)
	wantReceiptRows(e, "kept "+kept+" Retained false")
}
