package e2e

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

func giveType(e *harness.Env) {
	e.Broker.OnBind(func(b *faultybroker.Binding) {
		b.Credentials = json.RawMessage(`{"type":"postgresql","password":"` + b.Password + `"}`)
	})
}

// wantTypeForGood checks the Secret's type and its key type after a rotation, a deletion and a rename.
func wantTypeForGood(e *harness.Env, app *v1.ServiceBinding, want string) {
	e.T.Helper()
	check := func(name string) {
		e.T.Helper()
		secret := e.Secret(name)
		e.WaitFor(secret, "the Secret", func() bool { return true })
		wantSecretEqual(e, corev1.SecretType("servicebinding.io/"+want), secret.Type)
		wantSecretEqual(e, want, string(secret.Data["type"]))
	}
	check("app")
	e.Annotate(app, v1.RotateAnnotation, "1")
	awaitRotation(e, 1)
	check("app")
	e.Delete(e.Secret("app"))
	check("app")
	e.Edit(app, func() { app.Spec.Secret.Name = "renamed" })
	check("renamed")
}

func TestANewSecretGetsTheBrokersOwnType(t *testing.T) {
	e := onceOnlyEnv(t)
	giveType(e)
	app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(0)})
	wantSecretEqual(e, 0, len(app.Status.Warnings))
	wantTypeForGood(e, app, "postgresql")
}

func TestASecretThatWasMadeWithTheClassAsItsTypeKeepsIt(t *testing.T) {
	e := onceOnlyEnv(t)
	app := bindWithRotation(e, v1.Rotation{Overlap: harness.Duration(0)})
	giveType(e)
	wantTypeForGood(e, app, e.Broker.Service.Name)
	wantSecretEqual(e, "postgresql", string(func() []byte { s := e.Secret("renamed"); e.Get(s); return s.Data["broker-type"] }()))
}
