package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	fb "github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// fillAnnotations leaves only so many bytes of the room that an object has for annotations.
func fillAnnotations(e *harness.Env, obj client.Object, room int) {
	e.T.Helper()
	e.Get(obj)
	const key = "example.com/filler"
	free := 256<<10 - len(key) - room
	for name, value := range obj.GetAnnotations() {
		free -= len(name) + len(value)
	}
	e.Annotate(obj, key, strings.Repeat("x", free))
}

func TestARecordThatOutgrowsTheAnnotationsIsReportedAndDeletionEnds(t *testing.T) {
	e := harness.New(t)
	db := e.Provision("db")
	fillAnnotations(e, db, 40)
	e.Broker.Next(fb.Update).AfterWork().Reply(200, `{"dashboard_url":"https://example.com/`+strings.Repeat("d", 500)+`"}`)
	e.Edit(db, func() { db.Spec.Plan = fb.LargePlan })
	e.WaitStalled(db, condition.WriteFailed, "metadata.annotations", "parametersFrom")
	e.WaitFor(db, "the new plan", func() bool { return db.Status.Plan.Name == fb.LargePlan })
	e.Remove(db)
	wantAtBroker(e)
}

func TestAnInstanceWithNoRoomForItsRecordOrdersNothing(t *testing.T) {
	e := harness.New(t)
	db := e.Instance("db")
	db.Spec.Class = "unknown"
	e.Create(db)
	fillAnnotations(e, db, 100)
	e.Edit(db, func() { db.Spec.Class = e.Broker.Service.Name })
	e.WaitStalled(db, condition.WriteFailed, "metadata.annotations", "parametersFrom")
	e.Remove(db)
	wantChanges(e)
}

func refuseAll(*admissionv1.AdmissionRequest) (patch, refusal string) {
	return "", "frozen for the holidays"
}

func TestADeletionGoesOnWhileAWebhookRefusesUpdatesAndSaysWhyItCannotEnd(t *testing.T) {
	t.Parallel()
	e := harness.Fast(t).New(t)
	db, kept := e.Provision("db"), e.Provision("kept")
	hook := e.Intercept(e.Namespace, refuseAll, "serviceinstances")
	e.Delete(db)
	chandlerIn(e, "abandon", "instance", "kept", "--yes").Fails("not abandoned", "frozen for the holidays")
	e.WaitStalled(db, condition.WriteFailed, "frozen for the holidays")
	e.Eventually("the deprovision", func() bool { return len(e.Broker.LiveInstances()) == 1 })
	hook.Off()
	e.WaitGone(db, kept)
	e.WantCalls(fb.Deprovision, 1)
}

func TestARefusedStatusReachesAnEvent(t *testing.T) {
	e := harness.New(t)
	hook, db := e.Intercept(e.Namespace, refuseAll, "serviceinstances/status"), e.Instance("db")
	e.Create(db)
	e.WaitEvent(db, condition.WriteFailed, "frozen for the holidays")
	hook.Off()
	e.WaitReady(db)
	wantChanges(e, fb.Provision)
}

// wantBackOff waits for the controller to fail five times, and checks that the pauses between grew.
func wantBackOff(e *harness.Env, hook *harness.Webhook, obj client.Object) {
	e.T.Helper()
	const tries, writesPerTry = 5, 5
	var lines []string
	e.Eventually("five failures", func() bool {
		lines = e.Controllers()[0].Log.Lines("Reconciler error", e.Namespace, `"name":"`+obj.GetName()+`"`)
		return len(lines) >= tries
	})
	at := func(i int) time.Time {
		var entry struct{ Time time.Time }
		e.Must(json.Unmarshal([]byte(lines[i]), &entry))
		return entry.Time
	}
	// The waits are a quarter of a second, a half, one and two. A slow machine only makes them longer.
	if took := at(tries - 1).Sub(at(0)); took < 3*time.Second || hook.Writes() > (len(lines)+1)*writesPerTry {
		e.T.Errorf("%d tries took %s and %d writes", tries, took, hook.Writes())
	}
}

func TestAWebhookThatStripsAFieldIsNamedAndBackedOffFrom(t *testing.T) {
	t.Parallel()
	for field, c := range map[string]struct{ key, path string }{
		v1.RecordAnnotation:   {`"chandler.dev/record":"`, "/metadata/annotations/chandler.dev~1record"},
		"metadata.finalizers": {`"finalizers":[`, "/metadata/finalizers"},
	} {
		t.Run(field, func(t *testing.T) {
			e := harness.New(t)
			hook := e.Intercept(e.Namespace, func(r *admissionv1.AdmissionRequest) (patch, refusal string) {
				if !strings.Contains(string(r.Object.Raw), c.key) {
					return "", ""
				}
				return fmt.Sprintf(`[{"op":"remove","path":%q}]`, c.path), ""
			}, "serviceinstances")
			db := e.Instance("db")
			e.Create(db)
			e.WaitStalled(db, condition.WriteFailed, field)
			wantBackOff(e, hook, db)
			wantChanges(e)
			hook.Off()
			e.Retry(db)
			e.WaitReady(db)
			e.Remove(db)
			wantChanges(e, fb.Provision, fb.Deprovision)
		})
	}
}

func TestAWebhookThatStampsEverySecretIsNamedAndBackedOffFrom(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	hook := e.Intercept(e.Namespace, func(r *admissionv1.AdmissionRequest) (patch, refusal string) {
		return fmt.Sprintf(`[{"op":"add","path":"/data/stamp","value":%q}]`, base64.StdEncoding.EncodeToString([]byte(r.UID))), ""
	}, "secrets")
	app := e.Binding("app", "db")
	e.Create(app)
	e.WaitReason(app, condition.WriteFailed, "data.stamp")
	wantBackOff(e, hook, app)
	hook.Off()
	e.Retry(app)
	e.WaitReady(app)
	wantChanges(e, fb.Provision, fb.Bind)
}

func TestAWebhookThatAnnotatesEverySecretIsNoObstacle(t *testing.T) {
	e := harness.New(t)
	e.Provision("db")
	e.Intercept(e.Namespace, func(r *admissionv1.AdmissionRequest) (patch, refusal string) {
		return fmt.Sprintf(`[{"op":"add","path":"/metadata/annotations/stamp","value":%q}]`, r.UID), ""
	}, "secrets")
	e.Bind("app", "db")
	secret := &corev1.Secret{ObjectMeta: e.Meta("app")}
	if e.Get(secret); secret.Annotations["stamp"] == "" {
		t.Error("the webhook did not stamp the Secret")
	}
}

func TestAWebhookThatStripsABrokersFinalizersIsNamedAndBackedOffFrom(t *testing.T) {
	e := harness.Unregistered(t)
	var writes atomic.Int32
	strip := func(name string) harness.Admission {
		return func(r *admissionv1.AdmissionRequest) (patch, refusal string) {
			if r.Name != name || !strings.Contains(string(r.Object.Raw), `"finalizers":[`) {
				return "", ""
			}
			writes.Add(1)
			// The stamp makes each write a change, which wakes the controller.
			return fmt.Sprintf(`[{"op":"remove","path":"/metadata/finalizers"},{"op":"add","path":"/metadata/labels","value":{"stamp":%q}}]`, r.UID), ""
		}
	}
	broker := e.Broker.Object
	hook := e.Intercept(harness.GlobalNamespace, strip(broker.Name), "servicebrokers")
	e.Intercept(harness.GlobalNamespace, strip(e.Broker.Login.Name), "secrets")
	started := time.Now()
	e.Create(e.Broker.Login, broker)
	e.WaitReason(broker, condition.WriteFailed, "metadata.finalizers")
	hook.Off()
	e.Retry(broker)
	e.Provision("db")
	e.WaitEvent(broker, condition.WriteFailed, e.Broker.Login.Name, "metadata.finalizers")
	// Each of the two is tried at once, and then at most once a second.
	if n, took := int(writes.Load()), time.Since(started); n > 2+2*int(took/time.Second) {
		t.Errorf("%d writes in %s", n, took)
	}
}
