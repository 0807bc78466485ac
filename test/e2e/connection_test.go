package e2e

import (
	"encoding/base64"
	"net/http"
	"slices"
	"testing"
	"time"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// postponeCatalog has the broker put off the next fetch for an hour, so that no timer can explain one that follows.
func postponeCatalog(e *harness.Env) {
	e.T.Helper()
	broker := e.Broker.Object
	busy := e.Broker.Every(faultybroker.Catalog).Header("Retry-After", "3600").Reply(http.StatusTooManyRequests, "{}")
	defer busy.Clear()
	e.Retry(broker)
	e.WaitFor(broker, "a long back-off", func() bool {
		return broker.Status.Retry != nil && time.Until(broker.Status.Retry.At.Time) > 30*time.Minute
	})
}

func TestBearerTokenIsSentAndCanBeReplaced(t *testing.T) {
	e := harness.Unregistered(t)
	const first, second = harness.SecretPrefix + "first", harness.SecretPrefix + "second"
	broker, login := e.Broker.Object, e.Broker.Login
	e.Broker.SetBearerToken(first)
	login.Data = map[string][]byte{"token": []byte(first + "\n")}
	broker.Spec.Auth = &v1.BrokerAuth{Bearer: broker.Spec.Auth.Basic}
	e.Register(e.Broker)
	e.Provision("one")

	e.Broker.SetBearerToken(second)
	two := e.Instance("two")
	e.Create(two)
	e.WaitStalled(two, condition.Unauthorized)
	e.Edit(login, func() { login.Data["token"] = []byte(second) })
	e.WaitReady(two)
	calls := e.Broker.Calls(faultybroker.Provision)
	if a, b := calls[0].Header.Get("Authorization"), calls[len(calls)-1].Header.Get("Authorization"); a != "Bearer "+first || b != "Bearer "+second {
		t.Errorf("the first and last logins were %q and %q", a, b)
	}
}

func TestBrokerThatWantsALoginSaysWhereToPutIt(t *testing.T) {
	e := harness.Unregistered(t)
	broker := e.Broker.Object
	auth := broker.Spec.Auth
	broker.Spec.Auth = nil
	e.Create(e.Broker.Login, broker)
	e.WaitStalled(broker, condition.Unauthorized, "spec.auth")
	e.Edit(broker, func() { broker.Spec.Auth = auth })
	e.WaitReady(broker)
	calls := e.Broker.Calls(faultybroker.Catalog)
	if user, password, _ := (&http.Request{Header: calls[len(calls)-1].Header}).BasicAuth(); user != faultybroker.Username || password != faultybroker.Password {
		t.Errorf("the login was %q, %q", user, password)
	}
}

func TestUntrustedBrokerGetsNoRequestUntilItsCABundleIsGiven(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker = e.StartBroker("tls", faultybroker.Options{TLS: true})
	broker := e.Broker.Object
	broker.Spec.TLS = nil
	e.Create(e.Broker.Login, broker)
	e.WaitReconciling(broker, condition.BrokerUnreachable, "certificate", "spec.tls")

	e.Edit(broker, func() {
		broker.Spec.TLS = &v1.BrokerTLS{CABundle: base64.StdEncoding.EncodeToString(e.Broker.CABundle())}
	})
	e.WaitStalled(broker, connection.ReasonInvalidCA, "not its base64")
	e.WantCalls(faultybroker.Catalog, 0)

	e.Edit(broker, func() { broker.Spec.TLS.CABundle = string(e.Broker.CABundle()) })
	e.WaitReady(broker)
	e.Provision("db")
}

func TestCASecretIsWatched(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker = e.StartBroker("tls", faultybroker.Options{TLS: true})
	broker, ca := e.Broker.Object, e.Secret(e.Namespace+"-ca", "ca.crt", "to be filled in")
	ca.Namespace = harness.GlobalNamespace
	broker.Spec.TLS = &v1.BrokerTLS{CASecretRef: &v1.LocalReference{Name: ca.Name}}
	e.Create(e.Broker.Login, broker)
	e.WaitStalled(broker, connection.ReasonSecretNotFound, ca.Name)
	e.Create(ca)
	e.WaitStalled(broker, connection.ReasonInvalidCA, ca.Name, "ca.crt")
	e.Edit(ca, func() { ca.Data["ca.crt"] = e.Broker.CABundle() })
	e.WaitReady(broker)
	e.Provision("db")
}

func TestVersionStepsDownUnlessPinned(t *testing.T) {
	e := harness.Unregistered(t)
	broker := e.Broker.Object
	e.Broker.SetVersions("2.14")
	broker.Spec.APIVersion = "2.16"
	e.Create(e.Broker.Login, broker)
	e.WaitStalled(broker, condition.VersionRefused, "2.16", "spec.apiVersion")

	e.Edit(broker, func() { broker.Spec.APIVersion = "" })
	e.WaitReady(broker)
	e.Provision("db")
	if sent := e.WantCalls(faultybroker.Provision, 1)[0].Header.Get("X-Broker-API-Version"); sent != "2.14" || broker.Status.APIVersion != "2.14" {
		t.Errorf("version %s was sent and the status says %s, want 2.14", sent, broker.Status.APIVersion)
	}

	e.Broker.SetVersions("2.14", "2.17")
	e.Refresh(e.Broker)
	e.WaitFor(broker, "the upgrade to be noticed", func() bool { return broker.Status.APIVersion == "2.17" })
}

func TestConnectionChangesWithASecretsContentAndNotItsMetadata(t *testing.T) {
	e := harness.New(t)
	broker, login := e.Broker.Object, e.Broker.Login
	before := broker.Status.Connection

	e.Provision("db")
	e.WaitFor(login, "the finalizer", func() bool { return slices.Contains(login.Finalizers, v1.Finalizer) })
	e.Annotate(login, "note", "only metadata")
	e.Publish(e.Broker, faultybroker.NewService(e.Broker.Service.Name, "small"))
	if broker.Status.Connection != before {
		t.Errorf("status.connection went from %q to %q", before, broker.Status.Connection)
	}

	e.Broker.SetBasicAuth(faultybroker.Username, harness.SecretPrefix+"new")
	e.Edit(login, func() { login.Data["password"] = []byte(harness.SecretPrefix + "new") })
	e.WaitFor(broker, "another connection", func() bool { return broker.Status.Connection != before && broker.Status.Connection != "" })
}

func TestPrivateBrokerStallsAndIsNeverCalled(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Object.Namespace, e.Broker.Login.Namespace = e.Namespace, e.Namespace
	e.Create(e.Broker.Login, e.Broker.Object)
	e.WaitStalled(e.Broker.Object, connection.ReasonPrivateBrokersOff, harness.GlobalNamespace)
	e.Remove(e.Broker.Object)
	if n := e.Broker.Count(); n > 0 {
		t.Errorf("the broker got %d calls", n)
	}
}

func TestUnknownProviderStallsAndListsTheKnownOnes(t *testing.T) {
	e := harness.Unregistered(t)
	e.Broker.Object.Spec = v1.ServiceBrokerSpec{Provider: "nats"}
	e.Create(e.Broker.Object)
	e.WaitStalled(e.Broker.Object, connection.ReasonUnknownProvider, `"nats"`, "one of: osb")
}
