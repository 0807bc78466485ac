package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/chandler-catalog/chandler/api/v1"
	"github.com/chandler-catalog/chandler/internal/condition"
	"github.com/chandler-catalog/chandler/internal/controller/connection"
	"github.com/chandler-catalog/chandler/test/faultybroker"
	"github.com/chandler-catalog/chandler/test/harness"
)

// TestPrivateBrokers has a cluster of its own, since it restarts the controller with other flags.
func TestPrivateBrokers(t *testing.T) {
	t.Parallel()
	const flag, loopback = "--private-broker-networks=", "127.0.0.1/32"
	c := harness.StartCluster(t)
	controller := c.StartController(t)
	controller.Restart(t, flag+loopback)
	tenant := func(t *testing.T) *harness.Env {
		e := c.Unregistered(t)
		e.Broker.Object.Namespace, e.Broker.Login.Namespace = e.Namespace, e.Namespace
		return e
	}
	// twin registers a global broker that offers the same class as the private one.
	twin := func(e *harness.Env) *harness.Broker {
		global := e.StartBroker("global", faultybroker.Options{})
		global.SetCatalog(e.Broker.Service)
		e.Register(global)
		return global
	}

	t.Run("deleting the namespace deprovisions first", func(t *testing.T) {
		e := tenant(t)
		e.Register(e.Broker)
		e.Provision("db")
		e.Bind("app", "db")
		e.WaitFor(e.Broker.Login, "its finalizer", func() bool { return len(e.Broker.Login.Finalizers) == 1 })
		held := e.Broker.Next(faultybroker.Unbind).Async(faultybroker.Async{Held: true})
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: e.Namespace}}
		e.Delete(namespace)
		e.WaitReached(held)
		e.WaitStalled(e.Broker.Object, "InUse")
		e.WaitFor(e.Broker.Login, "its deletion", func() bool { return e.Broker.Login.DeletionTimestamp != nil })
		controller.Restart(t, flag+loopback) // Now the login must be read again.
		held.Release()
		e.WaitGone(namespace)
		if instances, bindings := e.Broker.LiveInstances(), e.Broker.LiveBindings(); len(instances)+len(bindings) > 0 {
			t.Errorf("%d instances and %d bindings are left", len(instances), len(bindings))
		}
	})

	t.Run("serves only its namespace and shadows nothing", func(t *testing.T) {
		e := tenant(t)
		e.Register(e.Broker)
		global := twin(e)
		own, outside, prying := e.Instance("own"), e.Instance("outside"), e.Instance("prying")
		outside.Namespace = e.NewNamespace("other")
		prying.Namespace, prying.Spec.Broker = outside.Namespace, &v1.Reference{Namespace: e.Namespace, Name: e.Broker.Object.Name}
		e.Create(own, outside, prying)
		e.WaitStalled(own, condition.Ambiguous, global.Object.Name)
		e.WaitReady(outside)
		e.WaitReason(prying, condition.WaitingForCatalog)
		e.WantCalls(faultybroker.Provision, 0)
		e.Edit(own, func() { own.Spec.Broker = prying.Spec.Broker })
		e.WaitReady(own)
		e.WantCalls(faultybroker.Provision, 1)
	})

	t.Run("gets no provider and no large catalog", func(t *testing.T) {
		e := tenant(t)
		compiled := &v1.ServiceBroker{ObjectMeta: e.Meta("compiled"), Spec: v1.ServiceBrokerSpec{Provider: "postgres"}}
		var plans []string
		for i := range 500 {
			plans = append(plans, fmt.Sprint("p", i))
		}
		e.Broker.SetCatalog(faultybroker.NewService("wide", plans...))
		e.Create(compiled, e.Broker.Login, e.Broker.Object)
		e.WaitStalled(compiled, connection.ReasonProviderNotAllowed)
		e.WaitStalled(e.Broker.Object, "CatalogTooLarge", "501")
	})

	t.Run("a namespace's hanging brokers wait in line", func(t *testing.T) {
		e := tenant(t)
		hang := e.Broker.Every(faultybroker.Catalog).Hang()
		e.Create(e.Broker.Login)
		var brokers []*v1.ServiceBroker
		for i := range 5 {
			brokers = append(brokers, &v1.ServiceBroker{ObjectMeta: e.Meta(fmt.Sprint("b", i)), Spec: e.Broker.Object.Spec})
			e.Create(brokers[i])
			e.WaitReconciling(brokers[i], "FetchingCatalog")
		}
		neighbour := tenant(t)
		neighbour.Register(neighbour.Broker)
		e.WaitCalls(e.Broker, faultybroker.Catalog, 2)
		e.WantCalls(faultybroker.Catalog, 2)
		hang.Release()
		for _, b := range brokers {
			e.WaitReady(b)
		}
	})

	t.Run("narrower networks stall, and turning it off leaves a way out", func(t *testing.T) {
		e := tenant(t)
		e.Register(e.Broker)
		first, second := e.Provision("first"), e.Provision("second")

		// Every address here is the test's own broker, which is now outside the networks.
		controller.Restart(t, flag+"127.0.0.2/32")
		e.WaitStalled(e.Broker.Object, connection.ReasonAddressRefused, "127.0.0.1", "--private-broker-networks")
		before := e.Broker.Count()
		oauth := &v1.ServiceBroker{ObjectMeta: e.Meta("oauth"), Spec: v1.ServiceBrokerSpec{URL: e.Broker.URL(), Auth: &v1.BrokerAuth{
			OAuth2: &v1.OAuth2Auth{TokenURL: e.Broker.URL() + "/token", SecretRef: v1.LocalReference{Name: "client"}},
		}}}
		e.Create(e.Secret("client", "clientID", "id", "clientSecret", harness.SecretPrefix), oauth)
		e.WaitStalled(oauth, connection.ReasonAddressRefused, "127.0.0.1")
		e.Remove(oauth)
		e.Delete(first)
		e.WaitStalled(first, condition.BrokerNotReady, "127.0.0.1", "--private-broker-networks", "abandon")
		if n := e.Broker.Count() - before; n > 0 {
			t.Errorf("%d calls passed the guard", n)
		}
		controller.Restart(t, flag+loopback)
		e.WaitGone(first)

		controller.Restart(t)
		e.WaitStalled(e.Broker.Object, connection.ReasonPrivateBrokersOff, "--private-broker-networks")
		twin(e)
		e.Provision("from-the-global-broker")
		e.Delete(second, e.Broker.Object, e.Broker.Login)
		e.WaitStalled(second, condition.BrokerNotReady, "private brokers are off", "abandon")
		e.Annotate(second, v1.AbandonAnnotation, string(second.UID))
		e.WaitGone(second, e.Broker.Object, e.Broker.Login)
		e.WantCalls(faultybroker.Deprovision, 1)
	})
}
