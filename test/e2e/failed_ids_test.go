package e2e

import (
	"strings"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/record"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// neverGone returns an environment whose broker answers 500 to the delete of what it never made.
func neverGone(t *testing.T) *harness.Env {
	t.Parallel()
	e := harness.Fast(t).New(t)
	e.Broker.SetQuirks(fb.NoUpdateAndNeverGone)
	return e
}

// failedID waits for the warning about a failed create, and returns the id and the command that it names.
func failedID(e *harness.Env, obj client.Object) (id string, command []string) {
	e.T.Helper()
	e.WaitFor(obj, "a warning", func() bool {
		_, line, found := strings.Cut(strings.Join(record.StatusOf(obj).Warnings, ""), "at the broker: chandler ")
		command = strings.Fields(line)
		return found
	})
	return command[len(command)-1], command
}

func TestAFailedIDHoldsUpNeitherANewAttemptNorTheDeletion(t *testing.T) {
	e := neverGone(t)
	e.Broker.Next(fb.Provision).Reply(500, `{}`)
	db := e.Provision("db")
	id, _ := failedID(e, db)
	if first := e.Broker.Calls(fb.Provision)[0].InstanceID; id != first {
		t.Errorf("the warning names %s, want %s", id, first)
	}
	wantSaid(e, chandlerIn(e, "doctor").Stdout, "FailedCreateKept", id)
	e.Remove(db)
	wantAtBroker(e)
	wantReceiptRows(e, "db "+id+" CreateFailed false")
	e.Provision("db")
}

func TestAFailedIDOfAnInstanceIsAbandonedAlone(t *testing.T) {
	e := neverGone(t)
	e.Broker.Next(fb.Provision).Reply(500, `{}`)
	db := e.Provision("db")
	id, command := failedID(e, db)
	chandlerIn(e, "abandon", "instance", "db", "--yes", "--id", db.Status.ExternalID).Fails("pass one of these: " + id)
	newTenant(e, "developer", "edit")
	e.Chandler(append(command, "--yes", "--as", "developer")...).Fails("abandon")
	wantSaid(e, e.Chandler(append(command, "--yes")...).OK(), "stays, and leaves "+id)
	e.WaitFor(db, "the warning to end", func() bool { return len(db.Status.Warnings) == 0 })
	wantReceiptRows(e, "db "+id+" CreateFailed false")
	wantAtBroker(e, db.Status.ExternalID)
	// The request was for that id, so the instance's own deletion still reaches the broker.
	e.Remove(db)
	wantAtBroker(e)
}

func TestAFailedRotationsIDIsAbandonedAloneOrLeftAtTheUnbind(t *testing.T) {
	e := neverGone(t)
	db, app := e.Provision("db"), e.Binding("app", "db")
	app.Spec.Rotation = &v1.Rotation{Overlap: harness.Duration(time.Second)}
	e.Create(app)
	e.WaitReady(app)
	failRotation := func(request string) (string, []string) {
		e.Broker.Next(fb.Bind).Reply(500, `{}`)
		old := app.Status.ExternalID
		e.Annotate(app, v1.RotateAnnotation, request)
		e.WaitFor(app, "new credentials alone", func() bool { return app.Status.ExternalID != old && len(e.Broker.LiveBindings()) == 1 })
		e.WaitReady(app)
		return failedID(e, app)
	}
	id, command := failRotation("1")
	password := e.Credentials(app)["password"]
	e.Chandler(append(command, "--yes")...).OK()
	e.WaitEvent(app, condition.LeftAtBroker, id)
	if e.WaitReady(app); e.Credentials(app)["password"] != password {
		t.Error("the credentials changed")
	}

	id, _ = failRotation("2")
	e.Remove(app)
	e.WaitEvent(app, condition.LeftAtBroker, id)
	wantAtBroker(e, db.Status.ExternalID)
}

func TestAnUpdateThatArrivesAfterANewerOneIsPutRight(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Object.Spec.Timeout = harness.Duration(2 * time.Second)
	e.Register(e.Broker)
	db, late := e.Provision("db"), e.Broker.Next(fb.Update).Late().Drop()
	// The first update takes effect just after the one that asks for something else.
	var once sync.Once
	e.Broker.Every(fb.Update).AfterWork().Hook(func(call fb.Call) {
		if strings.Contains(string(call.Body), "newer") {
			once.Do(late.Release)
		}
	})
	e.Edit(db, func() { db.Spec.Parameters = harness.JSON(`{"value":"older"}`) })
	e.WaitReached(late)
	e.Edit(db, func() { db.Spec.Parameters = harness.JSON(`{"value":"newer"}`) })
	e.WaitReady(db)
	if held, _ := e.Broker.Instance(db.Status.ExternalID); !strings.Contains(string(held.Parameters), "newer") {
		t.Errorf("the instance is ready, and the broker has %s", held.Parameters)
	}
}
