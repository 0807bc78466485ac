package e2e

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"testing"
	"time"

	natsclient "github.com/nats-io/nats.go"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/examples/nats"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func bindWithRotation(e *harness.Env, rotation v1.Rotation) *v1.ServiceBinding {
	e.T.Helper()
	app := e.Binding("app", "db")
	app.Spec.Rotation = &rotation
	e.Create(app)
	e.WaitReady(app)
	return app
}

// awaitRotation waits until the broker's nth binding is in the Secret and the one before is revoked.
func awaitRotation(e *harness.Env, n int) faultybroker.Binding {
	e.T.Helper()
	e.Eventually("a revocation", func() bool { all := e.Broker.Bindings(); return len(all) > n && !all[n-1].Alive })
	next := e.Broker.Bindings()[n]
	awaitPassword(e, "app", next.Password)
	return next
}

func TestRotationOnRequestNamesThePredecessorAndOnNewParametersDoesNot(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(0)})
	chandlerIn(e, "rotate", "binding", "app").OK()
	wantSecretEqual(e, app.Status.ExternalID, awaitRotation(e, 1).PredecessorID)
	e.Edit(app, func() { app.Spec.Parameters = harness.JSON(`{"a":1}`) })
	next := awaitRotation(e, 2)
	wantSecretEqual(e, `{"a":1}`, next.PredecessorID+string(next.Parameters))
}

func TestRotationOnScheduleIsAPlainBindWhereThePlanSaysSo(t *testing.T) {
	e := onceOnlyEnv(t)
	app := bindWithRotation(e, v1.Rotation{Every: harness.Duration(15 * time.Second), Overlap: harness.Duration(0)})
	wantSecretEqual(e, true, app.Status.NextRotation != nil)
	wantSecretEqual(e, "", awaitRotation(e, 1).PredecessorID)
	e.Remove(app)
}

// These two are not subtests, which would start last and leave the machine idle while they wait.
func TestRotationComesAheadOfExpiry(t *testing.T) {
	wantRotationAhead(t, func(b *faultybroker.Binding, at time.Time) { b.ExpiresAt = at })
}

func TestRotationComesAheadOfRenewal(t *testing.T) {
	wantRotationAhead(t, func(b *faultybroker.Binding, at time.Time) {
		b.RenewBefore, b.ExpiresAt = at.Add(-10*time.Second), at.Add(time.Hour)
	})
}

func wantRotationAhead(t *testing.T, limit func(*faultybroker.Binding, time.Time)) {
	e := onceOnlyEnv(t)
	e.Broker.OnBind(func(b *faultybroker.Binding) { limit(b, time.Now().Add(24*time.Second)) })
	app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(time.Second)})
	e.Broker.OnBind(nil)
	wantSecretEqual(e, true, app.Status.NextRotation.Before(app.Status.ExpiresAt))
	awaitRotation(e, 1)
	if gap := e.Broker.Calls(faultybroker.Unbind)[0].Time.Sub(e.Broker.Calls(faultybroker.Bind)[1].Time); gap < 900*time.Millisecond {
		t.Errorf("the overlap was %s", gap)
	}
}

func TestRotationDoesNotLoopOnPastDates(t *testing.T) {
	e := onceOnlyEnv(t)
	e.Broker.OnBind(func(b *faultybroker.Binding) { b.RenewBefore = time.Now().Add(-time.Hour) })
	app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(0)})
	awaitRotation(e, 1)
	binds := e.WantCalls(faultybroker.Bind, 2)
	e.WaitFor(app, "a doubled gap", func() bool { return app.Status.NextRotation.Sub(binds[1].Time) > 18*time.Second })
	wantSecretEqual(e, true, binds[1].Time.Sub(binds[0].Time) > 9*time.Second)
	e.Remove(app)
}

func TestRotationThatFailsLeavesTheOldCredentials(t *testing.T) {
	e := onceOnlyEnv(t)
	app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(0)})
	old := e.Broker.Bindings()[0]
	e.Broker.Next(faultybroker.Bind).AfterWork().Reply(500, "")
	refusal := e.Broker.Every(faultybroker.Bind).Reply(400, `{"description":"no"}`)
	e.Annotate(app, v1.RotateAnnotation, "1")
	e.WaitReason(app, condition.BrokerRefused)
	wantSecretEqual(e, true, condition.IsReady(app.Status.CommonStatus))
	wantSecretEqual(e, old.Password, e.Credentials(app)["password"])
	wantSecretEqual(e, []faultybroker.Binding{old}, e.Broker.LiveBindings())
	refusal.Clear()
	e.Retry(app)
	e.Eventually("new credentials alone", func() bool { live := e.Broker.LiveBindings(); return len(live) == 1 && live[0].ID != old.ID })
}

func TestRotationWaitsForEachKindOfRollout(t *testing.T) {
	t.Parallel()
	for kind, done := range map[string]string{
		"Deployment":  `"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":1`,
		"StatefulSet": `"replicas":1,"updatedReplicas":1,"readyReplicas":1`,
		"DaemonSet":   `"desiredNumberScheduled":1,"updatedNumberScheduled":1,"numberAvailable":1`,
	} {
		t.Run(kind, func(t *testing.T) {
			e := onceOnlyEnv(t)
			e.Apply("apiVersion: apps/v1\nkind: " + kind + `
metadata: {name: web}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}`).OK()
			generation := func() string { return e.Kubectl("get", kind, "web", "-o", "jsonpath={.metadata.generation}").OK() }
			finish := func(generation int) {
				e.Kubectl("patch", kind, "web", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status":{"observedGeneration":%d,%s}}`, generation, done)).OK()
			}
			finish(1)
			app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(0)})
			e.Annotate(app, v1.RotateAnnotation, "1")
			awaitRotation(e, 1)
			e.Edit(app, func() {
				app.Spec.Restart = []v1.Workload{{Kind: v1.WorkloadKind(kind), LocalReference: v1.LocalReference{Name: "web"}}}
			})
			e.WaitReady(app)
			wantSecretEqual(e, "1", generation())

			e.Annotate(app, v1.RotateAnnotation, "2")
			e.WaitReconciling(app, condition.WaitingForRollout, kind)
			wantSecretEqual(e, "2", generation())
			e.WantCalls(faultybroker.Unbind, 1)
			finish(2)
			awaitRotation(e, 2)
		})
	}
}

func TestSharingLastsOnlyWhileTheInstanceAllowsIt(t *testing.T) {
	e := harness.New(t)
	db, app, secret := e.Provision("db"), e.Binding("app", "db"), e.Secret("app")
	app.Namespace, app.Spec.InstanceRef.Namespace = e.NewNamespace("guest"), e.Namespace
	secret.Namespace = app.Namespace
	e.Create(app)
	e.WaitStalled(app, condition.NotShared)
	share := func(with ...v1.Share) { e.Edit(db, func() { db.Spec.ShareWith = with }) }

	share(v1.Share{Namespace: app.Namespace})
	e.WaitReady(app)
	share()
	e.WaitGone(secret)
	e.WaitStalled(app, condition.NotShared)
	wantSecretEqual(e, 0, len(e.Broker.LiveBindings()))

	share(v1.Share{Namespace: app.Namespace})
	e.WaitReady(app)
	wantSecretEqual(e, e.Broker.Bindings()[1].Password, e.Credentials(app)["password"])
	e.Remove(db)
	e.WaitGone(secret)
	wantSecretEqual(e, 0, len(e.Broker.LiveBindings()))
	e.Remove(app)
}

func TestRotationNeverFailsARealClient(t *testing.T) {
	e := harness.Unregistered(t)
	provider, err := nats.Start(0)
	e.Must(err)
	server := httptest.NewServer(provider.Broker(slog.New(slog.DiscardHandler)).Handler)
	t.Cleanup(func() { server.Close(); e.Must(provider.Close()) })
	e.Broker.Object.Spec.URL = server.URL
	e.Broker.Login.Data = e.Secret("", "username", nats.BrokerUsername, "password", nats.BrokerPassword).Data
	e.Register(e.Broker)
	db := e.Instance("db")
	db.Spec.Class, db.Spec.Broker = "nats", &v1.Reference{Name: e.Broker.Object.Name}
	e.Create(db)
	app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(2 * time.Second)})

	connect := func(uri string) error {
		conn, err := natsclient.Connect(uri, natsclient.NoReconnect(), natsclient.Timeout(harness.Timeout))
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.Flush()
	}
	for round := range 10 {
		old := e.Credentials(app)["uri"]
		e.Annotate(app, v1.RotateAnnotation, fmt.Sprint(round))
		e.Eventually("the old password to be refused", func() bool {
			e.Must(connect(e.Credentials(app)["uri"]))
			return errors.Is(connect(old), natsclient.ErrAuthorization)
		})
	}
	e.Remove(app, db)
}
